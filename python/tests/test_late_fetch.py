"""Only the blobs of the result are read, unless the query looks at the bytes."""

import hashlib
import random

import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import add_layer, blob, write_parts
from support.queries import assert_same_rows, measure, tuples

# `score` is a permutation of the ids; `twin` has only seven distinct values.
ROWS = [
    {"image": blob(i), "twin": blob(i % 7, "twin"), "label": i % 10, "score": i * 7 % 600, "tag": f"t{i % 50}"}
    for i in range(600)
]
THUMBS = {i: blob(i, "thumb") for i in range(0, 600, 2)}
LOOSE = [b"loose" + random.Random(length).randbytes(length) for length in range(60)]


def small_tables(session):
    session.register("picks", pa.table({"id": [3, 250, 599, 1000], "why": list("abcd")}))
    session.register("wanted", pa.table({"picture": pa.array([blob(5), blob(400), b"none"], pa.large_binary())}))
    session.register("loose", pa.table({"score": range(60), "image": pa.array(LOOSE, pa.large_binary())}))
    return session


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    root = tmp_path_factory.mktemp("late") / "data"
    write_parts(root, [ROWS[:200], ROWS[200:450], ROWS[450:]], ["image", "twin"])
    add_layer(root, "thumbs", [(i, {"thumb": value}) for i, value in THUMBS.items()], ["thumb"])
    session = fs.Session(threads=4)
    session.register("t", root)
    return small_tables(session)


@pytest.fixture(scope="module")
def plain():
    columns = {"sample_id": range(600)} | {name: [row[name] for row in ROWS] for name in ROWS[0]}
    columns |= {"thumb": [THUMBS.get(i) for i in range(600)], "image_len": [len(row["image"]) for row in ROWS]}
    for name in ("image", "twin", "thumb"):
        columns[name] = pa.array(columns[name], pa.large_binary())
    session = fs.Session()
    session.register("t", pa.table(columns))
    return small_tables(session)


@pytest.fixture
def blobs_read(stored, plain):
    """Checks a query's rows against the plain table, and returns how many blobs it read."""

    def check(text):
        with measure() as read:
            actual = tuples(stored.sql(text))
        assert actual, "a query without rows shows nothing"
        ordered = "ORDER BY" in text.rsplit(")", 1)[-1]
        assert_same_rows(actual, tuples(plain.sql(text)), ordered)
        return read.blobs

    return check


def cases(table):
    return pytest.mark.parametrize(("text", "count"), table.values(), ids=table)


ON = "ON t.sample_id = p.id"
TOP = "ORDER BY score LIMIT 5"
RANK = "row_number() OVER (PARTITION BY label ORDER BY score)"

