"""Every operation that has one form for a CPU and another for an accelerator.

Both forms of each give the same result, and the tests run both on a CPU.
"""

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
from .backend import accelerated, apart, barrier, compiler_options, in_rows
from .blocks import count_blocks, scan_blocks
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

__all__ = [
    "Every",
    "Lanes",
    "accelerated",
    "add_bias",
    "add_to_each",
    "apart",
    "barrier",
    "blend",
    "compiler_options",
    "convolve",
    "count_blocks",
    "cumsum",
    "elementwise",
    "first_true",
    "for_each",
    "for_some",
    "frame",
    "in_rows",
    "look_up",
    "map_first",
    "map_where",
    "mix",
    "nth_true",
    "overlay",
    "project",
    "put",
    "reduce_many_rows",
    "reduce_rows",
    "replace_where",
    "scan_blocks",
    "settle",
    "short_scan",
    "smallest",
    "stack_features",
    "sum_by",
    "take",
    "take_flat",
    "to_bits",
    "tree_where",
    "unit_rms",
    "weigh",
]
