"""Short ways to run a query and to measure what it reads."""

from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import ferrosql as fs


def quoted(path):
    return "'" + str(path).replace("'", "''") + "'"


def tuples(query):
    table = query.to_arrow()
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def rows(text, params=None):
    return tuples(fs.sql(text, params))


def column(text, params=None):
    return [value for (value,) in rows(text, params)]


def records(text):
    return fs.sql(text).to_arrow().to_pylist()


def assert_same_rows(actual, expected, ordered, message=""):
    if ordered:
        assert actual == expected, message
    else:
        assert Counter(actual) == Counter(expected), message


@contextmanager
def measure():
    """Yields an object that holds, once the block has ended, how much `fs.io_stats()` grew."""
    read = SimpleNamespace()
    before = fs.io_stats()
    yield read
    after = fs.io_stats()
    for name in ("blobs", "blob_bytes", "requests", "bytes"):
        setattr(read, name, getattr(after, name) - getattr(before, name))
