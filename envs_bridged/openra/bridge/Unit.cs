using OpenRA.GameRules;

namespace RtsJax;

/// <summary>An actor, with the traits that decide which orders it takes. Buildings are units too.</summary>
sealed class Unit
{
    static readonly Dictionary<Type, Doing> Activities = new();

    public readonly Actor Actor;
    public readonly int Kind, Cost;
    public readonly bool Shown, Moves, Guardable;
    public readonly IHealth Health;
    public readonly AttackBase[] Attacks;
    public readonly WeaponInfo[] Weapons;
    public readonly Harvester Harvester;
    public readonly RallyPoint Rally;
    public readonly Sellable Sellable;
    public readonly RepairableBuilding Repairs;
    public readonly GivesBuildableArea[] Areas;
    public WPos? Goal;

    readonly Transforms[] transforms;
    readonly bool advances, guards, choosy;

    public Unit(Actor actor)
    {
        var info = (Actor = actor).Info;
        (Kind, Cost) = (Catalogue.KindOf(info.Name), Catalogue.CostOf(info));
        Health = actor.TraitOrDefault<IHealth>();
        Shown = actor.OccupiesSpace != null && Health != null
            && (Kind > 0 || info.HasTraitInfo<ISelectableInfo>());
        Moves = info.HasTraitInfo<IMoveInfo>();
        Guardable = info.HasTraitInfo<GuardableInfo>();
        Attacks = actor.TraitsImplementing<AttackBase>().ToArray();
        Weapons = actor.TraitsImplementing<Armament>()
            .Where(arm => arm.Info.TargetRelationships.HasRelationship(PlayerRelationship.Enemy))
            .Select(arm => arm.Weapon).ToArray();
        Harvester = actor.TraitsImplementing<Harvester>().FirstOrDefault();
        Rally = actor.TraitOrDefault<RallyPoint>();
        Sellable = actor.TraitsImplementing<Sellable>().FirstOrDefault();
        Repairs = actor.TraitOrDefault<RepairableBuilding>();
        Areas = actor.TraitsImplementing<GivesBuildableArea>().ToArray();
        transforms = actor.TraitsImplementing<Transforms>().ToArray();
        advances = actor.TraitsImplementing<IResolveOrder>().Any(t => t.GetType().Name == "AttackMove");
        guards = info.HasTraitInfo<GuardInfo>();
        choosy = info.HasTraitInfo<RejectsOrdersInfo>();
    }

    bool Armed => Weapons.Length > 0 && Array.Exists(Attacks, attack => !attack.IsTraitDisabled);

    public bool Takes(Verb verb) => verb switch
    {
        Verb.Move => Moves,
        Verb.Attack => Armed,
        Verb.AttackMove => advances && Moves && Armed,
        Verb.Deploy => Array.Exists(transforms, each => each.CanDeploy()),
        Verb.Harvest => Harvester is { IsTraitDisabled: false },
        Verb.Repair => Repairs is { IsTraitDisabled: false } && Health.HP < Health.MaxHP
            && !Repairs.Repairers.Contains(Actor.Owner),
        Verb.Sell => Sellable is { IsTraitDisabled: false },
        Verb.Guard => guards && Moves && Armed,
        Verb.Stop => Moves && !Actor.IsIdle,
        Verb.Rally => Rally != null,
        _ => false,
    } && (!choosy || Actor.AcceptsOrder(Commands.Names[(int)verb]));

    public Doing Doing
    {
        get
        {
            if (Actor.CurrentActivity?.GetType() is not { } type)
                return Doing.Idle;
            if (Activities.TryGetValue(type, out var known))
                return known;

            return Activities[type] = type.Name switch
            {
                var name when name.Contains("AttackMove") => Doing.Advancing,
                var name when name.Contains("Attack") => Doing.Attacking,
                var name when name.Contains("Resource") => Doing.Harvesting,
                var name when name.Contains("Move") || name == "Fly" => Doing.Moving,
                _ => Doing.Busy,
            };
        }
    }
}
