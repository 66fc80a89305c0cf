"""DuckDB with the ferrosql extension loaded. It needs the `duckdb` package, 1.4 or later."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ferrosql import _duckdb_secrets, _native
from ferrosql._checks import PathLike
from ferrosql._quoting import string
from ferrosql.errors import AccessError, NotFoundError, UnsupportedError
from ferrosql.session import Session

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

__all__ = ["connect", "extension_path", "load"]

_BUILDS = Path(__file__).resolve().parent / "_extension"
_FILE = "ferrosql.duckdb_extension"
_OLDEST = (1, 4)
# Where the stable build keeps its macros if the database is a file.
_MACRO_CATALOG = "ferrosql_macros"


def connect(
    database: PathLike = ":memory:",
    *,
    read_only: bool = False,
    config: dict[str, Any] | None = None,
    storage_options: Mapping[str, object] | None = None,
    cache_dir: PathLike | None = None,
    cache_size: int | str | None = None,
) -> DuckDBPyConnection:
    """As `duckdb.connect`, with the extension loaded.

    `config` may turn off `enable_external_access`, set `allowed_directories` and lock the configuration. Those take
    effect once the extension is in. The extension can use what `CREATE SECRET` gives only with
    `allow_unredacted_secrets`, under which any SQL can read it too. The other options are those of `load`.
    """
    settings = {name.lower(): value for name, value in (config or {}).items()}
    limits = ["allowed_directories", "allowed_paths", "enable_external_access", "lock_configuration"]
    afterwards = {name: settings.pop(name) for name in limits if name in settings}
    # DuckDB signs only the extensions that it distributes itself.
    settings = {"allow_unsigned_extensions": True} | settings
    connection: DuckDBPyConnection = _duckdb().connect(os.fspath(database), read_only=read_only, config=settings)
    try:
        load(connection, storage_options=storage_options, cache_dir=cache_dir, cache_size=cache_size)
        for name, value in afterwards.items():
            _run(connection, f"SET {name} = ?", value)
        # Makes the stable build note the limits before any other SQL runs.
        _run(connection, "SELECT ferroload_read(NULL)")
    except BaseException:
        connection.close()
        raise
    return connection


def load(
    connection: DuckDBPyConnection,
    *,
    storage_options: Mapping[str, object] | None = None,
    cache_dir: PathLike | None = None,
    cache_size: int | str | None = None,
) -> None:
    """Loads the extension into a connection that was made with `config={"allow_unsigned_extensions": True}`.

    The options are those of `Session`. They hold for the whole database, and giving any replaces all earlier ones.
    """
    path = extension_path()
    if not _value(connection, "SELECT current_setting('allow_unsigned_extensions')"):
        raise AccessError(
            "DuckDB loads the ferrosql extension only where unsigned ones are allowed; use ferrosql.duckdb.connect(), "
            "or duckdb.connect(config={'allow_unsigned_extensions': True})"
        )
    if not _value(connection, "SELECT count(*) FROM duckdb_functions() WHERE function_name = 'ferrosql_expand'"):
        _share_ledger(path)
        _run(connection, f"LOAD {string(str(path))}")
    if _value(connection, f"SELECT count(*) FROM duckdb_databases() WHERE database_name = '{_MACRO_CATALOG}'"):
        searched = _value(connection, "SELECT current_setting('search_path')") or "main"
        if _MACRO_CATALOG not in searched:
            _run(connection, "SET search_path = ?", f"{searched},{_MACRO_CATALOG}.main")
    _duckdb_secrets.serve(path, connection, _value(connection, "SELECT ferrosql_database(NULL)"))
    if any(option is not None for option in (storage_options, cache_dir, cache_size)):
        storage = Session(storage_options=storage_options, cache_dir=cache_dir, cache_size=cache_size)._settings.storage
        keys, values = ([pair[at] for pair in storage.options] for at in (0, 1))
        # As parameters, the values stay out of DuckDB's log of queries.
        call = "SELECT ferrosql_set_storage(?::VARCHAR[], ?::VARCHAR[], ?::VARCHAR, ?::BIGINT, NULL)"
        _run(connection, call, keys, values, storage.cache_dir, storage.cache_size)


def extension_path(version: str | None = None) -> Path:
    """The file to `LOAD` in this release of DuckDB, such as `"2.0.1"`. By default, that of the `duckdb` package."""
    release = (version or _duckdb().__version__).removeprefix("v")
    numbers = tuple(int(number) for number in release.split(".")[:2] if number.isdigit())
    if numbers < _OLDEST:
        raise UnsupportedError(f"the ferrosql extension needs DuckDB 1.4 or later, not {release}")
    for build in (f"v{release}", "stable"):
        if (path := _BUILDS / build / _FILE).is_file():
            return path
    raise NotFoundError(f"this build of ferrosql lacks the DuckDB extension, which belongs in {_BUILDS}")


def _duckdb() -> Any:
    try:
        import duckdb
    except ImportError as error:
        raise ImportError("ferrosql.duckdb needs DuckDB: pip install 'ferrosql[duckdb]'") from error
    return duckdb


def _run(connection: DuckDBPyConnection, statement: str, *parameters: object) -> list[Any]:
    # Until its result is fetched, DuckDB 2.0 may not have run a statement, and refuses other work.
    return connection.execute(statement, parameters).fetchall()


def _value(connection: DuckDBPyConnection, query: str) -> Any:
    return _run(connection, query)[0][0]


def _share_ledger(extension: Path) -> None:
    """Makes `io_stats` count the extension's reads, and lets each side read the other's references."""
    ledger = ctypes.CDLL(_native.__file__).ferrosql_ledger
    ledger.restype = ctypes.c_void_p
    join = ctypes.CDLL(str(extension)).ferrosql_join_ledger
    join.restype = None
    join(ctypes.c_void_p(ledger()))
