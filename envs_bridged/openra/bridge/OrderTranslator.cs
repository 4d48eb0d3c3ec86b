namespace RtsJax;

/// <summary>From the orders that one of the engine's bots gave in a step, to the nearest action.</summary>
static class OrderTranslator
{
    // A bot gives several orders in a step. The first of these that the masks allow is taken.
    static readonly Verb[] Precedence =
    {
        Verb.Deploy, Verb.Place, Verb.Produce, Verb.AttackMove, Verb.Attack, Verb.Move, Verb.Repair,
        Verb.Harvest, Verb.Rally, Verb.Stop, Verb.Cancel, Verb.Sell, Verb.Guard,
    };

    readonly record struct Choice(Verb Verb, int Item, int Target, int Cell);

    public static void Translate(Seat seat, List<Order> orders, Columns action)
    {
        var choices = orders.Select(order => (Choice: Read(seat, order), Unit: Subject(seat, order)))
            .Where(each => Allows(seat.Out, each.Choice, each.Unit)).GroupBy(each => each.Choice, each => each.Unit)
            .OrderBy(group => Array.IndexOf(Precedence, group.Key.Verb)).ThenByDescending(group => group.Count());

        action.All.Clear();
        action.Verb = orders.Count > 0 ? -1 : 0;
        if (choices.FirstOrDefault() is not { Key: var choice } units)
            return;

        (action.Verb, action.Item, action.Target, action.Cell) = ((int)choice.Verb, choice.Item, choice.Target, choice.Cell);
        foreach (var entity in units.Where(entity => entity > 0))
            action.Units[entity] = 1;
    }

    static int Subject(Seat seat, Order order) => seat.EntityList.EntityOf(
        (Commands.VerbOf(order) == Verb.Repair ? order.Target.Actor : order.Subject)?.ActorID ?? 0);

    static Choice Read(Seat seat, Order order)
    {
        var (verb, target) = (Commands.VerbOf(order), order.Target);
        var entity = seat.EntityList.EntityOf(target.Actor?.ActorID ?? target.FrozenActor?.ID ?? 0);
        if (verb == Verb.Attack && entity == 0)  // The engine's bots see through the fog.
            verb = Verb.AttackMove;

        var (uses, cell) = ((int)verb, 0);
        if (Rows.Cell[uses] >= 0)
        {
            if (target.Type == TargetType.Invalid)
                return default;
            var map = seat.Player.World.Map;
            var building = verb == Verb.Place ? map.Rules.Actors[order.TargetString].TraitInfo<BuildingInfo>() : null;
            var offset = building == null ? CVec.Zero : Sites.Middle(building);
            cell = seat.GridMap.BlockOf(map.CellContaining(target.CenterPosition) + offset);
        }

        var item = Rows.Item[uses] < 0 ? 0 : Catalogue.KindOf(order.TargetString);
        return new Choice(verb, item, Rows.Target[uses] < 0 ? 0 : 1 + entity, cell);
    }

    static bool Allows(Buffers o, Choice choice, int unit) =>
        Commands.Allows(o, choice.Verb, choice.Item, choice.Target, choice.Cell)
        && (Rows.Units[(int)choice.Verb] < 0 || o.UnitsFor(choice.Verb)[unit]);
}
