"""Rows to write, and checks of what a write left. A row is a dict without its NULLs, `sample_id` or `<m>_len`."""

import math
import os
import re
import time
from contextlib import contextmanager
from pathlib import Path

import ferroload
import pyarrow as pa
import pytest

import ferrosql as fs
from support import datasets
from support.datasets import blob
from support.queries import column, quoted, rows


def samples(start, stop):
    return [{"basename": f"s{i}", "image": blob(i), "label": i % 3} for i in range(start, stop)]


def table(records):
    names = dict.fromkeys(name for row in records for name in row)
    return pa.table({name: [row.get(name) for row in records] for name in names})


def keyed(ids, **columns):
    """A source for a layer or an update, of rows that still have the ids which `samples` gave them."""
    return pa.table({"sample_id": pa.array(ids, pa.int64()), "basename": names_of(ids)} | columns)


def names_of(ids):
    return pa.array([f"s{i}" for i in ids], pa.string())


def notes(ids):
    return keyed(ids, note=[f"n{i}" for i in ids], mask=[blob(i, "mask") for i in ids])


def present(row):
    return {name: value for name, value in row.items() if value is not None}


def changed(records, source):
    """The rows after taking the values of a `keyed` table."""
    values = {row.pop("sample_id"): row for row in source.to_pylist()}
    return [present(row | values.get(i, {})) for i, row in enumerate(records)]


def without(records, *names):
    return [{name: value for name, value in row.items() if name not in names} for row in records]


def begin(origin="ours", root="data", count=6):
    """Makes version 1 by our writer or by ferroload's, and returns its rows."""
    records = samples(0, count)
    if origin == "ours":
        fs.write(table(records), root)
    else:
        datasets.write(root, records)
    return records


def begin_with_notes(origin="ours", root="data"):
    """Also makes version 2, in which the layer `notes` gives the even rows a `note` and a blob `mask`."""
    records, layer = begin(origin, root), notes([0, 2, 4])
    if origin == "ours":
        fs.write(layer, root, layer="notes")
    else:
        datasets.add_layer(root, "notes", [(row.pop("sample_id"), row) for row in layer.to_pylist()], ["mask"])
    return changed(records, layer)


either_origin = pytest.mark.parametrize("origin", ["ours", "ferroload"])


def select(root="data", version=None):
    option = "" if version is None else f", version => {quoted(version) if isinstance(version, str) else version}"
    return fs.sql(f"FROM read_ferroload({quoted(root)}{option})")


def read(root="data", version=None):
    result = select(root, version).to_arrow()
    modalities = [field.name for field in result.schema if field.type == pa.large_binary()]
    records = result.to_pylist()
    for i, row in enumerate(records):
        assert row.pop("sample_id") == i, f"row {i} has another id"
        for name in modalities:
            assert row.pop(f"{name}_len") == (None if row[name] is None else len(row[name])), f"{name}_len of row {i}"
    return list(map(present, records))


def read_with_ferroload(root="data"):
    dataset = ferroload.Dataset.open(str(root))
    assert dataset.verify() == len(dataset)
    records = []
    for i in range(len(dataset)):
        sample = dataset.get(i)
        assert sample["sample_id"] == i, f"row {i} has another id"
        blobs = {name: value for name, value in sample.items() if isinstance(value, bytes)}
        records.append(present({"basename": sample["basename"]} | blobs | sample["meta"]))
    return records


def _is_simple(value):
    return isinstance(value, bytes | str | int) or (isinstance(value, float) and math.isfinite(value))


def assert_holds(expected, root="data", drifting=()):
    """The head has these rows, for us and for ferroload, and is sound.

    ferroload shows the `drifting` columns as each part stores them: numbers may be text, and NULL the word None.
    """
    expected = list(map(present, expected))
    actual = read(root)
    assert actual == expected, f"we read {actual}, not {expected}"
    theirs = read_with_ferroload(root)
    assert len(theirs) == len(expected), f"ferroload sees {len(theirs)} rows, not {len(expected)}"
    for seen, row in zip(theirs, expected, strict=True):
        simple = {name: value for name, value in row.items() if _is_simple(value)}
        for name in drifting:
            stored, value = seen.pop(name, None), simple.pop(name, None)
            assert stored == value or str(stored) == str(value), f"ferroload reads {name} {stored!r} in {row}"
        assert seen == simple, f"ferroload reads {seen}, not {simple}"
    problems = fs.verify(root)
    assert problems == [], problems


def history(what="version", root="data"):
    """One column of `ferroload_versions`."""
    return column(f"SELECT {what} FROM ferroload_versions({quoted(root)})")


def layers(root="data"):
    """How many rows each layer covers."""
    return dict(rows(f"SELECT name, rows FROM ferroload_layers({quoted(root)})"))


def type_of(name, root="data", version=None):
    return select(root, version).schema.field(name).type


def files(root="data"):
    """The size of each file of the format, by its path inside the dataset."""
    found = {path.relative_to(root).as_posix(): path for path in Path(root).rglob("*") if path.is_file()}
    folders = ("index/", "shards/")
    return {name: path.stat().st_size for name, path in found.items() if name.startswith(folders) or ".json" in name}


def contents(root="data"):
    return {name: Path(root, name).read_bytes() for name in files(root)}


def copies(value, folder="."):
    """How often these bytes lie in the tars below a folder. Hard links to one file count once."""
    tars = {path.stat().st_ino: path for path in Path(folder).rglob("*.tar")}
    return sum(path.read_bytes().count(value) for path in tars.values())


def age(root="data", days=8):
    moment = time.time() - days * 86_400
    for path in Path(root).rglob("*"):
        os.utime(path, (moment, moment))


@contextmanager
def unchanged(root="data"):
    before = contents(root)
    yield
    assert contents(root) == before


@contextmanager
def raises(error, *names):
    """The message must hold each of `names` as a word, and not merely in the path of the test's folder."""
    with pytest.raises(error) as caught:
        yield
    message = str(caught.value).replace(os.getcwd(), "")
    for name in names:
        assert re.search(rf"(?<![^\W_]){re.escape(str(name))}(?![^\W_])", message), f"{name!r} is not in: {message}"


@contextmanager
def refused(error, *names, root="data"):
    with unchanged(root), raises(error, *names):
        yield


either_renumbering = pytest.mark.parametrize(
    "renumber",
    [
        lambda: fs.delete("data", "sample_id = 0"),
        lambda: fs.write("SELECT * FROM 'data' ORDER BY sample_id DESC", "data", mode="overwrite"),
    ],
    ids=["delete", "overwrite"],
)
