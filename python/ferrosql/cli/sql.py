"""`ferrosql sql`."""

import argparse
import sys

import pyarrow as pa

from ferrosql import _native
from ferrosql._wording import counted
from ferrosql.cli.output import as_json, printable, records_of, rows_of, table
from ferrosql.cli.waiting import waiting
from ferrosql.query import Query
from ferrosql.session import sql

TABLE_ROWS = 40


def run(options: argparse.Namespace) -> None:
    text = sys.stdin.read() if options.query == "-" else options.query
    limit = options.limit if options.limit is not None else 0 if options.json else TABLE_ROWS
    with waiting("Running"):
        query = sql(text)
        if limit:
            query = Query(_native.head(query._native, limit))
        lines = [] if options.json else _lines(query, limit, options.full)
    if options.json:
        _stream_json(query)
    for line in lines:
        print(line)


def _lines(query: Query, limit: int, full: bool) -> list[str]:
    schema = query.schema
    if not schema.names:
        return []
    if schema.names == ["plan_type", "plan"]:
        plans = (f"{kind}:\n{plan}" for kind, plan in rows_of(query))
        return [printable(line) for plan in plans for line in plan.splitlines()]
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    numbers = {at for at, field in enumerate(schema) if any(is_number(field.type) for is_number in tests)}
    lines = table(schema.names, rows_of(query), numbers=numbers, full=full)
    count = len(lines) - 2
    # To know of one more row, its blob would have to be read, or the query run again.
    return [*lines, f"({counted(count, 'row')}{', the limit; --limit 0 shows all' if count == limit > 0 else ''})"]


def _stream_json(query: Query) -> None:
    """One array, with a row on each line. After an error it is left open, so that no script takes it for whole."""
    before = "["
    for record in records_of(query):
        sys.stdout.write(f"{before}\n{as_json(record)}")
        before = ","
    print("[]" if before == "[" else "\n]")
