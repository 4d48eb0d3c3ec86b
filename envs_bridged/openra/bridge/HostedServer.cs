using System.Net;
using System.Net.Sockets;
using System.Threading;
using OpenRA.Mods.Common.Server;
using OpenRA.Server;

namespace RtsJax;

/// <summary>
/// The engine's own server, for one game in this process. It listens on one address, and calls
/// nobody. A bot of "" is none, and an option reads `id=value`.
/// </summary>
public sealed class HostedServer(string mapFile, int seed, string[] options, string bot, string botFaction)
    : IDisposable
{
    Server server;

    public static string[] Speeds => Versions.Module<GameSpeeds>().Speeds.Keys.ToArray();

    internal ConnectionTarget Endpoint => server.GetEndpointForLocalConnection();

    /// <summary>Returns why it cannot, or null.</summary>
    public string Listen(string address, int port, string password)
    {
        // MasterServerPinger, which is left out, has a LAN beacon that no setting turns off.
        var manifest = Game.ModData.Manifest;
        var traits = manifest.ServerTraits;  // Its type differs between versions.
        traits = [nameof(LobbyCommands)];
        Host.Set(manifest, nameof(manifest.ServerTraits), traits);

        // A guest's forum account would be looked up. This fails at once, and it joins without one.
        Host.Set(Versions.Module<PlayerDatabase>(), nameof(PlayerDatabase.Profile), "none://localhost/");
        Console.SetOut(TextWriter.Null);

        var settings = Game.Settings.Server.Clone();  // `Host` has switched off all the rest.
        (settings.Name, settings.Password, settings.Map) = ("rtsjax", password, Host.LoadMap(mapFile).Uid);
        try
        {
            server = new(new() { new(IPAddress.Parse(address), port) }, settings, Game.ModData, ServerType.Multiplayer);
            return null;
        }
        catch (SocketException error)
        {
            return error.Message;
        }
    }

    /// <summary>Settles the game around our client, and says whether `seen` shows that yet.</summary>
    internal bool Arrange(Session seen, int client, string slot)
    {
        lock (server.LobbyInfo)
        {
            if (server.LobbyInfo.GlobalSettings.RandomSeed != seed)
            {
                Configure(server.LobbyInfo.GlobalSettings);
                Fill(server.LobbyInfo, server.LobbyInfo.ClientWithIndex(client), slot);
                server.SyncLobbyInfo();
            }
        }

        return seen.GlobalSettings.RandomSeed == seed;
    }

    void Configure(Session.Global settings)
    {
        settings.RandomSeed = seed;
        foreach (var pair in options.Select(option => option.Split('=', 2)))
            if (settings.LobbyOptions.TryGetValue(pair[0], out var option) && !option.IsLocked)
                option.Value = option.PreferredValue = pair[1];
    }

    void Fill(Session lobby, Session.Client own, string slot)
    {
        // A guest that was waiting may have come in first.
        foreach (var client in lobby.Clients)
            client.IsAdmin = client == own;
        if (lobby.Slots.ContainsKey(slot ??= lobby.Slots.Keys.First()))
        {
            (lobby.ClientInSlot(slot) ?? own).Slot = own.Slot;
            own.Slot = slot;
        }

        if (bot != "" && lobby.FirstEmptyBotSlot() is { } free)
            lobby.Clients.Add(new Session.Client
            {
                Index = server.ChooseFreePlayerIndex(),
                Name = server.Map.PlayerActorInfo.TraitInfos<IBotInfo>().First(info => info.Type == bot).Name,
                Bot = bot,
                BotControllerClientIndex = own.Index,
                Slot = free,
                Faction = botFaction,
                Color = Color.OrangeRed,
                PreferredColor = Color.OrangeRed,
            });
    }

    /// <summary>After our client has left, which the server first tells the others.</summary>
    public void Dispose()
    {
        SpinWait.SpinUntil(() => server.State == ServerState.ShuttingDown, 1000);
        server.Shutdown();
        Thread.Sleep(300);  // Its connections write every 100 ms.
    }
}
