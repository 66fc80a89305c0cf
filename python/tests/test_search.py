"""`ORDER BY cosine_distance(…) LIMIT k` in each engine: the rows of NumPy, for the bytes that they need."""

import datafusion
import numpy as np
import pyarrow as pa
import pytest
import torch

import ferrosql as fs
import ferrosql.datafusion
from support import duck
from support.datasets import blob
from support.engines import ENGINES, every_engine
from support.queries import column, measure
from support.vectors import distances, lists, nearest, write_base, write_layer

ROWS, SIZE = 20_000, 100
VECTORS = np.random.default_rng(0).standard_normal((ROWS, SIZE), np.float32)
LIKE = np.random.default_rng(1).standard_normal(SIZE, np.float32)
LITERAL = f"[{', '.join(f'{number:.17e}' for number in LIKE)}]"
LABELS, BUCKETS = np.arange(ROWS) % 10, np.arange(ROWS) % 50


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("search") / "data"
    write_base(path, ROWS, bucket=BUCKETS)
    write_layer(path, lists(VECTORS))
    return f"read_ferroload('{path}')"


def values(table, name=0):
    return table[name].to_pylist()


@every_engine
@pytest.mark.parametrize(("where", "among"), [("true", True), ("label = 3", LABELS == 3), ("label < 7", LABELS < 7)])
def test_the_nearest_rows_and_only_their_blobs(table, query, where, among):
    with measure() as read:
        found = query(f"SELECT image, cosine_distance(e, {LITERAL}) AS d FROM {table} WHERE {where} ORDER BY d LIMIT 7")
    expected = nearest(VECTORS, LIKE, 7, among)
    assert (values(found), read.blobs) == (list(map(blob, expected)), 7)
    assert values(found, "d") == pytest.approx(distances(VECTORS[expected], LIKE), abs=1e-14)


@every_engine
def test_rows_like_another_row(table, query):
    like = f"(SELECT e FROM {table} WHERE sample_id = 17)"
    closest = f"SELECT sample_id, cosine_distance(e, {like}) AS d FROM {table} ORDER BY d LIMIT 5"
    expected = nearest(VECTORS, VECTORS[17], 5)
    assert values(query(closest)) == expected
    with measure() as read:
        found = query(f"SELECT image, d FROM {table} JOIN ({closest}) AS near USING (sample_id) ORDER BY d")
    assert (values(found), values(found, "d")[0]) == (list(map(blob, expected)), 0)
    assert read.blobs == 5 or (query is ENGINES["duckdb"] and not duck.HAS_V2_API)


def test_a_subquery_costs_our_session_no_more_blobs(table):
    like = f"(SELECT e FROM {table} WHERE sample_id = 17)"
    with measure() as read:
        found = column(f"SELECT image FROM {table} ORDER BY cosine_distance({like}, e) LIMIT 5")
    assert (found, read.blobs) == (list(map(blob, nearest(VECTORS, VECTORS[17], 5))), 5)


@every_engine
@pytest.mark.parametrize("shape", ["ORDER BY {d} LIMIT 3", "AND {d} < 0.8 ORDER BY {d} LIMIT 3"])
def test_a_filter_spares_the_other_rows_vectors(table, query, shape):
    text = f"SELECT sample_id FROM {table} WHERE bucket = 1 {shape.format(d=f'cosine_distance(e, {LITERAL})')}"
    with measure() as read:
        assert values(query(text)) == nearest(VECTORS, LIKE, 3, BUCKETS == 1)
    assert read.bytes < VECTORS.nbytes / 10


@every_engine
def test_all_rows_within_a_distance(table, query):
    found = query(f"SELECT sample_id FROM {table} WHERE cosine_distance(e, {LITERAL}) < 0.75 AND label > 1 ORDER BY 1")
    assert values(found) == np.flatnonzero((distances(VECTORS, LIKE) < 0.75) & (LABELS > 1)).tolist()


