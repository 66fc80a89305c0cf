"""Updates change small columns where they live, and touch nothing else."""

import math

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import ferrosql as fs
from support.datasets import add_layer, read_manifest, write
from support.queries import column, measure, rows
from support.writing import (
    assert_holds,
    begin,
    begin_with_notes,
    changed,
    either_origin,
    files,
    keyed,
    layers,
    raises,
    read,
    refused,
    select,
    type_of,
    unchanged,
    without,
)


def update(source, **options):
    return fs.write(source, "data", mode="update", **options)


@either_origin
def test_values_change_in_the_base_and_in_a_layer_and_null_clears(origin):
    old = begin_with_notes(origin)
    schema = select().schema
    source = keyed([4, 0, 2], label=[9, None, 2], note=[None, "new", "n2"])
    with measure() as io:
        assert update(source) == 3
    assert io.blobs == 0
    assert_holds(changed(old, source))
    assert (select().schema, layers()) == (schema, {"notes": 3})
    assert read(version=2) == old
    assert column("SELECT sample_id FROM 'data' WHERE label = 9 OR note = 'new'") == [0, 4]
    fs.drop_layer("data", "notes")
    assert_holds(without(changed(old, source), "note", "mask"))


@either_origin
def test_a_row_that_the_layer_lacked_becomes_covered(origin):
    old = begin_with_notes(origin)
    update(keyed([3], note=["three"]))
    assert_holds(changed(old, keyed([3], note=["three"])))
    assert column("SELECT sample_id FROM ferroload_layer('data', 'notes')") == [0, 2, 3, 4]


def test_a_query_on_the_dataset_itself():
    old = begin()
    update("SELECT sample_id, basename, label + 10 AS LABEL FROM 'data' WHERE label = 1 ORDER BY sample_id DESC")
    assert_holds(changed(old, keyed([1, 4], label=[11, 11])))


def test_a_value_in_several_sources_is_set_or_cleared_for_good():
    write("data", [{"v": 1}, {"v": 1}, {}, {}, {}], [])
    add_layer("data", "first", [(i, {"v": 2}) for i in range(5)])
    add_layer("data", "last", [(i, {"v": 3}) for i in range(5)])
    update(keyed([0, 1, 2, 3], v=[None, 7, None, 8]))
    assert_holds([{"basename": f"s{i}", "v": v} for i, v in enumerate([None, 7, None, 8, 2])])


def test_a_row_that_a_layer_repeats():
    old = begin("ferroload")
    add_layer("data", "extra", [(1, {"a": 1, "b": 1}), (0, {"a": 0}), (1, {"a": 2, "c": 2})])
    update(keyed([1], a=[None]))
    assert_holds([old[0] | {"a": 0}, old[1] | {"c": 2}, *old[2:]])


def test_a_column_that_the_rows_part_lacks():
    old = begin()
    fs.write(pa.table({"basename": ["late"], "score": [0.5]}), "data", mode="append")
    update(keyed([2], score=[2.5]))
    assert_holds([*changed(old, keyed([2], score=[2.5])), {"basename": "late", "score": 0.5}])


def test_other_columns_keep_their_types_and_values():
    others = {
        "big": pa.array([2**64 - 1, None], pa.uint64()),
        "ratio": pa.array([math.nan, 1.0], pa.float32()),
        "vector": pa.array([[0.1, 0.2], None], pa.list_(pa.float32(), 2)),
        "box": [{"x": 1}, None],
        "seen": pa.array([1, None], pa.timestamp("ns", "UTC")),
        "shard": ["east", "None"],
    }
    fs.write(keyed([0, 1], label=pa.array([1, 2], pa.int8()), **others), "data")
    update(keyed([1], label=[100], vector=[[0.5, 0.25]]))
    old, new = select(version=1).to_arrow(), select().to_arrow()
    assert new.schema == old.schema
    # As text, because NaN does not equal itself.
    assert str(new.drop_columns(["label", "vector"])) == str(old.drop_columns(["label", "vector"]))
    assert rows("SELECT label, vector FROM 'data'") == [(1, old["vector"][0].as_py()), (100, [0.5, 0.25])]
    assert column("SELECT sample_id FROM 'data' WHERE ratio > 5") == [0]


def test_fifty_labels_in_a_million_rows_rewrite_only_their_parts():
    quarter = 250_000
    images = pa.array([None if i % 5000 else b"picture" for i in range(quarter)])
    for start in range(0, 4 * quarter, quarter):
        ids = pa.array(range(start, start + quarter))
        names = pc.binary_join_element_wise("s", ids.cast(pa.string()), "")
        source = pa.table({"basename": names, "image": images, "label": pa.repeat(0, quarter)})
        fs.write(source, "data", mode="append")
    ids = list(range(600_000, 600_500, 10))
    before, old_parts = files(), read_manifest("data")["index_shards"]
    with measure() as io:
        update(keyed(ids, label=[1] * 50))
    spared = [part for part in old_parts if not any(0 <= i - part["start_id"] < part["rows"] for i in ids)]
    new_parts = read_manifest("data")["index_shards"]
    assert [part for part in old_parts if part in new_parts] == spared
    assert len(spared) >= 3
    rewritten = {part["path"] for part in new_parts if part not in spared}
    assert files().keys() - before.keys() == {"versions/v5.json", *rewritten}
    assert io.blobs == 0
    assert column("SELECT sample_id FROM 'data' WHERE label = 1") == ids
    assert column("SELECT image FROM 'data' WHERE sample_id = 600000") == [b"picture"]


def test_a_layers_column_leaves_the_base_alone_and_the_reverse():
    begin_with_notes()
    first = read_manifest("data")
    update(keyed([0], note=["new"]))
    second = read_manifest("data")
    update(keyed([0], label=[5]))
    assert second["index_shards"] == first["index_shards"]
    assert read_manifest("data")["layers"] == second["layers"]


def test_no_rows_make_no_version():
    begin()
    with unchanged():
        assert update("SELECT sample_id, basename, label FROM 'data' WHERE false") == 1


@pytest.mark.parametrize(
    ("name", "values"), [("image", [b"x"]), ("mask", [b"x"]), ("colour", ["red"]), ("label", [1.5]), ("note", [1])]
)
def test_blobs_unknown_columns_and_values_that_do_not_fit_are_refused(name, values):
    begin_with_notes()
    with refused(fs.ArgumentError, name):
        update(keyed([0], **{name: values}))
    assert type_of("label") == pa.int64()


@pytest.mark.parametrize("options", [{"mode": "update"}, {"layer": "notes"}, {"layer": "notes", "mode": "append"}])
def test_a_dataset_is_needed(options):
    with raises(fs.NotFoundError, "data"):
        fs.write(keyed([0], label=[1]), "data", **options)
    assert files() == {}
