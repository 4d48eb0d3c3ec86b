namespace RtsJax;

/// <summary>Rows of a NumPy array, which Python keeps alive. Every access is bounds-checked.</summary>
readonly unsafe struct Table<T>(long address, int rows, int width) where T : unmanaged
{
    public int Width => width;
    public Span<T> All => new((T*)address, rows * width);
    public Span<T> this[int row] => All.Slice(row * width, width);
}

/// <summary>The arrays of a raw observation, from their sizes and their addresses. See layout.py.</summary>
sealed class Buffers
{
    public readonly int Capacity, GridRows, GridColumns, Block;
    public readonly Table<float> Entities;
    public readonly Table<int> Stock, Queues, Scalars;
    public readonly Table<byte> Grid;
    public readonly Table<bool> Order, Units, Items, Targets, Cells;

    public Buffers(int[] sizes, long[] at)
    {
        (Capacity, GridRows, GridColumns, Block) = (sizes[0], sizes[3], sizes[4], sizes[5]);
        var (kinds, queues, blocks) = (sizes[1], sizes[2], GridRows * GridColumns);
        Entities = new(at[0], Capacity, (int)Entity.Count);
        Stock = new(at[1], kinds, (int)RtsJax.Stock.Count);
        Queues = new(at[2], queues, (int)Line.Count);
        Grid = new(at[3], blocks, (int)Plane.Count);
        Scalars = new(at[4], 1, (int)Scalar.Count);
        Order = new(at[5], 1, (int)Verb.Count);
        Units = Masks(at[6], Rows.Units, Capacity);
        Items = Masks(at[7], Rows.Item, kinds);
        Targets = Masks(at[8], Rows.Target, 1 + Capacity);
        Cells = Masks(at[9], Rows.Cell, blocks);
    }

    static Table<bool> Masks(long address, int[] rows, int options) =>
        new(address, 1 + rows.Max(), options);

    public ref int this[Scalar scalar] => ref Scalars.All[(int)scalar];

    public Span<bool> UnitsFor(Verb verb) => Units[Rows.Units[(int)verb]];
    public Span<bool> ItemsFor(Verb verb) => Items[Rows.Item[(int)verb]];
    public Span<bool> TargetsFor(Verb verb) => Targets[Rows.Target[(int)verb]];
    public Span<bool> CellsFor(Verb verb) => Cells[Rows.Cell[(int)verb]];

    public void Clear()
    {
        Entities.All.Clear();
        Stock.All.Clear();
        Queues.All.Clear();
        foreach (var mask in new[] { Order, Units, Items, Targets, Cells })
            mask.All.Clear();
    }

    /// <summary>A verb is allowed if each head that it uses has something to choose.</summary>
    public void AllowVerbs()
    {
        for (var verb = 0; verb < (int)Verb.Count; verb++)
        {
            bool Open(int[] rows, Table<bool> masks) => rows[verb] < 0 || masks[rows[verb]].Contains(true);
            Order.All[verb] = Open(Rows.Units, Units) && Open(Rows.Item, Items)
                && Open(Rows.Target, Targets) && Open(Rows.Cell, Cells);
        }
    }
}

/// <summary>The columns of an action.</summary>
readonly unsafe ref struct Columns(long address, int capacity)
{
    public Span<int> All => new((int*)address, capacity + 4);
    public ref int Verb => ref All[0];
    public Span<int> Units => All[1..^3];
    public ref int Item => ref All[^3];
    public ref int Target => ref All[^2];
    public ref int Cell => ref All[^1];
}
