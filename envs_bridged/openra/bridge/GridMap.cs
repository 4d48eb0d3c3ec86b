namespace RtsJax;

/// <summary>
/// A player's grid, and the way between its blocks and the map's cells. Terrain, starts and the
/// first ore are on the lobby's preview, so they are known. Ore changes only where it is seen.
/// The engine reports each cell that changes, so an observation never scans the map.
/// </summary>
sealed class GridMap
{
    const int TicksPerStale = 25;

    readonly Player player;
    readonly Map map;
    readonly Buffers o;
    readonly IResourceLayer resources;
    readonly CellLayer<bool> land;
    readonly CellLayer<(byte Ore, bool Explored, bool Visible)> known;
    readonly Sums[] sums;
    readonly CPos[] starts;
    readonly CVec[] spiral;
    int explored;
    CPos? found;

    struct Sums
    {
        public int Cells, Land, Reachable, Water, Ore, Explored, Visible;
        public int? Seen;
    }

    public GridMap(Player player, Buffers buffers)
    {
        var world = player.World;
        (this.player, map, o) = (player, world.Map, buffers);
        (land, known, sums) = (new(map), new(map), new Sums[o.GridRows * o.GridColumns]);
        resources = world.WorldActor.Trait<IResourceLayer>();
        starts = Game.ModData.MapCache[map.Uid].SpawnPoints.Where(cell => cell != player.HomeLocation)
            .OrderBy(cell => (cell - player.HomeLocation).LengthSquared).ToArray();
        spiral = Enumerable.Range(0, o.Block * o.Block).Select(k => new CVec(k % o.Block, k / o.Block))
            .OrderBy(v => (v - new CVec(o.Block / 2, o.Block / 2)).LengthSquared).ToArray();

        // Land is where a harvester can drive, and water where only others can go.
        var wheels = map.Rules.Actors.Values.Where(actor => actor.HasTraitInfo<HarvesterInfo>())
            .Select(actor => actor.TraitInfoOrDefault<MobileInfo>()).First(m => m != null).LocomotorInfo;
        var passable = world.WorldActor.Info.TraitInfos<LocomotorInfo>()
            .SelectMany(each => each.TerrainSpeeds.Keys).Distinct().ToArray();
        foreach (var cell in map.AllCells.Where(map.Contains))
        {
            var terrain = map.GetTerrainInfo(cell).Type;
            var dry = wheels.TerrainSpeeds.ContainsKey(terrain);
            land[cell] = dry && !world.ActorMap.GetActorsAt(cell).Any(a => a.Owner.NonCombatant);
            ref var block = ref sums[BlockOf(cell)];
            block.Cells++;
            block.Land += land[cell] ? 1 : 0;
            block.Water += !dry && passable.Contains(terrain) ? 1 : 0;
            Look(cell, evenInFog: true);
        }

        Flood(player.HomeLocation);
        player.Shroud.OnShroudChanged += cell => Look(((MPos)cell).ToCPos(map));
        resources.CellChanged += (cell, _) => Look(cell);
    }

    public int BlockOf(CPos cell) =>
        Math.Clamp((cell.Y - map.Bounds.Top) / o.Block, 0, o.GridRows - 1) * o.GridColumns
        + Math.Clamp((cell.X - map.Bounds.Left) / o.Block, 0, o.GridColumns - 1);

    public int BlockOf(WPos place) => BlockOf(map.CellContaining(place));

    public (float X, float Y) Place(WPos place) =>
        (place.X / 1024f - map.Bounds.Left, place.Y / 1024f - map.Bounds.Top);

    /// <summary>The cell of a block that is nearest its middle, among those that `fit`.</summary>
    public CPos? Find(int block, Func<CPos, bool> fit)
    {
        var (row, column) = Math.DivRem(block, o.GridColumns);
        var corner = new CPos(map.Bounds.Left + column * o.Block, map.Bounds.Top + row * o.Block);
        foreach (var offset in spiral)
            if (map.Contains(corner + offset) && fit(corner + offset))
                return corner + offset;
        return null;
    }

