"""`ferrosql info` and `ferrosql verify`."""

import argparse
from typing import Any

import ferrosql as fs
from ferrosql._head import rows_at
from ferrosql._quoting import identifier, string
from ferrosql._text_table import table
from ferrosql._wording import counted, size
from ferrosql.cli import files
from ferrosql.cli.output import columns_of, records_of, report


def history(dataset: str) -> list[dict[str, Any]]:
    """Newest first."""
    return list(records_of(fs.sql(f"FROM ferroload_versions({string(dataset)}) ORDER BY version DESC")._native))


def info(options: argparse.Namespace) -> None:
    if options.version is None and files.info(options):
        return
    wanted, versions = options.version, history(options.dataset)
    rows = rows_at(options.dataset, versions[0]["version"] if wanted is None else wanted)
    about = next(entry for entry in versions if wanted is None or wanted in (entry["version"], *entry["tags"]))
    columns = _columns(rows)
    facts = {"dataset": options.dataset, **about, "versions": len(versions), "columns": columns}

    def line(column: dict[str, Any]) -> tuple[str, str, str]:
        blobs = f"{counted(column['blobs'], 'blob')}, {size(column['bytes'])}" if "blobs" in column else ""
        return column["name"], column["type"], blobs

    lines = [
        f"Dataset: {options.dataset}",
        f"Version: {about['version']} of {versions[0]['version']}, made {about['created'] or 'at an unknown time'}",
        f"Rows:    {about['rows']:,}",
        f"Layers:  {', '.join(about['layers']) or 'none'}",
        f"Tags:    {', '.join(about['tags']) or 'none'}",
        "",
        *table(["column", "type", "content"], map(line, columns)),
    ]
    report(options.json, facts, lines)


def _columns(rows: fs.Query) -> list[dict[str, Any]]:
    """The sizes of the blobs come from the index, in which each blob column is followed by its lengths."""
    session, columns = fs.Session(), columns_of(rows._native)
    session.register("dataset", rows)
    for position, column in enumerate(columns):
        if column["type"] == "LargeBinary":
            lengths = identifier(columns[position + 1]["name"])
            totals = session.sql(f"SELECT count({lengths}) AS blobs, coalesce(sum({lengths}), 0) AS bytes FROM dataset")
            column |= {"type": "blob", **next(totals.rows())}
    return columns


def verify(options: argparse.Namespace) -> int:
    problems = fs.verify(options.dataset, version=options.version, checksums=options.checksums)
    verdict = f"{options.dataset}: {counted(len(problems), 'problem') if problems else 'no problems'}"
    report(options.json, {"dataset": options.dataset, "ok": not problems, "problems": problems}, [*problems, verdict])
    return 1 if problems else 0
