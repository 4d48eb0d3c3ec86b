"""JAX's primitives in NumPy.

A rule takes the operands by position and the equation's parameters by keyword, under JAX's names.
It may also ask for `dtype`, that of its first result, and `results`, the shape and dtype of each.
A program stores only what the rule's keyword-only arguments name. A rule returns one array or a
list, and never writes to an operand. The caller casts the results and silences NumPy's warnings.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Array = np.ndarray
Axes = tuple[int, ...]
Rule = Callable[..., Any]
Function = Callable[..., list[Array]]

_SHORT_AXIS = 8


def _signed(x: Array) -> Array:
    return x.view(f"i{x.itemsize}")


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def _others(rank: int, axes: Axes) -> Axes:
    return tuple(axis for axis in range(rank) if axis not in axes)


# Elementwise


def _div(x: Array, y: Array) -> Array:
    """Integers round towards zero, and dividing one by zero sets every bit."""
    if x.dtype.kind == "f":
        return x / y
    return np.where(y == 0, ~np.zeros_like(y), (x - np.fmod(x, y)) // y)


def _rem(x: Array, y: Array) -> Array:
    return np.fmod(x, y) if x.dtype.kind == "f" else np.where(y == 0, x, np.fmod(x, y))


def _integer_pow(x: Array, *, y: int) -> Array:
    """By repeated squaring, which is many times faster than `np.power`."""
    if y < 0:
        return 1 / _integer_pow(x, y=-y)
    if y < 2:
        return x if y else np.ones_like(x)
    even = _integer_pow(x * x, y=y // 2)
    return even * x if y % 2 else even


def _round(x: Array, *, rounding_method: str) -> Array:
    if rounding_method == "TO_NEAREST_EVEN":
        return np.rint(x)
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


@functools.cache
def _scaled_erfc() -> np.polynomial.Chebyshev:
    """erfc(x) exp(x^2) / t for x in [0, 11], which is nearly a polynomial in t = 2 / (2 + x)."""
    exact = np.vectorize(lambda t: math.erfc(2 / t - 2) * math.exp((2 / t - 2) ** 2) / t)
    return np.polynomial.Chebyshev.interpolate(exact, 10, domain=[2 / 13, 1])


def _erfc(x: Array) -> Array:
    if x.dtype == np.float64:
        return np.vectorize(math.erfc, otypes=[float])(x)
    size = np.abs(x, dtype=np.float64)
    t = 2 / (2 + size)
    tail = t * np.exp(-size * size) * _scaled_erfc()(t)
    return np.where(x < 0, 2 - tail, tail)


def _erf(x: Array) -> Array:
    if x.dtype == np.float64:
        return np.vectorize(math.erf, otypes=[float])(x)
    series = 2 / math.sqrt(math.pi) * x * (1 - x * x * (1 / 3 - x * x / 10))
    return np.where(np.abs(x) < 0.1, series, 1 - _erfc(x))  # The difference cancels near zero.


def _population_count(x: Array) -> Array:
    bits = np.unpackbits(np.ascontiguousarray(x).view(np.uint8))
    return bits.reshape(*x.shape, 8 * x.itemsize).sum(-1, dtype=np.uint8)


def _clz(x: Array) -> Array:
    powers = np.array([1 << bit for bit in range(8 * x.itemsize)], f"u{x.itemsize}")
    return len(powers) - np.searchsorted(powers, _unsigned(x), side="right")


def _total_order(x: Array) -> Array:
    """Integers that rank floats as -NaN < -inf < -0 < 0 < inf < NaN."""
    if x.dtype.kind != "f":
        return x
    bits = _signed(x)
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _select_n(which: Array, *cases: Array) -> Array:
    if which.dtype == bool and len(cases) == 2:
        return np.where(which, cases[1], cases[0])
    return np.choose(which, cases, mode="clip")


def _convert(x: Array, *, dtype: str) -> Array:
    """Floats saturate at an integer type's limits, and NaN becomes zero."""
    if x.dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        return x
    x = x.astype(np.float64)
    limits = np.iinfo(dtype)
    result = np.where(np.isnan(x), 0, np.maximum(x, float(limits.min))).astype(dtype)
    result[x >= float(limits.max)] = limits.max
    return result


def _bitcast(x: Array, *, dtype: str) -> Array:
    """A narrower type adds a last axis, and a wider one consumes it."""
    width = np.dtype(dtype).itemsize
    if width < x.itemsize:
        return np.ascontiguousarray(x[..., None]).view(dtype)
    return x.view(dtype) if width == x.itemsize else np.ascontiguousarray(x).view(dtype)[..., 0]


