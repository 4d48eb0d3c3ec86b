using OpenRA.FileSystem;
using OpenRA.Graphics;

namespace RtsJax;

/// <summary>All that differs between versions of the engine. See `PROBES` in build.py.</summary>
static class Versions
{
    public const int BufferSize = 2048;  // Of vertices, or the side of a sheet. Nothing is drawn.

    /// <summary>Earlier versions of a constructor take only the first arguments.</summary>
    public static T Make<T>(params object[] arguments)
    {
        var constructor = typeof(T).GetConstructors().Single();
        return (T)constructor.Invoke(arguments[..constructor.GetParameters().Length]);
    }

    /// <summary>A section of the mod's manifest.</summary>
    public static T Module<T>() where T : IGlobalModData =>
#if GetOrCreate
        Game.ModData.GetOrCreate<T>();
#else
        Game.ModData.Manifest.Get<T>();
#endif

    public static void PrepareToDraw(ModData data)
    {
#if InitializeDepthBuffer
        Game.Renderer.InitializeDepthBuffer(Module<MapGrid>());
#endif
#if CursorProvider
        Game.Cursor = Make<CursorManager>(data.CursorProvider, BufferSize);
#else
        Game.Cursor = new CursorManager(data);
#endif
    }

    /// <summary>Later versions make the cache of maps only when they load all of them.</summary>
    public static void PrepareForMaps(ModData data)
    {
        if (Host.Get<object>(data.MapCache, "previews") == null)
            Host.Set(data.MapCache, "previews", new Cache<string, MapPreview>(
                uid => new MapPreview(data, uid, Module<MapGrid>().Type, data.MapCache)));
    }

    public static void LoadMap(string file, IReadOnlyPackage folder)
    {
        var load = typeof(MapCache).GetMethod(nameof(MapCache.LoadMap));
        object[] arguments = load.GetParameters().Any(each => each.ParameterType == typeof(MapGrid))
            ? [file, folder, MapClassification.System, Module<MapGrid>(), null]
            : [file, folder, MapClassification.System, null];
        load.Invoke(Game.ModData.MapCache, arguments);
    }

    /// <summary>A name in the rules, which later versions give as the key of a message.</summary>
    public static string Words(string name) =>
#if FluentProvider
        FluentProvider.GetMessage(name);
#else
        name;
#endif
}
