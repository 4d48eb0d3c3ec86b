using System.Text.Json;

namespace RtsJax;

/// <summary>
/// A game for its replay page, as JSON: see replays/reel.py. A grid is written row by row, as pairs
/// of a value and how often it repeats.
/// </summary>
public sealed class FrameRecorder
{
    readonly World world;
    readonly Map map;
    readonly Seat[] seats;
    readonly Player[] players;
    readonly MPos[] cells;
    readonly int[] ground;
    readonly HashSet<MPos> scenery;
    readonly Glossary glossary;
    readonly EventLog log;
    readonly List<object> frames = new();

    public FrameRecorder(Match match)
    {
        (world, map) = (match.World, match.World.Map);
        glossary = new Glossary(match);
        log = new EventLog(world, glossary);
        seats = match.Seats;
        players = glossary.Players;
        cells = Enumerable.Range(map.Bounds.Top, map.Bounds.Height).SelectMany(
            v => Enumerable.Range(map.Bounds.Left, map.Bounds.Width).Select(u => new MPos(u, v))).ToArray();
        ground = cells.Select(Terrain).ToArray();
        scenery = new(world.ActorsHavingTrait<Building>().Where(actor => !Glossary.Shown(actor.Info))
            .SelectMany(actor => actor.OccupiesSpace.OccupiedCells()).Select(at => at.Cell.ToMPos(map)));
    }

    public void AddFrame()
    {
        var actors = new List<double[]>();
        foreach (var actor in world.Actors.Where(a => !a.IsDead && a.OccupiesSpace != null && Glossary.Shown(a.Info)))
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
        players = seats.Select(s => new { name = s.Name, faction = Versions.Words(s.Player.Faction.Name) }),
        kinds = glossary.DescribeKinds(),
        frames,
        incidents = log.Incidents,
        orders = log.Orders,
    });

    /// <summary>Bit 0 of `views` is for the view without fog, and the next are the seats'.</summary>
    double[] Row(ActorInfo actor, Player owner, WPos position, long hp, int views)
    {
        var place = glossary.Place(position);
        var percent = Math.Max(100 * hp / actor.TraitInfo<IHealthInfo>().MaxHP, 1);
        var seat = glossary.SeatOf(owner) ?? -1;
        return new[] { glossary.KindOf(actor), seat, place[0], place[1], percent, views };
    }

    IEnumerable<FrozenActor> Memories(Player player) =>
        player.FrozenActorLayer == null || !player.Shroud.FogEnabled ? Array.Empty<FrozenActor>()
        : player.FrozenActorLayer.FrozenActorsInRegion(map.AllCells)
            .Where(memory => !memory.Shrouded && !memory.Hidden && memory.HP > 0 && Glossary.Shown(memory.Info));

    /// <summary>Ore counts as terrain.</summary>
    int Terrain(MPos cell) => map.GetTerrainIndex(cell.ToCPos(map));

    /// <summary>0 in sight, 1 under fog, and 2 unexplored.</summary>
    static int Fog(Player player, MPos cell) =>
        !player.Shroud.IsExplored((PPos)cell) ? 2 : player.Shroud.IsVisible((PPos)cell) ? 0 : 1;

    static int[] Values(Player player)
    {
        var (money, record) = (player.PlayerActor.Trait<PlayerResources>(), player.PlayerActor.Trait<PlayerStatistics>());
        return new[] { record.AssetsValue, record.ArmyValue, money.Cash + money.Resources };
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
