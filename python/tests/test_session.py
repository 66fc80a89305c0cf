"""Sessions and the tables registered in them."""

from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import blob, numbered, write
from support.queries import measure, tuples

NAMES = {"label": [0, 1], "name": ["cat", "dog"]}

TABLES = {
    "arrow table": lambda: pa.table(NAMES),
    "arrow batch": lambda: pa.record_batch(NAMES),
    "arrow stream": lambda: pa.table(NAMES).to_reader(),
    "pandas": lambda: pd.DataFrame(NAMES),
    "polars": lambda: pl.DataFrame(NAMES),
    "query": lambda: fs.sql("SELECT * FROM (VALUES (0, 'cat'), (1, 'dog')) AS v(label, name)"),
}


@pytest.fixture
def session():
    write("data", numbered(4))
    return fs.Session()


@pytest.mark.parametrize("kind", TABLES)
def test_a_registered_table_joins_a_dataset_more_than_once(session, kind):
    session.register("names", TABLES[kind]())
    for _ in range(2):
        result = tuples(session.sql("SELECT image, name FROM 'data' JOIN names USING (label) ORDER BY sample_id"))
        assert result == [(blob(0), "cat"), (blob(1), "dog"), (blob(3), "cat")]


@pytest.mark.parametrize(
    "source",
    [lambda: "data", lambda: Path("data"), lambda: fs.sql("SELECT * FROM 'data'")],
    ids=["str", "path", "query"],
)
def test_a_registered_dataset_is_still_fetched_late(session, source):
    with measure() as read:
        session.register("photos", source())
        assert tuples(session.sql("SELECT image FROM photos ORDER BY label DESC LIMIT 1")) == [(blob(2),)]
    assert read.blobs == 1


def test_registering_again_replaces_the_table(session):
    session.register("t", pa.table({"v": [1]}))
    session.register("t", pa.table({"v": [2]}))
    assert tuples(session.sql("SELECT v FROM t")) == [(2,)]


def test_sessions_do_not_share_tables(session):
    session.register("mine", pa.table({"v": [1]}))
    for other in (fs.Session(), fs):
        with pytest.raises(fs.Error, match="mine"):
            other.sql("SELECT * FROM mine").to_arrow()


def test_a_statement_runs_at_once(session):
    session.sql("CREATE VIEW cats AS SELECT image FROM 'data' WHERE label = 0")
    assert tuples(session.sql("SELECT * FROM cats")) == [(blob(0),), (blob(3),)]


def test_registered_tables_speak_the_same_dialect(session):
    session.register("Scores", pa.table({"Points": [None, 7, 1]}))
    query = session.sql("SELECT points, POINTS / 2 AS Half, SCORES.points // 2 AS whole FROM scores ORDER BY 1 DESC")
    assert query.schema.names == ["Points", "Half", "whole"]
    assert tuples(query) == [(7, 3.5, 3), (1, 0.5, 0), (None, None, None)]


def test_a_query_outlives_its_session():
    write("data", numbered(1))
    query = fs.Session(threads=1).sql("SELECT image FROM 'data'")
    assert tuples(query) == [(blob(0),)]


def test_the_memory_limit():
    session = fs.Session(memory_limit=2**20)
    session.register("t", pa.table({"v": range(200_000)}))
    with pytest.raises(fs.MemoryLimitError):
        session.sql("SELECT array_agg(repeat('x', 100) || v) FROM t").to_arrow()
    assert tuples(session.sql("SELECT max(v) FROM t")) == [(199_999,)]


@pytest.mark.parametrize("options", [{"threads": 0}, {"threads": -1}, {"memory_limit": -1}], ids=str)
def test_bad_options(options):
    with pytest.raises(fs.ArgumentError, match=next(iter(options))):
        fs.Session(**options)


def test_a_source_that_is_no_table(session):
    with pytest.raises((fs.ArgumentError, TypeError)):
        session.register("t", 42)
