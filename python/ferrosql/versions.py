"""A dataset's versions: naming, comparing, restoring, checking, copying and clearing them."""

from __future__ import annotations

import json
from dataclasses import dataclass
from datetime import timedelta

from ferrosql import _native
from ferrosql._checks import PathLike, flag, path_text, text, whole_number
from ferrosql._head import open_head
from ferrosql._progress import progress_bar
from ferrosql.errors import ArgumentError
from ferrosql.session import Session, chosen


@dataclass(frozen=True)
class Diff:
    """What has changed from version `old` to version `new`.

    `rows_changed` counts the rows of both that differ in a column of both, and `changed` counts them per column.
    """

    old: int
    new: int
    rows_added: int
    rows_removed: int
    rows_changed: int
    changed: dict[str, int]
    columns_added: list[str]
    columns_removed: list[str]
    layers_added: list[str]
    layers_removed: list[str]


@dataclass(frozen=True)
class Vacuum:
    """The files, by their paths inside the dataset, and the versions that a vacuum has removed, or else would."""

    files: list[str]
    bytes: int
    versions: list[int]
    deleted: bool


@dataclass(frozen=True)
class Sync:
    """The version that the copy is at, and the files and bytes that were copied to bring it there."""

    version: int
    files: int
    bytes: int


def tag(
    path: PathLike,
    name: str,
    *,
    version: int | str | None = None,
    replace: bool = False,
    session: Session | None = None,
) -> int:
    """Names a version, by default the newest, and returns its number. A tagged version never expires.

    Args:
        replace: Moves the tag if another version has it.
    """
    return open_head(path, session).tag(text("name", name), _optional_version(version), flag("replace", replace))


def untag(path: PathLike, name: str, *, session: Session | None = None) -> None:
    """Removes a tag. Without its `link-` tag, a linked subset can lose its blobs to `vacuum`."""
    open_head(path, session).untag(text("name", name))


def restore(path: PathLike, version: int | str, *, session: Session | None = None) -> int:
    """Commits a version with the content of an earlier one, given by number or tag, and returns its number."""
    return open_head(path, session).restore(_version(version))


def diff(
    path: PathLike,
    old: int | str,
    new: int | str | None = None,
    *,
    session: Session | None = None,
    progress: bool = True,
) -> Diff:
    """Compares two versions, or one with the newest. Rows are matched by id, or by basename after a renumbering."""
    with progress_bar(progress, "Comparing", " rows") as report:
        return Diff(**json.loads(open_head(path, session).diff(_version(old), _optional_version(new), report)))


def verify(
    path: PathLike,
    *,
    version: int | str | None = None,
    checksums: bool = True,
    session: Session | None = None,
    progress: bool = True,
) -> list[str]:
    """Returns what is wrong with a version: with its structure, the tar header of each blob, or a file's checksum.

    Args:
        checksums: False spares reading every byte, and misses damage inside a blob.
    """
    options = _optional_version(version), flag("checksums", checksums), chosen(session)._native
    with progress_bar(progress, "Verifying", "B") as report:
        return _native.verify(path_text("path", path), *options, report)


def vacuum(
    path: PathLike,
    *,
    delete: bool = False,
    older_than: timedelta = timedelta(days=7),
    keep_versions: int | None = None,
    session: Session | None = None,
    progress: bool = True,
) -> Vacuum:
    """Finds the data files that no version names. It changes nothing unless `delete` is true.

    Args:
        older_than: Younger files stay, for the readers that may still be using them.
        keep_versions: Expires all versions but so many of the newest, and those with tags. By default none expires.
    """
    if not isinstance(older_than, timedelta) or older_than < timedelta(0):
        raise ArgumentError(
            f"older_than must be a timedelta of 0 or more, such as timedelta(days=7), not {older_than!r}"
        )
    kept = None if keep_versions is None else whole_number("keep_versions", keep_versions)
    with progress_bar(progress, "Deleting", " files") as report:
        return Vacuum(
            **json.loads(
                open_head(path, session).vacuum(flag("delete", delete), older_than.total_seconds(), kept, report)
            )
        )


def sync(src: PathLike, dst: PathLike, *, session: Session | None = None, progress: bool = True) -> Sync:
    """Copies a dataset with its versions, tags and linked shards. Run again, it copies only what `dst` lacks."""
    with progress_bar(progress, "Copying", "B") as report:
        return Sync(**json.loads(open_head(src, session).sync(path_text("dst", dst), report)))


def _version(version: int | str) -> int | str:
    return version if isinstance(version, str) else whole_number("version (a number or a tag)", version, least=0)


def _optional_version(version: int | str | None) -> int | str | None:
    return None if version is None else _version(version)