# Reductions and ordering


def _extreme(dtype: np.dtype, *, highest: bool) -> Any:
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if highest else np.iinfo(dtype).min
    return highest if dtype.kind == "b" else (np.inf if highest else -np.inf)


def _reduce(ufunc: np.ufunc) -> Rule:
    def rule(x: Array, *, axes: Axes) -> Array:
        if len(axes) == 1 and 0 < x.shape[axes[0]] <= _SHORT_AXIS and x.dtype != np.float16:
            # NumPy restarts its inner loop for every row, which dominates when rows are short.
            return functools.reduce(ufunc, x.transpose(axes + _others(x.ndim, axes)))
        if ufunc.identity is None:
            return ufunc.reduce(x, axes, initial=_extreme(x.dtype, highest=ufunc is np.minimum))
        return ufunc.reduce(x, axes, x.dtype)

    return rule


def _accumulate(ufunc: np.ufunc) -> Rule:
    def rule(x: Array, *, axis: int, reverse: bool) -> Array:
        if reverse:
            return np.flip(ufunc.accumulate(np.flip(x, axis), axis, x.dtype), axis)
        return ufunc.accumulate(x, axis, x.dtype)

    return rule


def _sort(*operands: Array, dimension: int, num_keys: int) -> list[Array]:
    order = np.lexsort(operands[:num_keys][::-1], dimension)
    return [np.take_along_axis(x, order, dimension) for x in operands]


def _top_k(x: Array, *, k: int, axis: int) -> list[Array]:
    order = np.argsort(~_total_order(x), axis, kind="stable").take(np.arange(k), axis)
    return [np.take_along_axis(x, order, axis), order]


def _matrices(x: Array, batch: Axes, rows: Axes, columns: Axes, dtype: np.dtype) -> Array:
    """A stack of matrices, laid out so that `matmul` hands them to BLAS."""
    shape = [math.prod(x.shape[axis] for axis in axes) for axes in (batch, rows, columns)]
    x = x.transpose(batch + rows + columns).reshape(shape).astype(dtype, copy=False)
    return x if x.swapaxes(1, 2).flags.c_contiguous else np.ascontiguousarray(x)


def _dot_general(
    x: Array, y: Array, *, dimension_numbers: tuple[tuple[Axes, Axes], ...], dtype: str
) -> Array:
    (x_sum, y_sum), (x_batch, y_batch) = dimension_numbers
    x_free, y_free = _others(x.ndim, x_sum + x_batch), _others(y.ndim, y_sum + y_batch)
    working = np.dtype("float32" if dtype == "float16" else dtype)
    left = _matrices(x, x_batch, x_free, x_sum, working)
    right = _matrices(y, y_batch, y_sum, y_free, working)
    shape = [x.shape[axis] for axis in x_batch + x_free] + [y.shape[axis] for axis in y_free]
    return (left @ right).reshape(shape)


# Shapes


def _broadcast_in_dim(x: Array, *, shape: Axes, broadcast_dimensions: Axes) -> Array:
    sizes = [1] * len(shape)
    for axis, size in zip(broadcast_dimensions, x.shape, strict=True):
        sizes[axis] = size
    x = x.reshape(sizes)
    return x if x.shape == shape else np.broadcast_to(x, shape)


def _iota(*, shape: Axes, dimension: int, dtype: str) -> Array:
    values = np.arange(shape[dimension]).astype(dtype)
    return _broadcast_in_dim(values, shape=shape, broadcast_dimensions=(dimension,))


def _reshape(x: Array, *, new_sizes: Axes, dimensions: Axes | None) -> Array:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(new_sizes)


def _slice(x: Array, *, start_indices: Axes, limit_indices: Axes, strides: Axes | None) -> Array:
    return x[tuple(map(slice, start_indices, limit_indices, strides or (1,) * x.ndim))]


def _pad(x: Array, value: Array, *, padding_config: tuple[Axes, ...]) -> Array:
    """Negative padding crops."""
    shape, place, crop = [], [], []
    for size, (low, high, interior) in zip(x.shape, padding_config, strict=True):
        start = max(low, 0)
        span = size + max(size - 1, 0) * interior
        shape.append(start + span + max(high, 0))
        place.append(slice(start, start + span, interior + 1))
        crop.append(slice(start - low, start + span + high))
    padded = np.full(shape, value, x.dtype)
    padded[tuple(place)] = x
    return padded[tuple(crop)]


# Indexing


