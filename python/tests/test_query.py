"""`fs.sql` and the ways out of a `Query`."""

import datetime
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import add_layer, blob, numbered, write
from support.queries import column, measure, rows

TEXT = "SELECT sample_id, image FROM 'data' WHERE label = 1"
EXPECTED = [{"sample_id": i, "image": blob(i)} for i in (1, 4, 7)]

WAYS_OUT = {
    "to_arrow": lambda query: query.to_arrow().to_pylist(),
    "to_batches": lambda query: [row for batch in query.to_batches() for row in batch.to_pylist()],
    "to_pandas": lambda query: query.to_pandas().to_dict("records"),
    "rows": lambda query: list(query.rows()),
    "pyarrow stream": lambda query: pa.RecordBatchReader.from_stream(query).read_all().to_pylist(),
    "polars": lambda query: pl.DataFrame(query).to_dicts(),
}


@pytest.fixture(autouse=True)
def _dataset(_work_in_tmp_path):
    write("data", numbered(9))


@pytest.mark.parametrize("way", WAYS_OUT)
def test_each_way_out_can_be_taken_twice(way):
    query = fs.sql(TEXT)
    assert WAYS_OUT[way](query) == WAYS_OUT[way](query) == EXPECTED


@pytest.mark.parametrize("way", WAYS_OUT)
def test_an_empty_result(way):
    assert WAYS_OUT[way](fs.sql(TEXT + " AND label = 2")) == []


@pytest.mark.parametrize("clause", ["", " AND false"])
def test_the_schema_is_known_without_running(clause):
    with measure() as read:
        query = fs.sql(TEXT + clause)
        schema = query.schema
        assert isinstance(query, fs.Query)
        assert repr(query)
    assert read.blobs == 0
    assert isinstance(schema, pa.Schema)
    assert (schema.names, schema.types) == (["sample_id", "image"], [pa.int64(), pa.large_binary()])
    assert query.to_arrow().schema == schema
    assert list(query.to_pandas().columns) == schema.names


def test_iterators_are_independent():
    query = fs.sql(TEXT)
    one, two = query.rows(), query.rows()
    assert [next(one), next(two), next(one), next(one), next(one, None)] == [EXPECTED[0], *EXPECTED, None]
    assert isinstance(next(query.to_batches()), pa.RecordBatch)


@pytest.mark.parametrize(
    ("text", "count"),
    [(TEXT, 3), (TEXT + " LIMIT 2", 2), (TEXT + " AND false", 0), ("SELECT DISTINCT label FROM 'data';", 3)],
)
def test_count(text, count):
    assert fs.sql(text).count() == count


def test_a_query_keeps_its_dataset_when_the_working_folder_changes(monkeypatch):
    query = fs.sql(TEXT)
    write("elsewhere/data", [{"image": b"other", "label": 1}])
    monkeypatch.chdir("elsewhere")
    assert list(query.rows()) == EXPECTED
    assert rows(TEXT) == [(0, b"other")]


def test_queries_from_many_threads():
    def read(i):
        return column("SELECT image FROM 'data' WHERE sample_id = ?", [i % 9])

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(read, range(45))) == [[blob(i % 9)] for i in range(45)]


@pytest.mark.parametrize(
    ("condition", "params"),
    [
        ("label = ? AND sample_id > ?", [1, 2]),
        ("sample_id > $2 AND label = $1 AND label >= $1", [1, 2]),
        ("label = $wanted AND sample_id > $after", {"after": 2, "wanted": 1}),
        ("basename <> '?' AND label = ? /* ? */ AND basename <> '$1' AND sample_id > ?", [1, 2]),
        ("basename IN (?, ?)", ["s4", "s7"]),
        ("label = 1 LIMIT ? OFFSET ?", [2, 1]),
    ],
)
def test_parameters(condition, params):
    assert column(f"SELECT image FROM 'data' WHERE {condition}", params) == [blob(4), blob(7)]


@pytest.mark.parametrize(
    "value",
    [-(2**63), 1.5, True, None, "it's é", "' OR 1=1 --", b"\x00\xff", datetime.date(2024, 2, 29)],
    ids=repr,
)
def test_a_parameter_keeps_its_value_and_type(value):
    (result,) = column("SELECT ?", [value])
    assert (result, type(result)) == (value, type(value))


def test_parameters_as_table_function_arguments():
    add_layer("data", "extra", [(2, {"v": 5})])
    assert "v" not in fs.sql("SELECT * FROM read_ferroload(?, version => ?)", ["data", 1]).schema.names
    assert column("SELECT v + ? FROM read_ferroload(?) WHERE sample_id = ?", [10, "data", 2]) == [15]
    assert column("SELECT v FROM ferroload_layer($path, $name)", {"path": "data", "name": "extra"}) == [5]


@pytest.mark.parametrize(("text", "params"), [("SELECT ?", None), ("SELECT ?, ?", [1]), ("SELECT $a", {"b": 1})])
def test_a_missing_parameter(text, params):
    with pytest.raises((fs.ArgumentError, fs.QueryError)):
        rows(text, params)


def test_show_prints_a_table_and_reads_no_other_blob(capsys):
    write("shown", numbered(9))
    before = fs.io_stats().blobs
    fs.sql(TEXT.replace("data", "shown")).show(2)
    assert fs.io_stats().blobs - before == 2
    assert capsys.readouterr().out.splitlines() == [
        "sample_id  image",
        "---------  ------",
        "        1  <16 B>",
        "        4  <40 B>",
        "(2 rows, the limit; show(0) shows all)",
    ]
    fs.sql("SELECT repeat('x', 99) AS text FROM range(50)").show(0, full=True)
    assert capsys.readouterr().out.splitlines()[2:] == [*["x" * 99] * 50, "(50 rows)"]
