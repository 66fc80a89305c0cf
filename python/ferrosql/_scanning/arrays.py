"""The NumPy arrays of a file as Arrow columns."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyarrow as pa

from ferrosql.errors import (
    ArgumentError,
    UnsupportedError,
)

_MOST_ROW_BYTES = 2**31 - 1
_MOST_DEPTH = 32


def check_shape(dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise UnsupportedError(f"its rows have the shape {shape}, and so no values")
    if math.prod(shape) * dtype.itemsize > _MOST_ROW_BYTES:
        raise UnsupportedError(f"one row of the shape {shape} takes 2 GiB or more")


def to_arrow(values: Any, of_objects: Any = None, depth: int = 0) -> pa.Array:
    """The rows of a NumPy array, with a list of fixed size for each further axis.

    `of_objects(flat, depth)` converts what has no fixed size, which only the array's library understands.
    """
    if depth + values.ndim > _MOST_DEPTH:
        raise UnsupportedError(f"its type is nested more than {_MOST_DEPTH} deep")
    check_shape(values.dtype, values.shape[1:])
    dtype, sides, flat = values.dtype, values.shape[1:], values.reshape(-1)
    if dtype.kind == "c" and dtype.itemsize <= 16:
        return to_arrow(np.stack([values.real, values.imag], axis=-1))
    if dtype.names:
        members = [to_arrow(flat[name], of_objects, depth + values.ndim) for name in dtype.names]
        array = pa.StructArray.from_arrays(members, names=list(dtype.names))
    elif dtype.kind == "O" and of_objects:
        array = of_objects(flat, depth + values.ndim)
    elif dtype.kind == "S":
        array = texts(flat.tolist())
    elif dtype.kind == "V":
        array = pa.array(flat.tolist(), pa.large_binary())
    elif dtype.kind in "biuMm" or (dtype.kind == "f" and dtype.itemsize <= 8):
        try:
            array = pa.array(np.ascontiguousarray(flat, dtype.newbyteorder("=")))
        except pa.ArrowNotImplementedError as error:
            raise UnsupportedError(f"it holds {dtype}, which SQL has no type for") from error
    else:
        raise UnsupportedError(f"it holds {dtype}, which SQL has no type for")
    for side in reversed(sides):
        array = pa.FixedSizeListArray.from_arrays(array, side)
    return array


class NotTextError(ArgumentError):
    """Bytes that were taken for text are no UTF-8."""


def texts(values: list[bytes]) -> pa.Array:
    try:
        return pa.array(values, pa.large_binary()).cast(pa.string())
    except pa.ArrowInvalid as error:
        raise NotTextError("it holds bytes that are no UTF-8") from error
