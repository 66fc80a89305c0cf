"""Runs the SQL on its input in one of the engines, for tests/engine.rs.

Usage: serve.py datafusion | duckdb [FOLDER_OF_A_DUCKDB_RELEASE]

A request is a line with a length, then that many bytes of SQL. A reply is a line with the number of blobs read and a
length, then an Arrow stream; or `error` and a length, then the message.
"""

import sys
from pathlib import Path

import pyarrow as pa

import ferrosql as fs


def datafusion():
    session = fs.Session()
    return lambda text: session.sql(text).to_arrow(), fs.Error


def duckdb(*releases):
    sys.path[:0] = [*releases, str(Path(__file__).resolve().parent.parent / "python/tests")]
    import duckdb

    from support.duck import connect, to_arrow

    assert all(duckdb.__file__.startswith(folder) for folder in releases)
    connection = connect()
    return lambda text: to_arrow(connection, text), (duckdb.Error, OSError)


def main():
    run, errors = {"datafusion": datafusion, "duckdb": duckdb}[sys.argv[1]](*sys.argv[2:])
    while length := sys.stdin.buffer.readline():
        before = fs.io_stats().blobs
        try:
            table = run(sys.stdin.buffer.read(int(length)).decode())
        except errors as error:
            # DuckDB quotes the query, in which a case's pattern would always be found.
            status, body = "error", str(error).partition("\nLINE ")[0].encode()
        else:
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
            status, body = fs.io_stats().blobs - before, sink.getvalue().to_pybytes()
        sys.stdout.buffer.write(f"{status} {len(body)}\n".encode() + body)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
