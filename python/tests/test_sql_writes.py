"""`COPY` and `INSERT INTO` are the same writer as `fs.write`."""

import datafusion
import pyarrow as pa
import pytest

import ferrosql as fs
import ferrosql.datafusion
from support.datasets import blob
from support.queries import column, measure, tuples
from support.writing import (
    assert_holds,
    begin,
    begin_with_notes,
    changed,
    copies,
    either_origin,
    files,
    history,
    keyed,
    layers,
    read,
    refused,
    samples,
    table,
    type_of,
    unchanged,
)

EXTERNAL = "CREATE EXTERNAL TABLE t STORED AS ferroload LOCATION 'data'"
MORE = samples(10, 13)


@pytest.fixture(autouse=True)
def _more(_work_in_tmp_path):
    fs.write(table(MORE), "more")


def copy(query, options="", root="data"):
    return fs.sql(f"COPY ({query}) TO '{root}' STORED AS ferroload" + (options and f" OPTIONS ({options})"))


def test_copy_runs_at_once_and_only_once():
    begin()
    result = copy("SELECT * FROM 'more'", "mode 'append'")
    assert_holds(samples(0, 6) + MORE)
    with unchanged():
        assert tuples(result) == tuples(result)


def test_copy_creates_in_the_order_of_its_query_and_reads_only_its_blobs():
    with measure() as io:
        copy("SELECT * FROM 'more' ORDER BY sample_id DESC LIMIT 2")
    assert io.blobs == 2
    assert_holds(MORE[:0:-1])
    with refused(fs.ExistsError, "data"):
        copy("SELECT * FROM 'more'")


def test_copy_keeps_the_order_of_a_scan_of_many_parts():
    for start in range(0, 60_000, 20_000):
        fs.write(pa.table({"v": range(start, start + 20_000)}), "long", mode="append")
    fs.Session(threads=4).sql("COPY (SELECT v FROM 'long' WHERE v % 3 > 0) TO 'data' STORED AS ferroload")
    assert column("SELECT v FROM 'data'") == [v for v in range(60_000) if v % 3]


def test_copy_of_a_named_table_with_parameters_and_an_awkward_path():
    session = fs.Session()
    session.register("t", "more")
    session.sql("COPY t TO 'it''s 100% #1' STORED AS ferroload")
    session.sql("COPY (SELECT * FROM t WHERE basename = $1) TO 'data' STORED AS ferroload", ["s11"])
    assert_holds(MORE, "it's 100% #1")
    assert_holds(MORE[1:2])


@either_origin
def test_copy_in_every_mode(origin):
    old = begin(origin)
    copy("SELECT sample_id, basename, 'x' AS word, image AS twin FROM 'data' WHERE label = 0", "layer 'Words'")
    copy("SELECT sample_id, basename, 'y' AS word FROM 'data' WHERE sample_id = 1", "LAYER 'Words', MODE 'APPEND'")
    copy("SELECT sample_id, basename, 7 AS label FROM 'data' WHERE sample_id = 5", "mode 'update'")
    expected = changed(old, keyed([0, 1, 3], word=["x", "y", "x"], twin=[blob(0), None, blob(3)]))
    expected = changed(expected, keyed([5], label=[7]))
    assert layers() == {"Words": 3}
    assert_holds(expected)
    copy("SELECT * FROM 'data' ORDER BY sample_id DESC", "mode 'overwrite'")
    assert_holds(expected[::-1])
    assert history("operation")[1:] == ["layer", "layer", "update", "overwrite"]


@pytest.mark.parametrize(("options", "tags"), [("link true", 1), ("link 'true', pin false", 0)])
def test_copy_links(options, tags):
    with measure() as io:
        copy("SELECT * FROM 'more' WHERE sample_id > 0", options)
    assert (io.blobs, copies(blob(11))) == (0, 1)
    assert [len(names) for names in history("tags", "more")] == [tags]
    assert_holds(MORE[1:])


def test_copy_shares_commit_ids_with_write():
    copy("SELECT * FROM 'more'", "mode 'append', commit_id 'Job-1'")
    with unchanged():
        copy("SELECT * FROM 'more'", "mode 'append', commit_id 'Job-1'")
        assert fs.write("FROM 'more'", "data", mode="append", commit_id="Job-1") == 1
    assert fs.write("FROM 'more'", "data", mode="append", commit_id="job-1") == 2


@pytest.mark.parametrize(
    ("options", "cause"), [("mode 'upsert'", "upsert"), ("moed 'append'", "moed"), ("link 'perhaps'", "link")]
)
def test_copy_refuses_a_bad_option(options, cause):
    with refused(fs.ArgumentError, cause):
        copy("SELECT * FROM 'more'", options)


