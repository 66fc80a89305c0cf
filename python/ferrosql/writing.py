"""Changing datasets. Each call commits one version, whole or not at all, and returns its number."""

from __future__ import annotations

from typing import Literal

from ferrosql import _native
from ferrosql._checks import PathLike, flag, optional_text, path_text, text
from ferrosql._doubts import warn_of
from ferrosql._head import open_head, select
from ferrosql._progress import progress_bar
from ferrosql.errors import AccessError
from ferrosql.session import Params, Session, Source, as_query, chosen


def write(
    source: Source,
    path: PathLike,
    *,
    mode: Literal["create", "append", "overwrite", "update"] = "create",
    layer: str | None = None,
    link: bool = False,
    pin: bool = True,
    commit_id: str | None = None,
    session: Session | None = None,
    progress: bool = True,
) -> int:
    """Streams rows into a dataset.

    Binary columns become modalities, and other columns keep their types. `sample_id` and `<m>_len` are made afresh,
    and `basename` is kept or generated. Layers and updates need both `sample_id` and `basename`.

    Args:
        source: SQL text, a Query, a DuckDB relation, a DataFusion DataFrame, or any Arrow table or stream.
        path: The dataset's folder.
        mode: "create" needs a path, or a layer, that is not there yet. "append" adds rows, "overwrite" replaces them,
            and "update" changes small columns where they live.
        layer: Adds the columns to rows that are there, as a layer of this name.
        link: Points at the source's shards, and copies no blob.
        pin: Tags the datasets that own linked shards, so that `vacuum` spares them.
        commit_id: Repeating a write with the same id changes nothing.
        session: Runs SQL text, and reaches `path`. By default a Query's own, or else the default session.
        progress: Shows a bar on a terminal, once the write has taken a second.
    """
    options = write_options(mode, layer, link, pin, commit_id)
    with progress_bar(progress, "Writing", " rows") as report:
        query, target = as_query(source, session)._native, path_text("path", path)
        version = _native.write(query, target, None if session is None else chosen(session)._native, options, report)
    # In a store, a Query's own session may be the only one that can open it.
    if link and (session or "://" not in target):
        warn_of_unreadable_links(open_head(target, session))
    return version


def write_options(mode: str, layer: str | None, link: bool, pin: bool, commit_id: str | None) -> dict[str, object]:
    return {
        "mode": text("mode", mode),
        "layer": optional_text("layer", layer),
        "link": flag("link", link),
        "pin": flag("pin", pin),
        "commit_id": optional_text("commit_id", commit_id),
    }


def warn_of_unreadable_links(head: _native.Head) -> None:
    try:
        head.check_links()
    except AccessError as error:
        warn_of([f"the dataset is written, but its blobs cannot be read yet: {error}"])


def delete(path: PathLike, where: str, *, params: Params = None, session: Session | None = None) -> int:
    """Deletes the rows for which the SQL condition `where` is true, and renumbers the others. No blob is copied.

    Args:
        params: Values for the placeholders in `where`.
        session: Reaches `path`, and has the tables that `where` may name.
    """
    head = open_head(path, session)
    ids = chosen(session).sql(select(head, "sample_id", text("where", where)), params)
    return head.delete(ids._native)


def drop_layer(path: PathLike, name: str, *, session: Session | None = None) -> int:
    """Removes a layer and its columns. Earlier versions keep them."""
    return open_head(path, session).drop_layer(text("name", name))
