"""Deleting renumbers the rows that stay, in the layers too, and copies no blob."""

import pyarrow as pa
import pytest

import ferrosql as fs
from support import model
from support.datasets import blob, read_manifest
from support.queries import column, measure
from support.writing import (
    assert_holds,
    begin,
    begin_with_notes,
    changed,
    copies,
    either_origin,
    layers,
    notes,
    raises,
    read,
    refused,
    samples,
    select,
    table,
    unchanged,
)


@either_origin
@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("sample_id = 0", [1, 2, 3, 4, 5]),
        ("sample_id >= 4", [0, 1, 2, 3]),
        ("label = 1", [0, 2, 3, 5]),
        ("note IS NOT NULL", [1, 3, 5]),
        ("note <> 'n2'", [1, 2, 3, 5]),
        ("image_len > 20 OR mask_len = 7", [1, 5]),
        ("sample_id NOT IN (SELECT min(sample_id) FROM 'data' GROUP BY label)", [0, 1, 2]),
        ("true", []),
    ],
    ids=["first", "last", "scattered", "a whole layer", "null is no match", "sizes", "subquery", "all"],
)
def test_the_other_rows_keep_their_values(origin, where, kept):
    old = begin_with_notes(origin)
    with measure() as io:
        assert fs.delete("data", where) == 3
    assert (io.blobs, copies(blob(4))) == (0, 1)
    assert_holds([old[i] for i in kept])
    assert select().schema == select(version=2).schema
    assert layers() == {"notes": len({0, 2, 4} & set(kept))}
    assert read(version=2) == old


def test_a_layers_blobs_are_not_copied():
    begin_with_notes()
    fs.delete("data", where="sample_id = 0")
    assert copies(blob(4, "mask")) == 1


def test_a_condition_on_the_bytes():
    old = begin()
    fs.delete("data", "image = ?", params=[blob(2)])
    assert_holds(old[:2] + old[3:])


def test_parameters_stay_values():
    old = begin()
    assert fs.delete("data", "basename = $name", params={"name": "s1' OR '1' = '1"}) == 1
    assert fs.delete("data", "basename = $name", params={"name": "s0"}) == 2
    assert_holds(old[1:])


def test_a_path_with_a_quote():
    old = begin(root="it's 100% #1")
    fs.delete("it's 100% #1", "sample_id = 5")
    assert_holds(old[:5], "it's 100% #1")


def test_no_match_makes_no_version():
    begin_with_notes("ferroload")
    with unchanged():
        assert fs.delete("data", "label = 99") == 2


@pytest.mark.parametrize(("where", "cause"), [("colour = 1", "colour"), ("CAST(basename AS INT) = 1", "s0")])
def test_a_bad_condition_deletes_nothing(where, cause):
    begin()
    with refused(fs.QueryError, cause):
        fs.delete("data", where)


@pytest.mark.parametrize("where", ["", None])
def test_a_missing_condition_does_not_mean_all_rows(where):
    begin()
    with refused(fs.Error):
        fs.delete("data", where)


def test_a_dataset_is_needed():
    with raises(fs.NotFoundError, "data"):
        fs.delete("data", "true")


def test_parts_before_the_first_deleted_row_stay_and_an_emptied_one_goes():
    for start in range(0, 12, 3):
        fs.write(table(samples(start, start + 3)), "data", mode="append")
    before = read_manifest("data")["index_shards"]
    fs.delete("data", "sample_id BETWEEN 6 AND 9")
    after = read_manifest("data")["index_shards"]
    assert after[:2] == before[:2]
    assert all(part["rows"] for part in after)
    assert_holds(samples(0, 6) + samples(10, 12))


@either_origin
def test_later_writes_use_the_new_ids(origin):
    old = begin_with_notes(origin)
    fs.delete("data", "sample_id < 2")
    fs.write(table(samples(6, 7)), "data", mode="append")
    source = notes([3, 6]).set_column(0, "sample_id", pa.array([1, 4]))
    fs.write(source, "data", layer="notes", mode="append")
    assert_holds(changed(old[2:] + samples(6, 7), source))
    assert column("SELECT sample_id FROM ferroload_layer('data', 'notes')") == [0, 1, 2, 4]


def test_an_untidy_dataset_shows_the_same_values_afterwards():
    expected = model.build("data")
    # The second condition takes the only part in which `code` is a float.
    fs.delete("data", "label = 3 OR sample_id = 8500")
    kept = [row for row in expected.to_pylist() if row["label"] != 3 and row["sample_id"] != 8500]
    result = select().to_arrow()
    assert (result.schema.names, result.schema.types) == (expected.schema.names, expected.schema.types)
    assert result.to_pylist() == [row | {"sample_id": i} for i, row in enumerate(kept)]
    assert fs.verify("data") == []
