namespace RtsJax;

/// <summary>Each order of the players, and what befalls them, at its exact tick.</summary>
sealed class EventLog
{
    readonly World world;
    readonly Glossary glossary;
    readonly Dictionary<Actor, Player> owners = new();
    bool fought;

    /// <summary>As `Incident` in replays/reel.py.</summary>
    public readonly List<object> Incidents = new();

    /// <summary>What `join_orders` there takes.</summary>
    public readonly List<object> Orders = new();

    public EventLog(World world, Glossary glossary)
    {
        (this.world, this.glossary) = (world, glossary);
        foreach (var actor in world.Actors)
            owners[actor] = actor.Owner;

        world.ActorAdded += Added;
        world.ActorRemoved += Removed;
        world.WorldActor.Trait<Witness>().Ordered += Ordered;
        foreach (var player in glossary.Players)
        {
            var witness = player.PlayerActor.Trait<PlayerWitness>();
            witness.Hit += Hit;
            var owner = glossary.SeatOf(player);
            witness.Defeated += () =>
                Incidents.Add(new { tick = world.WorldTick, what = "defeated", owner });
        }
    }

    /// <summary>An actor is added again when it changes hands, or leaves a transport.</summary>
    void Added(Actor actor)
    {
        if (!Glossary.Shown(actor.Info))
            return;

        if (!owners.TryGetValue(actor, out var before))
        {
            if (Catalogue.KindOf(actor.Info.Name) > 0 && glossary.SeatOf(actor.Owner) != null)
                Note("built", actor, actor.Owner);
        }
        else if (before != actor.Owner && glossary.SeatOf(actor.Owner) != null)
        {
            Note("captured", actor, before, actor.Owner);
        }

        owners[actor] = actor.Owner;
    }

    void Removed(Actor actor)
    {
        var whole = actor.WillDispose && !actor.IsDead && actor.ReplacedByActor == null;
        var playing = glossary.SeatOf(actor.Owner) != null && actor.Owner.WinState != WinState.Lost;
        if (whole && playing && actor.Info.HasTraitInfo<SellableInfo>())
            Note("sold", actor, actor.Owner);
    }

    void Hit(Actor victim, Actor attacker)
    {
        if (!Glossary.Shown(victim.Info))
            return;

        if (!fought && glossary.SeatOf(attacker.Owner) != null && attacker.Owner != victim.Owner)
        {
            fought = true;
            Note("first_hit", victim, victim.Owner, attacker.Owner);
        }

        if (victim.IsDead)
            Note("killed", victim, victim.Owner, attacker.Owner);
    }

    void Note(string what, Actor actor, Player owner, Player by = null) => Incidents.Add(new
    {
        tick = world.WorldTick,
        what,
        owner = glossary.SeatOf(owner),
        by = glossary.SeatOf(by),
        kind = glossary.KindOf(actor.Info),
        place = glossary.Place(actor.CenterPosition),
    });

    void Ordered(Order order)
    {
        var verb = Commands.VerbOf(order);
        if (verb == Verb.Noop || glossary.SeatOf(order.Player) is not { } seat)
            return;

        // The player itself is the subject of a repair.
        var unit = verb == Verb.Repair ? order.Target.Actor : order.Subject;
        var target = verb == Verb.Repair ? Target.Invalid : order.Target;
        var aimed = target.Type != TargetType.Invalid;
        var item = Rows.Item[(int)verb] < 0 ? null : world.Map.Rules.Actors[order.TargetString];
        var thing = item ?? (aimed ? target.Actor?.Info ?? target.FrozenActor?.Info : null);
        var offset = verb == Verb.Place
            ? item.TraitInfo<BuildingInfo>().CenterOffset(world)
            : WVec.Zero;
        var placed = unit?.OccupiesSpace != null;
        Orders.Add(new
        {
            tick = world.WorldTick,
            seat,
            verb = (int)verb,
            kind = thing == null ? (int?)null : glossary.KindOf(thing),
            place = aimed ? glossary.Place(target.CenterPosition + offset) : null,
            unit = placed ? glossary.KindOf(unit.Info) : (int?)null,
            origin = placed ? glossary.Place(unit.CenterPosition) : null,
        });
    }
}
