"""Layers from a query, and the check that their ids, and an update's, belong to this dataset."""

import random
from pathlib import Path

import ferroload
import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import blob, read_manifest
from support.queries import column, measure, rows
from support.writing import (
    assert_holds,
    begin,
    begin_with_notes,
    changed,
    copies,
    either_origin,
    either_renumbering,
    keyed,
    layers,
    notes,
    read,
    refused,
    samples,
    select,
    table,
    type_of,
    unchanged,
    without,
)

# The column that each way of writing by id takes.
BY_ID = [("score", {"layer": "scores"}), ("label", {"mode": "update"})]
by_id = pytest.mark.parametrize(("name", "options"), BY_ID, ids=["layer", "update"])


@either_origin
def test_a_layer_costs_only_its_own_bytes(origin):
    old = begin(origin)
    parts = read_manifest("data")["index_shards"]
    source = keyed([5, 0, 3], score=[0.5, None, 1.5], thumb=[b"", b"zero", None])
    with measure() as io:
        assert fs.write(source, "data", layer="extra") == 2
    assert (io.blobs, copies(blob(4))) == (0, 1)
    assert read_manifest("data")["index_shards"] == parts
    assert_holds(changed(old, source))
    assert select().schema.names == [*select(version=1).schema.names, "score", "thumb", "thumb_len"]
    assert rows("SELECT name, rows, coverage FROM ferroload_layers('data')") == [("extra", 3, 0.5)]
    assert column("SELECT basename FROM read_ferroload('data', lacking => 'extra')") == ["s1", "s2", "s4"]


def test_a_query_on_the_dataset_itself():
    old = begin()
    source = "SELECT sample_id, basename, image_len * 2 AS twice, image AS backup FROM 'data' WHERE label = 0"
    fs.write(source, "data", layer="derived")
    assert_holds([r | {"twice": 2 * len(r["image"]), "backup": r["image"]} if r["label"] == 0 else r for r in old])


def test_types_come_back():
    old = begin()
    columns = {
        "small": pa.array([-128, None], pa.int8()),
        "vector": pa.array([[0.1, 0.2], None], pa.list_(pa.float32(), 2)),
        "box": pa.array([None, {"x": 1, "word": "None"}]),
        "seen": pa.array([1, 2], pa.timestamp("ms", "UTC")),
        "word": pa.array(["None", "1"], pa.string_view()),
    }
    fs.write(keyed([4, 1], **columns), "data", layer="typed")
    assert {name: type_of(name) for name in columns} == {name: array.type for name, array in columns.items()}
    assert_holds(changed(old, keyed([4, 1], **columns)))


def test_shuffled_ids_over_many_row_groups():
    count = 20_000
    fs.write(keyed(range(count)), "data")
    ids = random.Random(0).sample(range(count), count - 500)
    source = keyed(ids, twice=[2 * i for i in ids], mask=[None if i % 50 else blob(i) for i in ids])
    fs.write(source.to_reader(max_chunksize=999), "data", layer="extra")
    assert_holds(changed([{"basename": f"s{i}"} for i in range(count)], source))


@either_origin
def test_create_refuses_an_existing_layer(origin):
    begin_with_notes(origin)
    with refused(fs.ExistsError, "notes"):
        fs.write(keyed([1], other=[1]), "data", layer="notes")


@either_origin
def test_append_adds_rows_and_ferroload_finds_the_blobs_of_every_commit(origin):
    old = begin_with_notes(origin)
    for version, ids in enumerate(([5], [3, 1]), 3):
        assert fs.write(notes(ids), "data", layer="notes", mode="append") == version
    assert_holds(changed(samples(0, 6), notes(range(6))))
    assert ferroload.Dataset.open("data").read_many(list(range(6)), "mask") == [blob(i, "mask") for i in range(6)]
    assert (layers(), copies(blob(4, "mask"))) == ({"notes": 6}, 1)
    assert read(version=2) == old


def test_append_refuses_a_covered_row_and_ignores_no_rows():
    begin_with_notes()
    with refused(fs.ArgumentError, "notes", 4):
        fs.write(notes([1, 4]), "data", layer="notes", mode="append")
    with unchanged():
        assert fs.write(notes([1]).slice(0, 0), "data", layer="notes", mode="append") == 2


@either_origin
def test_overwrite_replaces_the_layers_rows_and_columns(origin):
    old = begin_with_notes(origin)
    source = keyed([1, 2], note=[10, 20])
    assert fs.write(source, "data", layer="notes", mode="overwrite") == 3
    assert_holds(changed(samples(0, 6), source))
    assert "mask" not in select().schema.names
    assert (layers(), read(version=2)) == ({"notes": 2}, old)