def _window(x: Array, starts: Sequence[Array], sizes: Axes) -> tuple[slice, ...]:
    """Slices of the given sizes, each moved as far as it must to fit inside `x`."""
    axes = zip(starts, x.shape, sizes, strict=True)
    lows = [min(max(int(start), 0), length - size) for start, length, size in axes]
    return tuple(slice(low, low + size) for low, size in zip(lows, sizes, strict=True))


def _dynamic_update_slice(x: Array, update: Array, *starts: Array) -> Array:
    result = x.copy()
    result[_window(x, starts, update.shape)] = update
    return result


def _windows(
    x: Array, indices: Array, numbers: tuple[Axes, ...], sizes: Axes
) -> tuple[Array, Array]:
    """The windows that `indices` select, moved to fit, and whether each fitted where it was.

    Gather and scatter list their dimension numbers in the same order, so this serves both.
    """
    window_axes, collapsed, indexed, x_batch, index_batch = numbers
    batch = indices.shape[:-1]
    starts = [np.zeros(batch, np.intp)] * x.ndim
    fits = np.ones(batch, bool)
    for column, axis in enumerate(indexed):
        start = indices[..., column].astype(np.intp)
        starts[axis] = np.minimum(np.maximum(start, 0), x.shape[axis] - sizes[axis])
        fits &= starts[axis] == start
    for axis, index_axis in zip(x_batch, index_batch, strict=True):
        starts[axis] = _iota(shape=batch, dimension=index_axis, dtype="intp")
    window = tuple(sizes[axis] for axis in _others(x.ndim, collapsed + x_batch))
    shape = batch + window
    views = x if math.prod(sizes) == 1 else sliding_window_view(x, sizes)
    windows = views[tuple(starts)].reshape(shape)
    order = np.argsort(_others(len(shape), window_axes) + window_axes)
    return windows.transpose(order), fits.reshape(batch + (1,) * len(window)).transpose(order)


def _gather(
    x: Array,
    indices: Array,
    *,
    dimension_numbers: tuple[Axes, ...],
    slice_sizes: Axes,
    mode: str,
    fill_value: float | None,
) -> Array:
    windows, fits = _windows(x, indices, dimension_numbers, slice_sizes)
    if mode != "FILL_OR_DROP" or fits.all():
        return windows
    return np.where(fits, windows, np.array(fill_value).astype(x.dtype))


def _scatter(combine: Callable[[Array, Array, Array], None]) -> Rule:
    def rule(
        x: Array, indices: Array, updates: Array, *, dimension_numbers: tuple[Axes, ...], mode: str
    ) -> Array:
        window_axes, inserted, _, x_batch, _ = dimension_numbers
        window = (updates.shape[axis] for axis in window_axes)
        sizes = tuple(1 if axis in inserted + x_batch else next(window) for axis in range(x.ndim))
        positions = np.arange(x.size).reshape(x.shape)
        targets, fits = _windows(positions, indices, dimension_numbers, sizes)
        if mode != "CLIP" and not fits.all():
            kept = np.broadcast_to(fits, updates.shape)
            targets, updates = targets[kept], updates[kept]
        result = x.flatten()
        combine(result, targets.ravel(), updates.ravel())
        return result.reshape(x.shape)

    return rule


# Control flow: a nested jaxpr arrives as a function.


def _cond(index: Array, *operands: Array, branches: Sequence[Function]) -> list[Array]:
    return branches[int(index)](*operands)


def _while(
    *operands: Array,
    cond_jaxpr: Function,
    body_jaxpr: Function,
    cond_nconsts: int,
    body_nconsts: int,
) -> list[Array]:
    split = cond_nconsts + body_nconsts
    carry = list(operands[split:])
    while (running := cond_jaxpr(*operands[:cond_nconsts], *carry)[0]).any():
        stepped = body_jaxpr(*operands[cond_nconsts:split], *carry)
        if running.ndim:  # Under vmap, loops that have finished keep their values.
            pairs = zip(stepped, carry, strict=True)
            stepped = [np.where(running.T, new.T, old.T).T for new, old in pairs]
        carry = stepped
    return carry


def _scan(
    *operands: Array,
    jaxpr: Function,
    length: int,
    reverse: bool,
    num_consts: int,
    num_carry: int,
    results: Sequence[tuple[Axes, str]],
) -> list[Array]:
    split = num_consts + num_carry
    carry = list(operands[num_consts:split])
    ys = [np.empty(shape, dtype) for shape, dtype in results[num_carry:]]
    for step in reversed(range(length)) if reverse else range(length):
        outputs = jaxpr(*operands[:num_consts], *carry, *(x[step, ...] for x in operands[split:]))
        carry = outputs[:num_carry]
        for y, output in zip(ys, outputs[num_carry:], strict=True):
            y[step] = output
    return carry + ys


