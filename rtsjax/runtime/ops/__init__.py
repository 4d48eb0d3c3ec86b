"""Every operation that has one form for a CPU and another for an accelerator.

Both forms of each give the same result, and the tests run both on a CPU.
"""

from .arrays import (
    choose,
    first_true,
    fold,
    fold_twice,
    interleave,
    look_up,
    pick,
    put,
    running,
    short_scan,
    smallest,
    take,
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
    "choose",
    "compiler_options",
    "convolve",
    "count_blocks",
    "elementwise",
    "first_true",
    "fold",
    "fold_twice",
    "for_each",
    "for_some",
    "frame",
    "in_rows",
    "interleave",
    "look_up",
    "map_first",
    "map_where",
    "mix",
    "nth_true",
    "overlay",
    "pick",
    "project",
    "put",
    "replace_where",
    "running",
    "scan_blocks",
    "settle",
    "short_scan",
    "smallest",
    "sum_by",
    "take",
    "to_bits",
    "unit_rms",
    "weigh",
]
