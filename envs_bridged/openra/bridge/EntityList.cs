using OpenRA.GameRules;

namespace RtsJax;

/// <summary>A player's entities: its own, the enemies in sight, and the buildings it remembers.</summary>
sealed class EntityList(Match match, Seat seat)
{
    const int CostPerLevel = 20;  // Of the grid's planes of units.
    const int PerBuilding = 85;
    const int Active = 1000;  // Whatever moves or shoots matters so many credits more.

    /// <summary>Exactly one of `Unit` and `Memory` is set.</summary>
    public readonly record struct Entry(uint Id, int Importance, bool Own, Unit Unit, FrozenActor Memory)
    {
        public Target Target => Unit == null ? Target.FromFrozenActor(Memory) : Target.FromActor(Unit.Actor);
    }

    readonly List<Entry> entries = new();
    readonly HashSet<WeaponInfo> weapons = new();
    readonly Dictionary<uint, int> lastHealth = new();  // The engine keeps that of the first sight.
    readonly FrozenActorLayer frozen = seat.Player.PlayerActor.TraitOrDefault<FrozenActorLayer>();

    /// <summary>All that the player owned at the last observation, even past the capacity.</summary>
    public readonly List<Unit> Owned = new();

    /// <summary>Entity 0 is the player itself.</summary>
    public Entry this[int entity] => entries[entity - 1];

    /// <summary>0 if the last observation did not hold it.</summary>
    public int EntityOf(uint id) => 1 + entries.FindIndex(entry => entry.Id == id);

    public void Write()
    {
        var o = seat.Out;
        Gather();
        o[Scalar.Dropped] = Math.Max(entries.Count - (o.Capacity - 1), 0);
        if (o[Scalar.Dropped] > 0)
        {
            entries.Sort((a, b) => (b.Importance, a.Id).CompareTo((a.Importance, b.Id)));
            entries.RemoveRange(o.Capacity - 1, o[Scalar.Dropped]);
        }

        entries.Sort((a, b) => a.Own == b.Own ? a.Id.CompareTo(b.Id) : a.Own ? -1 : 1);
        weapons.Clear();
        var home = seat.Player.World.Map.CenterOfCell(seat.Player.HomeLocation);
        Describe(0, Side.Player, seat.Player.PlayerActor.ActorID, 0, home, 1);
        for (var entity = 1; entity <= entries.Count; entity++)
        {
            if (this[entity].Own)
                WriteOwn(entity, this[entity].Unit);
            else
                WriteEnemy(entity, this[entity]);
        }

        var guards = o.UnitsFor(Verb.Guard);
        if (guards.Count(true) == 1)  // It cannot guard itself.
            o.TargetsFor(Verb.Guard)[1 + guards.IndexOf(true)] = false;
    }

    /// <summary>The grid and the stock count everything, so they come before the capacity.</summary>
    void Gather()
    {
        var player = seat.Player;
        entries.Clear();
        Owned.Clear();
        foreach (var actor in match.World.Actors)
        {
            var own = actor.Owner == player;
            if (!(own || Hostile(actor.Owner)) || actor.IsDead || match.UnitOf(actor) is not { Shown: true } unit)
                continue;
            if (!own && (!actor.CanBeViewedByPlayer(player) || actor.EffectiveOwner?.Disguised == true))
                continue;

            var active = unit.Moves || unit.Weapons.Length > 0;
            entries.Add(new(actor.ActorID, unit.Cost + (active ? Active : 0), own, unit, null));
            var plane = unit.Moves ? (own ? Plane.OwnUnits : Plane.EnemyUnits)
                : own ? Plane.OwnBuildings : Plane.EnemyBuildings;
            seat.GridMap.Add(actor.CenterPosition, plane, unit.Moves ? 1 + unit.Cost / CostPerLevel : PerBuilding);
            if (own)
            {
                Owned.Add(unit);
                seat.Out.Stock[unit.Kind][(int)Stock.Owned]++;
            }
            else if (!unit.Moves)
            {
                lastHealth[actor.ActorID] = unit.Health.HP;
                seat.GridMap.FindRival(actor.CenterPosition);
            }
        }

        if (frozen == null || !player.Shroud.FogEnabled)
            return;

        foreach (var memory in frozen.FrozenActorsInRegion(match.World.Map.AllCells))
        {
            if (memory.Shrouded || memory.Hidden || !Hostile(memory.Owner) || memory.HP <= 0)
                continue;
            var bonus = memory.Info.HasTraitInfo<AttackBaseInfo>() ? Active : 0;
            entries.Add(new(memory.ID, Catalogue.CostOf(memory.Info) + bonus, false, null, memory));
            seat.GridMap.Add(memory.CenterPosition, Plane.EnemyBuildings, PerBuilding);
        }
    }

    bool Hostile(Player other) =>
        other is { NonCombatant: false } && seat.Player.RelationshipWith(other) == PlayerRelationship.Enemy;

    void WriteOwn(int entity, Unit unit)
    {
        var (o, actor) = (seat.Out, unit.Actor);
        var health = (float)unit.Health.HP / unit.Health.MaxHP;
        var row = Describe(entity, Side.Own, actor.ActorID, unit.Kind, actor.CenterPosition, health);
        row[(int)Entity.Doing] = (int)unit.Doing;
        row[(int)Entity.Load] = unit.Harvester?.Fullness / 100f ?? 0;
        if (unit.Goal is { } goal && (unit.Rally != null || !actor.IsIdle))
            (row[(int)Entity.GoalX], row[(int)Entity.GoalY]) = seat.GridMap.Place(goal);

        for (var verb = Verb.Noop; verb < Verb.Count; verb++)
            if (Rows.Units[(int)verb] >= 0 && unit.Takes(verb))
                o.UnitsFor(verb)[entity] = true;

        o.TargetsFor(Verb.Guard)[1 + entity] = unit.Guardable;
        if (o.UnitsFor(Verb.Attack)[entity])
            foreach (var weapon in unit.Weapons)
                weapons.Add(weapon);
    }

    void WriteEnemy(int entity, Entry entry)
    {
        var (unit, memory) = (entry.Unit, entry.Memory);
        if (unit != null)
        {
            var health = (float)unit.Health.HP / unit.Health.MaxHP;
            Describe(entity, Side.Enemy, entry.Id, unit.Kind, unit.Actor.CenterPosition, health);
        }
        else
        {
            var health = (float)lastHealth.GetValueOrDefault(entry.Id, memory.HP) / memory.Info.TraitInfo<IHealthInfo>().MaxHP;
            var kind = Catalogue.KindOf(memory.Info.Name);
            Describe(entity, Side.Enemy, entry.Id, kind, memory.CenterPosition, health)[(int)Entity.Remembered] = 1;
        }

        var types = unit?.Actor.GetEnabledTargetTypes() ?? memory.TargetTypes;
        foreach (var weapon in weapons)
            if (weapon.IsValidTarget(types))
                seat.Out.TargetsFor(Verb.Attack)[1 + entity] = true;
    }

    Span<float> Describe(int entity, Side side, uint id, int kind, WPos place, float health)
    {
        var row = seat.Out.Entities[entity];
        (row[(int)Entity.Id], row[(int)Entity.Kind], row[(int)Entity.Side]) = (id, kind, (int)side);
        (row[(int)Entity.X], row[(int)Entity.Y]) = seat.GridMap.Place(place);
        (row[(int)Entity.GoalX], row[(int)Entity.GoalY]) = seat.GridMap.Place(place);
        row[(int)Entity.Health] = health;
        return row;
    }
}
