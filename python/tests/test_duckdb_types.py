"""Every type that a dataset can hold reaches DuckDB as it would through Arrow."""

import datetime as dt
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support.datasets import add_layer, numbered, read_index, write
from support.duck import connect, fetch
from test_write import MOMENT, TYPES

AWKWARD = ["it's", "a\\", '"', "NULL", " x ", "[{,=:}]", "", None]
MORE_TYPES = [
    (pa.list_(pa.string()), [AWKWARD]),
    (pa.struct({"it's a": pa.list_(pa.binary()), "b": pa.duration("s")}), [{"it's a": [b"\0\\'\xff"], "b": 90}]),
    (pa.map_(pa.string(), pa.list_(pa.float64())), [[("a=b", [1e-7, math.inf]), ("'", None)]]),
    (pa.list_(pa.float32()), [[0.1, None, math.inf], [], [0.5] * 5000, [None]]),
    (pa.list_(pa.float32(), 2), [[0.1, math.nan], None, [None, -1e-40]]),
    (pa.binary(2), [b"\0\xff"]),
    (pa.date64(), [MOMENT.date()]),
    (pa.time32("s"), [MOMENT.time()]),
    (pa.time32("ms"), [dt.time(1, 2, 3, 4000)]),
    (pa.timestamp("ms"), [-1]),
    (pa.timestamp("ns"), [1_700_000_000_123_456_789]),
    (pa.timestamp("s", "Asia/Tokyo"), [MOMENT]),
]
# DuckDB imports no Arrow half floats, and gives a column of NULLs no type.
STAND_INS = {pa.float16(): pa.float32(), pa.null(): pa.int32()}
every_type = pytest.mark.parametrize(("kind", "values"), TYPES + MORE_TYPES, ids=lambda case: str(case)[:40])


def assert_as_through_arrow():
    connection, values = connect(), fs.sql("SELECT v FROM 'data'").to_arrow()["v"]
    connection.register("imported", pa.table({"v": values.cast(STAND_INS.get(values.type, values.type))}))
    text = "SELECT typeof(v), CAST(v AS VARCHAR) FROM {}"
    assert fetch(connection, text.format("'data'")) == fetch(connection, text.format("imported"))


@every_type
def test_a_column_of_the_base(kind, values):
    fs.write(pa.table({"v": pa.array([*values, None], kind)}), "data")
    assert_as_through_arrow()


@every_type
def test_a_column_of_a_layer(kind, values):
    write("data", numbered(len(values) + 1))
    add_layer("data", "extra", [(i, {"other": i}) for i in range(len(values))])
    layer = read_index("data", "index/extra.parquet").append_column("v", pa.array(values, kind))
    pq.write_table(layer, "data/index/extra.parquet")
    assert_as_through_arrow()


def test_statistics_do_not_hide_nan():
    fs.write(pa.table({"v": [1.0, math.nan, 2.0]}), "data")
    assert fetch(connect(), "SELECT sample_id FROM 'data' WHERE v > 5") == [(1,)]


def test_names_that_duckdb_cannot_have():
    write("data", [{"": 1, "a\0b": 2}], [])
    assert fetch(connect(), """SELECT "\ufffd", "a\ufffdb" FROM 'data'""") == [(1, 2)]
