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