EXACT = {
    "filter": ("SELECT image FROM t WHERE label = 3", 60),
    "filter that no statistic helps": ("SELECT image FROM t WHERE tag ~ '^t1$' AND score % 4 = 3", 6),
    "filter on the length": ("SELECT image FROM t WHERE image_len = 8", 2),
    "filter on another blob's presence": ("SELECT image FROM t WHERE thumb IS NULL AND label = 1", 60),
    "layer blob": ("SELECT thumb FROM t WHERE sample_id < 20", 10),
    "several blobs": ("SELECT image, twin, thumb FROM t WHERE sample_id IN (1, 2)", 5),
    "sort": ("SELECT image FROM t WHERE label = 3 ORDER BY score", 60),
    "top-n": (f"SELECT sample_id, image FROM t {TOP}", 5),
    "top-n with offset": ("SELECT image FROM t ORDER BY score DESC LIMIT 5 OFFSET 300", 5),
    "top-n on an expression": ("SELECT image FROM t ORDER BY abs(score - 300), score LIMIT 5", 5),
    "offset alone": ("SELECT image FROM t ORDER BY score OFFSET 595", 5),
    "renamed": (f"SELECT b AS c FROM (SELECT image AS b, score FROM t) {TOP}", 5),
    "swapped names": (f"SELECT twin, label FROM (SELECT image AS twin, twin AS image, label, score FROM t) {TOP}", 5),
    "filter over top-n": ("SELECT image FROM (SELECT * FROM t ORDER BY score LIMIT 100) WHERE label = 3", 10),
    "function over top-n": (f"SELECT md5(image) FROM t {TOP}", 5),
    "function over offset": ("SELECT encode(image, 'hex') FROM t ORDER BY sample_id LIMIT 5 OFFSET 400", 5),
    "function and blob": (f"SELECT md5(twin), image FROM t {TOP}", 10),
    "inner join": (f"SELECT image, why FROM t JOIN picks p {ON}", 3),
    "inner join, other side": (f"SELECT image, why FROM picks p JOIN t {ON}", 3),
    "left join": (f"SELECT image, why FROM t LEFT JOIN picks p {ON} {TOP}", 5),
    "left join with padding": (f"SELECT image, why FROM picks p LEFT JOIN t {ON}", 3),
    "right join": (f"SELECT image, why FROM t RIGHT JOIN picks p {ON}", 3),
    "full join": (f"SELECT image, why FROM t FULL JOIN picks p {ON} WHERE why IS NOT NULL OR score < 2", 5),
    "semi join": (f"SELECT image FROM t LEFT SEMI JOIN picks p {ON}", 3),
    "right semi join": (f"SELECT image FROM picks p RIGHT SEMI JOIN t {ON}", 3),
    "anti join": (f"SELECT image FROM t LEFT ANTI JOIN picks p {ON} {TOP}", 5),
    "right anti join": (f"SELECT image FROM picks p RIGHT ANTI JOIN t {ON} {TOP}", 5),
    "cross join": ("SELECT image, why FROM t CROSS JOIN picks ORDER BY why, score LIMIT 5", 5),
    "range join": ("SELECT image FROM t JOIN picks p ON t.sample_id BETWEEN p.id AND p.id + 1", 5),
    "join with a residual": (f"SELECT image FROM t JOIN picks p {ON} AND t.score + p.id > 100", 2),
    "self join": (
        "SELECT a.image, b.image AS other FROM t a JOIN t b ON a.score = b.sample_id WHERE a.sample_id IN (1, 2)",
        4,
    ),
    "join on an aggregate": (
        "SELECT image FROM t JOIN (SELECT max(score) score FROM t GROUP BY label) m USING (score)",
        10,
    ),
    "in": ("SELECT image FROM t WHERE sample_id IN (SELECT id FROM picks)", 3),
    "not in": (f"SELECT image FROM t WHERE sample_id NOT IN (SELECT id FROM picks) {TOP}", 5),
    "exists": ("SELECT image FROM t WHERE EXISTS (SELECT 1 FROM picks WHERE id = sample_id)", 3),
    "exists or": ("SELECT image FROM t WHERE score = 0 OR EXISTS (SELECT 1 FROM picks WHERE id = sample_id)", 4),
    "scalar subquery": ("SELECT image FROM t WHERE score = (SELECT max(score) FROM t)", 1),
    "correlated": ("SELECT image FROM t a WHERE score = (SELECT min(score) FROM t b WHERE a.label = b.label)", 10),
    "common table": (f"WITH odd AS (SELECT * FROM t WHERE label % 2 = 1) SELECT image FROM odd {TOP}", 5),
    "window": (f"SELECT image FROM (SELECT image, {RANK} AS n FROM t) WHERE n <= 2", 20),
    "qualify": (f"SELECT image FROM t QUALIFY {RANK} = 1", 10),
    "window over everything": (f"SELECT image, avg(score) OVER () FROM t {TOP}", 5),
    "distinct on": ("SELECT DISTINCT ON (label) label, image FROM t ORDER BY label, score", 10),
    "union": ("SELECT image FROM t WHERE score < 3 UNION ALL SELECT thumb FROM t WHERE sample_id < 4", 5),
    "top-n over a union": (
        f"SELECT image FROM (SELECT image, score FROM t UNION ALL SELECT twin, score + 0.5 FROM t) {TOP}",
        5,
    ),
    "union with memory": ("SELECT image FROM t WHERE score < 3 UNION ALL SELECT image FROM loose", 3),
    "top-n over a union with memory": (
        f"SELECT image FROM (SELECT image, score FROM t UNION ALL SELECT image, score + 0.5 FROM loose) {TOP}",
        3,
    ),
    "join with blobs in memory": (
        "SELECT t.image, loose.image AS other FROM t JOIN loose USING (score) WHERE label = 0",
        6,
    ),
}

