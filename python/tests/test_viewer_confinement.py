"""SQL in the viewer's box reads its dataset, and does nothing else."""

import contextlib
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from ferrosql._viewer.engine import Engine, Request
from support.datasets import snapshot

OTHER_TABLES = [
    "'other'",
    '"other"',
    "other",
    "'data'",
    "'secret.csv'",
    '"secret.csv"',
    "secret.csv",
    "`secret.parquet`",
    "'*.parquet'",
    "'missing'",
    "read_ferroload('other')",
    "READ_FERROLOAD('data', version => 1)",
    "ferroload_versions('other')",
    "ferroload_layers('other')",
    "read_parquet('secret.parquet')",
    "read_csv('secret.csv')",
    "data('other')",
    "TABLE(read_ferroload('other'))",
    "LATERAL read_ferroload('other')",
    "information_schema.df_settings",
    "datafusion.public.data",
]
PLACES = [
    "FROM {}",
    "SELECT * FROM data, {}",
    "SELECT * FROM (data JOIN {} USING (sample_id))",
    "SELECT (SELECT count(*) FROM {})",
    "SELECT * FROM data ORDER BY EXISTS (SELECT 1 FROM {})",
    "SELECT * FROM data LIMIT (SELECT count(*) FROM {})",
    "SELECT 1 UNION ALL SELECT count(*) FROM {}",
    "WITH unused AS (SELECT * FROM {}) SELECT 1",
    "SELECT * FROM unnest([(SELECT count(*) FROM {})])",
    "VALUES ((SELECT count(*) FROM {}))",
    "FROM data |> CROSS JOIN {}",
]
STATEMENTS = [
    "COPY (SELECT * FROM data) TO 'copy.parquet'",
    "COPY data TO 'copy' STORED AS ferroload",
    "EXPLAIN ANALYZE COPY data TO 'copy.csv'",
    "EXPLAIN ANALYZE INSERT INTO data SELECT * FROM data",
    "EXPLAIN SELECT * FROM 'other'",
    "INSERT INTO data SELECT * FROM data",
    "INSERT OVERWRITE 'other' SELECT * FROM data",
    "WITH d AS (SELECT * FROM data) INSERT INTO 'other' SELECT * FROM d",
    "WITH d AS (DELETE FROM data RETURNING *) SELECT * FROM d",
    "(INSERT INTO data SELECT * FROM data)",
    "UPDATE data SET word = 'x'",
    "DELETE FROM data",
    "SELECT * INTO copy FROM data",
    "SELECT * FROM (SELECT * INTO copy FROM data)",
    "CREATE EXTERNAL TABLE t STORED AS csv LOCATION 'secret.csv'",
    "CREATE EXTERNAL TABLE t STORED AS ferroload LOCATION 'other'",
    "CREATE OR REPLACE VIEW data AS SELECT 1",
    "CREATE FUNCTION f() RETURNS INT RETURN 1",
    "DROP TABLE data",
    "DESCRIBE 'other'",
    "PREPARE p AS SELECT 1",
    "SET datafusion.runtime.memory_limit = '100G'",
    "RESET datafusion.runtime.memory_limit",
    "SHOW ALL",
    "SELECT 1; DROP TABLE data",
    'WITH "secret.csv" AS (SELECT * FROM "secret.csv") SELECT * FROM "secret.csv"',
    "WITH 'other' AS (SELECT * FROM 'other') SELECT * FROM 'other'",
    "WITH other AS (SELECT * FROM other) SELECT * FROM other",
    "TABLE other",
]


@pytest.fixture
def engine():
    fs.write(pa.table({"image": [b"first", b"second"], "word": ["a", "b"]}), "data")
    fs.write(pa.table({"image": [b"secret"], "word": ["secret"]}), "other")
    pq.write_table(pa.table({"word": ["secret"]}), "secret.parquet")
    Path("secret.csv").write_text("word\nsecret\n")
    return Engine("data", None, 1 << 30)


def rows(engine, text):
    return engine.rows(Request(text), 0, 100)


def assert_refused(engine, statements, errors):
    files, before = snapshot("."), fs.io_stats()
    for text in statements:
        with pytest.raises(errors):
            pytest.fail(f"{text} gave {rows(engine, text)}")
        assert fs.io_stats() == before, text
    assert snapshot(".") == files
    assert rows(engine, "SELECT word FROM data") == [["a"], ["b"]]


def test_no_other_table_is_opened_wherever_it_is_named(engine):
    assert_refused(engine, [place.format(table) for place in PLACES for table in OTHER_TABLES], fs.AccessError)
    with pytest.raises(fs.AccessError, match="'other' cannot be read here: the only table is data"):
        rows(engine, "FROM 'other'")


def test_no_url_is_asked_for(engine, open_store):
    store = open_store("http")
    url = store.upload("other", "other")
    statements = [f"FROM '{url}'", f"FROM read_ferroload('{url}')", f"FROM '{url}/x.csv'", f'FROM "{url}/x.csv"']
    assert_refused(engine, statements, fs.AccessError)
    assert store.proxy.requests() == []


def test_nothing_but_a_query_runs(engine):
    assert_refused(engine, STATEMENTS, (fs.AccessError, fs.QueryError))


def test_a_made_up_reference_reads_nothing(engine):
    [row] = fs.sql("SELECT image FROM read_ferroload('other', refs => true)").rows()
    members = ", ".join(f"'{name}', {value!r}" for name, value in row["image"].items())
    reference = f"named_struct({members})"
    assert list(fs.sql(f"SELECT ferroload_read({reference}) AS blob").rows()) == [{"blob": b"secret"}]
    statements = [f"SELECT {form.format(reference)}" for form in ("ferroload_read({})", "{} AS image", "unnest([{}])")]
    statements += [f"SELECT {kind}_info({reference})" for kind in ("image", "audio", "video")]
    assert_refused(engine, statements, (fs.AccessError, fs.QueryError))

    # Whichever function of an open session reads by a reference, it does not here.
    before = fs.io_stats()
    for found in fs.sql("SELECT DISTINCT routine_name AS name FROM information_schema.routines").rows():
        with contextlib.suppress(fs.Error):
            rows(engine, f'SELECT "{found["name"]}"({reference})')
    assert fs.io_stats() == before


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('SELECT count(*) FROM "DATA";', 2),
        ("WITH b AS (FROM data) SELECT max(octet_length(b.image)) FROM b JOIN data USING (word)", 6),
        ("WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 4) SELECT sum(i) FROM n", 10),
        ("SELECT DISTINCT count(*) OVER () FROM data, unnest([1, 2, 3])", 6),
        ("SELECT count(*) FROM data WHERE image_error(image) IS NOT NULL AND word IN (SELECT 'a')", 1),
        ("SELECT length('COPY data TO ''x''') -- FROM 'other'", 16),
        ("SELECT cosine_distance([1, 0], [0, 1])", 1),
        ("VALUES (1) EXCEPT VALUES (2)", 1),
    ],
)
def test_queries_of_every_shape_run(engine, text, expected):
    assert rows(engine, text) == [[str(expected)]]


def test_it_stays_on_its_version(engine):
    fs.write(pa.table({"image": [b"third"], "word": ["c"]}), "data", mode="append")
    assert engine.run(Request("FROM data"))["count"] == 2
    assert json.dumps(Engine("data", 1, 1 << 30).dataset()) == json.dumps(engine.dataset())
