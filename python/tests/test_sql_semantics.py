"""SQL that DataFusion alone gets wrong gives DuckDB's rows, or is refused."""

import duckdb
import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import blob
from support.queries import assert_same_rows, measure, tuples

TABLES = {
    "zoo": {"k": [0, 1, 2, 3, 4], "score": [3, 1, 4, 0, 2], "v": [-1, 0, -1, 0, None]},
    "ark": {"k": [3, 4, 5, 6], "x": [30, None, 50, 1]},
    "mid": {"k": [0, 4, 6, 7], "y": list("abcd")},
}


@pytest.fixture
def engines():
    session, oracle = fs.Session(), duckdb.connect()
    for name, columns in TABLES.items():
        table = pa.table(columns | ({"image": [blob(i) for i in range(5)]} if name == "zoo" else {}))
        fs.write(table, f"{name}-data")
        session.register(name, session.sql(f"SELECT {', '.join(table.column_names)} FROM '{name}-data'"))
        oracle.register(name, table)
    return session, oracle


OUTER_JOINS = [
    text.format(f"{left} {kind} JOIN {right} USING (k)")
    for kind in ("LEFT", "RIGHT", "FULL")
    for left, right in (("zoo", "ark"), ("ark", "zoo"))
    for text in (
        "SELECT k, x FROM {} ORDER BY k",
        "SELECT k, score FROM (SELECT * FROM {}) ORDER BY k",
        "SELECT score, x FROM {} WHERE k > 1 ORDER BY k DESC",
        "SELECT k, count(*) FROM {} GROUP BY k ORDER BY 1",
        "SELECT k + 1 FROM {} WHERE ark.k IS NULL OR zoo.k IS NULL ORDER BY 1",
    )
]


@pytest.mark.parametrize(
    "text",
    [
        *OUTER_JOINS,
        "SELECT k, x, y FROM zoo LEFT JOIN ark USING (k) LEFT JOIN mid USING (k) ORDER BY k",
        "SELECT k, x, y FROM zoo JOIN ark USING (k) FULL JOIN mid USING (k) ORDER BY k",
        "WITH ranked AS (SELECT k FROM zoo ORDER BY score DESC) SELECT * FROM ranked LIMIT 3",
        "SELECT k FROM zoo WHERE k NOT IN (SELECT x FROM ark) OR score = 4 ORDER BY k",
        "SELECT k FROM zoo WHERE NOT (k IN (SELECT x FROM ark) AND score < 3) ORDER BY k",
        "SELECT k FROM zoo WHERE v NOT IN (SELECT k FROM ark) OR score = 9 ORDER BY k",
        "SELECT k FROM zoo WHERE CAST(v AS BOOLEAN) IS NOT DISTINCT FROM false ORDER BY k",
        "SELECT count(*) FILTER (WHERE octet_length(image) < 20) OVER () FROM zoo",
        "SELECT sum(k) FILTER (WHERE octet_length(image) < 30) OVER (ORDER BY k) FROM zoo ORDER BY k",
    ],
)
def test_rows_match_duckdb(engines, text):
    session, oracle = engines
    assert_same_rows(tuples(session.sql(text)), oracle.sql(text).fetchall(), ordered=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("SELECT * FROM zoo TABLESAMPLE (10 PERCENT)", "TABLESAMPLE"),
        ("SELECT k FROM zoo EXCEPT ALL SELECT k FROM ark", "EXCEPT ALL"),
        ("SELECT k FROM zoo INTERSECT ALL SELECT k FROM ark", "INTERSECT ALL"),
        ("SELECT * FROM zoo LEFT JOIN ark USING (k) JOIN mid USING (k)", "name the columns"),
        ("SELECT * FROM zoo NATURAL LEFT JOIN ark", "write it with ON"),
        ("SELECT * FROM zoo FULL JOIN ark USING (k) FULL JOIN mid USING (k)", "write it with ON"),
        pytest.param(" UNION ALL ".join(f"SELECT {i}, 0" for i in range(5000)), "more than 1000", id="unions"),
        pytest.param(
            "SELECT * FROM zoo WHERE " + " OR ".join(["(k = 1 AND v > 1)"] * 50_000), "more than 1000", id="ors"
        ),
    ],
)
def test_refusals(engines, text, cause):
    with pytest.raises(fs.QueryError, match=cause):
        engines[0].sql(text)


def test_long_generated_queries_below_the_limit_run(engines):
    session, _ = engines
    assert session.sql(" UNION ALL ".join(f"SELECT {i} AS n" for i in range(990))).count() == 990
    assert (
        session.sql("SELECT * FROM zoo WHERE " + " OR ".join(f"(k = {i} AND score > {i})" for i in range(990))).count()
        == 2
    )
    assert session.sql(f"SELECT * FROM zoo WHERE k IN ({', '.join(map(str, range(-20_000, 2)))})").count() == 2


def test_an_ordered_query_can_be_stored_or_named(engines):
    session, _ = engines
    session.sql("CREATE TABLE top AS SELECT image FROM 'zoo-data' ORDER BY score LIMIT 2")
    assert tuples(session.sql("FROM top")) == [(blob(3),), (blob(1),)]
    session.register("ranked", session.sql("SELECT k FROM zoo ORDER BY score"))
    assert next(iter(fs.Loader(session.sql("FROM ranked"), 5)))["k"].tolist() == [3, 1, 4, 0, 2]


def test_a_loader_runs_a_function_of_sorted_blobs_per_batch(engines):
    with measure() as read:
        loader = fs.Loader("SELECT octet_length(image) AS size FROM 'zoo-data' ORDER BY score", 5)
    assert read.blobs == 0
    assert next(iter(loader))["size"].tolist() == [len(blob(i)) for i in (3, 1, 4, 0, 2)]


@pytest.mark.parametrize("rank", ["row_number()", "rank()", "dense_rank()", "ntile(3)"])
def test_arithmetic_on_ranks_gives_integers(engines, rank):
    session, oracle = engines
    ranked = f"SELECT k, {rank} OVER (ORDER BY score) AS n FROM zoo"
    text = f"SELECT n, n - 1 AS label, (n - 1) // 2 AS pair FROM ({ranked}) ORDER BY k"
    found = session.sql(text).to_arrow()
    assert found.schema.types == [pa.int64()] * 3
    assert [tuple(row.values()) for row in found.to_pylist()] == oracle.sql(text).fetchall()


def test_integer_division_of_unsigned_by_signed_has_no_fraction():
    session = fs.Session()
    session.register("hashes", pa.table({"h": pa.array([7, 2**64 - 1], pa.uint64())}))
    found = session.sql("SELECT h // 2 AS half, h // -4 AS negative, (h - 2) // 2 AS less FROM hashes").to_arrow()
    assert found.to_pydict() == {"half": [3, 2**63 - 1], "negative": [-1, 1 - 2**62], "less": [2, 2**63 - 2]}
