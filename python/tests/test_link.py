"""`link=True` makes subsets and mixes that point at their sources' shards."""

import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import blob, write
from support.linking import link, pins, purge
from support.queries import tuples
from support.writing import (
    assert_holds,
    begin,
    begin_with_notes,
    either_origin,
    history,
    raises,
    read,
    read_with_ferroload,
    refused,
    samples,
    select,
    table,
    unchanged,
    without,
)


@either_origin
def test_a_subset_in_another_order(origin):
    old = begin(origin)
    assert link("SELECT *, label * 2 AS twice FROM 'data' WHERE label > 0 ORDER BY sample_id DESC") == 1
    assert_holds([row | {"twice": row["label"] * 2} for row in old[::-1] if row["label"] > 0], "subset")
    assert (history(), pins()) == ([1], [1])


@either_origin
def test_modalities_that_lie_in_different_shards(origin):
    old = begin_with_notes(origin)
    link("SELECT * FROM 'data' ORDER BY sample_id DESC")
    assert_holds(old[::-1], "subset")
    assert sorted(select("subset").schema.names) == sorted(select().schema.names)


def test_null_empty_and_repeated_blobs_of_several_modalities():
    old = [
        {"basename": "a", "image": blob(0), "mask": b""},
        {"basename": "b", "mask": blob(1, "mask")},
        {"basename": "c"},
        {"basename": "花" * 60, "image": blob(3), "mask": blob(3, "mask")},
    ]
    fs.write(table(old), "data")
    link("SELECT * FROM 'data' UNION ALL SELECT * FROM 'data'")
    assert_holds(old + old, "subset")


@either_origin
def test_basenames_and_columns_may_be_renamed_or_left_out(origin):
    old = begin_with_notes(origin)
    link("SELECT 'new/' || basename AS basename, image AS photo, mask AS image FROM 'data'")
    renamed = [{"basename": f"new/{row['basename']}", "photo": row["image"], "image": row.get("mask")} for row in old]
    assert_holds(renamed, "subset")
    link("SELECT image FROM 'data' WHERE sample_id > 1", "bare")
    assert without(read("bare"), "basename") == [{"image": row["image"]} for row in old[2:]]
    assert_holds(read("bare"), "bare")


def test_blobs_of_different_rows_side_by_side():
    old = begin()
    pairs = "'data' a JOIN 'data' b ON a.sample_id + 3 = b.sample_id"
    link(f"SELECT a.basename, a.image, b.image AS partner FROM {pairs} ORDER BY a.sample_id")
    expected = [{"basename": f"s{i}", "image": old[i]["image"], "partner": old[i + 3]["image"]} for i in range(3)]
    assert_holds(expected, "subset")


@pytest.mark.parametrize(
    "travel", [lambda q: q, fs.Query.to_arrow, fs.Query.to_pandas], ids=["query", "arrow", "pandas"]
)
def test_references(travel):
    old = begin()
    link(travel(fs.sql("SELECT * FROM read_ferroload('data', refs => true) WHERE sample_id > 2")))
    assert_holds(old[3:], "subset")
    assert pins() == [1]


@pytest.mark.parametrize("order", ["", "ORDER BY label"], ids=["in turn", "interleaved"])
def test_a_mix_of_datasets_whose_shards_have_one_name(order):
    both = begin("ferroload") + samples(10, 13)
    write("other", samples(10, 13))
    link(f"SELECT * FROM 'data' UNION ALL SELECT * FROM 'other' {order}")
    assert_holds(sorted(both, key=lambda row: row["label"]) if order else both, "subset")
    assert (pins(), pins("other")) == ([1], [1])


@either_origin
def test_appending_links_to_a_dataset_with_shards_of_its_own(origin):
    old = begin_with_notes(origin)
    own = begin_with_notes(origin, "subset")
    assert link("SELECT * FROM 'data' WHERE sample_id > 1", mode="append") == 3
    fs.write(table(samples(6, 7)), "subset", mode="append")
    assert_holds(own + old[2:] + samples(6, 7), "subset")


def test_a_subset_can_be_curated_without_changing_its_source():
    old = begin_with_notes()
    link("FROM 'data'")
    with unchanged():
        fs.delete("subset", "sample_id = 0")
        fs.write("SELECT sample_id, basename, 7 AS label FROM 'subset'", "subset", mode="update")
        fs.write("SELECT sample_id, basename, 1 AS one FROM 'subset'", "subset", layer="ones")
        assert_holds([row | {"label": 7, "one": 1} for row in old[1:]], "subset")
        purge("subset")


@pytest.mark.parametrize(
    "source",
    [pa.table({"picture": [b"loose"]}), "SELECT CASE WHEN label = 2 THEN X'00' ELSE image END AS picture FROM 'data'"],
    ids=["in memory", "computed for some rows"],
)
def test_blobs_that_lie_in_no_tar_are_refused(source):
    begin()
    with refused(fs.ArgumentError, "picture", root="subset"):
        link(source)


def test_shards_in_another_store_are_refused(store):
    fs.write(table(samples(0, 2)), store.url("data"))
    with pytest.raises(fs.ArgumentError, match="only at files in its own store"):
        fs.write(f"FROM '{store.url('data')}'", "subset", link=True)


def test_files_of_a_folder_are_refused():
    Path("photos").mkdir()
    Path("photos/a.jpg").write_bytes(b"\xff\xd8\xff")
    with refused(fs.ArgumentError, "image", root="subset"):
        link(fs.read_folder("photos"))


def test_source_and_subset_can_move_together():
    old = begin_with_notes(root="sets/data")
    link("FROM 'sets/data'", "sets/subset")
    shutil.move("sets", "moved")
    assert_holds(old, "moved/subset")


def test_a_link_out_of_the_parent_folder_needs_allow_roots_to_read():
    old = begin(root="far/data")
    with pytest.warns(fs.DataWarning, match="FERROSQL_ALLOW_ROOTS"):
        link("FROM 'far/data'", "near/subset")
    with raises(fs.AccessError, "FERROSQL_ALLOW_ROOTS"):
        read("near/subset")
    allowed = fs.Session(allow_roots=["far"]).sql("SELECT image FROM 'near/subset'")
    assert tuples(allowed) == [(row["image"],) for row in old]
    assert read_with_ferroload("near/subset") == old


def test_a_replaced_source_gives_an_error_and_no_other_bytes():
    write("data", [{"basename": "cat", "image": b"meow"}])
    link("SELECT 'renamed' AS basename, image FROM 'data'")
    write("data", [{"basename": "dog", "image": b"woof"}])
    with raises(fs.CorruptError, "shard-00000.tar"):
        read("subset")
    assert fs.verify("subset") != []
