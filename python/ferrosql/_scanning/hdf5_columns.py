"""One HDF5 dataset as a column."""

from __future__ import annotations

import io
import math
from typing import Any

import numpy as np
import pyarrow as pa

from ferrosql._scanning.arrays import NotTextError, check_shape, texts, to_arrow
from ferrosql.errors import ArgumentError, UnsupportedError

# Chunks that are taller than a batch are read whole, and once, if a row of them is no larger than this.
_MOST_SLAB_BYTES = 256 << 20


class Column:
    """Its rows must be read in order."""

    def __init__(self, h5py: Any, dataset: Any, as_blobs: bool) -> None:
        self._h5py, self._dataset, self._as_blobs = h5py, dataset, as_blobs
        dtype, sides = dataset.dtype.base, (*dataset.shape[1:], *dataset.dtype.shape)
        check_shape(dtype, sides)
        self.row_bytes = math.prod(sides) * dtype.itemsize
        self.is_ragged: bool = dtype.hasobject
        height = dataset.chunks[0] if dataset.chunks else 1
        self._height = height if height * self.row_bytes <= _MOST_SLAB_BYTES and not self.is_ragged else 1
        self._ahead = np.empty((0, *sides), dtype)
        self.type = self._converted(self._ahead).type

    def read(self, start: int, stop: int) -> pa.Array:
        values, first = self._ahead, start + len(self._ahead)
        if first < stop:
            more = self._dataset[first : stop + -stop % self._height]
            values = np.concatenate([values, more], dtype=more.dtype) if len(values) else more
        self._ahead = values[stop - start :]
        try:
            return self._converted(values[: stop - start])
        except NotTextError as error:
            raise ArgumentError(f"one of the rows {start} to {stop - 1} is no UTF-8; name it in blobs") from error

    def _converted(self, values: Any) -> pa.Array:
        return self._blobs(values) if self._as_blobs else to_arrow(values, self._objects)

    def _objects(self, values: Any, depth: int) -> pa.Array:
        item = self._h5py.check_vlen_dtype(values.dtype)
        if item is None:
            raise UnsupportedError("it holds references to objects; leave it out, by naming the others in columns")
        if item in (str, bytes):
            return texts(values.tolist())
        ends = np.cumsum([0, *map(len, values)])
        items = np.concatenate([np.empty(0, item), *(_as_stored(row, item) for row in values if len(row))], dtype=item)
        return pa.ListArray.from_arrays(pa.array(ends, pa.int32()), to_arrow(items, self._objects, depth + 1))

    def _blobs(self, values: Any) -> pa.Array:
        """Strings and ragged bytes as they are, and arrays of numbers as .npy files."""
        dtype, item = values.dtype, self._h5py.check_vlen_dtype(values.dtype)
        if values.ndim == 1 and (item in (str, bytes) or (dtype.kind in "SV" and not dtype.names)):
            blobs = values.tolist()
        elif values.ndim == 1 and item is not None and np.dtype(item) in (np.uint8, np.int8):
            blobs = [row.tobytes() for row in values]
        elif (values.ndim == 1 and item is not None and np.dtype(item).kind in "biuf") or dtype.kind in "biuf":
            blobs = [_npy(row if item is None else _as_stored(row, item)) for row in values]
        else:
            raise ArgumentError("blobs names it, but it holds neither strings nor arrays of real numbers")
        return pa.array(blobs, pa.large_binary())


def _as_stored(row: Any, item: Any) -> Any:
    """h5py gives a ragged row of numbers in the file's byte order, and calls that this machine's."""
    return row.view(item) if row.dtype.kind in "iufc" and not item.isnative else row


def _npy(row: Any) -> bytes:
    file = io.BytesIO()
    np.save(file, np.asarray(row).view(row.dtype.str), allow_pickle=False)
    return file.getvalue()
