"""A query's result, in the forms that Python takes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ferrosql import _native

if TYPE_CHECKING:
    import pandas


class Query:
    """Rows that have not been computed yet. Each method runs the query, on the dataset versions it was planned on.

    Make one with `sql`, `Session.sql` or `read_folder`.
    """

    def __init__(self, native: _native.Query) -> None:
        self._native = native

    @property
    def schema(self) -> pa.Schema:
        return pa.RecordBatchReader.from_stream(self._native.schema()).schema

    def to_arrow(self) -> pa.Table:
        """Returns the whole result. For one that may not fit in memory, use `to_batches`."""
        return pa.RecordBatchReader.from_stream(self._native.collect()).read_all()

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        """Streams the result in bounded memory. A batch with blobs holds a few megabytes, or one larger row."""
        for batch in self._native.batches():
            yield from pa.RecordBatchReader.from_stream(batch)

    def to_pandas(self) -> pandas.DataFrame:
        return self.to_arrow().to_pandas()

    def rows(self) -> Iterator[dict[str, Any]]:
        """Streams the result as one dict per row."""
        for batch in self.to_batches():
            yield from batch.to_pylist()

    def count(self) -> int:
        """Returns the number of rows, reading only the blobs that a filter looks into."""
        return self._native.count()

    def explain(self) -> str:
        """Returns the physical plan. Blobs are read at `BlobFetchExec`, for the rows that reach it."""
        return self._native.explain()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.stream().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return f"<ferrosql.Query: {', '.join(f'{field.name} {field.type}' for field in self.schema)}>"