def _platform_index(*, platforms: Sequence[Sequence[str] | None]) -> int:
    return next(i for i, names in enumerate(platforms) if names is None or "cpu" in names)


_SAME_NAME_IN_NUMPY = (
    *("abs", "add", "cbrt", "ceil", "cos", "cosh", "exp", "exp2", "expm1", "floor", "log"),
    *("log1p", "log2", "nextafter", "sign", "sin", "sinh", "sqrt", "square", "tan", "tanh"),
)
PRIMITIVES: dict[str, Rule] = {
    **{name: getattr(np, name) for name in _SAME_NAME_IN_NUMPY},
    "acos": np.arccos,
    "acosh": np.arccosh,
    "add_any": np.add,
    "and": np.bitwise_and,
    "argmax": lambda x, *, axes: x.argmax(*axes),
    "argmin": lambda x, *, axes: x.argmin(*axes),
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "atanh": np.arctanh,
    "bitcast_convert_type": _bitcast,
    "broadcast_in_dim": _broadcast_in_dim,
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    "clz": _clz,
    "concatenate": lambda *xs, dimension: np.concatenate(xs, dimension),
    "cond": _cond,
    "convert_element_type": _convert,
    "cumlogsumexp": _accumulate(np.logaddexp),
    "cummax": _accumulate(np.maximum),
    "cummin": _accumulate(np.minimum),
    "cumprod": _accumulate(np.multiply),
    "cumsum": _accumulate(np.add),
    "div": _div,
    "dot_general": _dot_general,
    "dynamic_slice": lambda x, *starts, slice_sizes: x[_window(x, starts, slice_sizes)],
    "dynamic_update_slice": _dynamic_update_slice,
    "empty": lambda *, shape, dtype: np.zeros(shape, dtype),
    "eq": np.equal,
    "eq_to": lambda x, y: _total_order(x) == _total_order(y),
    "erf": _erf,
    "erfc": _erfc,
    "gather": _gather,
    "ge": np.greater_equal,
    "gt": np.greater,
    "integer_pow": _integer_pow,
    "iota": _iota,
    "is_finite": np.isfinite,
    "le": np.less_equal,
    "le_to": lambda x, y: _total_order(x) <= _total_order(y),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "lt": np.less,
    "lt_to": lambda x, y: _total_order(x) < _total_order(y),
    "max": np.maximum,
    "min": np.minimum,
    "mul": lambda x, y, *, dtype: np.multiply(x, y, dtype=dtype),
    "ne": np.not_equal,
    "neg": np.negative,
    "not": np.invert,
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "or": np.bitwise_or,
    "pad": _pad,
    "platform_index": _platform_index,
    "polynomial": lambda x, *terms: functools.reduce(lambda y, c: y * x + c, terms[::-1], 0 * x),
    "population_count": _population_count,
    "pow": np.power,
    "reduce_and": _reduce(np.bitwise_and),
    "reduce_max": _reduce(np.maximum),
    "reduce_min": _reduce(np.minimum),
    "reduce_or": _reduce(np.bitwise_or),
    "reduce_prod": _reduce(np.multiply),
    "reduce_sum": _reduce(np.add),
    "reduce_xor": _reduce(np.bitwise_xor),
    "rem": _rem,
    "reshape": _reshape,
    "rev": lambda x, *, dimensions: np.flip(x, dimensions),
    "round": _round,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "scan": _scan,
    "scatter": _scatter(np.put),
    "scatter-add": _scatter(np.add.at),
    "scatter-max": _scatter(np.maximum.at),
    "scatter-min": _scatter(np.minimum.at),
    "scatter-mul": _scatter(np.multiply.at),
    "scatter-sub": _scatter(np.subtract.at),
    "select_n": _select_n,
    "shift_left": np.left_shift,
    "shift_right_arithmetic": lambda x, y: _signed(x) >> _signed(y),
    "shift_right_logical": lambda x, y: _unsigned(x) >> _unsigned(y),
    "slice": _slice,
    "sort": _sort,
    "split": lambda x, *, sizes, axis: np.split(x, np.cumsum(sizes[:-1], dtype=int), axis),
    "squeeze": lambda x, *, dimensions: x.squeeze(dimensions),
    "stack": lambda *xs, axis: np.stack(xs, axis),
    "sub": np.subtract,
    "tile": lambda x, *, reps: np.tile(x, reps),
    "top_k": _top_k,
    "transpose": lambda x, *, permutation: x.transpose(permutation),
    "unstack": lambda x, *, axis: list(np.moveaxis(x, axis, 0)),
    "while": _while,
    "xor": np.bitwise_xor,
}
