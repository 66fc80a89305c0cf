"""What `fs.write` takes, and that it all comes back."""

import datetime as dt
import math
from decimal import Decimal
from pathlib import Path

import ferroload
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import add_layer, blob, numbered, write
from support.queries import column, measure, records, rows

COLUMNS = {"image": [b"a", None, b"", b"ccc"], "label": [3, 2, 1, 0]}

SOURCES = {
    "text": lambda: "SELECT image, label FROM 'source'",
    "query": lambda: fs.sql("SELECT image, label FROM 'source'"),
    "arrow table": lambda: pa.table(COLUMNS),
    "arrow stream": lambda: pa.table(COLUMNS).to_reader(max_chunksize=1),
    "arrow slice": lambda: pa.concat_tables([pa.table(COLUMNS)] * 3).combine_chunks().slice(4, 4),
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "polars": lambda: pl.DataFrame(COLUMNS),
}

MOMENT = dt.datetime(2024, 2, 29, 12, 30, 15, tzinfo=dt.timezone.utc)

TYPES = [
    (pa.bool_(), [True, False]),
    (pa.int8(), [-128, 127]),
    (pa.int16(), [-(2**15), 1]),
    (pa.int32(), [-(2**31), 1]),
    (pa.int64(), [-(2**63), 2**63 - 1]),
    (pa.uint8(), [0, 255]),
    (pa.uint32(), [0, 2**32 - 1]),
    (pa.uint64(), [2**63 + 1, 2**64 - 1]),
    (pa.float16(), [0.5, -2.0]),
    (pa.float32(), [0.1, math.nan, -0.0]),
    (pa.float64(), [0.1, math.nan, math.inf]),
    (pa.string(), ["1", "None", "null", "", "花"]),
    (pa.large_string(), ["a"]),
    (pa.string_view(), ["a", "too long to be stored inline"]),
    (pa.date32(), [MOMENT.date()]),
    (pa.time64("us"), [MOMENT.time()]),
    (pa.timestamp("s"), [MOMENT]),
    (pa.timestamp("us", "Europe/Paris"), [MOMENT]),
    (pa.timestamp("ns", "UTC"), [1_700_000_000_123_456_789]),
    (pa.duration("ms"), [dt.timedelta(seconds=1.5)]),
    (pa.decimal128(20, 3), [Decimal("12345678901234567.891")]),
    (pa.decimal64(10, 2), [Decimal("1.25")]),
    (pa.list_(pa.float32()), [[0.1, math.nan, None], []]),
    (pa.large_list(pa.string()), [["a", None]]),
    (pa.list_view(pa.int32()), [[1, 2], []]),
    (pa.list_(pa.float32(), 2), [[0.1, 0.2]]),
    (pa.list_(pa.list_(pa.int16())), [[[1], [], None]]),
    (pa.map_(pa.string(), pa.int32()), [[("k", 1)]]),
    # ferroload trips over a field named like a later column.
    (pa.struct({"x": pa.float32(), "later": pa.string()}), [{"x": 0.1, "later": None}]),
    (pa.null(), [None]),
]


@pytest.mark.parametrize("kind", SOURCES)
def test_sources(kind):
    write("source", pa.table(COLUMNS).to_pylist())
    assert fs.write(SOURCES[kind](), Path("new/folders/data")) == 1
    assert fs.sql("SELECT image, label FROM 'new/folders/data'").to_arrow().to_pydict() == COLUMNS


@pytest.mark.parametrize(("kind", "values"), TYPES, ids=[str(kind) for kind, _ in TYPES])
def test_types_come_back_and_do_not_stop_ferroload(kind, values):
    array = pa.array([*values, None], kind)
    fs.write(pa.table({"v": array, "later": range(len(array))}), "data")
    result = fs.sql("SELECT v FROM 'data'").to_arrow()["v"]
    assert result.type == kind
    # As text, because NaN does not equal itself.
    assert repr(result.to_pylist()) == repr(array.to_pylist())
    assert ferroload.Dataset.open("data").get(len(values))["meta"]["later"] == len(values)


@pytest.mark.parametrize(
    ("values", "condition", "ids"),
    [
        (pa.array([1, 2**64 - 1], pa.uint64()), "v > 5", [1]),
        (pa.array([-5, 100], pa.int8()), "v < 0", [0]),
        (pa.array([0.1, 0.7], pa.float32()), "v = CAST(0.1 AS REAL)", [0]),
        (pa.array([1.0, math.nan]), "v > 5", [1]),
        (pa.array([1.0, math.nan]), "v <> 1", [1]),
        (pa.array([0, 86_400], pa.timestamp("s")), "v > TIMESTAMP '1970-01-01 12:00:00'", [1]),
        (pa.array(["a" * 200 + "1", "a" * 200 + "2"]), f"v = '{'a' * 200}2'", [1]),
    ],
    ids=["uint64", "int8", "float32", "NaN is greatest", "NaN differs", "timestamp", "long text"],
)
def test_filters_see_the_declared_type(values, condition, ids):
    fs.write(pa.table({"v": values}), "data")
    assert column(f"SELECT sample_id FROM 'data' WHERE {condition}") == ids


