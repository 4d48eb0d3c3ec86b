using System.Text.Json;

namespace RtsJax;

/// <summary>
/// What viewer.js draws, as JSON. Places are in tenths of a cell from the corner of the playable
/// area. A grid is written row by row, as pairs of a value and how often it repeats.
/// </summary>
public sealed class FrameRecorder
{
    readonly World world;
    readonly Map map;
    readonly Player[] players;
    readonly MPos[] cells;
    readonly int[] ground;
    readonly HashSet<MPos> scenery;
    readonly List<ActorInfo> kinds = new();
    readonly List<object> frames = new();

    public FrameRecorder(Match match)
    {
        (world, map) = (match.World, match.World.Map);
        players = match.Seats.Select(seat => seat.Player).ToArray();
        cells = Enumerable.Range(map.Bounds.Top, map.Bounds.Height).SelectMany(
            v => Enumerable.Range(map.Bounds.Left, map.Bounds.Width).Select(u => new MPos(u, v))).ToArray();
        ground = cells.Select(Terrain).ToArray();
        scenery = new(world.ActorsHavingTrait<Building>().Where(actor => !Shown(actor.Info))
            .SelectMany(actor => actor.OccupiesSpace.OccupiedCells()).Select(at => at.Cell.ToMPos(map)));
    }

    public void AddFrame()
    {
        var actors = new List<int[]>();
        foreach (var actor in world.Actors.Where(a => !a.IsDead && a.OccupiesSpace != null && Shown(a.Info)))
        {
            var seers = players.Select((player, seat) => actor.CanBeViewedByPlayer(player) ? 2L << seat : 0);
            var hp = actor.Trait<IHealth>().HP;
            actors.Add(Row(actor.Info, actor.Owner, actor.CenterPosition, hp, 1 | (int)seers.Sum()));
        }

        for (var seat = 0; seat < players.Length; seat++)
            foreach (var memory in Memories(players[seat]))
                actors.Add(Row(memory.Info, memory.Owner, memory.CenterPosition, memory.HP, 2 << seat));

        frames.Add(new
        {
            tick = world.WorldTick,
            actors,
            changes = Runs(cells.Select(Terrain).Zip(ground, (now, first) => now == first ? 0 : 1 + now)),
            fogs = players.Select(player => Runs(cells.Select(cell => Fog(player, cell)))).ToArray(),
            values = players.Select(Values).ToArray(),
        });
    }

    public string Describe() => JsonSerializer.Serialize(new
    {
        width = map.Bounds.Width,
        height = map.Bounds.Height,
        timestep = world.Timestep,
        terrains = map.Rules.TerrainInfo.TerrainTypes.Select(t => new { name = t.Type, colour = Rgb(t.Color) }),
        ground = Runs(ground),
        scenery = Runs(cells.Select(cell => scenery.Contains(cell) ? 1 : 0)),
        players = players.Select(p => new { name = p.PlayerName, faction = p.Faction.Name, colour = Rgb(p.Color) }),
        kinds = kinds.Select(Describe),
        frames,
    });

    static object Describe(ActorInfo actor)
    {
        var size = actor.TraitInfoOrDefault<BuildingInfo>()?.Dimensions;
        var shape = size != null ? "building"
            : actor.HasTraitInfo<AircraftInfo>() ? "aircraft"
            : actor.TraitInfoOrDefault<MobileInfo>()?.LocomotorInfo.SharesCell == true ? "infantry" : "vehicle";
        var title = actor.TraitInfos<TooltipInfo>().FirstOrDefault(tip => tip.EnabledByDefault)?.Name;
        return new { name = actor.Name, title, shape, width = size?.X ?? 1, height = size?.Y ?? 1 };
    }

    static bool Shown(ActorInfo actor) => actor.HasTraitInfo<IHealthInfo>()
        && (Catalogue.KindOf(actor.Name) > 0 || actor.HasTraitInfo<ISelectableInfo>());

    /// <summary>Bit 0 of `views` is for the view of everything, and the next ones for the players'.</summary>
    int[] Row(ActorInfo actor, Player owner, WPos place, long hp, int views)
    {
        if (!kinds.Contains(actor))
            kinds.Add(actor);
        var (x, y) = (10 * (place.X - 1024 * map.Bounds.Left) / 1024, 10 * (place.Y - 1024 * map.Bounds.Top) / 1024);
        var percent = (int)Math.Max(100 * hp / actor.TraitInfo<IHealthInfo>().MaxHP, 1);
        return new[] { kinds.IndexOf(actor), Array.IndexOf(players, owner), x, y, percent, views };
    }

    IEnumerable<FrozenActor> Memories(Player player) =>
        player.FrozenActorLayer == null || !player.Shroud.FogEnabled ? Array.Empty<FrozenActor>()
        : player.FrozenActorLayer.FrozenActorsInRegion(map.AllCells)
            .Where(memory => !memory.Shrouded && !memory.Hidden && memory.HP > 0 && Shown(memory.Info));

    /// <summary>Ore counts as terrain.</summary>
    int Terrain(MPos cell) => map.GetTerrainIndex(cell.ToCPos(map));

    /// <summary>0 in sight, 1 under fog, and 2 unexplored.</summary>
    static int Fog(Player player, MPos cell) =>
        !player.Shroud.IsExplored((PPos)cell) ? 2 : player.Shroud.IsVisible((PPos)cell) ? 0 : 1;

    static int[] Values(Player player)
    {
        var (money, record) = (player.PlayerActor.Trait<PlayerResources>(), player.PlayerActor.Trait<PlayerStatistics>());
        return new[] { money.Cash + money.Resources, record.AssetsValue, record.ArmyValue };
    }

    static int[] Rgb(Color colour) => new int[] { colour.R, colour.G, colour.B };

    static List<int> Runs(IEnumerable<int> values)
    {
        var runs = new List<int>();
        foreach (var value in values)
        {
            if (runs.Count > 0 && runs[^2] == value)
                runs[^1]++;
            else
                runs.AddRange(new[] { value, 1 });
        }

        return runs;
    }
}
