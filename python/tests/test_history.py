"""Time travel, tags, `restore` and `diff`."""

import dataclasses
import math
from pathlib import Path

import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import add_layer, blob
from support.queries import column, measure, rows
from support.writing import (
    assert_holds,
    begin,
    begin_with_notes,
    changed,
    copies,
    either_origin,
    history,
    keyed,
    layers,
    notes,
    raises,
    read,
    refused,
    samples,
    select,
    table,
)


def append(start, stop):
    return fs.write(table(samples(start, stop)), "data", mode="append")


def differences(*versions):
    """The fields of a diff that are not zero or empty."""
    fields = dataclasses.asdict(fs.diff("data", *versions))
    return {name: value for name, value in fields.items() if value and name not in ("old", "new")}


def test_each_version_says_what_made_it():
    begin()
    append(6, 8)
    add_layer("data", "theirs", [(0, {"v": 1})])
    fs.write(keyed([0], label=[9]), "data", mode="update")
    fs.write(notes([1]), "data", layer="notes")
    fs.add_layer("data", "ones", lambda batch: {"one": [1] * 8}, columns=["label"], output="numpy")
    fs.drop_layer("data", "ones")
    fs.delete("data", "sample_id > 4")
    fs.write(table(samples(0, 1)), "data", mode="overwrite")
    fs.restore("data", 3)
    assert rows("SELECT version, operation, rows, layers FROM ferroload_versions('data')") == [
        (1, "create", 6, []),
        (2, "append", 8, []),
        (3, None, 8, ["theirs"]),
        (4, "update", 8, ["theirs"]),
        (5, "layer", 8, ["theirs", "notes"]),
        (6, "layer", 8, ["theirs", "notes", "ones"]),
        (7, "drop_layer", 8, ["theirs", "notes"]),
        (8, "delete", 5, ["theirs", "notes"]),
        (9, "overwrite", 1, []),
        (10, "restore", 8, ["theirs"]),
    ]
    assert history("created IS NULL") == [version == 3 for version in range(1, 11)]
    assert fs.sql("FROM ferroload_versions('data')").schema.names[-1] == "operation"


@either_origin
def test_a_tag_names_a_version_and_makes_none(origin):
    old = begin(origin)
    assert fs.tag("data", "first") == 1
    append(6, 7)
    assert fs.tag("data", "v1.0-rc_1", version="first") == 1
    assert fs.tag("data", "latest") == 2
    assert [sorted(tags) for tags in history("tags")] == [["first", "v1.0-rc_1"], ["latest"]]
    assert read(version="v1.0-rc_1") == old
    assert_holds(samples(0, 7))


def test_a_tag_moves_only_when_told_to():
    begin()
    fs.tag("data", "best")
    append(6, 7)
    with refused(fs.ExistsError, "best"):
        fs.tag("data", "best")
    assert fs.tag("data", "best", replace=True) == 2
    assert read(version="best") == samples(0, 7)
    fs.untag("data", "best")
    assert history("tags") == [[], []]
    with raises(fs.NotFoundError, "best"):
        select(version="best")


@pytest.mark.parametrize("version", [7, "nameless"])
@pytest.mark.parametrize(
    "call",
    [
        lambda version: fs.tag("data", "best", version=version),
        lambda version: fs.restore("data", version),
        lambda version: fs.diff("data", version),
        lambda version: fs.diff("data", 1, version),
        lambda version: fs.verify("data", version=version),
    ],
    ids=["tag", "restore", "diff from", "diff to", "verify"],
)
def test_a_missing_version_is_not_found(call, version):
    begin()
    with refused(fs.NotFoundError, version):
        call(version)


def test_untagging_a_missing_tag():
    begin()
    with refused(fs.NotFoundError, "nameless"):
        fs.untag("data", "nameless")


@pytest.mark.parametrize("name", ["../manifest", "../versions/v1", "../../outside", ""])
def test_a_tag_is_never_a_path(name):
    begin()
    with refused(fs.ArgumentError):
        fs.tag("data", name, replace=True)
    with refused(fs.Error):
        fs.untag("data", name)
    assert [path.name for path in Path().iterdir()] == ["data"]


@either_origin
def test_restore_makes_a_new_version_and_copies_no_blob(origin):
    old = begin_with_notes(origin)
    fs.tag("data", "good")
    fs.write(pa.table({"basename": ["b"], "label": ["text"]}), "data", mode="overwrite")
    with measure() as io:
        assert fs.restore("data", "good") == 4
    assert (io.blobs, copies(blob(4))) == (0, 1)
    assert_holds(old)
    assert (select().schema, layers()) == (select(version=2).schema, {"notes": 3})
    assert read(version=3) == [{"basename": "b", "label": "text"}]
    assert history("tags") == [[], ["good"], [], []]
    append(6, 7)
    fs.write(notes([6]), "data", layer="notes", mode="append")
    assert_holds(changed(old + samples(6, 7), notes([6])))