NO_BLOBS = {
    "count(*)": ("SELECT count(*) FROM t", 0),
    "count(blob)": ("SELECT count(image), count(thumb) FROM t", 0),
    "grouped count(blob)": ("SELECT label, count(thumb) FROM t WHERE score > 9 GROUP BY label", 0),
    "count over a join": (f"SELECT count(image) FROM picks p LEFT JOIN t {ON}", 0),
    "count over top-n": (f"SELECT count(thumb) FROM (SELECT * FROM t {TOP})", 0),
    "is null": ("SELECT sample_id FROM t WHERE thumb IS NULL", 0),
    "is not null, selected": ("SELECT sample_id, thumb IS NOT NULL FROM t", 0),
    "is null in a case": ("SELECT sum(CASE WHEN thumb IS NULL THEN 1 ELSE 2 END) FROM t", 0),
    "is null as a sort key": ("SELECT sample_id FROM t ORDER BY thumb IS NULL, score LIMIT 5", 0),
    "is null after a join": (f"SELECT why FROM picks p LEFT JOIN t {ON} WHERE image IS NULL", 0),
    "lengths": ("SELECT sum(image_len) FROM t", 0),
    "dropped by an outer query": (f"SELECT label FROM (SELECT *, md5(image) FROM t {TOP})", 0),
}

# An expression may read each of its blobs for a row of the result, but none for other rows.
AT_MOST = {
    "coalesce": (f"SELECT coalesce(thumb, image) FROM t {TOP}", 10),
    "case": (f"SELECT CASE WHEN label < 5 THEN image ELSE twin END FROM t {TOP}", 10),
    "case with a literal": (f"SELECT CASE WHEN label < 5 THEN image ELSE X'00ff' END FROM t {TOP}", 5),
    "coalesce with memory": ("SELECT coalesce(thumb, loose.image) FROM t JOIN loose USING (score)", 30),
    "one blob twice": (f"SELECT image, image AS again, md5(image) FROM t {TOP}", 15),
    "octet_length": (f"SELECT octet_length(image) FROM t {TOP}", 5),
    "cast": (f"SELECT CAST(image AS VARCHAR) FROM t {TOP}", 5),
    "bytes filtered after the index": ("SELECT sample_id FROM t WHERE label = 3 AND md5(image) < '8'", 60),
    "one blob filters, another follows": ("SELECT image FROM t WHERE md5(twin) < '8' ORDER BY score LIMIT 5", 605),
    "rows repeated by a join": ("SELECT image, why FROM t, picks WHERE score = 1", 4),
}

