using System.Reflection;
using OpenRA.FileSystem;

namespace RtsJax;

/// <summary>Starts the engine without its menu, and so without its news and version checks.</summary>
public static class Host
{
    const BindingFlags Any = BindingFlags.Public | BindingFlags.NonPublic
        | BindingFlags.Static | BindingFlags.Instance;

    static readonly Dictionary<string, MapPreview> Maps = new();

    /// <summary>Where the mod's own maps are.</summary>
    internal static IReadOnlyPackage MapFolder { get; private set; }

    /// <summary>`support` holds the edited manifest, this assembly and a link to the art.</summary>
    public static void Start(string root, string binaries, string support, string mod)
    {
        Platform.OverrideEngineDir(root);
        Platform.OverrideSupportDir(support);
        foreach (var channel in "perf debug server sound graphics geoip nat client sync lua".Split())
            Log.AddChannel(channel, null);

        var settings = Game.Settings = new Settings("/dev/null", Arguments.Empty);
        settings.Game.FetchNews = settings.Game.AllowDownloading = false;
        settings.Game.EnableDiscordService = false;
        settings.Debug.CheckVersion = settings.Debug.SendSystemInformation = false;
        settings.Server.AdvertiseOnline = settings.Server.QueryMapRepository = false;
        settings.Server.EnableGeoIP = settings.Server.DiscoverNatDevices = false;

        var platform = Headless.Make<IPlatform>();
        Game.Renderer = Versions.Make<Renderer>(platform, settings.Graphics, Versions.BufferSize);
        Game.Sound = new Sound(platform, settings.Sound);
        var mods = new InstalledMods(new[] { Path.Combine(root, "mods") }, Array.Empty<string>());
        Set(typeof(Game), nameof(Game.Mods), mods);
        Set(typeof(Game), nameof(Game.ExternalMods), new ExternalMods());
        ShareAssemblies(binaries);

        var data = Game.ModData = new ModData(new Manifest(mod, new Folder(support)), mods);
        data.ModFiles.Mount(new Folder(Path.Combine(support, "rules")), "rtsjax");
        StandIns.Mount(data);
        Game.LocalPlayerProfile = new LocalPlayerProfile(
            Path.Combine(support, "no-profile"), Versions.Module<PlayerDatabase>());
        data.InitializeLoaders(data.DefaultFileSystem);
        Game.Renderer.InitializeFonts(data);
        Versions.PrepareToDraw(data);
        Versions.PrepareForMaps(data);
        MapFolder = data.ModFiles.OpenPackage(data.Manifest.MapFolders.First(each => each.Value == "System").Key);
    }

    /// <summary>Makes one of the mod's maps known to the engine. Loading all takes seconds.</summary>
    public static MapPreview LoadMap(string file)
    {
        if (Maps.TryGetValue(file, out var known))
            return known;

        Versions.LoadMap(file, MapFolder);
        using var package = MapFolder.OpenPackage(file, Game.ModData.ModFiles);
        return Maps[file] = Game.ModData.MapCache[Map.ComputeUID(package)];
    }

    /// <summary>Ends the connection before, and drops what its game had put off until later.</summary>
    internal static OrderManager Connect(IConnection connection)
    {
        var manager = new OrderManager(connection);
        typeof(Game).GetMethod("JoinInner", Any).Invoke(null, new object[] { manager });
        Set(typeof(Game), "delayedActions", new ActionQueue());
        return manager;
    }

    /// <summary>Reads a field that the engine keeps to itself. A type stands for its statics.</summary>
    internal static T Get<T>(object owner, string name) =>
        (T)(owner as Type ?? owner.GetType()).GetField(name, Any).GetValue(owner);

    internal static void Set(object owner, string name, object value)
    {
        var type = owner as Type ?? owner.GetType();
        var field = type.GetField(name, Any) ?? type.GetField($"<{name}>k__BackingField", Any);
        field.SetValue(owner, value);
    }

    /// <summary>The engine would load private copies, whose types would differ from ours.</summary>
    static void ShareAssemblies(string binaries)
    {
        var known = Get<Dictionary<string, Assembly>>(typeof(ObjectCreator), "ResolvedAssemblies");
        var theirs = Directory.GetFiles(binaries, "OpenRA.Mods.*.dll").Select(Assembly.LoadFrom);
        foreach (var assembly in theirs.Append(typeof(Host).Assembly))
            known[CryptoUtil.SHA1Hash(File.ReadAllBytes(assembly.Location))] = assembly;
    }
}