def test_restore_brings_back_the_classes_and_a_layers_key():
    def ones(batch):
        return {"one": [1] * len(batch["basename"])}

    fs.write(pa.table({"label": [0], "label_name": ["cat"]}), "data")
    fs.add_layer("data", "ones", ones, output="numpy")
    fs.write(pa.table({"label": [0], "label_name": ["dog"]}), "data", mode="overwrite")
    fs.restore("data", 2)
    fs.write(pa.table({"label_name": ["dog", "cat"]}), "data", mode="append")
    fs.add_layer("data", "ones", ones, output="numpy")
    assert rows("SELECT label, one FROM 'data'") == [(0, 1), (1, 1), (0, 1)]


def test_a_version_whose_layer_ferroload_has_since_rewritten_is_not_restored_with_later_values():
    begin_with_notes("ferroload")
    add_layer("data", "notes", [(1, {"note": "later"})], ["mask"])
    with refused(fs.Error, "notes"):
        fs.restore("data", 2)


def test_diff_of_an_append_in_both_directions():
    begin()
    fs.tag("data", "first")
    append(6, 9)
    result = fs.diff("data", "first")
    assert isinstance(result, fs.Diff)
    assert (result.old, result.new) == (1, 2)
    assert differences(1) == {"rows_added": 3}
    assert differences(2, 1) == {"rows_removed": 3}
    assert differences(2, 2) == {}


@either_origin
def test_diff_counts_values_that_changed_and_reads_no_shared_blob(origin):
    begin_with_notes(origin)
    fs.write(keyed([0, 1, 2, 3], label=[0, None, 9, 0], note=["n0", "set", None, None]), "data", mode="update")
    with measure() as io:
        assert differences(2) == {"rows_changed": 2, "changed": {"label": 2, "note": 2}}
    assert io.blobs == 0


def test_diff_names_columns_and_layers():
    begin()
    fs.write(keyed([0], score=[0.5]), "data", layer="scores")
    fs.drop_layer("data", "scores")
    fs.write(keyed([0], word=["a"]), "data", layer="words")
    result = fs.diff("data", 2, 4)
    assert (list(result.columns_added), list(result.columns_removed)) == (["word"], ["score"])
    assert (list(result.layers_added), list(result.layers_removed)) == (["words"], ["scores"])
    assert (result.rows_added, result.rows_removed) == (0, 0)


@either_origin
def test_diff_follows_rows_through_a_delete(origin):
    begin_with_notes(origin)
    fs.delete("data", "sample_id IN (0, 3)")
    append(6, 7)
    fs.write("SELECT sample_id, basename, 9 AS label FROM 'data' WHERE basename = 's5'", "data", mode="update")
    assert differences(2, 3) == {"rows_removed": 2}
    assert differences(2) == {"rows_added": 1, "rows_removed": 2, "rows_changed": 1, "changed": {"label": 1}}
    fs.restore("data", 2)
    assert differences(2) == {}


def test_diff_compares_blobs_by_content():
    old = begin()
    new = [old[0] | {"image": old[0]["image"].upper()}, old[1] | {"image": None}, *old[2:]]
    fs.write(table(new[::-1]), "data", mode="overwrite")
    result = fs.diff("data", 1)
    assert (result.rows_added, result.rows_removed, result.rows_changed) == (0, 0, 2)
    assert (result.changed["image"], result.changed.get("label", 0)) == (2, 0)


def test_diff_tells_rows_of_one_basename_apart_by_position():
    fs.write(pa.table({"basename": ["twin"] * 3, "v": [1, 2, 3]}), "data")
    fs.write(pa.table({"sample_id": [1], "basename": ["twin"], "v": [3]}), "data", mode="update")
    assert column("SELECT v FROM 'data'") == [1, 3, 3]
    assert differences(1) == {"rows_changed": 1, "changed": {"v": 1}}


def test_diff_takes_nan_nested_values_and_a_wider_type_for_unchanged():
    values = {"ratio": [math.nan, 1.0], "vector": [[math.nan], [1.0]], "box": [{"x": 1}, None]}
    fs.write(keyed([0, 1], small=pa.array([1, 2], pa.int8()), **values), "data")
    fs.write(keyed([0, 1], small=[1, 2], **values | {"vector": [[math.nan], [2.0]]}), "data", mode="overwrite")
    assert differences(1) == {"rows_changed": 1, "changed": {"vector": 1}}
