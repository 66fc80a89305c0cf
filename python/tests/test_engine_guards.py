"""Queries to which stock DataFusion 55 gives wrong rows."""

import itertools

import pyarrow as pa
import pytest

import ferrosql as fs
from support.queries import tuples

ROWS = 30_000


@pytest.fixture(params=["dataset", "memory"])
def session(request):
    table = pa.table({"id": range(ROWS), "score": [row * 7 % 50 for row in range(ROWS)]})
    fs.write(table, "data")
    session = fs.Session(threads=4)
    session.register("t", "data" if request.param == "dataset" else table)
    return session


def test_a_top_n_over_a_union_obeys_a_constant_key(session):
    arms = " UNION ALL ".join(f"SELECT {arm} AS arm, * FROM t" for arm in range(3))
    for direction, arm in itertools.islice(itertools.cycle([("ASC", 0), ("DESC", 2)]), 20):
        assert tuples(session.sql(f"SELECT arm, id FROM ({arms}) ORDER BY score, id, arm {direction} LIMIT 1")) == [
            (arm, 0)
        ]


def test_a_filter_above_a_join_keeps_to_its_own_side(session):
    text = """SELECT a.id, b.id FROM (SELECT * FROM t WHERE score < 40) a RIGHT JOIN (SELECT * FROM t WHERE id < 900) b
              ON a.id = b.id + 1 WHERE a.id = 500 OR b.id = 2 ORDER BY 2"""
    assert tuples(session.sql(text)) == [(3, 2), (500, 499)]


def test_thresholds_and_join_bounds_reach_the_right_one_of_two_namesakes(session):
    pairs = f"t a JOIN t b ON a.id = {ROWS - 1} - b.id"
    for side, other in ("ab", "ba"):
        text = f"SELECT {other}.id FROM {pairs} JOIN t c ON c.id = a.id ORDER BY {side}.id DESC LIMIT 2"
        assert tuples(session.sql(text)) == [(0,), (1,)]
        text = f"SELECT {other}.id FROM {pairs} JOIN (VALUES (3)) v(wanted) ON wanted = {side}.id"
        assert tuples(session.sql(text)) == [(ROWS - 4,)]


def test_from_alone_selects_every_column(session):
    assert tuples(session.sql("SELECT id, score FROM (FROM t) LIMIT 2")) == [(0, 0), (1, 7)]
    assert session.sql("FROM t").schema == session.sql("SELECT * FROM t").schema


def test_a_union_keeps_its_branches_in_order_under_limits_and_ties():
    for name in "abc":
        fs.write(pa.table({"name": [name] * ROWS, "id": range(ROWS), "score": [row % 2 for row in range(ROWS)]}), name)
    union = "SELECT * FROM 'a' UNION ALL SELECT * FROM 'b' UNION ALL SELECT * FROM 'c'"
    session = fs.Session(threads=4)
    for _ in range(5):
        in_turn = f"SELECT name, id FROM ({union}) LIMIT 2 OFFSET {ROWS - 1}"
        assert tuples(session.sql(in_turn)) == [("a", ROWS - 1), ("b", 0)]
        tied = f"SELECT name, id FROM ({union}) ORDER BY score LIMIT 2 OFFSET {ROWS - 1}"
        assert tuples(session.sql(tied)) == [("b", ROWS - 2), ("c", 0)]
