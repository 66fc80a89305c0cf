"""The commands and their options."""

import argparse
import re
from collections.abc import Callable
from datetime import timedelta

from ferrosql import __version__
from ferrosql._text_table import SHOWN_ROWS
from ferrosql.cli import datasets, files, importing, sql, versions, view

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _version(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _port(text: str) -> int:
    if _count(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text} is not a port")
    return int(text)


def _age(text: str) -> timedelta:
    if not (match := re.fullmatch(r"([0-9]{1,5})([smhdw])", "0s" if text == "0" else text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not an age such as 7d, 12h or 30m")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="ferrosql", description="Query, import and look after Ferroload datasets.")
    root.add_argument("--version", action="version", version=f"ferrosql {__version__}")
    json_help = "print JSON, for scripts"
    root.add_argument("--json", action="store_true", help=json_help)
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(
        name: str, run: Callable[[argparse.Namespace], int | None], summary: str, *, on_dataset: bool = True
    ) -> Callable[..., argparse.Action]:
        options = commands.add_parser(name, help=summary, description=summary)
        options.set_defaults(run=run)
        options.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help=json_help)
        if on_dataset:
            options.add_argument("dataset", help="the dataset's folder or URL")
        return options.add_argument

    add = command("sql", sql.run, "run a query or another statement", on_dataset=False)
    add("query", help="the SQL text, or - to read it from standard input")
    add("--limit", type=_count, help=f"rows to show, or 0 for all (default: {SHOWN_ROWS}, and all with --json)")
    add("--full", action="store_true", help="do not shorten long values")

    add = command("import", importing.run, "write media, tars, tables or a dataset as a dataset", on_dataset=False)
    add("sources", nargs="+", metavar="source", help="a folder, or files, globs and brace ranges")
    add("dataset", help="the folder to write")
    add("--from", dest="kind", choices=importing.KINDS, help="what the source is (default: recognise it)")
    add("--mode", choices=["create", "append", "overwrite"], default="create", help="(default: create)")
    add("--link", action="store_true", help="point at the source's tars, and copy no blob")
    add("--no-pin", dest="pin", action="store_false", help="with --link, do not tag the source's version")
    add("--commit-id", metavar="ID", help="repeating an import with the same id changes nothing")
    add("--raw", action="append", default=[], metavar="EXTENSION", help="keep such sidecars or members as blobs")
    add("--on-missing", choices=["raise", "skip"], default="raise", help="for metadata rows that name no file")
    add("--no-metadata", dest="metadata", action="store_false", help="ignore metadata.csv and its like")
    add("--no-sidecars", dest="sidecars", action="store_false", help="ignore x.txt and its like beside x.jpg")
    files.add_options(add)

    version_help = "a number or a tag (default: the latest)"
    add = command("info", datasets.info, "show a dataset's size, columns and layers, or files' format and columns")
    add("--version", type=_version, help=version_help)
    files.add_options(add)

    add = command("verify", datasets.verify, "check a dataset's files; the status is 1 if there are problems")
    add("--version", type=_version, help=version_help)
    add("--no-checksums", dest="checksums", action="store_false", help="check structure and tar headers only")

    add = command("view", view.run, "look through a dataset in a browser")
    add("--version", type=_version, help=version_help)
    add("--port", type=_port, default=0, help="on 127.0.0.1 (default: any that is free)")
    add("--memory-limit", default="4GB", metavar="SIZE", help="stop a query that needs more (default: 4GB)")
    add("--open", action="store_true", help="open the page in the default browser")

    command("log", versions.log, "list the versions, newest first")

    add = command("tag", versions.tag, "name a version, or list the tags")
    add("name", nargs="?", help="the tag")
    add("--version", type=_version, help=version_help)
    add("--replace", action="store_true", help="move the tag if it exists")
    add("--delete", action="store_true", help="remove the tag")

    add = command("diff", versions.diff, "show what changed between two versions")
    add("old", type=_version, help="a number or a tag")
    add("new", type=_version, nargs="?", help=version_help)

    add = command("restore", versions.restore, "make a new version with the content of an old one")
    add("version", type=_version, help="a number or a tag")

    add = command("sync", versions.sync, "copy a dataset, or the files that a copy lacks")
    add("copy", help="where to copy it to")

    add = command("vacuum", versions.vacuum, "list the files that no version needs, or delete them")
    add("--delete", action="store_true", help="delete them")
    add("--older-than", type=_age, default="7d", metavar="AGE", help="spare newer files (default: 7d)")
    add("--keep-versions", type=_count, metavar="N", help="expire all but the last N versions and the tagged ones")
    return root
