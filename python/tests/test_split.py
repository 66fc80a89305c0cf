"""`Query.split`."""

import collections

import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import blob, numbered, write
from support.queries import measure


def values(query, name="sample_id"):
    return query.to_arrow()[name].to_pylist()


@pytest.fixture
def data():
    write("data", [row | {"label": min(i % 10, 2), "patient": i // 8} for i, row in enumerate(numbered(1000))])


def test_sides_are_disjoint_complete_and_in_order(data):
    whole = fs.sql("SELECT sample_id, image FROM 'data' ORDER BY sample_id DESC")
    train, test = whole.split(0.25)
    assert train.schema == test.schema == whole.schema
    assert sorted(values(train) + values(test)) == list(range(1000))
    assert values(test) == sorted(values(test), reverse=True)
    assert abs(test.count() - 250) < 45
    assert values(whole.split(0.25)[1]) == values(test) != values(whole.split(0.25, seed=1)[1])
    with measure() as read:
        assert values(test, "image") == [blob(i) for i in values(test)]
    assert read.blobs == 2 * test.count()


def test_the_hash_stays_the_same_from_release_to_release(data):
    assert values(fs.sql("FROM 'data' LIMIT 28").split()[1]) == [4, 11, 16, 20, 24, 27]


@pytest.mark.parametrize(
    "text",
    [
        "SELECT sample_id FROM 'data' WHERE sample_id < 500",
        "SELECT sample_id FROM (SELECT sample_id, label FROM 'data' LIMIT 500) AS t",
        "SELECT a.sample_id FROM 'data' a JOIN range(500) r ON r.value = a.sample_id",
        " UNION ALL ".join(f"SELECT sample_id FROM 'data' WHERE sample_id // 250 = {part}" for part in (0, 1)),
    ],
    ids=["filter", "limit", "join", "union"],
)
def test_a_row_keeps_its_side_among_other_rows(data, text):
    assert sorted(values(fs.sql(text).split()[1])) == [i for i in values(fs.sql("FROM 'data'").split()[1]) if i < 500]


@pytest.mark.parametrize("stratify", [None, "label"])
def test_a_group_stays_together(data, stratify):
    train, test = fs.sql("SELECT sample_id FROM 'data'").split(0.2, group="Patient", stratify=stratify)
    assert not {i // 8 for i in values(train)} & {i // 8 for i in values(test)}
    assert abs(test.count() - 200) <= (4 if stratify else 100)


def test_stratified_shares_are_exact_and_read_no_blob(data):
    with measure() as read:
        train, test = fs.sql("SELECT image, label FROM 'data'").split(0.3, stratify="label")
    assert read.blobs == 0
    assert collections.Counter(values(test, "label")) == {0: 30, 1: 30, 2: 240}
    rest, validation = train.split(0.1, stratify="label")
    assert (rest.count(), collections.Counter(values(validation, "label"))) == (630, {0: 7, 1: 7, 2: 56})


def test_a_side_can_be_split_again_with_the_same_seed(data):
    train, _ = fs.sql("SELECT sample_id FROM 'data'").split(0.2)
    assert abs(train.split(0.2)[1].count() - 160) < 40


def test_tiny_strata_and_nulls_add_up():
    session = fs.Session()
    session.register("t", pa.table({"basename": map(str, range(100)), "label": [i // 2 or None for i in range(100)]}))
    test = session.sql("FROM t").split(0.2, stratify="label")[1]
    assert test.count() == len(set(values(test, "label"))) == 20


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("FROM 'data'", {"test": 1}, "between 0 and 1"),
        ("FROM 'data'", {"test": "0.2"}, "between 0 and 1"),
        ("FROM 'data'", {"group": "doctor"}, "no column 'doctor'"),
        ("FROM 'data'", {"stratify": ["label"]}, "name of a column"),
        ("SELECT label FROM 'data' GROUP BY label", {}, "group="),
    ],
)
def test_bad_splits(data, text, options, message):
    with pytest.raises(fs.ArgumentError, match=message):
        fs.sql(text).split(**options)