def test_parameters(table):
    text = f"SELECT sample_id FROM {table} ORDER BY cosine_distance(e, $like) LIMIT 4"
    tensor, expected = torch.tensor(LIKE, requires_grad=True), nearest(VECTORS, LIKE, 4)
    arrays = [LIKE, LIKE.tolist(), LIKE.astype(np.float64), np.stack([LIKE, LIKE], axis=1)[:, 0]]
    for like in [*arrays, LIKE.astype(np.float16), tuple(LIKE.tolist()), tensor, tensor.half()]:
        assert column(text, {"like": like}) == expected
    assert column(text, {"like": tensor.bfloat16()}) == nearest(VECTORS, tensor.bfloat16().tolist(), 4)
    connection, context = duck.connect(), ferrosql.datafusion.register(datafusion.SessionContext())
    for like in arrays:
        assert values(duck.to_arrow(connection, text, {"like": like})) == expected
        assert values(context.sql(text, param_values={"like": like}).to_arrow_table()) == expected
    with pytest.raises(fs.Error, match=r"two lists of numbers|no SQL type"):
        fs.sql(text, {"like": tensor[None]}).to_arrow()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("size", [3, 16, 47])
def test_every_engine_gives_the_same_bits_for_every_kind_of_row(dtype, size):
    rng = np.random.default_rng(size)
    vectors, limits = rng.standard_normal((3000, size)).astype(dtype), np.finfo(dtype)
    vectors[2], vectors[4, 1], vectors[6, -1], vectors[8, 0] = 0, np.nan, np.inf, -np.nan
    vectors[10], vectors[12], vectors[14] = limits.max, limits.smallest_subnormal, 1
    covered, missing = np.arange(3000) % 2 == 0, np.arange(3000) % 100 == 50
    write_base("data", 3000)
    write_layer("data", lists(vectors, missing), np.flatnonzero(covered))
    like = "(SELECT e FROM read_ferroload('data') WHERE sample_id = 0)"
    text = f"SELECT cosine_distance(e, {like}) FROM read_ferroload('data') ORDER BY sample_id"
    ours, *others = (values(query(text)) for query in ENGINES.values())
    assert others == [ours, ours]

    vectors[[2, 4, 6, 8, 10, 12]] = 1
    has_none = ~covered | missing | np.isin(np.arange(3000), [2, 4, 6, 8])
    assert ours == pytest.approx(np.where(has_none, None, distances(vectors, vectors[0])).tolist(), abs=1e-14)


@every_engine
def test_two_columns_and_lists_of_any_length(query):
    pairs = [
        ([1, 0], [0, 2]),
        ([1, 1, 1], [-2, -2, -2]),
        ([], []),
        ([1, None], [1, 1]),
        ([1, 1], [None, 1]),
        (None, [1]),
    ]
    write_base("data", 6, a=pa.array([a for a, _ in pairs], pa.list_(pa.float32())), b=[b for _, b in pairs])
    found = query("SELECT cosine_distance(a, b), cosine_distance(b, a) FROM read_ferroload('data')")
    assert values(found, 0) == values(found, 1) == [1, 2, None, None, None, None]


@every_engine
def test_another_length_is_an_error(table, query):
    with pytest.raises(Exception, match="cosine_distance: the first vector has 100 values, and the second has 2"):
        query(f"SELECT basename FROM {table} ORDER BY cosine_distance(e, [1, 2]) LIMIT 3")
    with pytest.raises(Exception, match="the first vector has 2 values, and the second has 100"):
        query(f"SELECT cosine_distance([1, 2], e) FROM {table}")


def test_ties_and_rows_without_a_distance_follow_sample_id():
    write_base("data", ROWS)
    write_layer("data", lists(np.tile(LIKE, (ROWS, 1))), [9000, 15_000, 19_999])
    found = column("SELECT sample_id FROM 'data' ORDER BY cosine_distance(e, ?) LIMIT 5", [VECTORS[0]])
    assert found == [9000, 15_000, 19_999, 0, 1]


@pytest.mark.parametrize("engine", ["ferrosql", "duckdb"])
def test_in_a_store_each_vector_is_fetched_about_once(engine, store, no_cache):
    path = store.url("data")
    write_base(path, ROWS)
    write_layer(path, lists(VECTORS))
    with measure() as read:
        found = ENGINES[engine](f"SELECT image FROM '{path}' ORDER BY cosine_distance(e, {LITERAL}) LIMIT 3")
    assert values(found) == list(map(blob, nearest(VECTORS, LIKE, 3)))
    assert read.bytes < 1.2 * VECTORS.nbytes
    assert read.requests < 100
