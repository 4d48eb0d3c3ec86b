namespace RtsJax;

/// <summary>A game that has started, over any kind of connection. Nothing is ever drawn.</summary>
public sealed class Match : IDisposable
{
    readonly Dictionary<Actor, Unit> units = new();

    public OrderManager Manager { get; }
    public World World { get; }

    /// <summary>One for each player in a slot of the lobby, in the order of the slots.</summary>
    public Seat[] Seats { get; }

    internal GameInformation Information => Host.Get<GameInformation>(World, "gameInfo");

    public int Tick => World.WorldTick;
    public int SyncHash => World.SyncHash();
    public bool Decided => Seats.All(seat => seat.Player.WinState != WinState.Undefined);

    /// <summary>One of the lobby's, or null if the game was set up without it.</summary>
    public string Option(string id) => World.LobbyInfo.GlobalSettings.OptionOrDefault(id, null);

    /// <summary>`send` takes the orders of a seat to the other clients.</summary>
    public Match(OrderManager manager, Action<Player, Order> send)
    {
        (Manager, World) = (manager, manager.World);
        Seats = World.Players.Where(player => player.Playable && !player.NonCombatant)
            .Select(player => new Seat(this, player, order => send(player, order))).ToArray();
        World.ActorRemoved += actor => units.Remove(actor);
        World.WorldActor.Trait<Witness>().Ordered += order =>
        {
            foreach (var seat in Seats)
                seat.Witness(order);
        };
    }

    /// <summary>Returns the ticks played: fewer if the game is decided, or has to wait for others.</summary>
    public int Advance(int ticks)
    {
        for (var played = 0; played < ticks; played++)
        {
            Sync.RunUnsynced(World, Manager.TickImmediate);
            if (Decided || !Manager.TryTick())
                return played;

            foreach (var seat in Seats)
                seat.Receipts.Settle();
            World.Tick();
            foreach (var seat in Seats)
                seat.Receipts.EndTick();
        }

        return ticks;
    }

    internal Unit UnitOf(Actor actor) =>
        units.TryGetValue(actor, out var unit) ? unit : units[actor] = new Unit(actor);

    /// <summary>Closes the connection and its replay. The next game disposes of the world.</summary>
    public void Dispose()
    {
        Information.FinalGameTick = World.WorldTick;
        Manager.Dispose();
    }
}
