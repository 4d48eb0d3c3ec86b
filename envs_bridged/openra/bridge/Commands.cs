namespace RtsJax;

/// <summary>From an action to the engine's orders.</summary>
static class Commands
{
    /// <summary>The engine's name for each verb.</summary>
    public static readonly string[] Names = Enum.GetValues<Verb>().Select(verb => verb switch
    {
        Verb.Deploy => "DeployTransform",
        Verb.Produce => "StartProduction",
        Verb.Cancel => "CancelProduction",
        Verb.Place => "PlaceBuilding",
        Verb.Repair => "RepairBuilding",
        Verb.Rally => "SetRallyPoint",
        _ => verb.ToString(),
    }).ToArray();

    public static Verb VerbOf(Order order) => (Verb)Math.Max(Array.IndexOf(Names, order.OrderString), 0);

    /// <summary>None, unless the last observation's masks allow it: some wrong orders throw mid-tick.</summary>
    public static IEnumerable<Order> Orders(Seat seat, Columns action)
    {
        var (o, verb, none) = (seat.Out, (Verb)action.Verb, Array.Empty<Order>());
        if (!Allows(o, verb, action.Item, action.Target, action.Cell))
            return none;

        var (player, name, block) = (seat.Player.PlayerActor, Names[(int)verb], action.Cell);
        var item = Rows.Item[(int)verb] < 0 ? null : Catalogue.Kinds[action.Item].Name;
        var target = verb switch
        {
            Verb.Attack or Verb.Guard => seat.EntityList[action.Target - 1].Target,
            Verb.Move or Verb.AttackMove or Verb.Rally => Target.FromCell(player.World, seat.GridMap.Destination(block)),
            Verb.Harvest => Target.FromCell(player.World, seat.GridMap.Field(block)),
            Verb.Place => Target.FromCell(player.World, seat.BuildQueues.Sites[block]),
            _ => Target.Invalid,
        };
        if (verb == Verb.Produce)
            return new[] { Order.StartProduction(player, item, 1) };
        if (verb == Verb.Cancel)
            return new[] { Order.CancelProduction(player, item, 1) };
        if (verb == Verb.Place)
            return new[] { new Order(name, player, target, false) { TargetString = item, ExtraData = player.ActorID } };

        var actors = new List<Actor>();
        for (var entity = 0; entity < o.Capacity; entity++)
            if (action.Units[entity] > 0 && o.UnitsFor(verb)[entity] && Suits(seat.EntityList[entity].Unit, verb, target))
                actors.Add(seat.EntityList[entity].Unit.Actor);

        if (verb == Verb.Repair)
            return actors.Select(actor => new Order(name, player, Target.FromActor(actor), false));
        return actors.Count == 0 ? none : new[] { new Order(name, null, target, false, groupedActors: actors.ToArray()) };
    }

    public static bool Allows(Buffers o, Verb verb, int item, int target, int cell)
    {
        bool Open(int[] rows, Table<bool> masks, int option) => rows[(int)verb] < 0
            || (option >= 0 && option < masks.Width && masks[rows[(int)verb]][option]);

        return verb > Verb.Noop && verb < Verb.Count && o.Order.All[(int)verb]
            && Open(Rows.Item, o.Items, item) && Open(Rows.Target, o.Targets, target)
            && Open(Rows.Cell, o.Cells, cell);
    }

    /// <summary>As in the game's own interface, units that cannot act on the target stay out.</summary>
    static bool Suits(Unit unit, Verb verb, Target target) => verb switch
    {
        Verb.Attack => unit.Attacks.Any(attack => attack.ChooseArmamentsForTarget(target, false).Any()),
        Verb.Guard => unit.Actor != target.Actor,
        _ => true,
    };
}
