namespace RtsJax;

/// <summary>A player's production queues, and what they allow.</summary>
sealed class BuildQueues(Seat seat)
{
    readonly ProductionQueue[] queues = seat.Player.PlayerActor.TraitsImplementing<ProductionQueue>().ToArray();

    public readonly Sites Sites = new(seat);

    public void Write()
    {
        var (o, placing) = (seat.Out, false);
        foreach (var queue in queues.Where(queue => queue.Enabled))
        {
            foreach (var item in queue.BuildableItems())
                if (Catalogue.KindOf(item.Name) is > 0 and var kind)
                    o.ItemsFor(Verb.Produce)[kind] |= queue.CanQueue(item, out _, out _);

            var line = o.Queues[Array.IndexOf(Catalogue.Queues, queue.Info.Type)];
            line[(int)Line.Enabled] = 1;
            foreach (var item in queue.AllQueued())
            {
                var kind = Catalogue.KindOf(item.Item);
                line[(int)Line.Length]++;
                o.Stock[kind][(int)Stock.Queued]++;
                o.ItemsFor(Verb.Cancel)[kind] = kind > 0;
            }

            if (queue.CurrentItem() is not { } current)
                continue;

            line[(int)Line.Kind] = Catalogue.KindOf(current.Item);
            line[(int)Line.Percent] = 100 - 100 * current.RemainingTime / current.TotalTime;
            line[(int)Line.Ready] = current.Done ? 1 : 0;

            // The cell head has one mask for placing, so one building is on offer at a time.
            if (current.Done && !placing && line[(int)Line.Kind] > 0)
            {
                placing = Sites.Search(seat.Player.World.Map.Rules.Actors[current.Item]);
                o.ItemsFor(Verb.Place)[line[(int)Line.Kind]] = placing;
            }
        }
    }
}
