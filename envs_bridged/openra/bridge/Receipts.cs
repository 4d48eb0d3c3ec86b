using OpenRA.Activities;

namespace RtsJax;

/// <summary>
/// Counts the actions that were obeyed. The engine drops a bad order in silence, so this looks
/// for each order's effect. The orders of one verb in one tick come from one action.
/// </summary>
sealed class Receipts(Match match)
{
    readonly HashSet<Verb> obeyed = new();
    (Verb Verb, Func<bool> Took) open;
    Func<bool> placed;

    public int Obeyed { get; private set; }

    /// <summary>Just before the engine carries out an order.</summary>
    public void Open(Order order)
    {
        var (verb, actor) = (Commands.VerbOf(order), order.Subject);
        int Queued() => actor.TraitsImplementing<ProductionQueue>()
            .Sum(queue => queue.AllQueued().Count(item => item.Item == order.TargetString));

        var (queued, last) = (order.TargetString == null ? 0 : Queued(), Last(actor));
        if (verb == Verb.Place)  // It takes effect at the end of the tick.
            placed = () => Queued() < queued;
        else if (verb != Verb.Noop)
            open = (verb, () => verb switch
            {
                Verb.Produce => Queued() > queued,
                Verb.Cancel => Queued() < queued,
                Verb.Repair => order.Target.Type == TargetType.Actor
                    && match.UnitOf(order.Target.Actor).Repairs?.Repairers.Contains(actor.Owner) == true,
                Verb.Rally => match.UnitOf(actor).Rally?.Path
                    .Contains(actor.World.Map.CellContaining(order.Target.CenterPosition)) == true,
                Verb.Stop => actor.CurrentActivity?.IsCanceling != false,
                Verb.Sell when match.UnitOf(actor).Sellable?.IsTraitDisabled == true => true,
                _ => Last(actor) is { } now && now != last,
            });
    }

    /// <summary>Just after.</summary>
    public void Settle()
    {
        if (open.Took?.Invoke() == true)
            obeyed.Add(open.Verb);
        open = default;
    }

    public void EndTick()
    {
        Obeyed += obeyed.Count + (placed?.Invoke() == true ? 1 : 0);
        obeyed.Clear();
        placed = null;
    }

    static Activity Last(Actor actor)
    {
        var activity = actor.CurrentActivity;
        while (activity?.NextActivity != null)
            activity = activity.NextActivity;
        return activity;
    }
}
