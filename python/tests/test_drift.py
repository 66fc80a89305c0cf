"""Columns whose type or presence differs between index parts, and values that ferroload stores as text."""

import math

import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import NONE, add_layer, write, write_parts, write_samples
from support.queries import column, rows

INT, FLOAT, BOOL, TEXT = pa.int64(), pa.float64(), pa.bool_(), pa.string()


def write_values(*parts):
    write_parts("data", [[{"v": value} for value in part] for part in parts], [])


def assert_column(kind, values):
    result = fs.sql("SELECT v FROM 'data'").to_arrow()["v"]
    assert (result.type, result.to_pylist()) == (kind, values)


@pytest.mark.parametrize(
    ("parts", "kind", "values"),
    [
        pytest.param([[1, 2], [1.5]], FLOAT, [1.0, 2.0, 1.5], id="int, float"),
        pytest.param([[1.5], [1, 2]], FLOAT, [1.5, 1.0, 2.0], id="float, int"),
        pytest.param([[2**62 + 1, None], ["a"]], TEXT, [str(2**62 + 1), None, "a"], id="int, text"),
        pytest.param([["a"], [1.5]], TEXT, ["a", "1.5"], id="text, float"),
        pytest.param([[True, False], ["a"]], TEXT, ["true", "false", "a"], id="bool, text"),
        pytest.param([[True], [2]], TEXT, ["true", "2"], id="bool, int"),
        pytest.param([[0.5], [False]], TEXT, ["0.5", "false"], id="float, bool"),
        pytest.param([[1], [1.5], ["a"]], TEXT, ["1", "1.5", "a"], id="int, float, text"),
        pytest.param([[None], [1], [None]], INT, [None, 1, None], id="missing"),
    ],
)
def test_types_widen_without_loss(parts, kind, values):
    write_values(*parts)
    assert_column(kind, values)


@pytest.mark.parametrize(
    ("parts", "kind", "values"),
    [
        pytest.param([[1], [-2, NONE, None]], INT, [1, -2, None, None], id="int"),
        pytest.param([[NONE, 2**62 + 1], [1]], INT, [None, 2**62 + 1, 1], id="text part first"),
        pytest.param([[1], [NONE]], INT, [1, None], id="nothing but None"),
        pytest.param([[True], [False, NONE, True]], BOOL, [True, False, None, True], id="bool"),
        pytest.param([[0.5], [2.0, math.nan, -math.inf, NONE]], FLOAT, [0.5, 2.0, None, None, None], id="float"),
        pytest.param([[0.5], [1e-7, 1e21, 0.1 + 0.2, NONE]], FLOAT, [0.5, 1e-7, 1e21, 0.1 + 0.2, None], id="exponents"),
    ],
)
def test_none_and_null_in_a_numeric_column_become_null(parts, kind, values):
    write_values(*parts)
    assert_column(kind, values)


@pytest.mark.parametrize(
    ("parts", "values"),
    [
        pytest.param([[1, NONE]], ["1", "None"], id="numeric in no part"),
        pytest.param([["Smith", "None"], ["null"]], ["Smith", "None", "null"], id="surnames"),
        pytest.param([[1], ["02134", NONE]], ["1", "02134", "None"], id="leading zero"),
        pytest.param([[1], ["+2", NONE]], ["1", "+2", "None"], id="plus sign"),
        pytest.param([[0.5], ["1.50", NONE]], ["0.5", "1.50", "None"], id="trailing zero"),
        pytest.param([[True], ["yes", NONE]], ["true", "yes", "None"], id="not a bool"),
        pytest.param([[1], [2, NONE], ["many"]], ["1", "2", "None", "many"], id="text in another part"),
        pytest.param([[1], ["2"]], ["1", "2"], id="neither word"),
    ],
)
def test_other_text_stays_as_stored(parts, values):
    write_values(*parts)
    assert_column(TEXT, values)


def test_text_in_a_late_row_group_prevents_the_repair():
    write_values([1], [NONE, *range(9000), "many"])
    assert column("SELECT v FROM 'data' WHERE sample_id IN (0, 1, 9002)") == ["1", "None", "many"]


@pytest.mark.parametrize(
    ("parts", "condition", "expected"),
    [
        ([[1, 2], [1.5, 2.5]], "v > 1.2 AND v < 2.2", [2.0, 1.5]),
        ([[1, 2], [1.5, 2.5]], "v = 1.5", [1.5]),
        ([[1, 2], [0.5]], "v < 1.4", [1.0, 0.5]),
        # As text, 10 sorts before the part's numeric minimum and 9 after its maximum.
        ([[2, 9, 10, 30], ["a"]], "v < '2'", ["10"]),
        ([[2, 9, 10, 30], ["a"]], "v > '5'", ["9", "a"]),
        ([[2, 9, 10, 30], ["a"]], "v IN ('10', '9')", ["9", "10"]),
        ([[True], [5]], "v = 'true'", ["true"]),
        # Here the statistics are of text, and count no NULL.
        ([[1], [9, 10, 200, NONE]], "v < 10", [1, 9]),
        ([[1], [9, 10, 200, NONE]], "v > 99", [200]),
        ([[1], [9, NONE]], "v IS NULL", [None]),
        ([[1], [9, NONE]], "v IS NOT NULL", [1, 9]),
        ([[None], [1]], "v IS NULL", [None]),
        ([[None], [1, 2]], "v IS DISTINCT FROM 1", [None, 2]),
    ],
)
def test_statistics_prune_only_where_the_type_allows(parts, condition, expected):
    write_values(*parts)
    assert column(f"SELECT v FROM 'data' WHERE {condition}") == expected


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([[1, 2], [0.5]], (0.5, 2.0, 3)),
        ([[2, 10], ["3"]], ("10", "3", 3)),
        ([[50], [9, 100, NONE]], (9, 100, 3)),
        ([[None], [4]], (4, 4, 1)),
    ],
)
def test_aggregates_do_not_trust_statistics_of_another_type(parts, expected):
    write_values(*parts)
    assert rows("SELECT min(v), max(v), count(v) FROM 'data'") == [expected]


def test_types_widen_between_base_and_layer():
    write("data", [{"v": 1}, {}], [])
    add_layer("data", "extra", [(1, {"v": 1.5})])
    assert_column(FLOAT, [1.0, 1.5])


def test_a_modality_that_some_parts_lack():
    write_parts("data", [[{"image": b"a"}], [{"audio": b"b"}], [{"image": b"c", "audio": b"d"}]], ["audio", "image"])
    assert rows("SELECT image, audio FROM 'data'") == [(b"a", None), (None, b"b"), (b"c", b"d")]


def test_containers_and_huge_integers_come_back_as_stored():
    write_samples("data", [("a", {}, {"d": {"k": 1}, "l": [1, "x"], "b": b"\x00z", "huge": 2**63})], [])
    assert rows("SELECT d, l, b, huge FROM 'data'") == [("{'k': 1}", "[1, 'x']", r"b'\x00z'", 2.0**63)]
