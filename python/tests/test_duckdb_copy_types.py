"""Each of DuckDB's types comes back from a `COPY` as it was, or is refused."""

import duckdb
import pytest

import ferrosql as fs
from support.datasets import numbered, snapshot, write
from support.duck import connect, copy, fetch, needs_v2_api

pytestmark = needs_v2_api

UUID = "'ffe4a1b2-0000-4c3d-8e9f-0123456789ab'"
VALUES = {
    "BOOLEAN": ["true", "false"],
    "TINYINT": ["-128"],
    "SMALLINT": ["-32768"],
    "INTEGER": ["2147483647"],
    "BIGINT": ["-9223372036854775808"],
    "UTINYINT": ["255"],
    "USMALLINT": ["65535"],
    "UINTEGER": ["4294967295"],
    "UBIGINT": ["18446744073709551615"],
    "HUGEINT": ["9" * 38, "-" + "9" * 38, "-1"],
    "FLOAT": ["0.1", "'nan'", "'-inf'", "1e-40"],
    "DOUBLE": ["0.1", "'nan'", "1e308"],
    "DECIMAL(4, 1)": ["-999.9"],
    "DECIMAL(9, 9)": ["0.123456789"],
    "DECIMAL(18, 3)": ["-999999999999999.999"],
    "DECIMAL(38, 10)": ["-1234567890123456789012345678.0123456789"],
    "VARCHAR": ["''", "'None'", "'twelve bytes'", "repeat('é', 5000)", "chr(0)"],
    "BLOB": ["''", r"'\x00\xFF'", "repeat('x', 13)"],
    "UUID": [UUID, "'00000000-0000-0000-0000-000000000001'"],
    "DATE": ["'1969-12-31'", "'0044-03-15 (BC)'", "'infinity'"],
    "TIME": ["'23:59:59.999999'", "'24:00:00'"],
    "TIME_NS": ["'01:02:03.123456789'"],
    "TIMESTAMP_S": ["'1960-01-02 03:04:05'"],
    "TIMESTAMP_MS": ["'2020-01-02 03:04:05.678'"],
    "TIMESTAMP": ["'2020-01-02 03:04:05.678901'", "'infinity'", "'-infinity'", "'12345-01-01'"],
    "TIMESTAMP_NS": ["'2020-01-02 03:04:05.123456789'"],
    "TIMESTAMPTZ": ["'2020-01-02 03:04:05.678901+09'", "'infinity'"],
    "INTERVAL": ["'-90 minutes'", "'48:00:00.000001'"],
    "FLOAT[3]": ["[0.1, NULL, 'nan'::FLOAT]", "[1, 2, 3]"],
    "VARCHAR[2][2]": ["[['a', repeat('b', 20)], NULL]"],
    "INTEGER[]": ["[]", "[1, NULL]", "range(5000)"],
    "BLOB[]": [r"['\xFF', NULL, repeat('x', 20)]"],
    "UUID[]": [f"[{UUID}, NULL]"],
    "DOUBLE[][]": ["[[], NULL, [0.5]]"],
    'STRUCT(a HUGEINT, "b c" STRUCT(d BOOLEAN[], e UUID))': [f"row(1, row([true], {UUID}))", "row(NULL, NULL)"],
    "STRUCT(x FLOAT[2])[]": ["[{x: [1, 2]}, NULL, {x: NULL}]"],
    "MAP(VARCHAR, DATE[])": ["MAP {}", "MAP {'a=b': ['2020-01-01'], '': NULL}"],
    "MAP(UUID, DECIMAL(5, 2))": [f"MAP {{{UUID}: 1.25}}"],
}
# They change what DuckDB's own Arrow export gives.
EXPORT_SETTINGS = {"arrow_lossless_conversion": True, "arrow_output_version": "1.5", "produce_arrow_string_view": True}


@pytest.mark.parametrize("layer", [False, True], ids=["base", "layer"])
@pytest.mark.parametrize("kind", VALUES)
def test_a_type_comes_back(kind, layer):
    con, values = connect(**EXPORT_SETTINGS), ["NULL", *VALUES[kind], "NULL"]
    tuples = ", ".join(f"({i}, 's{i}', CAST({value} AS {kind}))" for i, value in enumerate(values))
    fetch(con, f"CREATE TABLE given AS FROM (VALUES {tuples}) AS t(sample_id, basename, v)")
    if layer:
        write("data", numbered(len(values)))
    copy(con, "FROM given", "data", "LAYER 'extra'" * layer)
    text = "SELECT typeof(v), CAST(v AS VARCHAR) FROM {}"
    assert fetch(con, text.format("'data'")) == fetch(con, text.format("given"))


@pytest.mark.parametrize("options", ["", "ROW_GROUP_SIZE 5000"])
def test_constants_and_filtered_lists_over_many_batches(options):
    con = connect()
    query = """
        SELECT i, 'same' AS c, NULL AS n, range(i % 4) AS l, CASE WHEN i % 5 > 0 THEN {a: [i, -i]::BIGINT[2]} END AS s
        FROM range(9000) AS t(i) WHERE i % 3 > 0
    """
    copy(con, query, "data", options)
    assert fetch(con, "SELECT i, c, n, l, s FROM 'data'") == fetch(con, query)


def test_a_type_outlasts_later_writes():
    con, values = connect(), f"{UUID}::UUID AS id, 5::HUGEINT AS total"
    copy(con, f"SELECT {values}", "data")
    copy(con, "FROM 'data'", "data", "MODE 'append'")
    copy(con, "SELECT * REPLACE (total + 1 AS total) FROM 'data'", "data", "MODE 'update'")
    fs.write("SELECT * FROM 'data'", "twin")
    for path in ("data", "twin"):
        text = f"SELECT DISTINCT typeof(id), id = {UUID}, typeof(total), total FROM '{path}'"
        assert fetch(con, text) == [("UUID", True, "HUGEINT", 6)]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("'a'::ENUM('a', 'b')", "the type ENUM; cast it"),
        ("['a'::ENUM('a', 'b')]", "the type ENUM"),
        ("1::UHUGEINT", "the type UHUGEINT"),
        ("'101'::BIT", "the type BIT"),
        ("'01:02:03+04'::TIMETZ", "the type TIME WITH TIME ZONE"),
        ("union_value(a := 1)", "the type UNION"),
        ("1::VARIANT", "the type VARIANT"),
        ("170141183460469231731687303715884105727::HUGEINT", "more than 38 digits"),
        ("INTERVAL 1 MONTH", "in months"),
    ],
)
def test_what_would_not_come_back_is_refused(value, message):
    with pytest.raises(duckdb.Error, match=f"column 'v': .*{message}"):
        copy(connect(), f"SELECT {value} AS v", "data")
    assert snapshot(".") == {}
