namespace RtsJax;

/// <summary>A game's players, kinds of actors and places, as its replay page has them.</summary>
sealed class Glossary(Match match)
{
    readonly List<ActorInfo> kinds = new();

    public readonly Player[] Players = match.Seats.Select(seat => seat.Player).ToArray();

    public static bool Shown(ActorInfo actor) => actor.HasTraitInfo<IHealthInfo>()
        && (Catalogue.KindOf(actor.Name) > 0 || actor.HasTraitInfo<ISelectableInfo>());

    /// <summary>Null for the neutral ones.</summary>
    public int? SeatOf(Player player) =>
        Array.IndexOf(Players, player) is >= 0 and var seat ? seat : null;

    /// <summary>Its place in `DescribeKinds`.</summary>
    public int KindOf(ActorInfo actor)
    {
        if (!kinds.Contains(actor))
            kinds.Add(actor);
        return kinds.IndexOf(actor);
    }

    /// <summary>In cells from the corner of the playable area, to a tenth.</summary>
    public double[] Place(WPos place)
    {
        var area = match.World.Map.Bounds;
        var x = 10 * (place.X - 1024 * area.Left) / 1024;
        var y = 10 * (place.Y - 1024 * area.Top) / 1024;
        return new[] { x / 10.0, y / 10.0 };
    }

    /// <summary>The catalogue's are among them, since a policy may want any of those.</summary>
    public object[] DescribeKinds()
    {
        foreach (var actor in Catalogue.Kinds.Skip(1))
            KindOf(match.World.Map.Rules.Actors[actor.Name]);
        return kinds.Select(Describe).ToArray();
    }

    object Describe(ActorInfo actor) => new
    {
        name = actor.Name,
        title = actor.TraitInfos<TooltipInfo>().FirstOrDefault(tip => tip.EnabledByDefault) is { } tooltip
            ? Versions.Words(tooltip.Name) : actor.Name,
        role = Role(actor),
        cost = Catalogue.CostOf(actor),
        footprint = Footprint(actor.TraitInfoOrDefault<BuildingInfo>()),
    };

    static string Role(ActorInfo actor)
    {
        if (actor.HasTraitInfo<BuildingInfo>())
            return Catalogue.Armed(actor) || actor.HasTraitInfo<AttackGarrisonedInfo>() ? "defence"
                : actor.HasTraitInfo<LineBuildInfo>() ? "wall"
                : "building";

        var gait = actor.TraitInfoOrDefault<MobileInfo>()?.LocomotorInfo;
        return actor.HasTraitInfo<AircraftInfo>() ? "aircraft"
            : gait?.SharesCell == true ? "infantry"
            : gait?.TerrainSpeeds.ContainsKey("Clear") == false ? "ship"
            : actor.HasTraitInfo<HarvesterInfo>() ? "harvester"
            : actor.HasTraitInfo<TransformsInfo>() ? "builder"
            : Catalogue.Armed(actor) ? "vehicle"
            : "support";
    }

    /// <summary>The middle of each cell that a building stands on, from its centre.</summary>
    double[][] Footprint(BuildingInfo building)
    {
        if (building == null)
            return null;
        var centre = building.CenterOffset(match.World);
        return building.OccupiedTiles(CPos.Zero)
            .Select(cell => new[] { cell.X - centre.X / 1024.0, cell.Y - centre.Y / 1024.0 })
            .ToArray();
    }
}