@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), pa.binary_view()], ids=str)
def test_every_binary_type_becomes_a_modality(kind):
    fs.write(pa.table({"image": pa.array(COLUMNS["image"], kind)}), "data")
    assert rows("SELECT image, image_len FROM 'data'") == [(b"a", 1), (None, None), (b"", 0), (b"ccc", 3)]
    assert fs.sql("SELECT image FROM 'data'").schema.types == [pa.large_binary()]


@pytest.mark.parametrize("length", [2.5, "0:03", dt.timedelta(seconds=3), Decimal("1.5")])
def test_a_duration_is_not_lost_to_the_size_of_its_blob(length):
    with pytest.raises(fs.ArgumentError, match="'audio_len' is for the bytes of 'audio'; rename it"):
        fs.write(pa.table({"audio": [b"abc"], "audio_len": [length]}), "data")
    fs.write(pd.DataFrame({"audio": [b"abc", None], "audio_len": [3, None]}), "data")
    assert column("SELECT audio_len FROM 'data'") == [3, None]


def test_columns_keep_their_order_and_ids_and_lengths_are_made_afresh():
    source = {"z": [1], "image_len": [99], "image": [b"abc"], "basename": ["b"], "sample_id": [7], "A": ["x"]}
    fs.write(pa.table(source), "data")
    (row,) = records("SELECT * FROM 'data'")
    assert list(row.items()) == [
        ("sample_id", 0),
        ("basename", "b"),
        ("z", 1),
        ("image", b"abc"),
        ("image_len", 3),
        ("A", "x"),
    ]


@pytest.mark.parametrize(
    "extra",
    [
        {"shard": "east"},
        {"shard_id": -1},
        {"image_off": 0.5},
        {"span_off": 512, "span_len": 3},
        {"cut_off": 0.5, "cut_len": "long"},
        {"select": 1, 'a"b': 2, "a.b": 3, "Größe": 4},
        {"../up": b"blob", "../up_len": 4},
    ],
    ids=str,
)
def test_names_are_kept_even_where_the_format_uses_them(extra):
    row = {"basename": "b", "image": b"abc"} | extra
    fs.write(pa.Table.from_pylist([row]), "data")
    assert records("SELECT * FROM 'data'") == [row | {"sample_id": 0, "image_len": 3}]
    assert ferroload.Dataset.open("data").read(0) == b"abc"


def test_basenames_are_kept_whatever_they_are(tmp_path):
    names = ["twin", "twin", "../../escape", "/absolute", "a.b.c", "花" * 60, "d/" * 200 + "x", ""]
    blobs = [blob(i) for i in range(len(names))]
    fs.write(pa.table({"basename": names, "image": blobs, "other": blobs[::-1]}), "data")
    assert rows("SELECT basename, image, other FROM 'data'") == list(zip(names, blobs, blobs[::-1], strict=True))
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_generated_basenames_differ():
    fs.write(pa.table({"v": range(300)}).to_reader(max_chunksize=100), "data")
    assert column("SELECT count(DISTINCT basename) FROM 'data'") == [300]


def test_a_subset_keeps_the_order_of_its_query_and_reads_only_its_blobs():
    write("source", numbered(30))
    add_layer("source", "extra", [(29, {"mask": b"mask", "note": "last"})], ["mask"])
    with measure() as read:
        fs.write("SELECT * FROM 'source' ORDER BY sample_id DESC LIMIT 2", "data")
    assert read.blobs == 3
    assert fs.sql("SELECT * FROM 'data'").schema.names == fs.sql("SELECT * FROM 'source'").schema.names
    assert rows("SELECT sample_id, basename, image, mask, note FROM 'data'") == [
        (0, "s29", blob(29), b"mask", "last"),
        (1, "s28", blob(28), None, None),
    ]


def test_an_empty_source_keeps_its_columns():
    fs.write(pa.table(COLUMNS).slice(0, 0), "data")
    table = fs.sql("SELECT * FROM 'data'").to_arrow()
    assert (table.num_rows, table.column_names) == (0, ["sample_id", "basename", "image", "image_len", "label"])
    assert len(ferroload.Dataset.open("data")) == 0


def test_a_modality_that_is_null_at_first_or_throughout():
    late = pa.array([None] * 9000 + [b"late"], pa.binary())
    fs.write(pa.table({"late": late, "never": pa.nulls(9001, pa.binary())}).to_reader(max_chunksize=1000), "data")
    assert rows("SELECT late, never FROM 'data' WHERE sample_id >= 8999") == [(None, None), (b"late", None)]


@pytest.mark.parametrize("name", ["with space", "it's 100% #1", "a%20b", "d*", "café"])
def test_awkward_paths(tmp_path, name):
    fs.write(pa.table(COLUMNS), name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert ferroload.Dataset.open(name).read(3) == b"ccc"


def test_any_run_of_rows_has_its_own_vectors():
    vectors = [None if i % 7 == 3 else [i, -i] for i in range(5000)]
    fixed = pa.list_(pa.float32(), 2)
    nested = pa.array([{"v": vector} for vector in vectors], pa.struct({"v": fixed}))
    fs.write(pa.table({"vector": pa.array(vectors, fixed), "nested": nested}), "data")
    for start, stop in [(1, 2), (5, 9), (2047, 2050), (4999, 5000)]:
        query = f"SELECT vector, nested['v'] FROM 'data' WHERE sample_id >= {start} AND sample_id < {stop}"
        assert rows(query) == [(vector, vector) for vector in vectors[start:stop]]
