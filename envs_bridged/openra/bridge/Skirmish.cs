using OpenRA.FileFormats;

namespace RtsJax;

/// <summary>Fills in a lobby, and starts its game with no server.</summary>
public static class Skirmish
{
    static readonly Color[] Colors = { Color.DodgerBlue, Color.OrangeRed };

    /// <summary>A bot of "" is a player that gets actions. An option reads `id=value`.</summary>
    public static Match Begin(
        string mapFile, int seed, string[] names, string[] factions, string[] bots,
        string[] options, string replay)
    {
        var map = Host.LoadMap(mapFile);
        var lobby = Lobby(map, seed, options);
        var slots = lobby.Slots.Keys.ToArray();
        var clients = bots.Select((bot, seat) => new Session.Client
        {
            Index = Loopback.Watcher + 1 + seat,
            Name = names[seat],
            Slot = slots[seat],
            Faction = factions[seat],
            Color = Colors[seat],
            PreferredColor = Colors[seat],
            State = Session.ClientState.Ready,
            Bot = bot == "" ? null : bot,
            BotControllerClientIndex = Loopback.Watcher,
        }).ToArray();
        lobby.Clients.AddRange(clients);

        // The recorder adds the suffix itself.
        var recorder = replay == null ? null : new ReplayRecorder(() => Path.ChangeExtension(replay, null));
        var server = new Loopback(clients.Where(c => !c.IsBot).Select(c => c.Index), recorder);
        var manager = Host.Connect(server);
        manager.IssueOrder(Order.FromTargetString("SyncInfo", lobby.Serialize(), true));
        manager.IssueOrder(Order.FromTargetString("StartGame", "", true));
        manager.TickImmediate();

        var match = new Match(manager, (player, order) => server.Issue(player.ClientIndex, order));
        if (recorder != null)
            recorder.Metadata = new ReplayMetadata(match.Information);
        return match;
    }

    static Session Lobby(MapPreview map, int seed, string[] options)
    {
        var lobby = new Session();
        var settings = lobby.GlobalSettings;
        (settings.Map, settings.RandomSeed, settings.ServerName) = (map.Uid, seed, "rtsjax");

        var wanted = options.Select(option => option.Split('=', 2)).ToDictionary(p => p[0], p => p[1]);
        var offered = new[] { map.PlayerActorInfo, map.WorldActorInfo }
            .SelectMany(actor => actor.TraitInfos<ILobbyOptions>()).SelectMany(t => t.LobbyOptions(map));
        foreach (var option in offered)
        {
            if (option.IsLocked || !wanted.TryGetValue(option.Id, out var value))
                value = option.DefaultValue;
            settings.LobbyOptions[option.Id] = new() { Value = value, PreferredValue = value };
        }

        // The engine ignores these, and a replay keeps them.
        foreach (var (id, value) in wanted.Where(option => option.Key.StartsWith("rtsjax-")))
            settings.LobbyOptions[id] = new() { Value = value, PreferredValue = value };

        foreach (var player in map.Players.Players.Values.Where(player => player.Playable))
            lobby.Slots[player.Name] = new() { PlayerReference = player.Name, AllowBots = true };

        lobby.Clients.Add(new Session.Client
        {
            Index = Loopback.Watcher,
            Name = "rtsjax",
            Faction = "Random",
            IsAdmin = true,  // Only an admin's engine runs bots.
            State = Session.ClientState.Ready,
        });
        return lobby;
    }
}