def test_a_copy_that_fails_keeps_the_kind_of_its_error():
    begin()
    with refused(fs.QueryError, "s10"):
        copy("SELECT image, CAST(basename AS INT) AS label FROM 'more'", "mode 'append'")
    with refused(fs.ArgumentError, "label"):
        copy("SELECT image, 1.5 AS label FROM 'more'", "mode 'append'")


def test_explain_writes_nothing():
    tuples(fs.sql("EXPLAIN COPY (SELECT * FROM 'more') TO 'data' STORED AS ferroload"))
    assert files() == {}
    begin()
    with unchanged():
        tuples(fs.sql("EXPLAIN INSERT INTO 'data' SELECT * FROM 'more'"))


@pytest.fixture(params=["external", "registered", "path"])
def target(request):
    """A session, and its name for `data`."""
    begin()
    session = fs.Session()
    if request.param == "external":
        session.sql(EXTERNAL)
    elif request.param == "registered":
        session.register("t", "data")
    return session, "'data'" if request.param == "path" else "t"


def test_later_queries_see_inserted_rows_and_earlier_ones_do_not(target):
    session, name = target
    earlier = session.sql(f"SELECT image FROM {name}")
    session.sql(f"INSERT INTO {name} SELECT * FROM 'more'")
    assert_holds(samples(0, 6) + MORE)
    assert tuples(session.sql(f"SELECT image FROM {name}")) == [(row["image"],) for row in samples(0, 6) + MORE]
    assert tuples(earlier) == [(blob(i),) for i in range(6)]
    session.sql(f"INSERT INTO {name} SELECT * FROM {name}")
    assert_holds((samples(0, 6) + MORE) * 2)
    assert history("operation") == ["create", "append", "append"]


def test_insert_with_a_column_list(target):
    session, name = target
    session.sql(f"INSERT INTO {name} (label, basename) VALUES (7, 'a'), (NULL, 'b')")
    session.sql(f"INSERT INTO {name} (basename, image) VALUES ($1, $2)", ["c", b"bytes"])
    session.sql(f"INSERT INTO {name} (image) SELECT image FROM 'more' ORDER BY sample_id DESC LIMIT 1")
    new = [{"basename": "a", "label": 7}, {"basename": "b"}, {"basename": "c", "image": b"bytes"}]
    assert_holds([*samples(0, 6), *new, {"basename": read()[-1]["basename"], "image": blob(12)}])
    assert read()[-1]["basename"]


def test_insert_follows_another_writers_commit(target):
    session, name = target
    fs.write(table(samples(6, 7)), "data", mode="append")
    session.sql(f"INSERT INTO {name} SELECT * FROM 'more'")
    assert_holds(samples(0, 7) + MORE)


def test_a_bad_insert_changes_nothing(target):
    session, name = target
    with refused(fs.Error, "colour"):
        session.sql(f"INSERT INTO {name} (colour) VALUES ('red')")
    with refused(fs.Error):
        session.sql(f"INSERT INTO {name} (label) SELECT basename FROM 'more'")
    with unchanged():
        session.sql(f"INSERT INTO {name} SELECT * FROM 'more' WHERE false")


def test_insert_fills_layers_and_keeps_types():
    old = begin_with_notes()
    fs.write(keyed([0], small=pa.array([1], pa.int8())), "data", layer="smalls")
    fs.sql("INSERT INTO 'data' (basename, note, mask, small) VALUES ('a', 'hello', X'01', NULL), ('b', NULL, NULL, 2)")
    new = [{"basename": "a", "note": "hello", "mask": b"\x01"}, {"basename": "b", "small": 2}]
    assert_holds(changed(old, keyed([0], small=[1])) + new)
    assert (layers(), type_of("small")) == ({"notes": 4, "smalls": 2}, pa.int8())


@pytest.mark.parametrize("is_external", [True, False], ids=["external", "registered"])
def test_insert_in_a_users_own_context(is_external):
    begin()
    context = ferrosql.datafusion.register(datafusion.SessionContext())
    if is_external:
        context.sql(EXTERNAL).collect()
    else:
        context.register_table("t", ferrosql.datafusion.table("data"))
    context.sql("INSERT INTO t SELECT * FROM read_ferroload('more')").collect()
    context.sql("INSERT INTO t (basename, image) VALUES ('a', X'01')").collect()
    expected = [*samples(0, 6), *MORE, {"basename": "a", "image": b"\x01"}]
    assert_holds(expected)
    images = context.sql("SELECT image FROM t ORDER BY sample_id").to_pydict()["image"]
    assert images == [row["image"] for row in expected]
