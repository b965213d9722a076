"""conch's element types as NumPy's, and the conversions that lose nothing."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError

Array = NDArray[Any]

# In the order of conch_type.
NAMES = (
    *("INVALID", "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64"),
    *("FP16", "FP32", "FP64", "STRING", "BF16"),
)
STORED_AS = tuple(np.dtype(code) for code in "B?BHILbhilefdBH")
BOOL, INT64, FP32, FP64, STRING, BF16 = 1, 9, 11, 12, 13, 14


def dtype_of(type_: int) -> np.dtype[Any]:
    """As users see it. NumPy has no bfloat16."""
    return np.dtype(object) if type_ == STRING else STORED_AS[FP32 if type_ == BF16 else type_]


def exactly(array: Array, dtype: np.dtype[Any], what: str) -> Array:
    if array.dtype == dtype:
        return array
    if array.dtype.kind not in "biuf":
        raise InvalidError(f"{what} holds {array.dtype}, and must hold numbers")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        if np.can_cast(array.dtype, dtype) and dtype.itemsize > array.itemsize:
            return converted
        kept = (converted.astype(array.dtype) == array) & ((converted < 0) == (array < 0))
    kept &= np.isinf(converted) == np.isinf(array)
    kept |= np.isnan(converted) & np.isnan(array)
    if not kept.all():
        raise InvalidError(
            f"{what} is {array.dtype} and the model takes {dtype}, which cannot hold "
            f"{array[~kept].flat[0]}; to round, call .astype('{dtype}')"
        )
    return converted


def encode(array: Array, type_: int, what: str) -> Array:
    """The values as the library takes them; the same memory if they are so already."""
    if type_ == STRING:
        return _encode_strings(array, what)
    array = np.require(exactly(array, dtype_of(type_), what), requirements=["C", "A"])
    if type_ != BF16:
        return array
    bits = array.view(np.uint32)
    if (bits & 0xFFFF).any():
        raise InvalidError(f"{what} has values that bfloat16 cannot hold")
    return np.asarray(bits >> 16, np.uint16)


def decode(values: Array, type_: int) -> Array:
    if type_ == BF16:
        return np.asarray(values.astype(np.uint32) << 16).view(np.float32)
    if type_ != STRING:
        return values
    data, at, strings = values.tobytes(), 0, []
    while at < len(data):
        start = at + 4
        at = start + int.from_bytes(data[at:start], "little")
        strings.append(data[start:at])
    return np.array(strings, object)


def _encode_strings(array: Array, what: str) -> Array:
    parts = []
    for item in array.flat:
        if not isinstance(item, str | bytes):
            raise InvalidError(f"{what} holds {item!r}, and must hold strings")
        data = item.encode() if isinstance(item, str) else item
        parts += [struct.pack("<I", len(data)), data]
    return np.frombuffer(b"".join(parts), np.uint8)
