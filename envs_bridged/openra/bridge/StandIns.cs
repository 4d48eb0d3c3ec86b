using OpenRA.FileSystem;
using OpenRA.Graphics;

namespace RtsJax;

/// <summary>
/// Blank art in place of any that is missing. The package lists nothing, so real files win.
/// </summary>
sealed class StandIns : IReadOnlyPackage
{
    // A sequence of `Length: *` takes its length from the art, and that feeds the simulation.
    const int Guess = 16, ShroudFrames = 48;
    const int Unlisted = 256;  // For tiles and cursors, which only need enough.

    static readonly string[] Suffixes = ".shp .tmp .tem .sno .des .int .win .jun .pal .lut".Split();

    readonly Dictionary<string, int> frames = new();

    public static void Mount(ModData data)
    {
        var package = new StandIns();
        foreach (var image in MiniYaml.Load(data.DefaultFileSystem, data.Manifest.Sequences, null))
            foreach (var sequence in image.Value.Nodes)
                package.Count(sequence.Key, sequence.Value, Child(image.Value, "Defaults"));

        foreach (var cursors in MiniYaml.Load(data.DefaultFileSystem, data.Manifest.Cursors, null))
            foreach (var file in cursors.Value.Nodes)
                package.frames[file.Key] = Unlisted;

        var real = data.ModFiles.TryGetPackageContaining("lores|any", out _, out _);
        data.ModFiles.Mount(package, real ? null : "lores");
    }

    static MiniYaml Child(MiniYaml node, string key) =>
        node?.Nodes.FirstOrDefault(child => child.Key == key)?.Value;

    /// <summary>Makes the files of a sequence long enough for it.</summary>
    void Count(string name, MiniYaml sequence, MiniYaml defaults)
    {
        if (Child(sequence, "Combine") is { } parts)
        {
            foreach (var part in parts.Nodes)
                Count(name, part.Value, null);
            return;
        }

        MiniYaml Field(string key) => Child(sequence, key) ?? Child(defaults, key);
        int Number(string key, int usual) => int.TryParse(Field(key)?.Value, out var n) ? n : usual;

        var open = Field("Length")?.Value == "*";
        var length = open ? (name == "shroud" ? ShroudFrames : Guess) : Number("Length", 1);
        var needed = Math.Max(Number("Start", 0), Number("ShadowStart", 0)) + length
            + (Math.Abs(Number("Facings", 1)) - 1) * Number("Stride", length);
        if (Field("Frames")?.Value is { } listed)
            needed = Math.Max(needed, 1 + listed.Split(',').Max(int.Parse));

        var files = Field("TilesetFilenames")?.Nodes.Select(node => node.Value.Value);
        foreach (var file in (files ?? Array.Empty<string>()).Append(Field("Filename")?.Value))
            if (file?.Split('|')[^1] is { } key)
                frames[key] = Math.Max(frames.GetValueOrDefault(key), needed);
    }

    public string Name => "stand-ins";
    public IEnumerable<string> Contents => Array.Empty<string>();
    public bool Contains(string file) =>
        frames.ContainsKey(file) || Suffixes.Contains(Path.GetExtension(file).ToLowerInvariant());
    public IReadOnlyPackage OpenPackage(string file, FileSystem context) => null;
    public void Dispose() { }

    public Stream GetStream(string file) =>
        Contains(file) ? new Blank(frames.GetValueOrDefault(file, Unlisted)) : null;

    /// <summary>Read as bytes, it is a black palette, or an effect's table of zeros.</summary>
    internal sealed class Blank(int frames) : MemoryStream(new byte[12288])
    {
        public int Frames => frames;
    }
}

public sealed class StandInLoader : ISpriteLoader
{
    sealed class Pixel : ISpriteFrame
    {
        public SpriteFrameType Type => SpriteFrameType.Indexed8;
        public Size Size => new(1, 1);
        public Size FrameSize => Size;
        public float2 Offset => float2.Zero;
        public byte[] Data { get; } = new byte[1];
        public bool DisableExportPadding => false;
    }

    public bool TryParseSprite(
        Stream stream, string file, out ISpriteFrame[] frames, out TypeDictionary metadata)
    {
        var count = (stream as StandIns.Blank)?.Frames ?? 0;
        (frames, metadata) = (Enumerable.Repeat<ISpriteFrame>(new Pixel(), count).ToArray(), null);
        return count > 0;
    }
}
