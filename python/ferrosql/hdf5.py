"""HDF5 files as queries."""

from __future__ import annotations

import contextlib
import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pyarrow as pa

from ferrosql._checks import PathLike, path_texts, text, texts
from ferrosql._scanning.files import Edition, library, local_path, reading
from ferrosql._scanning.hdf5_columns import Column
from ferrosql._scanning.hdf5_links import datasets, resolve
from ferrosql._scanning.table import BATCH_BYTES, BATCH_ROWS, Batches, query_of
from ferrosql.errors import ArgumentError, NotFoundError
from ferrosql.query import Query
from ferrosql.session import Session

# What h5py raises on a damaged file, beside OSError.
_DAMAGE = (KeyError, RuntimeError, TypeError, ValueError)
_LENGTHS_SHOWN = 8


def read_hdf5(
    path: PathLike | Iterable[PathLike],
    *,
    group: str = "/",
    columns: str | Iterable[str] | Mapping[str, str] | None = None,
    blobs: str | Iterable[str] = (),
    session: Session | None = None,
) -> Query:
    """Reads the datasets of an HDF5 file as columns, with a row for each step of their first axis. It needs h5py.

    Further axes become lists of fixed size, which a loader gives as tensors of the same type and shape.

    Args:
        path: A file, a glob, or several of them, whose rows follow each other.
        group: Where in the file the datasets are.
        columns: The paths of those that are wanted, or a dict from column names to paths. By default all that are
            not scalars. A column is named after its path, with "_" for "/".
        blobs: The columns that are to be blobs: arrays as .npy, and strings and ragged bytes as they are.
    """
    h5py = library("h5py", "hdf5")
    paths = [found for pattern in path_texts("path", path) for found in _matches(pattern)]
    if not paths:
        raise ArgumentError("path names no file")
    with reading(paths[0], *_DAMAGE), _opened(h5py, Edition.of(paths[0]), text("group", group)) as top:
        given = columns.values() if isinstance(columns, Mapping) else columns
        named = _named(_with_rows(h5py, top) if given is None else texts("columns", given), columns)
    as_blobs = sorted(texts("blobs", blobs))
    if unknown := [name for name in as_blobs if name not in named]:
        raise ArgumentError(f"blobs names '{unknown[0]}', but the columns are {list(named)}")
    wanted = tuple((name, inside, name in as_blobs) for name, inside in named.items())
    files, schemas = [], []
    for one in paths:
        with reading(one, *_DAMAGE):
            files.append(Edition.of(one))
            with _opened(h5py, files[-1], group) as top:
                found = _columns(h5py, top, wanted)[0]
            schemas.append(pa.schema({name: column.type for name, column in zip(named, found, strict=True)}))
            for here, first in zip(schemas[-1], schemas[0], strict=True):
                if here != first:
                    raise ArgumentError(f"column '{here.name}' is {here.type} here and {first.type} in {paths[0]}")
    return query_of(_Hdf5(tuple(files), group, wanted, schemas[0]), session)


def _matches(pattern: str) -> list[str]:
    path = local_path(pattern, "read_hdf5")
    if os.path.exists(path) or glob.escape(pattern) == pattern:
        return [path]
    if found := sorted(glob.glob(os.path.expanduser(pattern), recursive=True)):
        return list(map(os.path.abspath, found))
    raise NotFoundError(f"no file matches {pattern}")


@contextlib.contextmanager
def _opened(h5py: Any, file: Edition, group: str) -> Iterator[Any]:
    file.check()
    with h5py.File(file.path, "r") as opened:
        if not isinstance(top := resolve(h5py, opened, group), h5py.Group):
            raise ArgumentError(f"'{group}' is no group; pass it as columns")
        yield top


def _with_rows(h5py: Any, top: Any) -> list[str]:
    return [path for path, dataset in datasets(h5py, top) if dataset.shape]


def _named(paths: list[str], columns: object) -> dict[str, str]:
    names = (
        texts("columns", columns) if isinstance(columns, Mapping) else [p.strip("/").replace("/", "_") for p in paths]
    )
    named: dict[str, str] = {}
    for name, path in zip(names, paths, strict=True):
        if name in named:
            raise ArgumentError(f"'{named[name]}' and '{path}' would both be '{name}'; name them in a dict as columns")
        named[name] = path
    if not named:
        raise ArgumentError("it has no dataset with rows" if columns is None else "columns is empty")
    return named


def _columns(h5py: Any, top: Any, wanted: Iterable[tuple[str, str, bool]]) -> tuple[list[Column], int]:
    """With their number of rows."""
    columns, lengths = [], dict[int, str]()
    for _, path, as_blobs in wanted:
        dataset = resolve(h5py, top, path)
        if not isinstance(dataset, h5py.Dataset) or not dataset.shape:
            raise ArgumentError(f"'{path}' is no dataset with rows")
        with reading(f"dataset '{path}'", *_DAMAGE):
            columns.append(Column(h5py, dataset, as_blobs))
        lengths.setdefault(dataset.shape[0], path)
    if len(lengths) > 1:
        shown = ", ".join(f"'{path}' has {rows}" for rows, path in list(lengths.items())[:_LENGTHS_SHOWN])
        raise ArgumentError(f"its datasets differ in their numbers of rows: {shown}; choose with group or columns")
    return columns, next(iter(lengths))


@dataclass(frozen=True)
class _Hdf5:
    kind: ClassVar[str] = "hdf5"
    files: tuple[Edition, ...]
    group: str
    wanted: tuple[tuple[str, str, bool], ...]
    """Each column's name, its dataset, and whether it is to be blobs."""
    schema: pa.Schema = field(repr=False)

    def scan(self, columns: list[int]) -> Batches:
        h5py = library("h5py", "hdf5")
        for file in self.files:
            with reading(file.path, *_DAMAGE), _opened(h5py, file, self.group) as top:
                found, rows = _columns(h5py, top, self.wanted)
                for batch in _batches([(self.wanted[at][1], found[at]) for at in columns], rows):
                    file.check()
                    yield batch


def _batches(columns: list[tuple[str, Column]], rows: int) -> Batches:
    most = max(1, min(BATCH_ROWS, BATCH_BYTES // max(1, sum(column.row_bytes for _, column in columns))))
    # The size of ragged rows shows only once some have been read.
    start, step = 0, 1 if any(column.is_ragged for _, column in columns) else most
    while start < rows:
        stop, arrays = min(rows, start + step), []
        for path, column in columns:
            with reading(f"dataset '{path}'", *_DAMAGE):
                arrays.append(column.read(start, stop))
        batch = pa.record_batch(arrays, names=[path for path, _ in columns])
        yield stop - start, batch
        start, step = stop, max(1, min(most, 4 * step, step * BATCH_BYTES // max(1, batch.nbytes)))
