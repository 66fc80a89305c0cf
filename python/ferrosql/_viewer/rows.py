"""A query's result, by position."""

import functools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from ferrosql import _native
from ferrosql._viewer.formats import SIGNATURE_BYTES, Kind, kind_named
from ferrosql._viewer.media import Blob
from ferrosql._viewer.text import column_texts, is_blob
from ferrosql.errors import Error

# Text, a blob's length, or NULL.
Cell: TypeAlias = "str | int | None"

_BLOBS_TO_TELL_A_KIND = 6


class Rows:
    def __init__(self, listing: _native.Listing) -> None:
        self.listing, self.count = listing, listing.count
        self.schema: pa.Schema = pa.RecordBatchReader.from_stream(listing.schema()).schema

    def _take(self, start: int, stop: int, columns: Sequence[int]) -> pa.Table:
        return pa.RecordBatchReader.from_stream(self.listing.take(start, stop, list(columns))).read_all()

    def values(self, column: int) -> pa.ChunkedArray:
        """A whole column, with each blob as its length."""
        return self._take(0, self.count, [column])[0]

    def cells(self, start: int, stop: int, most_letters: int, most_columns: int | None = None) -> list[list[Cell]]:
        fields = list(self.schema)[:most_columns]
        columns = [
            values.to_pylist() if is_blob(field.type) else column_texts(values, most_letters)
            for field, values in zip(fields, self._take(start, stop, range(len(fields))).columns, strict=True)
        ]
        return [list(row) for row in zip(*columns, strict=True)]

    @functools.cached_property
    def kinds(self) -> list[Kind | None]:
        """For each blob column, what its first blobs hold, or else what its name says."""
        return [self._kind(column) if is_blob(field.type) else None for column, field in enumerate(self.schema)]

    def _kind(self, column: int) -> Kind:
        try:
            for row in self._rows_with_blobs(column):
                kind = Blob(self.listing, row, column, SIGNATURE_BYTES).kind
                if kind != "bytes":
                    return kind
        except Error:  # It is reported where the blob would be shown.
            pass
        return kind_named(self.schema.field(column).name)

    def _rows_with_blobs(self, column: int) -> list[int]:
        last = _BLOBS_TO_TELL_A_KIND if self.listing.reads_blobs(column) else self.count
        for start in range(0, last, step := min(last, 1 << 16) or 1):
            lengths = self._take(start, start + step, [column])[0].fill_null(0).to_numpy()
            if rows := np.flatnonzero(lengths)[:_BLOBS_TO_TELL_A_KIND].tolist():
                return [start + row for row in rows]
        return []
