"""`COPY … (FORMAT ferroload)` writes what `fs.write` does, and later queries read it."""

import duckdb
import ferroload
import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import blob, numbered, snapshot, write
from support.duck import HAS_V2_API, connect, copy, fetch, needs_v2_api
from support.queries import measure, rows

LABELS = "SELECT sample_id, basename, {} FROM 'data'"


@pytest.fixture
def con():
    if not HAS_V2_API:
        pytest.skip("needs the v2 API")
    write("data", numbered(6))
    return connect()


def assert_reads(con, text, expected):
    assert fetch(con, text) == expected
    assert rows(text) == expected


@pytest.mark.parametrize("source", ["'data'", "read_ferroload('data', refs => true)"])
def test_a_subset(con, source):
    assert copy(con, f"FROM {source} WHERE label = 1", "out") == 2
    assert_reads(con, "FROM 'out'", [(new, f"s{i}", blob(i), len(blob(i)), 1) for new, i in enumerate([1, 4])])
    assert ferroload.Dataset.open("out").read(1, "image") == blob(4)
    assert fs.verify("out") == []


@pytest.mark.parametrize(("pin", "tags"), [("", 1), (", PIN false", 0)])
def test_a_link_copies_no_blob(con, pin, tags, tmp_path):
    with measure() as read:
        copy(con, "FROM read_ferroload('data', refs => true) WHERE label = 1", "out", "LINK true" + pin)
    assert read.blobs == 0
    assert not list(tmp_path.glob("out/**/*.tar"))
    assert len(list(tmp_path.glob("data/tags/*"))) == tags
    assert_reads(con, "SELECT image FROM 'out'", [(blob(1),), (blob(4),)])


def test_bytes_cannot_be_linked(con):
    with pytest.raises(duckdb.Error, match="refs => true"):
        copy(con, "FROM 'data'", "out", "LINK")


def test_each_mode_shows_in_the_next_query(con):
    con.execute("CREATE VIEW labels AS SELECT label FROM 'data'").fetchall()
    for query, options, labels in [
        ("SELECT 'x'::BLOB AS image, 7 AS label", "MODE 'append'", [0, 1, 2, 0, 1, 2, 7]),
        (LABELS.format("9 AS label") + " WHERE label = 0", "mode 'UPDATE'", [9, 1, 2, 9, 1, 2, 7]),
        ("FROM 'data' WHERE label < 9 ORDER BY label DESC", "MODE 'overwrite'", [7, 2, 2, 1, 1]),
    ]:
        copy(con, query, "data", options)
        assert fetch(con, "FROM labels") == [(label,) for label in labels]
    assert fetch(con, "SELECT count(*) FROM read_ferroload('data', version => 1)") == [(6,)]


def test_a_query_that_reads_the_dataset_it_overwrites(con):
    copy(con, "SELECT image, label FROM 'data' ORDER BY sample_id DESC", "data", "MODE 'overwrite'")
    copy(con, "FROM 'data'", "data", "MODE 'append'")
    assert_reads(con, "SELECT image FROM 'data'", [(blob(i),) for i in [5, 4, 3, 2, 1, 0] * 2])


def test_a_layer_grows_by_the_rows_that_it_lacks(con):
    lacking = "FROM read_ferroload('data', lacking => 'extra')"
    values = "sample_id, basename, [label, 0.5]::FLOAT[2] AS vector, image || '!'::BLOB AS marked"
    copy(con, f"SELECT {values} FROM 'data' WHERE label = 1", "data", "LAYER 'extra'")
    assert_reads(con, f"SELECT sample_id {lacking}", [(0,), (2,), (3,), (5,)])
    copy(con, f"SELECT {values} {lacking}", "data", "LAYER 'extra', MODE 'append'")
    assert_reads(con, f"SELECT sample_id {lacking}", [])
    assert_reads(con, "SELECT vector[1], marked FROM 'data'", [(i % 3, blob(i) + b"!") for i in range(6)])


def test_a_repeated_commit_id_changes_nothing(con):
    for path, mode in [("out", "create"), ("data", "append")]:
        copy(con, "FROM 'data' LIMIT 2", path, f"MODE '{mode}', COMMIT_ID 'job 1'")
        before = snapshot(path)
        copy(con, "FROM 'data' LIMIT 3", path, f"MODE '{mode}', COMMIT_ID 'job 1'")
        assert snapshot(path) == before


def test_a_prepared_statement_runs_again(con):
    fetch(con, "PREPARE again AS COPY (SELECT $1::BIGINT AS label) TO 'data' (FORMAT ferroload, MODE 'overwrite')")
    for label in range(3):
        fetch(con, f"EXECUTE again({label})")
        assert fetch(con, "SELECT label FROM 'data'") == [(label,)]


def test_an_empty_result_keeps_its_columns(con):
    assert copy(con, "SELECT image, label::TINYINT AS label FROM 'data' WHERE false", "out") == 0
    assert fetch(con, "SELECT count(*) FROM 'out'") == [(0,)]
    types = [row[:2] for row in fetch(con, "DESCRIBE FROM 'out'")]
    assert ("image", "BLOB") in types and ("label", "TINYINT") in types


@needs_v2_api
@pytest.mark.parametrize("preserve", [True, False])
def test_rows_keep_the_order_of_the_query(preserve):
    con = connect(threads=4, preserve_insertion_order=preserve)
    query = "SELECT i, encode(i::VARCHAR) AS b FROM range(130000) AS t(i) ORDER BY hash(i)"
    copy(con, query, "out")
    assert fs.sql("SELECT i, b FROM 'out'").to_arrow().to_pydict() == pa.table(con.sql(query)).to_pydict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("MODE 'merge'", "mode must be"),
        ("COMPRESSION 'zstd'", "none of the options"),
        ("LINK 'perhaps'", "true or false"),
        ("LAYER NULL", "NULL"),
        ("LAYER 'x'", "out"),
    ],
)
def test_bad_options(con, options, message, tmp_path):
    with pytest.raises(duckdb.Error, match=message):
        copy(con, "FROM 'data'", "out", options)
    assert not (tmp_path / "out").exists()


@needs_v2_api
def test_awkward_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    con = connect()
    for written, path in [("~/home", "home"), ("slash/", "slash"), ("a/b/it's *é", "a/b/it's *é"), ("x.csv", "x.csv")]:
        copy(con, "SELECT 1 AS v", written)
        assert fetch(con, "SELECT v FROM read_ferroload(?)", [path]) == [(1,)]


@pytest.mark.skipif(HAS_V2_API, reason="needs the stable build")
def test_the_stable_build_says_what_to_do_instead(tmp_path):
    has_formats = tuple(map(int, duckdb.__version__.split(".")[:3])) >= (1, 5, 6)
    con = connect()
    with pytest.raises(duckdb.Error, match=r"fs\.write\(relation" if has_formats else "ferroload does not exist"):
        copy(con, "SELECT 1 AS v", "out")
    assert not list(tmp_path.iterdir())
    fs.write(con.sql("SELECT 1 AS v"), "out")
    assert fetch(con, "SELECT v FROM 'out'") == [(1,)]
