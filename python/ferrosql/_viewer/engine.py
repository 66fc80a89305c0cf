"""The answers to the page's requests. Each names its query, so a new process can take over from one that was ended."""

import os
import time
from typing import Any, NamedTuple

import pyarrow as pa

from ferrosql import _native
from ferrosql._head import rows_at
from ferrosql._quoting import identifier
from ferrosql._viewer import sql
from ferrosql._viewer.details import describe_row
from ferrosql._viewer.facets import Facet, Histogram, facets_of
from ferrosql._viewer.formats import SIGNATURE_BYTES, Format
from ferrosql._viewer.loader_code import loader_code
from ferrosql._viewer.media import Blob
from ferrosql._viewer.memo import Memo
from ferrosql._viewer.rows import Cell, Rows
from ferrosql._viewer.text import is_list, is_number, type_name
from ferrosql.errors import ArgumentError, NoSuchRowError
from ferrosql.query import Query
from ferrosql.session import Session

_CELL_LETTERS = 200
# Beyond this many rows, a dataset's embeddings would be most of a listing's time and size.
_ROWS_WITH_VECTORS = 100_000


class Request(NamedTuple):
    sql: str
    picks: tuple[tuple[int, tuple[int, ...]], ...] = ()
    """Facets, each with the bars that were clicked."""


class Result(NamedTuple):
    rows: Rows
    schema: pa.Schema
    unread: list[int]
    """Columns that are NULL in `rows`, and shown only in a row's details."""
    has_ids: bool
    """Whether its `sample_id` is the dataset's, and no other value under that name."""
    facets: list[Facet]
    seconds: float


class Engine:
    def __init__(self, path: str, version: int | str | None, memory_limit: int) -> None:
        dataset, self._memory_limit = rows_at(path, version), memory_limit
        self._schema, self._count = dataset.schema, dataset.count()
        self._version, self._root = dataset._origin.versions()[0], _native.Head(path, Session()._native).root
        # Sorts and groups spill at half of the limit, well before the process would be ended.
        self._session = Session(memory_limit=memory_limit // 2)
        self._session.sql(f"SET datafusion.runtime.max_temp_directory_size = '{4 * memory_limit >> 20}M'")
        _native.confine(self._session._native, sql.TABLE, dataset._native)
        self._results, self._histograms = Memo[Result](4), Memo[Histogram](256)

    def dataset(self) -> dict[str, Any]:
        columns = [{"name": field.name, "type": type_name(field.type)} for field in self._schema]
        about = {"name": os.path.basename(self._root), "path": self._root, "version": self._version}
        return about | {"count": self._count, "columns": columns, "sql": sql.EVERYTHING}

    def _list(self, text: str) -> Rows:
        return Rows(_native.Listing(self._session.sql(text)._native, 0, self._memory_limit, True))

    def _execute(self, text: str) -> Result:
        began, query = time.monotonic(), self._session.sql(text)
        schema, unread = query.schema, self._unread_columns(query)
        blanks = ", ".join(f"NULL AS {identifier(schema.field(at).name)}" for at in unread)
        rows = self._list(sql.select(f"* REPLACE ({blanks})", text) if unread else text)
        has_ids = _native.passes_on(query._native, ["sample_id"])
        return Result(rows, schema, unread, has_ids, facets_of(schema), time.monotonic() - began)

    def _unread_columns(self, query: Query) -> list[int]:
        names = query.schema.names
        if self._count <= _ROWS_WITH_VECTORS or len(set(names)) < len(names):
            return []
        lists = [field for field in self._schema if is_list(field.type)]
        vectors = [field.name for field in lists if pa.types.is_floating(field.type.value_type)]
        return sorted(names.index(name) for name in vectors if _native.passes_on(query._native, ["sample_id", name]))

    def _histogram(self, text: str, facet: int) -> Histogram:
        def count() -> Histogram:
            result = self._result(Request(text))
            if facet >= len(result.facets):
                raise ArgumentError(f"the query has no histogram {facet}")
            return Histogram(result.facets[facet], result.rows)

        return self._histograms.get((text, facet), count)

    def _text(self, request: Request) -> str:
        conditions = []
        for facet, bars in request.picks:
            histogram = self._histogram(request.sql, facet)
            if max(bars) >= len(histogram.counts):
                raise ArgumentError(f"the histogram of {histogram.facet.name} has no bar {max(bars)}")
            conditions.append(histogram.bins.condition(histogram.facet.sql, bars))
        return sql.filtered(request.sql, conditions)

    def _result(self, request: Request) -> Result:
        return self._results.get(request, lambda: self._execute(self._text(request)))

    def run(self, request: Request) -> dict[str, Any]:
        whole, result = self._result(Request(request.sql)), self._result(request)
        columns = [
            {"name": field.name, "type": type_name(field.type), "kind": kind}
            | {"isNumber": is_number(field.type), "isUnread": at in result.unread}
            for at, (field, kind) in enumerate(zip(whole.schema, whole.rows.kinds, strict=True))
        ]
        facets = [
            {
                "name": facet.name,
                "type": type_name(facet.type),
                "readsBlobs": whole.rows.listing.reads_blobs(facet.column),
            }
            for facet in whole.facets
        ]
        filters = [{"facet": at, "label": self._histogram(request.sql, at).label(bars)} for at, bars in request.picks]
        counts = {"count": result.rows.count, "unfiltered": whole.rows.count, "isCut": result.rows.listing.is_cut}
        about = {"sql": self._text(request), "seconds": result.seconds}
        return about | counts | {"columns": columns, "facets": facets, "filters": filters}

    def rows(self, request: Request, start: int, stop: int) -> list[list[Cell]]:
        return self._result(request).rows.cells(start, stop, _CELL_LETTERS)

    def histogram(self, request: Request, facet: int) -> dict[str, Any]:
        return self._histogram(request.sql, facet).describe(self._result(request).rows if request.picks else None)

    def details(self, request: Request, row: int) -> dict[str, Any]:
        result = self._result(request)
        if row >= result.rows.count:
            raise NoSuchRowError(f"there is no row {row}: the result has {result.rows.count}")
        fields = [field for at, field in enumerate(describe_row(result.rows, row)) if at not in result.unread]
        shown = {field["name"]: field["value"] for field in fields}
        others = ", ".join(identifier(name) for name in self._schema.names if name not in shown)
        if not others or not result.has_ids or not str(shown["sample_id"]).isdecimal():
            return {"fields": fields, "stored": []}
        stored = self._list(f"SELECT {others} FROM {sql.TABLE} WHERE sample_id = {int(shown['sample_id'])}")
        return {"fields": fields, "stored": describe_row(stored, 0, opens_blobs=False) if stored.count else []}

    def code(self, request: Request) -> dict[str, str]:
        rows, schema, unread, *_ = self._result(request)
        return {"code": loader_code(self._root, self._version, self._text(request), rows, schema, unread)}

    def thumbnail(self, request: Request, row: int, column: int, side: int) -> tuple[str, bytes]:
        return Blob(self._result(request).rows.listing, row, column).thumbnail(side)

    def blob(self, request: Request, row: int, column: int) -> tuple[Format, int]:
        blob = Blob(self._result(request).rows.listing, row, column, SIGNATURE_BYTES)
        return blob.format, blob.length

    def excerpt(self, request: Request, row: int, column: int, start: int, stop: int) -> bytes:
        return self._result(request).rows.listing.read(row, column, start, stop)[0]
