"""Integer arithmetic gives the true value or an error, and checking it leaves other queries as they were."""

import operator
import random

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import ferrosql as fs
from support.queries import assert_same_rows, tuples

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def session_with(**columns):
    session = fs.Session()
    session.register("t", pa.table(columns))
    return session


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("symbol", OPERATORS)
def test_a_result_is_exact_or_refused(dtype, symbol):
    limits, draw = np.iinfo(dtype), random.Random(dtype + symbol)
    values = [
        limits.min,
        limits.max,
        0,
        1,
        *(draw.randint(limits.min, limits.max) >> shift for shift in range(0, 64, 4)),
    ]
    for a, b in [(limits.max, limits.max), (0, limits.max), *(draw.sample(values, 2) for _ in range(20))]:
        session = session_with(a=pa.array([a, None], dtype), b=pa.array([b, b], dtype))
        query, exact = session.sql(f"SELECT a {symbol} b FROM t"), OPERATORS[symbol](a, b)
        if limits.min <= exact <= limits.max:
            assert tuples(query) == [(exact,), (None,)]
        else:
            with pytest.raises(fs.QueryError, match=r"Overflow .* wider type"):
                query.to_arrow()


@pytest.mark.parametrize(
    "text",
    [
        "SELECT 9223372036854775807 + 1",
        "SELECT -least FROM t",
        "SELECT count(*) FROM t WHERE side * side > 0",
        "SELECT count(*) FROM t GROUP BY side * side",
        "SELECT count(*) FROM t GROUP BY ROLLUP (side * side)",
        "SELECT side FROM t ORDER BY side * side",
        "SELECT max(side * side) FROM t",
        "SELECT 1 FROM t JOIN t AS u ON t.side * t.side = u.side",
        "SELECT 1 FROM t WHERE side IN (SELECT side * side FROM t)",
        "SELECT sum(big) FROM t",
        "SELECT sum(arrow_cast(big, 'UInt64') * arrow_cast(2, 'UInt64')) FROM t",
        "SELECT sum(DISTINCT big) FROM t",
        "SELECT sum(big) FROM t GROUP BY least",
        "SELECT sum(big) OVER (ORDER BY side ROWS 1 PRECEDING) FROM t",
    ],
)
def test_overflow_is_refused_wherever_it_stands(text):
    small = {"side": pa.array([300, 2], "int16"), "least": pa.array([-128, -128], "int8")}
    with pytest.raises(fs.QueryError, match=r"Overflow .* wider type"):
        session_with(big=[2**62, 2**62 + 1], **small).sql(text).to_arrow()


def test_a_sum_may_pass_64_bits_on_its_way_and_keeps_its_type_and_name():
    found = session_with(n=[2**62] * 3 + [-(2**62)] * 2).sql("SELECT sum(n), max(n - 1) FROM t").to_arrow()
    assert found.to_pydict() == {"sum(t.n)": [2**62], "max(t.n - Int64(1))": [2**62 - 1]}
    assert found.schema.types == [pa.int64()] * 2


@pytest.mark.parametrize(
    "text",
    [
        "SELECT k + 1, sum(v * 2) FROM t GROUP BY k + 1 HAVING sum(v) > 1 ORDER BY sum(v) - 1",
        "SELECT k * 2, grouping(k * 2), sum(v) FROM t GROUP BY ROLLUP (k * 2) ORDER BY 2, 1",
        "SELECT count(DISTINCT v), sum(DISTINCT v), sum(k) FILTER (WHERE v + k > 3) FROM t",
        "SELECT k, count(DISTINCT v), sum(v) FROM t GROUP BY k ORDER BY k",
        "SELECT sum(v) OVER (PARTITION BY k + 1), sum(k) OVER (ORDER BY v ROWS 1 PRECEDING) FROM t ORDER BY v",
        "SELECT (SELECT sum(u.v) + count(*) FROM t AS u WHERE u.k = t.k + 1) FROM t ORDER BY v",
        "SELECT (SELECT count(*) + 1 FROM t AS u WHERE u.k = t.k + 1) FROM t ORDER BY v",
        "SELECT v FROM t WHERE EXISTS (SELECT 1 FROM t AS u WHERE u.v = t.v * 2) ORDER BY -v",
        "SELECT t.v, u.v FROM t LEFT JOIN t AS u ON u.v = t.v + 1 ORDER BY 1",
        "SELECT DISTINCT ON (k + 1) v FROM t ORDER BY k + 1, v LIMIT 1 + 1",
        "SELECT CASE WHEN v < 2 THEN v * 9223372036854775807 END FROM t ORDER BY v",
        "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r WHERE n < 4) SELECT sum(n) FROM r",
        "SELECT * FROM (VALUES (1 + 1, 2), (3, 2 * 2))",
        "SELECT unnest([k + 1, -v]) AS n FROM t ORDER BY n",
        "SELECT DATE '2020-01-01' + CAST(k AS INT), v + NULL FROM t ORDER BY v",
        "SELECT sum(v), sum(1), sum(NULL::BIGINT) FROM t WHERE k > 9",
        "SELECT sum(1), sum(CAST(k AS SMALLINT)), max(-k * 2 - (v - 1) * k + 3) FROM t",
        pytest.param(f"SELECT {' + '.join(['k - v'] * 200)} AS n FROM t ORDER BY v", id="a long chain"),
    ],
)
def test_rows_that_fit_match_duckdb(text):
    columns, oracle = {"k": [0, 1, 1, 2, 2], "v": [1, 2, 4, 8, None]}, duckdb.connect()
    oracle.register("t", pa.table(columns))
    assert_same_rows(tuples(session_with(**columns).sql(text)), oracle.sql(text).fetchall(), ordered=True)