@either_origin
def test_update_changes_the_layers_columns(origin):
    old = begin_with_notes(origin)
    source = keyed([2, 0], note=[None, "new"])
    assert fs.write(source, "data", layer="notes", mode="update") == 3
    assert_holds(changed(old, source))


@by_id
@pytest.mark.parametrize(
    ("ids", "basenames", "cause"),
    [
        ([0, 77], ["s0", "s77"], 77),
        ([0, 6], ["s0", "s6"], 6),
        ([0, -3], ["s0", "s3"], -3),
        ([0, None], ["s0", "s1"], "sample_id"),
        ([4, 1, 4], ["s4", "s1", "s4"], 4),
        ([0, 5], ["s0", "stranger"], "stranger"),
        ([0, 5], ["s0", None], "basename"),
    ],
    ids=["unknown", "one past the end", "negative", "null", "repeated", "another basename", "null basename"],
)
def test_ids_that_name_no_one_row_are_refused(name, options, ids, basenames, cause):
    begin()
    source = pa.table({"sample_id": ids, "basename": basenames, name: [9] * len(ids)})
    with refused(fs.ArgumentError, cause):
        fs.write(source.to_reader(max_chunksize=1), "data", **options)


@by_id
@pytest.mark.parametrize("key", ["sample_id", "basename"])
def test_both_keys_are_needed(name, options, key):
    begin()
    with refused(fs.ArgumentError, key):
        fs.write(keyed([0], **{name: [9]}).drop_columns(key), "data", **options)


@by_id
@pytest.mark.parametrize("rows_of_other", [{"image": [b"c", b"d"]}, {"label": [2, 3]}], ids=["blobs", "values"])
def test_ids_of_another_dataset_are_refused_though_the_basenames_were_generated(name, options, rows_of_other):
    ours = {"image": [b"a", b"b"], "label": [0, 1]}
    fs.write(pa.table(ours), "data")
    fs.write(pa.table(ours | rows_of_other), "other")
    with refused(fs.ArgumentError, "basename"):
        fs.write(f"SELECT sample_id, basename, 9 AS {name} FROM 'other'", "data", **options)


@by_id
@either_renumbering
def test_ids_from_before_a_renumbering_are_refused(name, options, renumber):
    begin()
    stale = fs.sql(f"SELECT sample_id, basename, 9 AS {name} FROM 'data' WHERE sample_id = 1").to_arrow()
    renumber()
    with refused(fs.ArgumentError, "s1"):
        fs.write(stale, "data", **options)


@pytest.mark.parametrize("name", ["label", "LABEL", "image", "image_len", "note", "mask"])
def test_a_column_name_that_is_taken_is_refused(name):
    begin_with_notes()
    with unchanged(), pytest.raises(fs.ArgumentError, match=f"(?i){name}"):
        fs.write(keyed([1], **{name: [1]}), "data", layer="extra")


def test_a_layer_named_like_another_column_is_refused():
    begin()
    with refused(fs.ArgumentError, "label"):
        fs.write(notes([1]), "data", layer="label")


def test_a_layer_name_is_never_a_path():
    old = begin(root="sets/data")
    for name in ("../../../escaped", str(Path("escaped").resolve())):
        try:
            fs.write(notes([0]), "sets/data", layer=name)
        except fs.ArgumentError:
            continue
        assert_holds(changed(old, notes([0])), "sets/data")
        fs.drop_layer("sets/data", name)
    assert [path.as_posix() for path in (*Path().iterdir(), *Path("sets").iterdir())] == ["sets", "sets/data"]


@either_origin
def test_a_dropped_layer_is_gone_from_the_head_alone_and_its_names_are_free(origin):
    old = begin_with_notes(origin)
    fs.write(keyed([1], score=[0.5]), "data", layer="scores")
    old = changed(old, keyed([1], score=[0.5]))
    assert fs.drop_layer("data", "notes") == 4
    assert_holds(without(old, "note", "mask"))
    assert (layers(), "note" in select().schema.names) == ({"scores": 1}, False)
    with refused(fs.NotFoundError, "notes"):
        fs.drop_layer("data", "notes")
    fs.write(keyed([3], note=[b"now a blob"]), "data", layer="notes")
    assert_holds(changed(without(old, "note", "mask"), keyed([3], note=[b"now a blob"])))
    assert read(version=3) == old


def test_rows_appended_later_are_lacking():
    begin_with_notes()
    fs.write(table(samples(6, 8)), "data", mode="append")
    assert column("SELECT sample_id FROM read_ferroload('data', lacking => 'notes')") == [1, 3, 5, 6, 7]
