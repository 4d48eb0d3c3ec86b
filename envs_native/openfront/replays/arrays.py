"""Arrays as JSON: a `dtype`, a `shape`, and little-endian bytes as `data`, in zlib and base64.

With `"changes": true`, an entry holds its difference from the one before it on the last axis.
"""

import base64
import math
import zlib
from typing import Any

import numpy as np

DTYPES = ("bool", "uint8", "int16", "uint16", "int32", "uint32", "float32")
AXES = 4  # The most that an array has.


def pack(array: np.ndarray) -> dict[str, Any]:
    raw = array.astype(array.dtype.newbyteorder("<")).tobytes()
    data = base64.b64encode(zlib.compress(raw)).decode()
    return {"dtype": array.dtype.name, "shape": list(array.shape), "data": data}


def pack_series(array: np.ndarray) -> dict[str, Any]:
    """Of an array that leads with time. What changes slowly then takes little room."""
    series = np.moveaxis(array, 0, -1)
    if array.dtype.kind == "f":
        return pack(series)
    return pack(np.diff(series, prepend=array.dtype.type(0))) | {"changes": True}


def size(packed: Any) -> int:
    """Its bytes once it is unpacked. Like the others, it raises a `ValueError` for a bad one."""
    match packed:
        case {"dtype": str(dtype), "shape": list(shape), "data": str()} if dtype in DTYPES:
            if len(shape) <= AXES and all(type(side) is int and side > 0 for side in shape):
                return math.prod(shape) * np.dtype(dtype).itemsize
    raise ValueError("lacks a valid dtype, shape or data")


def unpack(packed: Any) -> np.ndarray:
    wanted, stream = size(packed), zlib.decompressobj()
    try:
        raw = stream.decompress(base64.b64decode(packed["data"]), wanted + 1)
    except (ValueError, zlib.error):
        raise ValueError("has damaged data") from None
    if len(raw) != wanted or not stream.eof:
        raise ValueError("has data that does not fill its shape exactly")
    dtype = np.dtype(packed["dtype"])
    array = np.frombuffer(raw, dtype.newbyteorder("<")).reshape(packed["shape"])
    if packed.get("changes"):
        return array.cumsum(axis=-1, dtype=dtype)
    return array.astype(dtype, copy=False)


def unpack_series(packed: Any) -> np.ndarray:
    return np.moveaxis(np.atleast_1d(unpack(packed)), -1, 0)
