using System.Text.Json;
using OpenRA.Mods.Common.Scripting;

namespace RtsJax;

/// <summary>What the mod's rules say. Kind 0 stands for every actor that nobody can build.</summary>
public static class Catalogue
{
    static Ruleset Rules => Game.ModData.DefaultRules;

    internal static readonly string[] Queues = Rules.Actors[SystemActors.Player]
        .TraitInfos<ProductionQueueInfo>().Select(queue => queue.Type)
        .Distinct().Order(StringComparer.Ordinal).ToArray();

    internal static readonly ActorInfo[] Kinds = Rules.Actors.Values
        .Where(actor => actor.Name[0] != '^' && QueueOf(actor) >= 0)
        .OrderBy(actor => actor.Name, StringComparer.Ordinal).Prepend(new ActorInfo("none")).ToArray();

    static readonly Dictionary<string, int> Numbers =
        Kinds.Select((kind, number) => (kind.Name, number)).ToDictionary();

    internal static int KindOf(string name) => Numbers.GetValueOrDefault(name ?? "");
    internal static int CostOf(ActorInfo actor) => actor.TraitInfoOrDefault<ValuedInfo>()?.Cost ?? 0;

    internal static bool Armed(ActorInfo actor) =>
        actor.HasTraitInfo<AttackBaseInfo>() && actor.TraitInfos<ArmamentInfo>()
            .Any(arm => arm.TargetRelationships.HasRelationship(PlayerRelationship.Enemy));

    static int QueueOf(ActorInfo actor) => Array.FindIndex(
        Queues, queue => actor.TraitInfoOrDefault<BuildableInfo>()?.Queue.Contains(queue) == true);

    public static string Describe()
    {
        var (world, player) = (Rules.Actors[SystemActors.World], Rules.Actors[SystemActors.Player]);
        return JsonSerializer.Serialize(new
        {
            mod = Game.ModData.Manifest.Id,
            version = Game.ModData.Manifest.Metadata.Version,
            kinds = Kinds.Select(Describe),
            queues = Queues,
            factions = world.TraitInfos<FactionInfo>().Where(f => f.Selectable).Select(f => f.InternalName),
            bots = player.TraitInfos<IBotInfo>().Select(bot => bot.Type),
            cash = player.TraitInfo<PlayerResourcesInfo>().SelectableCash,
            maps = Host.MapFolder.Contents.Order(StringComparer.Ordinal).Select(Describe).OfType<object>(),
        });
    }

    static object Describe(ActorInfo actor) => new
    {
        name = actor.Name,
        cost = CostOf(actor),
        power = actor.TraitInfos<PowerInfo>().Where(p => p.EnabledByDefault).Sum(p => p.Amount),
        queue = QueueOf(actor),
        building = actor.HasTraitInfo<BuildingInfo>(),
        mobile = actor.HasTraitInfo<IMoveInfo>(),
        flies = actor.HasTraitInfo<AircraftInfo>(),
        armed = Armed(actor),
        harvests = actor.HasTraitInfo<HarvesterInfo>(),
        refines = actor.HasTraitInfo<RefineryInfo>(),
        produces = actor.HasTraitInfo<ProductionInfo>(),
    };

    static object Describe(string file)
    {
        using (var package = Host.MapFolder.OpenPackage(file, Game.ModData.ModFiles))
            if (package == null || package.Contents.Any(name => name.EndsWith(".lua")))
                return null;

        var map = Host.LoadMap(file);
        if (map.Status != MapStatus.Available || !map.Visibility.HasFlag(MapVisibility.Lobby)
            || map.PlayerCount < 2 || map.WorldActorInfo.HasTraitInfo<LuaScriptInfo>())
            return null;

        var name = Path.GetFileNameWithoutExtension(file).ToLowerInvariant();
        var (width, height) = (map.Bounds.Width, map.Bounds.Height);
        return new { name, file, uid = map.Uid, width, height, starts = map.SpawnPoints.Length };
    }
}
