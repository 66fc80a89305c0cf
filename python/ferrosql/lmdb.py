"""LMDB databases as queries."""

from __future__ import annotations

import math
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from ferrosql._checks import PathLike, optional_text, path_text, whole_number
from ferrosql._scanning.arrays import NotTextError, check_shape, texts, to_arrow
from ferrosql._scanning.files import Edition, library, local_path, reading
from ferrosql._scanning.table import BATCH_BYTES, BATCH_ROWS, Batches, query_of
from ferrosql.errors import ArgumentError, CorruptError, NotFoundError, UnsupportedError
from ferrosql.query import Query
from ferrosql.session import Session

_MOST_DATABASES = 128
# LMDB lets a process open a file only once.
_OPEN: weakref.WeakValueDictionary[tuple[int, int], Any] = weakref.WeakValueDictionary()
_OPENING: dict[int, threading.Lock] = {}


def read_lmdb(
    path: PathLike,
    *,
    database: str | None = None,
    prefix: str | bytes = b"",
    skip: Iterable[str | bytes] = (),
    key: Any = "text",
    dtype: Any = None,
    shape: Sequence[int] | None = None,
    session: Session | None = None,
) -> Query:
    """Reads an LMDB database in the order of its keys, as the columns `key` and `value`. It needs the package lmdb.

    A value is a blob, unless `dtype` is given. It is never unpickled.

    Args:
        path: The database's folder, or its file.
        database: One of the named databases in it.
        prefix: Only the keys that start with this.
        skip: Keys to leave out, such as "__len__".
        key: "text", "bytes", or a NumPy integer type such as ">u8".
        dtype: The NumPy type of the array that each value holds the raw bytes of.
        shape: That array's shape, or () for one number. Without it, a value is a list of any length.
    """
    library("lmdb", "lmdb")
    place = local_path(path_text("path", path), "read_lmdb")
    if shape is not None and (dtype is None or not isinstance(shape, Sequence)):
        raise ArgumentError("shape must be a tuple of whole numbers, and needs dtype too")
    sides = None if shape is None else tuple(whole_number("shape", side) for side in shape)
    if not (isinstance(key, str) and key in ("text", "bytes")):
        key = _numpy_type("key", key, "iu", '"text", "bytes" or an integer type')
    dtype = None if dtype is None else _numpy_type("dtype", dtype, "biufc", "a NumPy type of numbers")
    skipped = tuple(sorted(_key_bytes("skip", one) for one in ([skip] if isinstance(skip, str | bytes) else skip)))
    options = (optional_text("database", database), _key_bytes("prefix", prefix), skipped, key, dtype, sides)
    with reading(place):
        file = Edition.of(os.path.join(place, "data.mdb") if os.path.isdir(place) else place)
        check_shape(np.dtype(dtype or "u1"), sides or ())
    table = _Lmdb((file,), *options)
    next(table.scan([]), None)
    return query_of(table, session)


def _key_bytes(option: str, key: object) -> bytes:
    if not isinstance(key, str | bytes):
        raise ArgumentError(f"{option} takes str or bytes, not {type(key).__name__}")
    return key.encode() if isinstance(key, str) else key


def _numpy_type(option: str, value: Any, kinds: str, expected: str) -> str:
    try:
        if (dtype := np.dtype(value)).kind in kinds:
            return str(dtype.str)
    except (TypeError, ValueError):
        pass
    raise ArgumentError(f"{option} must be {expected}, not {value!r}")


def _environment(lmdb: Any, file: Edition) -> Any:
    """It is opened without its lock file, which a fork would upset. A scan looks out for writers itself."""
    with open(file.path, "rb") as readable:
        about = os.fstat(readable.fileno())
    if not about.st_size:
        raise CorruptError("it is empty")
    identity = (about.st_dev, about.st_ino)
    with _OPENING.setdefault(os.getpid(), threading.Lock()):
        if (environment := _OPEN.get(identity)) is None:
            try:
                environment = lmdb.open(file.path, subdir=False, readonly=True, lock=False, max_dbs=_MOST_DATABASES)
            except lmdb.Error as error:
                if "already open" in str(error):
                    raise ArgumentError(
                        "this process has it open, and LMDB allows that once; close it first"
                    ) from error
                raise
            _OPEN[identity] = environment
    # It is mapped, so reading past its end would end the process.
    if (environment.info()["last_pgno"] + 1) * environment.stat()["psize"] > about.st_size:
        raise CorruptError("it is truncated")
    return environment


