"""Data and checks that the tests of object stores share."""

import random
import traceback

import numpy as np
import pyarrow as pa

import ferrosql as fs
from support.queries import quoted
from support.writing import assert_holds, read

KB = 1024
MB = 1024 * KB


def noise(count, size, start=0, seed=0):
    """Rows with distinct blobs of `size` bytes that do not compress."""
    rng, ids = random.Random(f"{seed} {start}"), range(start, start + count)
    return pa.table(
        {"basename": [f"s{i}" for i in ids], "image": [rng.randbytes(size) for _ in ids], "label": [i % 3 for i in ids]}
    )


def publish(store, *parts, name="data"):
    """Writes a local dataset with one shard per table, copies it to the store, and returns its URL."""
    for number, part in enumerate(parts):
        fs.write(part, name, mode="append" if number else "create")
    return store.upload(name, name)


def images(root, session=fs):
    return session.sql(f"SELECT image FROM {quoted(root)}").to_arrow()["image"].to_pylist()


def loader(root, batch_size=32, *, columns="sample_id, image", session=fs, **options):
    return fs.Loader(session.sql(f"SELECT {columns} FROM {quoted(root)}"), batch_size, output="numpy", **options)


def plain(batch):
    return {name: values.tolist() if isinstance(values, np.ndarray) else values for name, values in batch.items()}


def epoch(batches):
    return [plain(batch) for batch in batches]


def ids(batches):
    return [int(i) for batch in batches for i in batch["sample_id"]]


def impatient(retry_seconds=30, stall_seconds=0.3, **options):
    """A session that soon gives up on a request that stalls."""
    return fs.Session(storage_options={"retry_seconds": retry_seconds, "stall_seconds": stall_seconds} | options)


def assert_stored(expected, store, name="data"):
    """The dataset has these rows and is sound, in the store and, for ferroload too, in a plain copy of its files."""
    assert read(store.url(name)) == expected
    assert fs.verify(store.url(name)) == []
    assert_holds(expected, store.download(name))


def everything_shown(error):
    """All that an exception can put before a user, without the lines of the test's own source."""
    shown = []
    while error:
        shown += [*traceback.format_exception_only(error), repr(error), repr(vars(error))]
        error = error.__cause__ or error.__context__
    return "\n".join(shown)
