"""A query's result, in the forms that Python takes."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from ferrosql import _native
from ferrosql._checks import flag, seed_number, whole_number
from ferrosql._origin import Opaque, Origin, Side
from ferrosql._text_table import SHOWN_ROWS, result_lines
from ferrosql.errors import ArgumentError

if TYPE_CHECKING:
    import pandas
    import pyarrow as pa

    from ferrosql._viewer.notebook import Preview

_NULLABLE_IN_PANDAS = {"int64": "Int64", "uint64": "UInt64"}


class Query:
    """Rows that have not been computed yet. Each method runs the query, on the dataset versions it was planned on.

    Make one with `sql`, `Session.sql` or `read_folder`. It can be pickled, and then stays on the same versions.
    """

    def __init__(self, native: _native.Query, origin: Origin | None = None) -> None:
        self._native, self._origin = native, origin or Opaque(native)

    @property
    def schema(self) -> pa.Schema:
        return _reader(self._native.schema()).schema

    def to_arrow(self) -> pa.Table:
        """Returns the whole result. For one that may not fit in memory, use `to_batches`."""
        return _reader(self._native.collect()).read_all()

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        """Streams the result in bounded memory. A batch with blobs holds a few megabytes, or one larger row."""
        for batch in self._native.batches():
            yield from _reader(batch)

    def to_pandas(self) -> pandas.DataFrame:
        """64-bit integers with NULLs get a nullable type, because floats would round a hash or an id."""
        import pandas

        table = self.to_arrow()
        frame = table.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.null_count and (nullable := _NULLABLE_IN_PANDAS.get(str(column.type))):
                frame[name] = column.to_pandas(types_mapper={column.type: pandas.api.types.pandas_dtype(nullable)}.get)
        return frame

    def rows(self) -> Iterator[dict[str, Any]]:
        """Streams the result as one dict per row."""
        batches = self._native.batches()
        while rows := batches.next_rows():
            yield from rows

    def count(self) -> int:
        """Returns the number of rows, reading only the blobs that a filter looks into."""
        return self._native.count()

    def show(self, limit: int = SHOWN_ROWS, *, full: bool = False) -> None:
        """Prints the first rows as a table, with blobs as their sizes. No other row's blob is read.

        Args:
            limit: How many to print, or 0 for all.
            full: Does not shorten long values.
        """
        limit = whole_number("limit", limit, least=0)
        for line in result_lines(self._native, limit, flag("full", full), "show(0)"):
            print(line)

    def explain(self) -> str:
        """Returns the physical plan. Blobs are read at `BlobFetchExec`, for the rows that reach it."""
        return self._native.explain()

    def split(
        self, test: float = 0.2, *, stratify: str | None = None, group: str | None = None, seed: int = 0
    ) -> tuple[Query, Query]:
        """Returns the training rows and the test rows, each in the query's order.

        A row's side follows from a hash of its `basename`, so it keeps its side when the dataset grows, and the shares
        are only near `test`. The columns involved need not be selected.

        Args:
            test: The test side's share of the rows.
            stratify: A column whose every value gets that share exactly. A row may then change sides after an append.
            group: A column to hash instead of `basename`. Rows with the same value stay on the same side.
            seed: Gives another split.
        """
        if isinstance(test, bool) or not isinstance(test, numbers.Real) or not 0 < float(test) < 1:
            raise ArgumentError(f"test must be a share between 0 and 1, not {test!r}")
        if not isinstance(stratify, str | None) or not isinstance(group, str | None):
            raise ArgumentError("stratify and group must each be the name of a column")
        options = (float(test), stratify, group, seed_number(seed))
        train, held_out = self._native.split(*options)
        return Query(train, Side(self._origin, options, 0)), Query(held_out, Side(self._origin, options, 1))

    def preview(self, rows: int = 10, *, size: int = 96, layout: Literal["table", "grid"] = "table") -> Preview:
        """Returns the first rows as a notebook shows them, with thumbnails and players. No other row's blob is read.

        Args:
            rows: How many to show, up to 1,000.
            size: A thumbnail's longer side, in pixels.
            layout: "grid" sets the rows side by side.
        """
        from ferrosql._viewer.notebook import Preview

        return Preview(self._native, rows, size, layout)

    def _repr_html_(self) -> str | None:
        return self.preview()._repr_html_()

    def __reduce__(self) -> tuple[Any, ...]:
        return _planned, (self._origin,)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.stream().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return f"<ferrosql.Query: {', '.join(f'{field.name} {field.type}' for field in self.schema)}>"


def _reader(stream: _native.Stream) -> pa.RecordBatchReader:
    import pyarrow as pa

    return pa.RecordBatchReader.from_stream(stream)


def _planned(origin: Origin) -> Query:
    return Query(origin.plan(), origin)
