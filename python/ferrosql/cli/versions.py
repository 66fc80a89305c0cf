"""`ferrosql log`, `tag`, `diff`, `restore`, `sync` and `vacuum`."""

import argparse
import dataclasses

import ferrosql as fs
from ferrosql._text_table import table
from ferrosql._wording import counted, size
from ferrosql.cli.datasets import history
from ferrosql.cli.output import report


def log(options: argparse.Namespace) -> None:
    versions = history(options.dataset)
    rows = [
        (
            entry["version"],
            (entry["created"] or "")[: len("2000-01-01T00:00:00")].replace("T", " "),
            entry["operation"] or "",
            entry["rows"],
            ", ".join(entry["layers"]),
            ", ".join(entry["tags"]),
        )
        for entry in versions
    ]
    names = ["version", "created (UTC)", "operation", "rows", "layers", "tags"]
    report(options.json, versions, table(names, rows, numbers={0, 3}))


def tag(options: argparse.Namespace) -> None:
    name, sets = options.name, options.replace or options.version is not None
    if name is None and (sets or options.delete):
        raise fs.ArgumentError("name the tag")
    if options.delete and sets:
        raise fs.ArgumentError("--delete goes with neither --version nor --replace")
    if name is None:
        tags = sorted((name, entry["version"]) for entry in history(options.dataset) for name in entry["tags"])
        report(
            options.json, dict(tags), table(["tag", "version"], tags, numbers={1}) if tags else ["There are no tags."]
        )
    elif options.delete:
        fs.untag(options.dataset, name)
        report(options.json, {"tag": name, "deleted": True}, [f"Removed the tag {name}."])
    else:
        version = fs.tag(options.dataset, name, version=options.version, replace=options.replace)
        report(options.json, {"tag": name, "version": version}, [f"Version {version} is tagged {name}."])


def diff(options: argparse.Namespace) -> None:
    found = fs.diff(options.dataset, options.old, options.new)
    counts = {"added": found.rows_added, "removed": found.rows_removed, "changed": found.rows_changed}
    names = {
        "Columns added": found.columns_added,
        "Columns removed": found.columns_removed,
        "Layers added": found.layers_added,
        "Layers removed": found.layers_removed,
    }
    lines = [
        *(f"Rows {how}: {count:,}" for how, count in counts.items() if count),
        *(f"  {column}: {counted(count, 'row')}" for column, count in found.changed.items()),
        *(f"{what}: {', '.join(listed)}" for what, listed in names.items() if listed),
    ]
    title = f"From version {found.old} to {found.new}"
    report(options.json, dataclasses.asdict(found), [title, *lines] if lines else [f"{title}, nothing changed."])


def restore(options: argparse.Namespace) -> None:
    version = fs.restore(options.dataset, options.version)
    facts = {"restored": options.version, "version": version}
    report(options.json, facts, [f"Version {version} has the content of {options.version}."])


def sync(options: argparse.Namespace) -> None:
    done = fs.sync(options.dataset, options.copy)
    summary = f"Copied {counted(done.files, 'file')} ({size(done.bytes)}). The copy is at version {done.version}."
    report(options.json, dataclasses.asdict(done), [summary])


def vacuum(options: argparse.Namespace) -> None:
    found = fs.vacuum(
        options.dataset, delete=options.delete, older_than=options.older_than, keep_versions=options.keep_versions
    )
    what = f"{counted(len(found.files), 'file')} ({size(found.bytes)})"
    if found.versions:
        what += f", expiring the versions {', '.join(map(str, found.versions))}"
    if not found.files and not found.versions:
        verdict = "There is nothing to delete."
    else:
        verdict = f"Deleted {what}." if found.deleted else f"Would delete {what}. Add --delete to do it."
    report(options.json, dataclasses.asdict(found), [*found.files, verdict])
