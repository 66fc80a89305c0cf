"""What `ferrosql info` and `ferrosql import` do with Parquet, Arrow, CSV, JSON and text files."""

import argparse
import itertools
from collections.abc import Callable
from typing import Any

import ferrosql as fs
from ferrosql._quoting import string
from ferrosql._text_table import table
from ferrosql._wording import counted, size
from ferrosql.cli.output import columns_of, report

_OPTIONS = ("format", "separator", "encoding", "field", "rename")


def _pair(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not old or not new:
        raise argparse.ArgumentTypeError(f"{text!r} is not OLD=NEW")
    return old, new


def add_options(add: Callable[..., argparse.Action]) -> None:
    add("--format", help="of files: parquet, arrow, csv, tsv, json, jsonl or text (default: recognise it)")
    add("--separator", help="of CSV (default: recognise it)")
    add("--encoding", help="of CSV, JSON or text (default: UTF-8)")
    add("--field", metavar="KEY", help="the key under which a JSON document has its rows")
    add("--rename", action="append", type=_pair, metavar="OLD=NEW", help="a new name for a column of files")


def given(options: argparse.Namespace) -> dict[str, Any]:
    """As `read_files` takes them."""
    values = {name: value for name in _OPTIONS if (value := getattr(options, name)) is not None}
    return values | ({"rename": dict(values["rename"])} if "rename" in values else {})


def rows_to_import(options: argparse.Namespace) -> fs.Query:
    """A write makes `sample_id` afresh, so the files' own gets a number, as from the other importers."""
    rows, session = fs.read_files(options.sources, infer_all=True, **given(options)), fs.Session()
    names = {name.lower() for name in rows.schema.names}
    if "sample_id" not in names:
        return rows
    free = next(name for number in itertools.count(1) if (name := f"sample_id_{number}") not in names)
    session.register("files", rows)
    return session.sql(f"SELECT * EXCLUDE (sample_id), sample_id AS {free} FROM files")


def info(options: argparse.Namespace) -> bool:
    """Returns False, and shows nothing, if the path is a dataset's."""
    path, settings = options.dataset, given(options)
    rows = fs.read_files(path, **settings) if settings else fs.sql(f"FROM {string(path)}")
    if (about := rows._native.files()) is None:
        return False
    kind, files, stored, count = about
    columns = columns_of(rows._native)
    facts = {"path": path, "format": kind, "files": files, "bytes": stored, "rows": count, "columns": columns}
    lines = [
        f"Path:   {path}",
        f"Format: {kind}, {counted(files, 'file')}, {size(stored)}",
        f"Rows:   {'not recorded; SELECT count(*) reads them' if count is None else f'{count:,}'}",
        "",
        *table(["column", "type"], ((column["name"], column["type"]) for column in columns)),
    ]
    report(options.json, facts, lines)
    return True
