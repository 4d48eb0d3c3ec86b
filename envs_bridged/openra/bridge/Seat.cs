namespace RtsJax;

/// <summary>One player, as Python sees it.</summary>
public sealed class Seat
{
    readonly Match match;
    readonly Action<Order> send;
    readonly List<Order> heard = new();
    readonly Queue<int> built = new();
    int given;

    public Player Player { get; }
    public string Name => Player.IsBot ? Versions.Words(Bot.Name) : Player.PlayerName;
    IBotInfo Bot => Player.PlayerActor.Info.TraitInfos<IBotInfo>().First(bot => bot.Type == Player.BotType);
    public int Assets => Player.PlayerActor.Trait<PlayerStatistics>().AssetsValue;
    internal Receipts Receipts { get; }
    internal Buffers Out { get; private set; }
    internal GridMap GridMap { get; private set; }
    internal EntityList EntityList { get; private set; }
    internal BuildQueues BuildQueues { get; private set; }

    internal Seat(Match match, Player player, Action<Order> send)
    {
        (this.match, Player, this.send, Receipts) = (match, player, send, new Receipts(match));
        match.World.ActorAdded += actor =>
        {
            if (actor.Owner == player && Catalogue.KindOf(actor.Info.Name) is > 0 and var kind)
                built.Enqueue(kind);
        };
    }

    public void Bind(int[] sizes, long[] addresses)
    {
        Out = new Buffers(sizes, addresses);
        GridMap = new GridMap(Player, Out);
        EntityList = new EntityList(match, this);
        BuildQueues = new BuildQueues(this);
    }

    /// <summary>Fills every array of the observation.</summary>
    public void Observe()
    {
        heard.Clear();
        Out.Clear();
        GridMap.Write();
        EntityList.Write();
        BuildQueues.Write();
        Out.AllowVerbs();
        WriteScalars();
    }

    public void Act(long action)
    {
        given++;
        foreach (var order in Commands.Orders(this, new Columns(action, Out.Capacity)))
            send(order);
    }

    public void TranslateOrders(long action) => OrderTranslator.Translate(this, heard, new Columns(action, Out.Capacity));

    internal void Witness(Order order)
    {
        Receipts.Settle();
        if (order.Player != Player)
            return;

        Receipts.Open(order);
        if (Out != null && (Player.IsBot || match.World.IsReplay))
            heard.Add(order);
        if (order.Target.Type != TargetType.Invalid)
            match.UnitOf(order.Subject).Goal = order.Target.CenterPosition;
    }

    void WriteScalars()
    {
        var (o, actor) = (Out, Player.PlayerActor);
        var (money, power) = (actor.Trait<PlayerResources>(), actor.TraitOrDefault<PowerManager>());
        var record = actor.Trait<PlayerStatistics>();
        o[Scalar.Tick] = match.Tick;
        o[Scalar.Cash] = money.Cash + money.Resources;
        (o[Scalar.Storage], o[Scalar.Stored]) = (money.ResourceCapacity, money.Resources);
        (o[Scalar.Power], o[Scalar.Drain]) = (power?.PowerProvided ?? 0, power?.PowerDrained ?? 0);
        (o[Scalar.Assets], o[Scalar.Army]) = (record.AssetsValue, record.ArmyValue);
        (o[Scalar.Killed], o[Scalar.Lost]) = (record.KillsCost, record.DeathsCost);
        o[Scalar.Earned] = money.Earned;
        o[Scalar.Built] = built.TryDequeue(out var kind) ? kind : 0;
        (o[Scalar.Given], o[Scalar.Obeyed]) = (given, Receipts.Obeyed);
        o[Scalar.Result] = (int)(Player.WinState switch
        {
            WinState.Won => Result.Won,
            WinState.Lost => Result.Lost,
            _ => Result.Open,
        });

        o[Scalar.RivalAssets] = o[Scalar.RivalArmy] = o[Scalar.RivalCash] = 0;
        foreach (var rival in match.Seats.Select(seat => seat.Player).Where(p => !p.IsAlliedWith(Player)))
        {
            (money, record) = (rival.PlayerActor.Trait<PlayerResources>(), rival.PlayerActor.Trait<PlayerStatistics>());
            o[Scalar.RivalAssets] += record.AssetsValue;
            o[Scalar.RivalArmy] += record.ArmyValue;
            o[Scalar.RivalCash] += money.Cash + money.Resources;
        }
    }
}
