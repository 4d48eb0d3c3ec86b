"""Every operation that has one form for a CPU and another for an accelerator.

Both forms of each give the same result, and the tests run both on a CPU.
"""

# ruff: noqa: F401
from .arrays import (
    cumsum,
    first_true,
    look_up,
    put,
    reduce_many_rows,
    reduce_rows,
    short_scan,
    smallest,
    stack_features,
    take,
    take_flat,
    tree_where,
)
from .backend import accelerated, apart, barrier, compiler_options, for_numpy, in_rows
from .blocks import count_blocks, put_block, scan_blocks, take_block
from .grids import convolve, frame, mix, overlay, settle, sum_by
from .lanes import (
    Every,
    Lanes,
    for_each,
    for_some,
    map_first,
    map_where,
    nth_true,
    replace_where,
    to_bits,
)
from .layers import add_bias, add_to_each, blend, elementwise, project, unit_rms, weigh
