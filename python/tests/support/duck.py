"""DuckDB with the extension, and short ways to query it."""

from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

import ferrosql.duckdb
from support.queries import measure, quoted

OFFLINE = {"autoinstall_known_extensions": False}
HAS_V2_API = ferrosql.duckdb.extension_path().parent.name != "stable"
IS_DUCKDB_2 = not duckdb.__version__.startswith("1.")

needs_duckdb_2 = pytest.mark.skipif(not IS_DUCKDB_2, reason="needs DuckDB 2")
needs_v2_api = pytest.mark.skipif(not HAS_V2_API, reason="needs the v2 API")


def connect(database=":memory:", *, read_only=False, **config):
    return ferrosql.duckdb.connect(database, read_only=read_only, config=OFFLINE | config)


def sandboxed(*directories):
    allowed = [str(Path(directory).resolve()) for directory in directories]
    return connect(enable_external_access=False, allowed_directories=allowed, lock_configuration=True)


def fetch(connection, text, params=None):
    return connection.execute(text, params).fetchall()


def fetch_counting(connection, text):
    """Returns the rows, and how many blobs were read for them."""
    with measure() as read:
        result = fetch(connection, text)
    return result, read.blobs


def copy(connection, query, path, options=""):
    """Returns the number of rows that the query gave."""
    options = ", ".join(filter(None, ["FORMAT ferroload", options]))
    return fetch(connection, f"COPY ({query}) TO {quoted(path)} ({options})")[0][0]


def expansion(connection, path):
    """The SQL that stands for a dataset now. Run later, it acts as a plan that has been kept waiting."""
    call = f"ferrosql_expand('read_ferroload', [''], ['VARCHAR'], [{quoted(path)}], NULL, NULL)"
    return fetch(connection, f"SELECT {call}")[0][0]


def to_arrow(connection, text, params=None):
    result = connection.sql(text, params=params)
    # A statement that gives no rows has run by now.
    return pa.table({}) if result is None else result.to_arrow_table()
