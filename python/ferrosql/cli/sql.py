"""`ferrosql sql`."""

import argparse
import sys

from ferrosql import _native
from ferrosql._text_table import SHOWN_ROWS, result_lines
from ferrosql.cli.output import as_json, records_of
from ferrosql.cli.waiting import waiting
from ferrosql.session import sql


def run(options: argparse.Namespace) -> None:
    text = sys.stdin.read() if options.query == "-" else options.query
    limit = options.limit if options.limit is not None else 0 if options.json else SHOWN_ROWS
    with waiting("Running"):
        query = sql(text)._native
        lines = [] if options.json else result_lines(query, limit, options.full, "--limit 0")
    if options.json:
        _stream_json(_native.head(query, limit) if limit else query)
    for line in lines:
        print(line)


def _stream_json(query: _native.Query) -> None:
    """One array, with a row on each line. After an error it is left open, so that no script takes it for whole."""
    before = "["
    for record in records_of(query):
        sys.stdout.write(f"{before}\n{as_json(record)}")
        before = ","
    print("[]" if before == "[" else "\n]")
