"""Random queries give the same rows on a dataset as on a plain table, and read no blob in vain."""

import os

import pytest

import ferrosql as fs
from support import model
from support.queries import assert_same_rows, measure, tuples
from support.random_sql import SHAPES, generate

QUERIES_PER_SHAPE = int(os.environ.get("FERROSQL_RANDOM_QUERIES", "40"))


def session_with(source, **options):
    session = fs.Session(**options)
    session.register("t", source)
    return session


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("untidy") / "data"
    return root, model.build(root)


def test_the_whole_table(built):
    root, expected = built
    actual = session_with(root).sql("SELECT * FROM t").to_arrow()
    assert (actual.schema.names, actual.schema.types) == (expected.schema.names, expected.schema.types)
    assert actual.to_pylist() == expected.to_pylist()


@pytest.mark.parametrize("shape", SHAPES)
def test_random_queries(built, shape):
    root, table = built
    plain = session_with(table, threads=1)
    stored = [session_with(root, threads=threads) for threads in (1, 4)]
    with_rows = 0
    for seed in range(QUERIES_PER_SHAPE):
        case = generate(shape, seed)
        message = f"seed {seed}: {case.text}"
        expected = tuples(plain.sql(case.plain_text or case.text))
        try:
            with measure() as read:
                actual = tuples(stored[seed % 2].sql(case.text))
        except fs.Error as error:
            pytest.fail(f"{message}\n{error}")
        assert_same_rows(actual, expected, case.ordered, message)
        with_rows += bool(expected)
        if not case.uses_bytes:
            blobs = [value for row in expected for value in row if isinstance(value, bytes)]
            # An empty blob needs no read, and neither does a repeat.
            assert len(set(blobs) - {b""}) <= read.blobs <= len(blobs), message
    assert with_rows >= QUERIES_PER_SHAPE / 2, "the generator has drifted towards empty results"