@dataclass(frozen=True)
class _Lmdb:
    kind: ClassVar[str] = "lmdb"
    files: tuple[Edition, ...]
    database: str | None
    prefix: bytes
    skipped: tuple[bytes, ...]
    key: str
    dtype: str | None
    shape: tuple[int, ...] | None

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({"key": self._keys([]).type, "value": self._values([], []).type})

    def scan(self, columns: list[int]) -> Batches:
        lmdb, file = library("lmdb", "lmdb"), self.files[0]
        with reading(file.path, lmdb.Error):
            file.check()
            environment = _environment(lmdb, file)
            try:
                named = None if self.database is None else environment.open_db(self.database.encode(), create=False)
            except lmdb.NotFoundError as error:
                raise NotFoundError(f"it has no database {self.database!r}") from error
            with environment.begin(db=named) as transaction:

                def check() -> None:
                    file.check()
                    if environment.info()["last_txnid"] != transaction.id():
                        raise CorruptError("it was written to while it was being read")

                for keys, values in self._entries(transaction.cursor(), with_values=1 in columns):
                    check()
                    arrays = [self._values(keys, values) if column else self._keys(keys) for column in columns]
                    yield len(keys), pa.record_batch(arrays, names=list(map(str, columns)))
                    check()

    def _entries(self, cursor: Any, with_values: bool) -> Iterator[tuple[list[bytes], list[bytes]]]:
        keys: list[bytes] = []
        values: list[bytes] = []
        size, skipped = 0, frozenset(self.skipped)
        if not (cursor.set_range(self.prefix) if self.prefix else cursor.first()):
            return
        for key, value in cursor.iternext() if with_values else ((key, b"") for key in cursor.iternext(values=False)):
            if not key.startswith(self.prefix):
                break
            if key not in skipped:
                keys.append(key)
                values.append(value)
                size += len(value)
                if size >= BATCH_BYTES or len(keys) == BATCH_ROWS:
                    yield keys, values
                    keys, values, size = [], [], 0
        if keys:
            yield keys, values

    def _keys(self, keys: list[bytes]) -> pa.Array:
        if self.key == "bytes":
            return pa.array(keys, pa.large_binary())
        if self.key == "text":
            try:
                return texts(keys)
            except NotTextError as error:
                raise ArgumentError('a key is no UTF-8; pass key="bytes", or a type such as ">u8"') from error
        numbers, width = [key[len(self.prefix) :] for key in keys], np.dtype(self.key).itemsize
        if odd := next((key for key, number in zip(keys, numbers, strict=True) if len(number) != width), None):
            raise ArgumentError(f"the key {odd!r} is no number of {width} bytes; leave it out with skip")
        return to_arrow(np.frombuffer(b"".join(numbers), self.key))

    def _values(self, keys: list[bytes], values: list[bytes]) -> pa.Array:
        if self.dtype is None:
            return pa.array(values, pa.large_binary())
        sizes = np.fromiter(map(len, values), np.int64, len(values))
        unit = np.dtype(self.dtype).itemsize * math.prod(self.shape or ())
        if len(misfits := np.flatnonzero(sizes % unit if self.shape is None else sizes != unit)):
            wanted = f"a multiple of {unit}" if self.shape is None else unit
            raise ArgumentError(
                f"the value of {keys[misfits[0]]!r} has {sizes[misfits[0]]} bytes, and not {wanted}; correct dtype "
                "and shape, or leave the key out with skip"
            )
        if sizes.sum() >= 2**31:
            raise UnsupportedError(f"the value of {keys[-1]!r} takes 2 GiB or more")
        items = to_arrow(np.frombuffer(b"".join(values), self.dtype).reshape(-1, *(self.shape or ())))
        if self.shape is not None:
            return items
        return pa.ListArray.from_arrays(pa.array(np.append(0, np.cumsum(sizes // unit)), pa.int32()), items)
