"""The arrays and tensors that a user passes, as Arrow."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa


def column_of(values: Any) -> pa.Array:
    values = plain(values)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise TypeError("it must have a value for each row, in a list, an array or a tensor")
    if isinstance(values, np.ndarray) and values.dtype != object:
        # A copy, because `fn` may use its buffer again.
        column = pa.array(values.flatten())
        for size in reversed(values.shape[1:]):
            column = pa.FixedSizeListArray.from_arrays(column, size)
        return column
    rows = map(plain, values)
    return pa.array([row.tolist() if isinstance(row, np.ndarray) and row.ndim > 1 else row for row in rows])


def plain(value: Any) -> Any:
    """Any framework's tensor as NumPy's."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        # NumPy has no bfloat16.
        value = (value.float() if "bfloat" in str(value.dtype) else value).numpy()
    elif hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray | pa.Array):
        value = np.asarray(value)
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value
