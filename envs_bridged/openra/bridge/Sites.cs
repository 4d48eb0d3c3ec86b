namespace RtsJax;

/// <summary>Where a finished building may stand: in each block, the legal site nearest its middle.</summary>
sealed class Sites(Seat seat)
{
    readonly World world = seat.Player.World;
    readonly Dictionary<int, CPos> corners = new();
    readonly CellLayer<bool> near = new(seat.Player.World.Map);
    readonly SortedSet<int> blocks = new();

    /// <summary>The top left cell of the site in a block that the last `Search` allowed.</summary>
    public CPos this[int block] => corners[block];

    /// <summary>From a building's top left cell to the cell that stands for it.</summary>
    public static CVec Middle(BuildingInfo building) => building.Dimensions / 2;

    /// <summary>Writes the mask, and says if there is any site.</summary>
    public bool Search(ActorInfo actor)
    {
        corners.Clear();
        if (actor.TraitInfoOrDefault<BuildingInfo>() is not { } building)
            return false;

        var (tiles, middle) = (building.Tiles(CPos.Zero).Select(t => t - CPos.Zero).ToArray(), Middle(building));
        var radius = world.WorldActor.TraitOrDefault<MapBuildRadius>();
        var bounded = building.RequiresBaseProvider && radius?.BuildRadiusEnabled == true;
        MarkNear(actor.TraitInfoOrDefault<RequiresBuildableAreaInfo>(), building.Dimensions);

        bool Fits(CPos cell)
        {
            var (corner, close) = (cell - middle, false);
            foreach (var tile in tiles)
                close |= near.Contains(corner + tile) && near[corner + tile];
            return close && Array.TrueForAll(tiles, tile => SeemsFree(corner + tile, actor, building))
                && (!bounded || building.FindBaseProvider(world, seat.Player, corner) != null);
        }

        foreach (var block in blocks)
        {
            if (seat.GridMap.Find(block, Fits) is not { } cell)
                continue;
            corners[block] = cell - middle;
            seat.Out.CellsFor(Verb.Place)[block] = true;
        }

        return corners.Count > 0;
    }

    /// <summary>As `CanPlaceBuilding` judges a cell, but it tells nothing of what is hidden.</summary>
    bool SeemsFree(CPos cell, ActorInfo actor, BuildingInfo building)
    {
        if (!world.Map.Contains(cell) || !seat.Player.Shroud.IsVisible(cell))
            return false;

        var hidden = world.ActorMap.GetActorsAt(cell).FirstOrDefault(a => !a.CanBeViewedByPlayer(seat.Player));
        return world.IsCellBuildable(cell, actor, building, hidden);
    }

    /// <summary>
    /// The cells that are close enough to the base. `BuildingInfo.IsCloseEnoughToBase` says the
    /// same of one site, but scans its whole neighbourhood each time.
    /// </summary>
    void MarkNear(RequiresBuildableAreaInfo needs, CVec size)
    {
        near.Clear(needs == null);
        blocks.Clear();
        if (needs == null)
        {
            blocks.UnionWith(world.Map.AllCells.Select(seat.GridMap.BlockOf));
            return;
        }

        var (reach, last) = (needs.Adjacent, world.Map.Bounds.BottomRight - new int2(1, 1));
        foreach (var unit in seat.EntityList.Owned)
        {
            if (!Array.Exists(unit.Areas, area => needs.AreaTypes.Overlaps(area.AreaTypes))
                || unit.Actor.OccupiesSpace is not Building standing)
                continue;

            // The engine's scan leaves out the last row and column of the map.
            foreach (var tile in standing.Info.Tiles(standing.TopLeft).Where(t => t.X < last.X && t.Y < last.Y))
                for (var y = Math.Max(tile.Y - reach, 0); y <= Math.Min(tile.Y + reach, last.Y); y++)
                    for (var x = Math.Max(tile.X - reach, 0); x <= Math.Min(tile.X + reach, last.X); x++)
                        near[new MPos(x, y)] = true;

            var (margin, columns) = (size + new CVec(reach, reach), seat.Out.GridColumns);
            var first = seat.GridMap.BlockOf(standing.TopLeft - margin);
            var final = seat.GridMap.BlockOf(standing.TopLeft + standing.Info.Dimensions + margin);
            for (var row = first / columns; row <= final / columns; row++)
                for (var column = first % columns; column <= final % columns; column++)
                    blocks.Add(row * columns + column);
        }
    }
}
