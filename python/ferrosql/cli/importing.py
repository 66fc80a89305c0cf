"""`ferrosql import`."""

import argparse
import warnings

import ferrosql as fs
from ferrosql import _native
from ferrosql._head import rows_at
from ferrosql._wording import counted
from ferrosql.cli import files
from ferrosql.cli.output import report
from ferrosql.cli.waiting import waiting
from ferrosql.session import _default_session

KINDS = {
    "folder": "a media folder",
    "webdataset": "WebDataset tars",
    "huggingface": "a Hugging Face dataset",
    "files": "files of tables",
    "ferroload": "a Ferroload dataset",
}


def run(options: argparse.Namespace) -> None:
    # The warnings wait until the line that shows the time has gone.
    with warnings.catch_warnings(record=True) as caught, waiting("Reading the source"):
        kind = options.kind or ("files" if files.given(options) else None)
        kind = kind or _native.source_kind(_default_session()._native, options.sources)
        source = _open(kind, options)
    for warning in caught:
        warnings.showwarning(warning.message, warning.category, warning.filename, warning.lineno)
    version = fs.write(
        source, options.dataset, mode=options.mode, link=options.link, pin=options.pin, commit_id=options.commit_id
    )
    written = rows_at(options.dataset, version)
    rows, columns = written.count(), [name for name, _, _ in written._native.columns()]
    facts = {"dataset": options.dataset, "source": kind, "version": version, "rows": rows, "columns": columns}
    summary = f"Imported {KINDS[kind]}. Version {version} of {options.dataset} has {counted(rows, 'row')}."
    report(options.json, facts, [summary, f"Columns: {', '.join(columns)}"])


def _open(kind: str, options: argparse.Namespace) -> fs.Query:
    given = {
        "--raw": bool(options.raw) and kind != "webdataset",
        "--on-missing": options.on_missing != "raise",
        "--no-metadata": not options.metadata,
        "--no-sidecars": not options.sidecars,
    }
    if kind != "folder" and (unused := [name for name, is_given in given.items() if is_given]):
        raise fs.ArgumentError(f"{unused[0]} does not apply to {KINDS[kind]}")
    if kind == "files":
        return files.rows_to_import(options)
    if unused := list(files.given(options)):
        raise fs.ArgumentError(f"--{unused[0]} does not apply to {KINDS[kind]}")
    if kind == "webdataset":
        return fs.read_webdataset(options.sources, raw=options.raw)
    if kind == "huggingface":
        return fs.read_huggingface(options.sources)
    if len(options.sources) > 1:
        raise fs.ArgumentError(f"{options.sources[0]} is {KINDS[kind]}; import one at a time, with --mode append")
    if kind == "ferroload":
        return rows_at(options.sources[0], None)
    return fs.read_folder(
        options.sources[0],
        metadata=options.metadata,
        sidecars=options.sidecars,
        raw=options.raw,
        on_missing=options.on_missing,
    )
