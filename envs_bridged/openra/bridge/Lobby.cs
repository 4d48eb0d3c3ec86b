using System.Reflection;

namespace RtsJax;

/// <summary>Our client of a server, from the handshake to the end of one game. Nothing here waits.</summary>
public sealed class Lobby : IDisposable
{
    static readonly MethodInfo Send = typeof(NetworkConnection).GetMethod(
        "Send", BindingFlags.NonPublic | BindingFlags.Instance, new[] { typeof(byte[]) });

    readonly NetworkConnection connection;
    readonly OrderManager manager;
    readonly HostedServer hosted;
    (string Text, long At) asked;
    Match match;

    /// <summary>If `hosted` is given, that is the server.</summary>
    public Lobby(HostedServer hosted, string host, int port, string password, string name, string replay)
    {
        Game.Settings.Player.Name = name;
        (CurrentServerSettings.Password, CurrentServerSettings.ServerExternalMod) = (password, null);
        (this.hosted, connection) = (hosted, new NetworkConnection(hosted?.Endpoint ?? new(host, port)));
        if (replay != null)
            connection.StartRecording(() => Path.ChangeExtension(replay, null));
        manager = Host.Connect(connection);
    }

    Session Info => manager.LobbyInfo;
    IEnumerable<Session.Client> Others => Info.NonBotClients.Where(c => c != manager.LocalClient);

    public bool Connected => connection.ConnectionState == ConnectionState.Connected;
    public bool Reached => connection.EndPoint != null;
    public bool Failing => connection.ErrorMessage != null;
    public bool Started => manager.GameStarted;
    public bool OutOfSync => manager.IsOutOfSync;

    /// <summary>The server's key for why it has dropped us, or null.</summary>
    public string Refusal => CurrentServerSettings.ServerExternalMod == null
        ? manager.ServerError : "notification-incompatible-version";

    public string MapUid => Info.GlobalSettings.Map;
    public string Slot => manager.LocalClient?.Slot;
    public string[] Slots => Info.Slots.Keys.ToArray();
    public int Players => Info.Clients.Count(client => client.Slot != null);

    /// <summary>The other clients, with which the engine compares a hash in every frame.</summary>
    public int Peers => Others.Count();
    public bool Alone => Others.All(client => client.State == Session.ClientState.Disconnected);

    /// <summary>Those that are ours to take.</summary>
    public string[] OpenSlots => Slots.Where(
        slot => slot == Slot || !(Info.Slots[slot].Closed || Info.ClientInSlot(slot) != null)).ToArray();

    /// <summary>Every enemy that still stands has left, by the tick that we have reached.</summary>
    public bool Deserted => match.Seats.Select(seat => seat.Player)
        .Where(other => !other.IsAlliedWith(match.World.LocalPlayer) && other.WinState == WinState.Undefined)
        .Select(other => match.Information.GetPlayer(other).DisconnectFrame > 0)
        .DefaultIfEmpty(false).All(gone => gone);

    public void Listen() => manager.TickImmediate();

    /// <summary>Whether we are in a lobby whose settings can be read.</summary>
    public bool Inside(string slot) =>
        manager.LocalClient is { } own && hosted?.Arrange(Info, own.Index, slot) != false;

    /// <summary>Takes the next step towards the slot, the faction and then, if `ready`, the start.</summary>
    public void Prepare(string slot, string faction, bool ready)
    {
        var own = manager.LocalClient;
        var change = own.Slot != slot ? $"slot {slot}"
            : own.Faction != faction && !Info.Slots[slot].LockFaction ? $"faction {own.Index} {faction}" : null;

        // A host is ready last, or a guest that leaves at once could start the game without itself.
        ready &= hosted == null || Others.All(other => other.Slot == null || other.IsReady);

        // A client that is ready can change nothing.
        var state = ready && change == null ? Session.ClientState.Ready : Session.ClientState.NotReady;
        var command = own.State != state ? $"state {state}" : change;
        if (command != null && (command != asked.Text || Game.RunTime > asked.At + 1000))
        {
            manager.IssueOrder(Order.Command(command));
            asked = (command, Game.RunTime);
        }
    }

    public Match Begin() => match = new Match(manager, (_, order) => manager.IssueOrder(order));

    /// <summary>An empty packet. The server holds back its own for 100 ms, or until it reads one.</summary>
    public void Nudge()
    {
        if (Connected)
            Send.Invoke(connection, new object[] { new byte[4] });
    }

    public void Dispose()
    {
        match?.Dispose();
        manager.Dispose();
    }
}
