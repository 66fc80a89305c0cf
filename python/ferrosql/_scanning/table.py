"""A table that Python scans, as a query."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Protocol, TypeAlias

import pyarrow as pa

from ferrosql import _native
from ferrosql._origin import Planned
from ferrosql._scanning.files import Edition
from ferrosql.query import Query
from ferrosql.session import Session, chosen

BATCH_BYTES = 4 << 20
BATCH_ROWS = 8192

Batches: TypeAlias = "Iterator[tuple[int, pa.RecordBatch]]"


class Table(Protocol):
    """Its `repr` must show all that decides its rows."""

    kind: ClassVar[str]

    @property
    def schema(self) -> pa.Schema: ...

    @property
    def files(self) -> tuple[Edition, ...]: ...

    def scan(self, columns: list[int]) -> Batches: ...


@dataclass(frozen=True)
class Scanned(Planned):
    table: Table

    def plan(self) -> _native.Query:
        return self.plan_in(self.settings.start({}))

    def plan_in(self, session: _native.Session) -> _native.Query:
        table = self.table
        is_settled = all(file.key for file in table.files)
        identity = (repr(table), sum(file.size for file in table.files)) if is_settled else None
        return _native.read_scanned(session, table.kind, table.schema.empty_table(), identity, table.scan)


def query_of(table: Table, session: Session | None) -> Query:
    session = chosen(session)
    origin = Scanned(session._settings, table)
    return Query(origin.plan_in(session._native), origin)
