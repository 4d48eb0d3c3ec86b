namespace RtsJax;

/// <summary>
/// A server for a game whose clients are all in this process. Orders that are sent in one frame
/// take effect in the next. The local client only watches, and runs the engine's bots.
/// </summary>
sealed class Loopback(IEnumerable<int> players, ReplayRecorder recorder) : IConnection
{
    public const int Watcher = 1;

    readonly Dictionary<int, List<Order>> waiting =
        players.Prepend(Watcher).ToDictionary(client => client, _ => new List<Order>());

    readonly Queue<(int Client, int Frame, OrderPacket Orders)> sent = new();

    public int LocalClientId => Watcher;

    public void Issue(int client, Order order) => waiting[client].Add(order);
    public void StartGame() => Send(0, Array.Empty<Order>());
    public void SendImmediate(IEnumerable<Order> orders) => sent.Enqueue((Watcher, 0, new(orders)));
    public void Dispose() => recorder?.Dispose();

    public void Send(int frame, IEnumerable<Order> orders)
    {
        waiting[Watcher].AddRange(orders);
        foreach (var (client, own) in waiting)
        {
            sent.Enqueue((client, frame + 1, new OrderPacket(own)));
            own.Clear();
        }
    }

    public void SendSync(int frame, int hash, ulong defeated) =>
        recorder?.Receive(Watcher, OrderIO.SerializeSync((frame, hash, defeated)));

    public void Receive(OrderManager manager)
    {
        while (sent.TryDequeue(out var packet))
        {
            recorder?.Receive(packet.Client, packet.Orders.Serialize(packet.Frame));
            if (packet.Frame == 0)
                manager.ReceiveImmediateOrders(packet.Client, packet.Orders);
            else
                manager.ReceiveOrders(packet.Client, (packet.Frame, packet.Orders));
        }
    }
}