    public CPos Destination(int block) => Find(block, cell => land[cell]) ?? Find(block, _ => true).Value;
    public CPos Field(int block) => Find(block, cell => known[cell].Ore > 0) ?? Destination(block);

    public void Add(WPos place, Plane plane, int amount)
    {
        ref var level = ref o.Grid[BlockOf(place)][(int)plane];
        level = (byte)Math.Min(level + amount, 255);
    }

    /// <summary>The first enemy building that is seen tells which start is the rival's.</summary>
    public void FindRival(WPos building) =>
        found ??= starts.OrderBy(cell => (map.CenterOfCell(cell) - building).LengthSquared).First();

    public void Write()
    {
        var (now, area) = (player.World.WorldTick, o.Block * o.Block);
        byte Share(int cells) => (byte)((255 * cells + area - 1) / area);

        o.Grid.All.Clear();
        Span<bool> anywhere = o.CellsFor(Verb.Move), fields = o.CellsFor(Verb.Harvest);
        for (var number = 0; number < sums.Length; number++)
        {
            ref var block = ref sums[number];
            if (block.Cells == 0)
                continue;
            if (block.Visible == block.Cells)
                block.Seen = now;

            var planes = o.Grid[number];
            planes[(int)Plane.Inside] = 255;
            planes[(int)Plane.Land] = Share(block.Land);
            planes[(int)Plane.Reachable] = Share(block.Reachable);
            planes[(int)Plane.Water] = Share(block.Water);
            planes[(int)Plane.Ore] = (byte)((block.Ore + area - 1) / area);
            planes[(int)Plane.Explored] = Share(block.Explored);
            planes[(int)Plane.Visible] = Share(block.Visible);
            planes[(int)Plane.Stale] = (byte)Math.Min((now - block.Seen) / TicksPerStale ?? 255, 255);
            (anywhere[number], fields[number]) = (true, block.Ore > 0);
        }

        foreach (var start in starts)
            o.Grid[BlockOf(start)][(int)Plane.Starts] = 255;

        var rival = found ?? starts.FirstOrDefault(cell => sums[BlockOf(cell)].Seen == null, starts[^1]);
        (o[Scalar.RivalX], o[Scalar.RivalY]) = (rival.X - map.Bounds.Left, rival.Y - map.Bounds.Top);
        o[Scalar.HomeX] = player.HomeLocation.X - map.Bounds.Left;
        o[Scalar.HomeY] = player.HomeLocation.Y - map.Bounds.Top;
        (o[Scalar.Explored], o[Scalar.Cells]) = (explored, map.Bounds.Width * map.Bounds.Height);
    }

    void Look(CPos cell, bool evenInFog = false)
    {
        if (!map.Contains(cell))
            return;

        var (was, spot) = (known[cell], (PPos)cell.ToMPos(map));
        var now = (was.Ore, Explored: player.Shroud.IsExplored(spot), Visible: player.Shroud.IsVisible(spot));
        if (now.Visible || evenInFog)
        {
            var ore = resources.GetResource(cell);
            var most = ore.Type == null ? 0 : resources.GetMaxDensity(ore.Type);
            now.Ore = (byte)(most == 0 ? 0 : Math.Clamp(255 * ore.Density / most, 1, 255));
        }

        static int Change(bool before, bool after) => (after ? 1 : 0) - (before ? 1 : 0);
        ref var block = ref sums[BlockOf(cell)];
        block.Ore += now.Ore - was.Ore;
        block.Visible += Change(was.Visible, now.Visible);
        block.Explored += Change(was.Explored, now.Explored);
        explored += Change(was.Explored, now.Explored);
        known[cell] = now;
    }

    void Flood(CPos home)
    {
        var (reached, edge) = (new CellLayer<bool>(map), new Stack<CPos>(new[] { home }));
        while (edge.TryPop(out var from))
        {
            foreach (var step in CVec.Directions)
            {
                var cell = from + step;
                if (!map.Contains(cell) || !land[cell] || reached[cell])
                    continue;
                reached[cell] = true;
                sums[BlockOf(cell)].Reachable++;
                edge.Push(cell);
            }
        }
    }
}
