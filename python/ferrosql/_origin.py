"""How a query came about, so that it can be planned again: in another process, or on earlier dataset versions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ferrosql import _native
from ferrosql._quoting import identifier
from ferrosql.errors import UnsupportedError

if TYPE_CHECKING:
    import pyarrow as pa


class Pin(NamedTuple):
    """Where a statement found one of its datasets."""

    request: str
    root: str
    version: int
    short_name: str


@dataclass(frozen=True)
class Storage:
    """How object stores are reached."""

    options: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    cache_dir: str | None = None
    cache_size: int | None = None


@dataclass(frozen=True)
class Settings:
    """A session without its tables."""

    threads: int | None = None
    memory_limit: int | None = None
    allow_roots: tuple[str, ...] = ()
    storage: Storage = field(default_factory=Storage)
    statements: tuple[tuple[str, pa.Table | None], ...] = ()

    def start(self, tables: Mapping[str, Origin]) -> _native.Session:
        session = _native.Session(self.threads, self.memory_limit, list(self.allow_roots), self.storage)
        for text, params in self.statements:
            session.sql(text, params, [])
        for name, origin in tables.items():
            session.register(name, origin.plan())
        return session


class Origin:
    def plan(self) -> _native.Query:
        raise NotImplementedError

    def can_pickle(self) -> bool:
        return True

    def versions(self) -> list[int]:
        """Those of its datasets, in the order in which the query names them."""
        return []

    def at(self, versions: Iterator[int]) -> Origin:
        """The same query on other versions, of which it takes as many as `versions()` gives."""
        return self


@dataclass(frozen=True)
class Opaque(Origin):
    """Rows that only this process can give."""

    query: _native.Query

    def plan(self) -> _native.Query:
        return self.query

    def can_pickle(self) -> bool:
        return False

    def __reduce__(self) -> Any:
        raise UnsupportedError(
            "this query cannot be pickled, because it reads a stream, a statement's result or a table that SQL has "
            "written to; store its rows with fs.write or to_arrow() first"
        )


@dataclass(frozen=True)
class Table(Origin):
    """Rows in memory, which are pickled by value."""

    query: _native.Query

    @classmethod
    def of(cls, rows: pa.Table) -> Table:
        return cls(Settings().start({}).read_table(rows))

    def plan(self) -> _native.Query:
        return self.query

    def __reduce__(self) -> Any:
        import pyarrow as pa

        return self.of, (pa.RecordBatchReader.from_stream(self.query.collect()).read_all(),)


@dataclass(frozen=True)
class Planned(Origin):
    """It needs a session with these settings."""

    settings: Settings


@dataclass(frozen=True)
class Files(Planned):
    """What one of the native module's readers finds."""

    reader: str
    arguments: tuple[object, ...] = field(repr=False)
    """A URL among them may hold a secret."""

    def plan(self) -> _native.Query:
        query: _native.Query = getattr(_native, self.reader)(self.settings.start({}), *self.arguments)[0]
        return query


@dataclass(frozen=True)
class Statement(Planned):
    text: str
    params: pa.Table | None
    pins: tuple[Pin, ...]
    tables: Mapping[str, Origin] = field(default_factory=dict)
    creates: str | None = None
    """The table or view that it defines, and whose rows are meant."""

    def plan(self) -> _native.Query:
        session = self.settings.start(self.tables)
        query = session.sql(self.text, self.params, list(self.pins))[0]
        return query if self.creates is None else select_all(session, self.creates)

    def can_pickle(self) -> bool:
        return all(table.can_pickle() for table in self.tables.values())

    def versions(self) -> list[int]:
        return [pin.version for pin in self.pins] + [v for table in self.tables.values() for v in table.versions()]

    def at(self, versions: Iterator[int]) -> Origin:
        pins = tuple(pin._replace(version=next(versions)) for pin in self.pins)
        return replace(self, pins=pins, tables={name: table.at(versions) for name, table in self.tables.items()})


@dataclass(frozen=True)
class Derived(Origin):
    """What a method makes of another query."""

    whole: Origin

    def can_pickle(self) -> bool:
        return self.whole.can_pickle()

    def versions(self) -> list[int]:
        return self.whole.versions()

    def at(self, versions: Iterator[int]) -> Origin:
        return replace(self, whole=self.whole.at(versions))


@dataclass(frozen=True)
class Side(Derived):
    """One of the two results of `Query.split`."""

    options: tuple[float, str | None, str | None, int]
    side: int

    def plan(self) -> _native.Query:
        return self.whole.plan().split(*self.options)[self.side]


@dataclass(frozen=True)
class Clustered(Derived):
    """The result of `near_duplicates`."""

    options: tuple[str, int, str]

    def plan(self) -> _native.Query:
        return self.whole.plan().near_duplicates(*self.options)


def select_all(session: _native.Session, table: str) -> _native.Query:
    return session.sql(f"FROM {identifier(table)}", None, [])[0]
