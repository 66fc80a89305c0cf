"""Tells the extension a database's secrets when it opens a URL. DuckDB shows them to SQL alone."""

from __future__ import annotations

import ctypes
import json
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_LIST = """
    SELECT secret_string FROM system.main.duckdb_secrets(redact = NOT current_setting('allow_unredacted_secrets'))
    ORDER BY persistent, name
"""
_Reply = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)

# With the extension's number for its database. A strong reference would keep that open.
_CONNECTIONS: weakref.WeakKeyDictionary[DuckDBPyConnection, int] = weakref.WeakKeyDictionary()
_LOCK = threading.Lock()


def serve(extension: Path, connection: DuckDBPyConnection, database: int) -> None:
    with _LOCK:
        _CONNECTIONS[connection] = database
    ask = ctypes.CDLL(str(extension)).ferrosql_ask_for_secrets
    ask.restype = None
    ask(_HOST)


def _secrets(database: int) -> list[str] | None:
    import duckdb

    with _LOCK:
        connections = [connection for connection, number in _CONNECTIONS.items() if number == database]
    for connection in connections:
        try:
            # The connection itself is busy with the query that asks.
            cursor = connection.cursor()
        except duckdb.ConnectionException:
            continue
        with cursor:
            try:
                return [secret for (secret,) in cursor.execute(_LIST).fetchall()]
            except duckdb.Error:
                # A sandbox hides the folder of stored secrets. Then DuckDB has none at all, and fails in various ways.
                if cursor.execute("SELECT current_setting('enable_external_access')").fetchall() == [(True,)]:
                    raise
                return []
    return None


def _answer(database: int, reply: Callable[[int, bytes], None], target: int) -> None:
    answer: dict[str, object] = {}
    try:
        answer["Ok"] = _secrets(database)
    except BaseException as error:  # Nothing can be raised through DuckDB.
        answer["Err"] = repr(error)
    if any(value is not None for value in answer.values()):
        reply(target, json.dumps(answer).encode())


_HOST = ctypes.CFUNCTYPE(None, ctypes.c_int64, _Reply, ctypes.c_void_p)(_answer)
