"""Which queries read only the blobs of their result. docs/duckdb.md lists the others."""

import pytest

from support.datasets import add_layer, blob, write_parts
from support.duck import HAS_V2_API, IS_DUCKDB_2, connect, fetch, fetch_counting, needs_v2_api
from support.queries import quoted

ROWS = 30_000
PICKED = "(VALUES (5), (20000), (29999)) picked(sample_id)"

LATE = [
    "SELECT image FROM t WHERE label = 7",
    "SELECT image FROM t WHERE rank < 9 OR label = 7",
    "SELECT * FROM t WHERE sample_id IN (3, 14999, 15000)",
    "SELECT image FROM t WHERE image_len < 22 AND basename LIKE '%1'",
    "SELECT image FROM t LIMIT 7",
    "SELECT image FROM t WHERE label < 500 LIMIT 3000 OFFSET 100",
    "SELECT image FROM t LIMIT 9000 OFFSET 20000",
    "SELECT image FROM t ORDER BY score DESC LIMIT 10",
    "SELECT * FROM t WHERE label < 500 ORDER BY score LIMIT 4000 OFFSET 1000",
    "SELECT image FROM t ORDER BY rank, sample_id LIMIT 100",
    "SELECT image FROM t ORDER BY hash(sample_id, 42) LIMIT 100",
    "SELECT image FROM t USING SAMPLE 10 ROWS",
    "SELECT image FROM t USING SAMPLE 12000 ROWS",
]
LATE_IN_DUCKDB_2 = [
    "SELECT image FROM t WHERE sample_id IN (SELECT sample_id FROM t ORDER BY score LIMIT 3) AND label >= 0",
    f"SELECT image FROM t JOIN {PICKED} USING (sample_id)",
]
LATE_WITH_V2_API = [
    "SELECT image FROM t WHERE image IS NOT NULL AND rank + label < 90",
    "SELECT image FROM t WHERE regexp_matches(basename, '^s1+$')",
    "SELECT image FROM t JOIN (SELECT range * 37 AS k FROM range(900)) ON k = rank",
    "SELECT image FROM t WHERE sample_id IN (SELECT sample_id FROM t ORDER BY score LIMIT 9000)",
    "SELECT image FROM t WHERE sample_id IN (SELECT sample_id FROM t ORDER BY random() LIMIT 500)",
]
NEED_REFERENCES = [
    "SELECT image FROM t ORDER BY random() LIMIT 10",
    "SELECT image FROM t ORDER BY score LIMIT 9000",
    "SELECT image FROM t USING SAMPLE 1 PERCENT (bernoulli, 1)",
    "SELECT image FROM t QUALIFY rank() OVER (PARTITION BY label ORDER BY score) = 2",
    "SELECT a.image FROM t a JOIN t b ON a.sample_id = b.rank ORDER BY b.score LIMIT 5",
    "SELECT arg_max(image, score) AS image FROM t GROUP BY label",
    "SELECT DISTINCT ON (label) image FROM t",
]


@pytest.fixture(scope="module")
def connection(tmp_path_factory):
    root = tmp_path_factory.mktemp("late") / "data"
    rows = [{"image": blob(i), "label": i % 1000, "score": i * 7919 % ROWS / 4} for i in range(ROWS)]
    write_parts(root, [rows[:15_000], rows[15_000:]])
    add_layer(root, "ranks", [(i, {"rank": i * 31 % ROWS}) for i in range(0, ROWS, 2)])
    connection = connect(threads=2)
    connection.execute(f"CREATE VIEW t AS FROM {quoted(root)}")
    connection.execute(f"CREATE SCHEMA refs; CREATE VIEW refs.t AS FROM read_ferroload({quoted(root)}, refs => true)")
    return connection


@pytest.mark.parametrize("text", LATE + LATE_IN_DUCKDB_2 * IS_DUCKDB_2 + LATE_WITH_V2_API * HAS_V2_API)
def test_only_the_result_is_read(connection, text):
    result, blobs = fetch_counting(connection, text)
    assert 0 < len(result) == blobs < ROWS / 2


@pytest.mark.parametrize("text", LATE + LATE_IN_DUCKDB_2 + LATE_WITH_V2_API + NEED_REFERENCES)
def test_references_are_exact_under_every_plan(connection, text):
    inner = text.replace("FROM t", "FROM refs.t")
    result, blobs = fetch_counting(connection, f"SELECT ferroload_read(image), image.sample_id FROM ({inner})")
    assert 0 < len(result) == blobs
    assert all(image == blob(sample_id) for image, sample_id in result)


@pytest.mark.parametrize(
    "text",
    [
        "SELECT label, count(*), sum(image_len), max(rank) FROM t GROUP BY label",
        "SELECT count(*) FROM (SELECT * FROM t WHERE label = 1)",
        "SELECT * FROM refs.t",
        "DESCRIBE t",
        pytest.param("SELECT count(image) FROM t", marks=needs_v2_api),
    ],
)
def test_the_index_alone(connection, text):
    assert fetch_counting(connection, text)[1] == 0


def test_filters_reach_the_parquet_reader(connection):
    ((_, plan),) = fetch(connection, "EXPLAIN (FORMAT json) SELECT image FROM t WHERE sample_id = 20000 AND label < 5")
    assert '"Filters"' in plan
    assert '"FILTER"' not in plan


def test_a_limit_of_the_users_own_is_kept():
    connection = connect(late_materialization_max_rows=7)
    assert fetch(connection, "SELECT current_setting('late_materialization_max_rows')") == [(7,)]
