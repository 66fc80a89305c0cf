"""What the readers of HDF5 and LMDB share: their files, their arrays, and how they become a query."""

from __future__ import annotations

import contextlib
import importlib
import math
import os
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np
import pyarrow as pa

from ferrosql import _native
from ferrosql._origin import Origin, Settings
from ferrosql.errors import (
    AccessError,
    ArgumentError,
    CorruptError,
    Error,
    NotFoundError,
    StorageError,
    UnsupportedError,
)
from ferrosql.query import Query
from ferrosql.session import Session, chosen

BATCH_BYTES = 4 << 20
BATCH_ROWS = 8192
_MOST_ROW_BYTES = 2**31 - 1
_MOST_DEPTH = 32
# The coarsest clock that file systems stamp with. A file changed more recently could change again unnoticed.
_CLOCK_TICK_SECONDS = 2

Batches: TypeAlias = "Iterator[tuple[int, pa.RecordBatch]]"


def library(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnsupportedError(f"read_{extra} needs {module}: pip install 'ferrosql[{extra}]'") from error


def local_path(path: str, reader: str) -> str:
    if "://" in path:
        raise UnsupportedError(f"{reader} reads local files only; download the file, or mount its store")
    if not path or "\0" in path:
        raise ArgumentError(f"{path!r} is no path")
    return os.path.abspath(os.path.expanduser(path))


@contextlib.contextmanager
def reading(place: str, *damage: type[Exception]) -> Iterator[None]:
    """Gives what a library raises its class and its place."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{place}: {error}") from error.__cause__
    except (FileNotFoundError, NotADirectoryError) as error:
        raise NotFoundError(f"{place}: it does not exist") from error
    except PermissionError as error:
        raise AccessError(f"{place}: it may not be read") from error
    except Exception as error:
        if not isinstance(error, (OSError, *damage)):
            raise
        kind = StorageError if getattr(error, "errno", None) else CorruptError
        raise kind(f"{place}: {error}") from error


@dataclass(frozen=True)
class Edition:
    """A file as it was when a query was planned on it."""

    path: str
    size: int
    modified: int
    key: tuple[int, int] | None
    """With the rest, it differs whenever the content does."""

    @classmethod
    def of(cls, path: str) -> Edition:
        about = os.stat(path)
        if not stat.S_ISREG(about.st_mode):
            raise ArgumentError("it is not a regular file")
        is_settled = time.time() - about.st_ctime > _CLOCK_TICK_SECONDS
        return cls(path, about.st_size, about.st_mtime_ns, (about.st_ino, about.st_ctime_ns) if is_settled else None)

    def check(self) -> None:
        now = self.of(self.path)
        if (now.size, now.modified) != (self.size, self.modified):
            raise CorruptError("it has changed since the query was planned; read it again")


class Table(Protocol):
    """Its `repr` must show all that decides its rows."""

    kind: ClassVar[str]

    @property
    def schema(self) -> pa.Schema: ...

    @property
    def files(self) -> tuple[Edition, ...]: ...

    def scan(self, columns: list[int]) -> Batches: ...


@dataclass(frozen=True)
class Scanned(Origin):
    settings: Settings
    table: Table

    def plan(self) -> _native.Query:
        return self.plan_in(self.settings.start({}))

    def plan_in(self, session: _native.Session) -> _native.Query:
        table = self.table
        is_settled = all(file.key for file in table.files)
        identity = (repr(table), sum(file.size for file in table.files)) if is_settled else None
        return _native.read_scanned(session, table.kind, table.schema.empty_table(), identity, table.scan)


def query_of(table: Table, session: Session | None) -> Query:
    session = chosen(session)
    origin = Scanned(session._settings, table)
    return Query(origin.plan_in(session._native), origin)


def check_shape(dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise UnsupportedError(f"its rows have the shape {shape}, and so no values")
    if math.prod(shape) * dtype.itemsize > _MOST_ROW_BYTES:
        raise UnsupportedError(f"one row of the shape {shape} takes 2 GiB or more")


def to_arrow(values: Any, of_objects: Any = None, depth: int = 0) -> pa.Array:
    """The rows of a NumPy array, with a list of fixed size for each further axis.

    `of_objects(flat, depth)` converts what has no fixed size, which only the array's library understands.
    """
    if depth + values.ndim > _MOST_DEPTH:
        raise UnsupportedError(f"its type is nested more than {_MOST_DEPTH} deep")
    check_shape(values.dtype, values.shape[1:])
    dtype, sides, flat = values.dtype, values.shape[1:], values.reshape(-1)
    if dtype.kind == "c" and dtype.itemsize <= 16:
        return to_arrow(np.stack([values.real, values.imag], axis=-1))
    if dtype.names:
        members = [to_arrow(flat[name], of_objects, depth + values.ndim) for name in dtype.names]
        array = pa.StructArray.from_arrays(members, names=list(dtype.names))
    elif dtype.kind == "O" and of_objects:
        array = of_objects(flat, depth + values.ndim)
    elif dtype.kind == "S":
        array = texts(flat.tolist())
    elif dtype.kind == "V":
        array = pa.array(flat.tolist(), pa.large_binary())
    elif dtype.kind in "biuMm" or (dtype.kind == "f" and dtype.itemsize <= 8):
        try:
            array = pa.array(np.ascontiguousarray(flat, dtype.newbyteorder("=")))
        except pa.ArrowNotImplementedError as error:
            raise UnsupportedError(f"it holds {dtype}, which SQL has no type for") from error
    else:
        raise UnsupportedError(f"it holds {dtype}, which SQL has no type for")
    for side in reversed(sides):
        array = pa.FixedSizeListArray.from_arrays(array, side)
    return array


class NotTextError(ArgumentError):
    """Bytes that were taken for text are no UTF-8."""


def texts(values: list[bytes]) -> pa.Array:
    try:
        return pa.array(values, pa.large_binary()).cast(pa.string())
    except pa.ArrowInvalid as error:
        raise NotTextError("it holds bytes that are no UTF-8") from error
