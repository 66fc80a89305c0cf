"""The provider, the functions and late fetch inside stock datafusion-python."""

import datafusion
import numpy as np
import pyarrow as pa
import pytest

import ferrosql as fs
import ferrosql.datafusion
from support import model
from support.datasets import add_layer, blob, numbered, write
from support.queries import assert_same_rows, measure, quoted
from support.random_sql import SHAPES, generate


def new_context():
    return ferrosql.datafusion.register(datafusion.SessionContext(datafusion.SessionConfig().with_target_partitions(4)))


def tuples(frame):
    return list(zip(*(column.to_pylist() for column in frame.to_arrow_table().columns), strict=True))


@pytest.fixture
def context():
    write("data", [{"image": blob(i), "label": i % 10, "score": i * 7 % 300} for i in range(300)])
    add_layer("data", "notes", [(i, {"note": f"n{i}"}) for i in range(0, 300, 2)])
    context = new_context()
    context.register_table("t", ferrosql.datafusion.table("data"))
    context.from_arrow(pa.table({"id": [3, 250, 1000]}), "picks")
    return context


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("SELECT image FROM t WHERE label = 3 AND sample_id < 20", [3, 13]),
        ("SELECT image FROM t WHERE note = 'n8'", [8]),
        ("SELECT image FROM t WHERE abs(score - 14) < 1", [2]),
        ("SELECT image FROM t LIMIT 2 OFFSET 5", [5, 6]),
        ("SELECT image AS picture FROM t ORDER BY score LIMIT 3", [0, 43, 86]),
        ("SELECT image FROM t JOIN picks ON id = sample_id ORDER BY id", [3, 250]),
        ("SELECT b.image FROM t a JOIN t b ON a.score = b.sample_id ORDER BY a.sample_id LIMIT 2", [0, 7]),
        ("SELECT image FROM t WHERE sample_id IN (SELECT id FROM picks) ORDER BY score", [3, 250]),
        ("SELECT image FROM t WHERE score = (SELECT min(id) + 4 FROM picks)", [1]),
        ("SELECT image FROM t QUALIFY row_number() OVER (ORDER BY score) = 2", [43]),
        ("SELECT image FROM (SELECT * FROM t UNION ALL SELECT * FROM t) ORDER BY score LIMIT 3", [0, 0, 43]),
        ("SELECT image FROM read_ferroload('data') ORDER BY score LIMIT 2", [0, 43]),
    ],
)
def test_only_the_results_blobs_are_read(context, text, ids):
    with measure() as read:
        assert tuples(context.sql(text)) == [(blob(i),) for i in ids]
    assert read.blobs == len(ids)


def test_a_random_sample_reads_only_its_blobs(context):
    with measure() as read:
        rows = tuples(context.sql("SELECT sample_id, image FROM t ORDER BY random() LIMIT 4"))
    assert [image for _, image in rows] == [blob(i) for i, _ in rows]
    assert (len(rows), read.blobs) == (4, 4)


def test_a_filter_may_call_the_users_own_function(context):
    context.register_udf(datafusion.udf(lambda values: values, [pa.int64()], pa.int64(), "stable", "same"))
    for table in ("t", "read_ferroload('data')"):
        assert tuples(context.sql(f"SELECT image FROM {table} WHERE same(score) = 7")) == [(blob(1),)]


def test_counting_reads_no_blob(context):
    with measure() as read:
        assert tuples(context.sql("SELECT count(*), count(image) FROM t WHERE image IS NOT NULL")) == [(300, 300)]
        assert tuples(context.sql("SELECT label, count(image) FROM t GROUP BY 1 ORDER BY 1 LIMIT 1")) == [(0, 30)]
        assert tuples(context.sql("SELECT image IS NULL FROM t LIMIT 1")) == [(False,)]
    assert read.blobs == 0


def test_operators_that_look_at_bytes_get_them(context):
    context.from_arrow(pa.table({"image": pa.array([blob(5), b"other"], pa.large_binary()), "k": [5, 6]}), "loose")
    assert tuples(context.sql("SELECT sample_id FROM t JOIN loose USING (image)")) == [(5,)]
    assert tuples(context.sql("SELECT count(DISTINCT image) FROM (SELECT * FROM t UNION ALL SELECT * FROM t)")) == [
        (300,)
    ]
    filtered = f"SELECT DISTINCT count(*) FILTER (WHERE image = X'{blob(5).hex()}') OVER () FROM t"
    assert tuples(context.sql(filtered)) == [(1,)]
    namesakes = "SELECT t.image, loose.image FROM t JOIN loose ON k = sample_id ORDER BY k"
    assert tuples(context.sql(namesakes)) == [(blob(5), blob(5)), (blob(6), b"other")]
    mixed = "SELECT image FROM t WHERE sample_id = 1 UNION ALL SELECT image FROM loose"
    assert sorted(tuples(context.sql(mixed))) == sorted([(blob(1),), (blob(5),), (b"other",)])


