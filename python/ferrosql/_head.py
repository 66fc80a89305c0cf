"""One version of a dataset, to change or to query."""

from __future__ import annotations

from collections.abc import Mapping

from ferrosql import _native
from ferrosql._checks import PathLike, path_text
from ferrosql._quoting import string
from ferrosql.errors import ArgumentError
from ferrosql.query import Query
from ferrosql.session import Session, chosen, sql


def open_head(path: PathLike, session: Session | None) -> _native.Head:
    return _native.Head(path_text("path", path), chosen(session)._native)


def select(head: _native.Head, columns: str, where: str | None, options: Mapping[str, str] | None = None) -> str:
    """SQL for some rows of exactly that version."""
    if where is not None and not where.strip():
        raise ArgumentError('where is empty; it takes a SQL condition, such as "label = 3"')
    named = "".join(f", {name} => {string(value)}" for name, value in (options or {}).items())
    rows = f"SELECT {columns} FROM read_ferroload({string(head.root)}, version => {head.version}{named})"
    # The line break ends a comment.
    return rows if where is None else f"{rows} WHERE ({where}\n)"


def rows_at(path: str, version: int | str | None) -> Query:
    """By a number or a tag, or else the newest."""
    which = "" if version is None else f", version => {string(version) if isinstance(version, str) else version}"
    return sql(f"FROM read_ferroload({string(path)}{which})")
