"""Parquet, Arrow, CSV, JSON and text files, as queries."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal

from ferrosql._checks import PathLike, flag, optional_text, path_texts, text, texts, whole_number
from ferrosql.errors import ArgumentError
from ferrosql.query import Query
from ferrosql.session import Session, chosen


def read_files(
    paths: PathLike | Iterable[PathLike],
    *,
    format: Literal["parquet", "arrow", "csv", "tsv", "json", "jsonl", "text"] | None = None,
    rename: Mapping[str, str] | None = None,
    columns: str | Iterable[str] | None = None,
    filename: bool = False,
    infer_all: bool = False,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    all_text: bool = False,
    field: str | None = None,
    session: Session | None = None,
) -> Query:
    """Reads files as one table, where they lie. It is SQL's `read_files`, which without options is `FROM 'path'`.

    The rows are those of the files in turn. Columns that differ between files are widened, and NULL where absent.

    Args:
        paths: Files, folders, globs or brace ranges, on a disk or in a store. They may be gzip or zstd.
        format: By default the files' names tell, or else their first bytes. In a folder, it chooses the files.
        rename: New names for stored columns, which apply before the files' columns are matched.
        columns: The only stored columns to read, by their new names.
        filename: Adds a column with the path of each row's file.
        infer_all: Takes the types of CSV and JSON from every line, in a pass of its own, and not from the first.
        encoding: That of CSV, JSON or text without a byte-order mark, if it is not UTF-8.
        separator: For CSV. By default it is recognised among comma, tab, semicolon and bar.
        header: For CSV, whether the first row has the columns' names.
        skip: For CSV, the number of lines above the table. By default, titles are recognised.
        all_text: For CSV, keeps each cell as it is written, with its spaces.
        field: For JSON, the key under which the document has its array of rows.
        session: Its settings apply, such as the `storage_options` by which a store is reached.
    """
    if not isinstance(rename, Mapping | None):
        raise ArgumentError(f'rename must map old names to new ones, such as {{"txt": "text"}}, not {rename!r}')
    options = {
        "format": optional_text("format", format),
        "rename": {text("rename", old): text("rename", new) for old, new in rename.items()} if rename else None,
        "columns": None if columns is None else texts("columns", columns),
        "filename": flag("filename", filename),
        "infer_all": flag("infer_all", infer_all),
        "encoding": optional_text("encoding", encoding),
        "separator": optional_text("separator", separator),
        "header": None if header is None else flag("header", header),
        "skip": None if skip is None else whole_number("skip", skip, least=0),
        "all_text": flag("all_text", all_text),
        "field": optional_text("field", field),
    }
    given = {name: value for name, value in options.items() if value is not None}
    arguments = ", ".join(["$paths", *(f"{name} => ${name}" for name in given)])
    return chosen(session).sql(f"FROM read_files({arguments})", {"paths": path_texts("paths", paths), **given})
