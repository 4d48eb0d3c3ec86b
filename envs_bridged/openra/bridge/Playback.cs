namespace RtsJax;

/// <summary>A replay, played by the engine's own connection. It can stand in for its `Match`.</summary>
public sealed class Playback
{
    readonly ReplayConnection replay;
    readonly int limit;

    public Match Match { get; }
    public Seat[] Seats => Match.Seats;
    public bool Over { get; private set; }

    /// <summary>The tick whose hash differs from the recorded one, if any.</summary>
    public int? Desync { get; private set; }

    /// <summary>`hashes` are sync packets, one for a frame. `limit` counts paused ticks too.</summary>
    public Playback(string file, string mapFile, byte[] hashes, int limit)
    {
        var map = Host.LoadMap(mapFile);
        (replay, this.limit) = (new ReplayConnection(file), limit);
        if (!replay.IsValid || replay.LobbyInfo.GlobalSettings.Map != map.Uid)
            throw new InvalidDataException($"It starts no game on {map.Title}.");

        // The connection hands hashes over with later orders: so late, and the last ones never.
        var manager = Host.Connect(replay);
        foreach (var packet in hashes.Chunk(4 + Order.SyncHashOrderLength))
            if (OrderIO.TryParseSync(packet, out var sync))
                manager.ReceiveSync(sync);

        manager.TickImmediate();
        Match = new Match(manager, (_, _) => { });
    }

    public void Advance(int ticks)
    {
        var manager = Match.Manager;
        for (; ticks > 0 && !Over; ticks--)
        {
            var tick = Match.Tick;
            var stalled = Match.Advance(1) == 0;
            Sync.RunUnsynced(Match.World, manager.TickImmediate);  // This compares the hashes.
            Desync = manager.IsOutOfSync ? tick : null;
            Over = stalled || manager.IsOutOfSync || Match.Decided || manager.LocalFrameNumber >= limit
                || (replay.FinalGameTick > 0 && Match.Tick >= replay.FinalGameTick)
                || manager.NetFrameNumber > replay.TickCount + 1;  // Everybody has left.
        }
    }
}