def test_a_context_without_the_rule_gets_real_bytes(context):
    plain = datafusion.SessionContext()
    plain.register_table("t", ferrosql.datafusion.table("data"))
    assert tuples(plain.sql("SELECT image FROM t ORDER BY score LIMIT 2")) == [(blob(0),), (blob(43),)]


def test_options_and_table_functions(context):
    names = ["sample_id", "basename", "image", "image_len", "label", "score"]
    assert context.read_table(ferrosql.datafusion.table("data", version=1)).schema().names == names
    assert context.read_table(ferrosql.datafusion.table("data", layers=[])).schema().names == names
    assert tuples(context.sql("SELECT name, rows FROM ferroload_layers('data')")) == [("notes", 150)]
    assert tuples(context.sql("SELECT max(version) FROM ferroload_versions('data')")) == [(2,)]
    assert tuples(context.sql("SELECT note FROM ferroload_layer('data', 'notes') LIMIT 2")) == [("n0",), ("n2",)]
    context.sql("CREATE EXTERNAL TABLE r STORED AS ferroload LOCATION 'data' OPTIONS (refs true)").collect()
    with measure() as read:
        top = "SELECT ferroload_read(image) FROM (SELECT * FROM r ORDER BY score LIMIT 2)"
        assert tuples(context.sql(top)) == [(blob(0),), (blob(43),)]
    assert read.blobs == 2


def test_a_top_n_spares_the_index_of_rows_that_cannot_enter_it():
    count, rng = 400_000, np.random.default_rng(0)
    table = pa.table(
        {
            "image": [b"x"] * 1000 + [None] * (count - 1000),
            "basename": pa.array(rng.integers(0, 2**60, count)).cast(pa.string()),
            "place": np.arange(count),
            "coarse": pa.array(rng.integers(0, 50, count), mask=rng.random(count) < 0.0001),
        }
    )
    fs.write(table, "data")
    context = new_context()
    context.register_table("t", ferrosql.datafusion.table("data"))
    context.from_arrow(table, "plain")
    moved = []
    for key in ["place", "abs(place)"]:
        with measure() as read:
            assert len(tuples(context.sql(f"SELECT basename FROM t ORDER BY {key} LIMIT 3"))) == 3
        moved.append(read.bytes)
    # The first finds nothing cached, and still leaves most of the names to the second.
    assert moved[0] < moved[1]
    for order in ["place DESC", "coarse, place", "coarse DESC, basename", "coarse NULLS FIRST, place DESC"]:
        for condition in ["true", "place % 7 = 0"]:
            text = f"SELECT basename, image FROM {{}} WHERE {condition} ORDER BY {order} LIMIT 60 OFFSET 5"
            assert tuples(context.sql(text.format("t"))) == tuples(context.sql(text.format("plain"))), text


def test_two_datasets_of_one_shape_stay_apart(context):
    write("few", numbered(3))
    write("many", numbered(9))
    sums = (
        f"(SELECT max(image_len + sample_id - image_len) FROM read_ferroload('{name}')) AS {name}"
        for name in ("few", "many")
    )
    assert tuples(context.sql(f"SELECT {', '.join(sums)}")) == [(2, 8)]


def test_errors_name_the_cause_and_leave_the_context_working(context):
    with pytest.raises(fs.NotFoundError, match="nowhere"):
        ferrosql.datafusion.table("nowhere")
    with pytest.raises(Exception, match="nowhere does not exist"):
        context.sql("SELECT * FROM read_ferroload('nowhere')")
    assert tuples(context.sql("SELECT count(*) FROM t")) == [(300,)]


@pytest.mark.parametrize("call", [new_context, lambda: ferrosql.datafusion.table("data")])
def test_another_major_version_is_refused(monkeypatch, call):
    monkeypatch.setattr(datafusion, "__version__", "54.1.0")
    with pytest.raises(fs.UnsupportedError, match=r"built for datafusion 55, not 54\.1\.0: pip install"):
        call()


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    root = tmp_path_factory.mktemp("untidy") / "data"
    plain, stored = new_context(), new_context()
    plain.from_arrow(model.build(root), "t")
    stored.sql(f"CREATE EXTERNAL TABLE t STORED AS ferroload LOCATION {quoted(root)}").collect()
    return plain, stored


@pytest.mark.parametrize("shape", SHAPES)
def test_random_queries_match_a_plain_table(untidy, shape):
    plain, stored = untidy
    # The order of ties and `octet_length` of a blob belong to our own session.
    cases = [case for seed in range(20) if "octet_length" not in (case := generate(shape, seed)).text]
    for case in cases:
        text = case.plain_text or case.text
        assert_same_rows(tuples(stored.sql(text)), tuples(plain.sql(text)), case.ordered, text)
