"""Sessions, and the default one behind `sql`. Plain SQL text imports neither pyarrow nor NumPy."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from ferrosql import _native
from ferrosql._checks import PathLike, absolute, path_text, path_texts, thread_count, whole_number
from ferrosql._doubts import warn_of
from ferrosql._origin import Opaque, Origin, Pin, Settings, Statement, Storage, Table, select_all
from ferrosql._quoting import identifier, string
from ferrosql.errors import ArgumentError, QueryError
from ferrosql.query import Query


class ArrowStream(Protocol):
    """A table or stream of pyarrow, pandas, Polars, DuckDB or any other Arrow library."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Source: TypeAlias = "str | Query | ArrowStream"
Params: TypeAlias = "Sequence[object] | Mapping[str, object] | None"


class Session:
    """Named tables and settings for queries. It can be pickled.

    Args:
        storage_options: Credentials and settings for object stores, on top of what the environment has.
        threads: How many cores a query uses. By default, all that the process may.
        memory_limit: Bytes, or text such as "2GB", for sorts, joins and groups. Those that can, spill beyond it.
        cache_dir, cache_size: Where bytes from object stores are kept, and how many. A size of 0 keeps none.
        allow_roots: Folders, beyond a dataset's own parent, in which its shards may lie.
    """

    def __init__(
        self,
        *,
        storage_options: Mapping[str, object] | None = None,
        threads: int | None = None,
        memory_limit: int | str | None = None,
        cache_dir: PathLike | None = None,
        cache_size: int | str | None = None,
        allow_roots: PathLike | Iterable[PathLike] = (),
    ) -> None:
        roots = tuple(map(absolute, path_texts("allow_roots", allow_roots)))
        storage = Storage(
            _storage_pairs(storage_options),
            None if cache_dir is None else absolute(path_text("cache_dir", cache_dir)),
            _byte_count("cache_size", cache_size, least=0),
        )
        self._start(Settings(thread_count(threads), _byte_count("memory_limit", memory_limit), roots, storage), {})

    def _start(self, settings: Settings, tables: dict[str, Origin]) -> None:
        self._settings, self._tables, self._native = settings, tables, settings.start(tables)

    def __getstate__(self) -> tuple[Settings, dict[str, Origin]]:
        return self._settings, self._tables

    def __setstate__(self, state: tuple[Settings, dict[str, Origin]]) -> None:
        self._start(*state)

    def sql(self, text: str, params: Params = None) -> Query:
        """Plans a query. A statement that changes something runs at once.

        Args:
            text: One SQL statement.
            params: A list of values for `?` or `$1`, or a dict of values for `$name`.
        """
        if not isinstance(text, str):
            raise ArgumentError(f"the SQL text must be a str, not {type(text).__name__}")
        values = None
        if params is not None:
            from ferrosql._params import params_table

            values = params_table(params)
        native, pins, effect, table, doubts = self._native.sql(text, values, [])
        warn_of(doubts)
        # A view that is replaced does not depend on its old self just by being named.
        replaced = table if effect == "creates" else None
        mentioned = {
            name: origin for name, origin in self._tables.items() if _mentions(text, name) > (name == replaced)
        }
        statement = Statement(self._settings, text, values, tuple(map(Pin._make, pins)), mentioned)
        if effect == "creates":
            self._name(table, dataclasses.replace(statement, creates=table))
        elif effect == "inserts":
            self._name(table, self._tables[table].at(iter([statement.pins[0].version])))
        elif effect == "alters":
            try:
                self._name(table, Opaque(select_all(self._native, table)))
            except QueryError:  # It has been dropped.
                self._name(table, None)
        elif effect == "configures":
            self._settings = dataclasses.replace(
                self._settings, statements=(*self._settings.statements, (text, values))
            )
        return Query(native, statement if effect == "reads" else None)

    def register(self, name: str, source: PathLike | Query | ArrowStream) -> None:
        """Names a path, a Query, or an Arrow, pandas or Polars table, in place of any table of that name."""
        if isinstance(source, Query):
            query, origin = source._native, source._origin
        elif isinstance(source, str | os.PathLike):
            path = path_text("source", source)
            query, pins, _, _, doubts = self._native.read_dataset(path)
            warn_of(doubts)
            origin = Statement(self._settings, f"FROM {string(path)}", None, (Pin(*pins[0]),))
        else:
            from ferrosql._foreign import arrow_stream

            query = self._native.read_table(arrow_stream(source))
            origin = Table(query)
        self._native.register(name, query)
        self._name(name, origin)

    def _name(self, name: str, origin: Origin | None) -> None:
        others = {known: table for known, table in self._tables.items() if known.lower() != name.lower()}
        self._tables = others if origin is None else others | {name: origin}


def _mentions(text: str, table: str) -> int:
    """It may take a column or a string for the table, which costs only planning it again needlessly."""
    written = re.escape(identifier(table)[1:-1])
    return len(re.findall(rf"(?<!\w){written}(?!\w)", text, re.IGNORECASE))


@functools.cache
def _default_session() -> Session:
    return Session()


def sql(text: str, params: Params = None) -> Query:
    """Plans a query in the default session. See `Session.sql`."""
    return _default_session().sql(text, params)


def chosen(session: Session | None) -> Session:
    """The one that a call was given, or else the default."""
    if not isinstance(session, Session | None):
        raise ArgumentError(f"session must be a Session, not {type(session).__name__}")
    return session or _default_session()


def as_query(source: Source, session: Session | None = None) -> Query:
    """Whatever a loader or a writer was given, as a query."""
    if isinstance(source, str):
        # No query is one bare word, as a URL or a glob is.
        if os.path.exists(source) or re.fullmatch(r"[^\s'\"(]+", source):
            raise ArgumentError(f"text is taken for SQL; for the table at that path, write \"FROM '{source}'\"")
        source = chosen(session).sql(source)
    if isinstance(source, Query):
        return source
    from ferrosql._foreign import arrow_stream

    return Query(chosen(session)._native.read_stream(arrow_stream(source)))


def _byte_count(option: str, size: int | str | None, least: int = 1) -> int | None:
    count = _native.byte_count(size) if isinstance(size, str) else None
    what = f'{option} (bytes, or text such as "2GB")'
    return None if size is None else whole_number(what, size if count is None else count, least)


def _storage_pairs(options: Mapping[str, object] | None) -> tuple[tuple[str, str], ...]:
    """No error shows a value, which may be a secret."""
    if not isinstance(options, Mapping | None):
        raise ArgumentError(f"storage_options must be a dict, not {type(options).__name__}")
    given = {key: value for key, value in (options or {}).items() if value is not None}
    for key, value in given.items():
        if not isinstance(key, str) or not isinstance(value, str | int | float | os.PathLike):
            raise ArgumentError(f"storage_options takes text, numbers and flags, and {key!r} is {type(value).__name__}")
    return tuple((key, str(value).lower() if isinstance(value, bool) else str(value)) for key, value in given.items())
