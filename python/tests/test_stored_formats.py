"""What an earlier release stored still opens. The fixtures are never regenerated."""

import datetime
from pathlib import Path

import pyarrow as pa

import ferrosql as fs

FIXTURES = Path(__file__).parent / "fixtures"


def test_extension_version_1():
    table = fs.sql("SELECT * FROM read_ferroload(?)", [FIXTURES / "extension-1"]).to_arrow()
    assert table.to_pydict() == {
        "sample_id": [0, 1, 2],
        "basename": ["a", "b/" + "long" * 30, "c"],
        "image": [b"first", b"second", None],
        "image_len": [5, 6, None],
        "label": [1, 0, None],
        "label_name": ["rose", "daisy", None],
        "shard": ["x", "y", "z"],
        "day": [datetime.date(2020, 1, 2), None, None],
        "vector": [[0.5, 1.5], [2.0, 3.0], [4.0, 5.0]],
    }
    assert (table["label"].type, table["vector"].type) == (pa.int16(), pa.list_(pa.float32(), 2))


def test_extension_version_1_with_layers_versions_and_links():
    source, subset = FIXTURES / "extension-1-history/source", FIXTURES / "extension-1-history/subset"

    def rows(text, *params):
        return [tuple(row.values()) for row in fs.sql(text, list(params)).to_arrow().to_pylist()]

    assert rows("SELECT sample_id, basename, image, label, note, score, mask FROM read_ferroload(?)", source) == [
        (0, "b", b"BB", 7, None, None, b"mb"),
        (1, "c", b"CCC", 0, None, 2.5, b"mc"),
        (2, "d", b"DDDD", 2, "new", None, None),
    ]
    first = [(0, "a", b"A", 1, 0), (1, "b", b"BB", 2, 1), (2, "c", b"CCC", 3, 0)]
    assert rows("FROM read_ferroload(?, version => 'first')", source) == first
    assert rows("SELECT score, label FROM read_ferroload(?, version => 3)", source) == [(0.5, 0), (None, 1), (2.5, 0)]
    assert rows("SELECT rows FROM ferroload_versions(?) ORDER BY version", source) == [(3,)] * 3 + [(4,)] * 2 + [(3,)]
    linked = [("c", b"CCC", b"mc"), ("d", b"DDDD", None)]
    assert rows("SELECT basename, image, mask FROM read_ferroload(?)", subset) == linked
    assert fs.verify(source) == fs.verify(subset) == []