USES_BYTES = [
    "SELECT twin, count(*) FROM t GROUP BY twin",
    "SELECT DISTINCT twin FROM t",
    "SELECT count(DISTINCT twin), count(DISTINCT thumb) FROM t",
    "SELECT DISTINCT ON (twin) twin, sample_id FROM t ORDER BY twin, score",
    "SELECT sample_id, image FROM t ORDER BY image DESC LIMIT 5",
    "SELECT sample_id, image FROM t ORDER BY md5(image) LIMIT 5",
    "SELECT min(image), max(thumb) FROM t",
    f"SELECT sample_id, image FROM t WHERE image = X'{blob(77).hex()}'",
    f"SELECT sample_id FROM t WHERE twin IN (X'{blob(1, 'twin').hex()}', X'00')",
    "SELECT sample_id FROM t WHERE image < twin AND label = 1",
    "SELECT sample_id, image FROM t JOIN wanted ON image = picture",
    "SELECT sample_id FROM t WHERE image IN (SELECT picture FROM wanted)",
    "SELECT a.sample_id, b.image FROM t a JOIN t b ON a.twin = b.twin WHERE a.score = 1",
    "SELECT sample_id FROM t WHERE twin = (SELECT twin FROM t WHERE score = 1)",
    "SELECT sample_id, count(*) OVER (PARTITION BY twin) FROM t",
    "SELECT sample_id, row_number() OVER (ORDER BY twin, score ROWS UNBOUNDED PRECEDING) FROM t",
    "SELECT sample_id, lag(image) OVER (ORDER BY score) FROM t",
    "SELECT label, first_value(image ORDER BY score) FROM t GROUP BY label",
    "SELECT unnest(pair) FROM (SELECT [image, twin] AS pair FROM t WHERE label = 1)",
    "SELECT unnest(images) FROM (SELECT array_agg(image) AS images FROM t GROUP BY label)",
    "SELECT s['picture'] FROM (SELECT named_struct('picture', image) AS s, score FROM t ORDER BY score LIMIT 5)",
    "SELECT nullif(twin, (SELECT min(twin) FROM t)) FROM t WHERE label = 1",
    "SELECT twin FROM t UNION SELECT twin FROM t",
    "SELECT image FROM t INTERSECT SELECT picture FROM wanted",
    "SELECT picture FROM wanted EXCEPT SELECT image FROM t",
]


@cases(EXACT | NO_BLOBS)
def test_exactly_the_blobs_of_the_result_are_read(blobs_read, text, count):
    assert blobs_read(text) == count


@cases(AT_MOST)
def test_expressions_read_only_for_rows_that_survive(blobs_read, text, count):
    assert blobs_read(text) <= count


@pytest.mark.parametrize("text", USES_BYTES)
def test_queries_that_use_the_bytes_see_them(blobs_read, text):
    assert blobs_read(text) > 0


@pytest.mark.parametrize(
    ("clause", "ids"),
    [
        ("LIMIT 3", [0, 1, 2]),
        ("LIMIT 3 OFFSET 449", [449, 450, 451]),
        ("OFFSET 598", [598, 599]),
        ("LIMIT 0", []),
        ("WHERE label = 4 LIMIT 2 OFFSET 30", [304, 314]),
        ("ORDER BY label DESC LIMIT 2 OFFSET 19", [199, 209]),
    ],
)
def test_limits_follow_sample_id(stored, clause, ids):
    for expression, expected in (("image", blob), ("md5(image)", lambda i: hashlib.md5(blob(i)).hexdigest())):
        with measure() as read:
            assert tuples(stored.sql(f"SELECT {expression} FROM t {clause}")) == [(expected(i),) for i in ids]
        assert (read.blobs, read.blob_bytes) == (len(ids), sum(len(blob(i)) for i in ids))


@pytest.mark.parametrize("clause", ["ORDER BY random() LIMIT 20", "WHERE random() < 0.2"])
def test_random_samples(stored, clause):
    with measure() as read:
        result = tuples(stored.sql(f"SELECT sample_id, image FROM t {clause}"))
    assert result == [(i, blob(i)) for i, _ in result]
    assert 20 <= len(set(result)) == read.blobs < 300


def test_counting_and_explaining_a_query_read_no_blob(stored):
    with measure() as read:
        query = stored.sql(f"SELECT image FROM t {TOP}")
        plan = query.explain()
        assert query.count() == 5
    assert read.blobs == 0
    assert plan.index("BlobFetchExec") < plan.rindex("FerroloadScanExec")


def test_a_plan_without_blobs_shows_no_fetch(stored):
    plan = stored.sql("SELECT label, count(image) FROM t GROUP BY label").explain()
    assert "FerroloadScanExec" in plan
    assert "BlobFetchExec" not in plan
