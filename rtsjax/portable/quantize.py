"""Weight files in 32 down to 3 bits per value.

Below 16 bits every format is a codebook of levels in [-1, 1]. A tensor is flattened and cut into
groups; each group stores its largest magnitude as a scale, and each value the nearest level's code.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import NormalDist

import numpy as np

from .program import read_archive, write_archive

VERSION = 1
GROUP = 64
MIN_SIZE = 1024  # Smaller tensors stay in float32.

_CHUNK = 1024  # Groups handled at once, which bounds the temporaries.

Parts = dict[str, np.ndarray]


def _symmetric(magnitudes: Sequence[float]) -> np.ndarray:
    half = np.array(magnitudes) / max(magnitudes)
    return np.unique(np.concatenate([-half, half])).astype(np.float32)


def _minifloat(exponent_bits: int, mantissa_bits: int) -> list[float]:
    """The magnitudes of a small float format, in units of its smallest subnormal."""
    steps = 2**mantissa_bits
    normal = [(steps + m) * 2**e for e in range(2**exponent_bits - 1) for m in range(steps)]
    return [*range(steps), *normal]


def _normal_float(bits: int) -> np.ndarray:
    """NormalFloat (Dettmers et al. 2023, QLoRA): quantiles of a normal, with an exact zero."""
    count = 2**bits
    tail = (1 / (2 * count) + 1 / (2 * (count - 1))) / 2
    below = np.linspace(tail, 0.5, count // 2)[:-1]
    above = np.linspace(0.5, 1 - tail, count // 2 + 1)
    levels = np.array([NormalDist().inv_cdf(p) for p in [*below, *above]])
    return (levels / levels[-1]).astype(np.float32)


CODEBOOKS = {
    "int8": _symmetric(range(128)),
    "fp8": _symmetric(_minifloat(4, 3)[:-1]),  # E4M3 spends its last pattern on NaN.
    "fp4": _symmetric(_minifloat(2, 1)),
    "nf5": _normal_float(5),
    "nf4": _normal_float(4),
    "nf3": _normal_float(3),
}
FORMATS = ("fp32", "fp16", *CODEBOOKS)


def save_weights(path: str | Path, weights: Mapping[str, np.ndarray], format: str) -> None:
    """Write one file. Vectors and tiny tensors stay in float32; integers are kept as they are."""
    _check(format)
    tensors = []
    arrays = {}
    for number, (name, array) in enumerate(weights.items()):
        parts = _encode(array, format, name)
        tensors.append([name, np.shape(array), list(parts)])
        arrays.update({f"{number}.{key}": part for key, part in parts.items()})
    write_archive(path, "weights", VERSION, {"format": format, "tensors": tensors}, arrays)


def load_weights(path: str | Path) -> Iterator[tuple[str, np.ndarray]]:
    """Decode the tensors to float32 one at a time, in the order in which they were saved."""
    with read_archive(path, "weights", VERSION) as (header, arrays):
        _check(header["format"])
        for number, (name, shape, keys) in enumerate(header["tensors"]):
            parts = {key: arrays[f"{number}.{key}"] for key in keys}
            yield name, _decode(parts, shape, header["format"])


def roundtrip(array: np.ndarray, format: str) -> np.ndarray:
    """What saving `array` and loading it again would give."""
    _check(format)
    return _decode(_encode(array, format, "the array"), np.shape(array), format)


def _check(format: str) -> None:
    if format not in FORMATS:
        raise ValueError(f"Unknown weight format {format!r}. Choose from: {', '.join(FORMATS)}.")


def _encode(array: np.ndarray, format: str, name: str) -> Parts:
    array = np.asarray(array)
    if array.dtype.kind in "biu":
        return {"values": array}
    array = array.astype(np.float32, copy=False)
    if format == "fp32" or array.ndim < 2 or array.size < MIN_SIZE:
        return {"values": array}
    largest = np.abs(array).max()
    if not np.isfinite(largest):
        raise ValueError(f"Cannot quantise {name}: it holds NaN or infinity.")
    if format != "fp16":
        return _quantize(array, CODEBOOKS[format])
    if largest > np.finfo(np.float16).max:
        raise ValueError(f"Cannot store {name} as fp16: {largest:g} is out of range. Use fp32.")
    return {"values": array.astype(np.float16)}


def _decode(parts: Parts, shape: Sequence[int], format: str) -> np.ndarray:
    if "values" in parts:
        values = parts["values"]
        return values.astype(np.float32) if values.dtype == np.float16 else values
    values = _dequantize(parts["codes"], parts["scales"], CODEBOOKS[format])
    return values.ravel()[: math.prod(shape)].reshape(shape)


def _quantize(array: np.ndarray, levels: np.ndarray) -> Parts:
    groups = np.pad(array.ravel(), (0, -array.size % GROUP)).reshape(-1, GROUP)
    scales = _to_bfloat16(np.abs(groups).max(axis=1))
    divisors = np.where(scales == 0, np.float32(1), _from_bfloat16(scales))[:, None]
    boundaries = (levels[:-1] + levels[1:]) / 2
    bits = _bits(levels)
    codes = [
        _pack(np.searchsorted(boundaries, groups[chunk] / divisors[chunk]), bits)
        for chunk in _chunks(len(groups))
    ]
    return {"codes": np.concatenate(codes), "scales": scales}


def _dequantize(codes: np.ndarray, scales: np.ndarray, levels: np.ndarray) -> np.ndarray:
    groups = np.empty((len(scales), GROUP), np.float32)
    for chunk in _chunks(len(groups)):
        unit = levels.take(_unpack(codes[chunk], _bits(levels)))
        np.multiply(unit, _from_bfloat16(scales[chunk])[:, None], out=groups[chunk])
    return groups


def _bits(levels: np.ndarray) -> int:
    return (len(levels) - 1).bit_length()


def _chunks(count: int) -> list[slice]:
    return [slice(start, start + _CHUNK) for start in range(0, count, _CHUNK)]


def _to_bfloat16(magnitudes: np.ndarray) -> np.ndarray:
    """The top half of each float32: all of its range, rounded to the nearest.

    A group's largest value then gets the level 1 or -1 even in int8, so that quantising a second
    time finds the same scale and changes nothing.
    """
    largest_finite = 0x7F7F
    return np.minimum((magnitudes.view(np.uint32) + 0x8000) >> 16, largest_finite).astype(np.uint16)


def _from_bfloat16(halves: np.ndarray) -> np.ndarray:
    return (halves.astype(np.uint32) << 16).view(np.float32)


def _pack(codes: np.ndarray, bits: int) -> np.ndarray:
    """[groups, GROUP] codes to [groups, GROUP / 8, bits] bytes: eight codes fill `bits` bytes."""
    shifted = codes.reshape(len(codes), -1, 8).astype(np.int64) << (np.arange(8) * bits)
    words = np.bitwise_or.reduce(shifted, axis=-1, keepdims=True)
    return words.astype("<i8").view(np.uint8)[..., :bits]


def _unpack(packed: np.ndarray, bits: int) -> np.ndarray:
    words = np.zeros((*packed.shape[:-1], 8), np.uint8)
    words[..., :bits] = packed
    codes = words.view("<i8") >> (np.arange(8) * bits)
    return codes.reshape(-1, GROUP) & (2**bits - 1)
