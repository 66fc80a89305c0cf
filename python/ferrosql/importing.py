"""Media folders, WebDataset tars and Hugging Face Parquet, as queries."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Literal

from ferrosql import _native
from ferrosql._checks import PathLike, absolute, flag, one_of, path_text, path_texts, texts
from ferrosql._doubts import warn_of
from ferrosql._origin import Files
from ferrosql.query import Query
from ferrosql.session import Session, chosen


def read_folder(
    folder: PathLike,
    *,
    metadata: bool = True,
    sidecars: bool = True,
    raw: str | Iterable[str] = (),
    on_missing: Literal["raise", "skip"] = "raise",
    session: Session | None = None,
) -> Query:
    """Lists the images, audio and video under a folder or a store's prefix, and reads none until it is needed.

    The columns are `basename`; `image`, `audio` and `video`, as found; `split`, if the top folders have names such as
    train and test; `label` with `label_name`, if there are class folders; and those of sidecar and metadata files.

    Args:
        metadata: Whether to join on each metadata.csv, .tsv, .jsonl or .parquet, by its `file_name` column.
        sidecars: Whether files named like a media file, such as x.txt or x.json beside x.jpg, become columns.
        raw: Extensions of sidecars to keep as blobs and not parse, such as "json".
        on_missing: What to do when a metadata row names no file of the folder. "skip" warns with the count.
        session: Its settings apply, such as the `storage_options` by which a store is reached.
    """
    return _read(
        _native.read_folder,
        session,
        path_text("folder", folder),
        flag("metadata", metadata),
        flag("sidecars", sidecars),
        _extensions(raw),
        one_of("on_missing", on_missing, ("raise", "skip")) == "skip",
    )


def read_webdataset(
    urls: PathLike | Iterable[PathLike],
    *,
    raw: str | Iterable[str] = (),
    executor: Literal["local", "ray"] = "local",
    session: Session | None = None,
) -> Query:
    """Reads WebDataset tars, with a row for each key and a column for each field.

    Media become `image`, `audio` and `video`, .cls becomes `label`, .txt `text`, and each key of a .json a column. The
    blobs of a plain tar are read when they are needed, and `write(..., link=True)` leaves them where they are.

    Args:
        urls: Files, folders, globs or brace ranges such as "train-{000..009}.tar", on a disk or in a store. On the web
            and at hf://, files and brace ranges. Tars may be gzip or zstd.
        raw: Extensions of members to keep as blobs and not parse, such as "json".
        executor: "ray" has a cluster make the first pass over the tars, which finds their columns and types.
        session: Its settings apply, such as the `storage_options` by which a store is reached.
    """
    session, extensions = chosen(session), _extensions(raw)
    tars = _native.list_tars(session._native, path_texts("urls", urls))
    if one_of("executor", executor, ("local", "ray")) == "ray":
        from ferrosql.ray._importing import survey_tars

        surveys = survey_tars(session._settings, tars, extensions)
    else:
        surveys = [_native.survey_tars(session._native, tars, extensions)]
    query, messages = _native.read_surveyed_tars(session._native, surveys, extensions)
    warn_of(messages)
    return Query(query, Files(session._settings, "read_surveyed_tars", (surveys, extensions)))


def read_huggingface(path: PathLike | Iterable[PathLike], *, session: Session | None = None) -> Query:
    """Reads a Hugging Face dataset: the hub's Parquet files, or a folder that `save_to_disk` wrote.

    Image, Audio and Video columns become blobs, and the first gives `basename`. A ClassLabel column gains
    `<column>_name`, and `split` comes from the names of the files or their folders.

    Args:
        path: Files, folders, globs or brace ranges, on a disk or in a store. On the web and at hf://, which cannot be
            listed, files and brace ranges.
        session: Its settings apply, such as the `storage_options` by which a store is reached.
    """
    return _read(_native.read_huggingface, session, path_texts("path", path))


def _extensions(raw: str | Iterable[str]) -> list[str]:
    return [extension.lstrip(".").lower() for extension in texts("raw", raw)]


def _read(
    reader: Callable[..., tuple[_native.Query, list[str]]],
    session: Session | None,
    paths: str | list[str],
    *options: object,
) -> Query:
    session = chosen(session)
    query, messages = reader(session._native, paths, *options)
    warn_of(messages)
    from_anywhere = absolute(paths) if isinstance(paths, str) else list(map(absolute, paths))
    return Query(query, Files(session._settings, reader.__name__, (from_anywhere, *options)))
