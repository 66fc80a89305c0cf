"""Random queries give the same rows in both engines, and in DuckDB the same as on a plain table."""

import pytest

import test_random_queries
from support.duck import connect, fetch, to_arrow
from support.queries import assert_same_rows, quoted, tuples
from support.random_sql import SHAPES, generate
from test_random_queries import QUERIES_PER_SHAPE, session_with

built = test_random_queries.built


def connection_with(root, options="", **config):
    connection = connect(**config)
    connection.execute(f"CREATE VIEW t AS FROM read_ferroload({quoted(root)}{options})")
    return connection


def test_the_whole_table(built):
    root, expected = built
    assert to_arrow(connection_with(root), "FROM t").cast(expected.schema).equals(expected)


def test_references_are_the_same_structs(built):
    text = f"SELECT image, thumb FROM read_ferroload({quoted(built[0])}, refs => true)"
    assert to_arrow(connect(), text).equals(session_with(built[0]).sql(text).to_arrow())


@pytest.mark.parametrize("shape", SHAPES)
def test_random_queries(built, shape):
    root, table = built
    plain, other_engine = connect(threads=1), session_with(root)
    plain.register("source", table)
    plain.execute("CREATE TABLE t AS FROM source")
    stored = [connection_with(root, threads=threads) for threads in (1, 4)]
    for seed in range(QUERIES_PER_SHAPE):
        case = generate(shape, seed)
        # DuckDB keeps a scan's order, unless it makes a join of an IN list. It leaves the ties of a sort to chance.
        text = (shape == "top" or " IN (" in case.text) and case.plain_text
        text = (text or case.text).replace("X''", "''::BLOB")
        actual, message = fetch(stored[seed % 2], text), f"seed {seed}: {text}"
        assert_same_rows(actual, fetch(plain, text), case.ordered, message)
        assert_same_rows(actual, tuples(other_engine.sql(case.text)), case.ordered, message)
