"""Appending: columns by name, types that never lose a value, and classes that keep their numbers."""

import datetime as dt
from pathlib import Path

import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import blob, read_manifest, write
from support.queries import column, measure, rows
from support.writing import (
    assert_holds,
    begin,
    begin_with_notes,
    contents,
    either_origin,
    history,
    layers,
    read,
    refused,
    samples,
    select,
    table,
    type_of,
    unchanged,
)

MOMENT = dt.datetime(2024, 2, 29, 12, 30, 15)


def append(source, **options):
    return fs.write(pa.table(source), "data", mode="append", **options)


def embedding(length):
    return pa.array([[0.5] * length], pa.list_(pa.float32(), length))


@either_origin
def test_rows_follow_the_old_ones_whose_files_are_neither_read_nor_changed(origin):
    old = begin(origin)
    before = contents()
    with measure() as io:
        assert append(table(samples(6, 9))) == 2
    assert io.blobs == 0
    assert {name for name, data in before.items() if contents().get(name) != data} == {"manifest.json"}
    assert_holds(samples(0, 9))
    assert read(version=1) == old


def test_a_missing_dataset_is_created():
    assert append(table(samples(0, 2))) == 1
    assert_holds(samples(0, 2))


@either_origin
def test_onto_an_empty_dataset(origin):
    begin(origin, count=1)
    fs.delete("data", "true")
    assert append(table(samples(0, 2))) == 3
    assert_holds(samples(0, 2))


def test_no_rows_make_no_version():
    begin()
    with unchanged():
        assert append(table(samples(0, 1)).slice(0, 0)) == 1


def test_a_dataset_appended_to_itself_doubles_once():
    old = begin_with_notes()
    assert fs.write("FROM 'data'", "data", mode="append") == 3
    assert_holds(old + old)
    assert layers() == {"notes": 6}


@either_origin
def test_columns_match_by_name_in_any_case_and_order(origin):
    old = begin(origin)
    names = select().schema.names
    append({"LABEL": [7], "Image": [b"new"], "basename": ["b"]})
    assert select().schema.names == names
    assert_holds([*old, {"basename": "b", "image": b"new", "label": 7}])


@either_origin
def test_missing_columns_are_null_and_new_ones_are_added(origin):
    old = begin(origin)
    names = select().schema.names
    new = {"basename": "b", "sound": b"beep", "score": 0.5}
    append(table([new]))
    append(table(samples(7, 8)))
    assert_holds([*old, new, *samples(7, 8)])
    assert select().schema.names == [*names, "sound", "sound_len", "score"]
    assert select(version=1).schema.names == names
    assert column("SELECT sample_id FROM 'data' WHERE score IS NOT NULL OR label IS NULL") == [6]


@either_origin
def test_a_layers_columns_go_to_the_layer(origin):
    old = begin_with_notes(origin)
    extras = [{"note": "six"}, {}, {"mask": blob(8, "mask")}]
    new = [row | extra for row, extra in zip(samples(6, 9), extras, strict=True)]
    append(table(new))
    assert_holds(old + new)
    assert column("SELECT sample_id FROM ferroload_layer('data', 'notes')") == [0, 2, 4, 6, 8]
    fs.drop_layer("data", "notes")
    assert_holds(samples(0, 9))


def test_generated_basenames_differ_even_for_equal_rows():
    for _ in range(3):
        append({"v": [1, 1]})
    assert column("SELECT count(DISTINCT basename) FROM 'data'") == [6]


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        (pa.array([1], pa.int8()), pa.array([-128, 127, None]), pa.int8()),
        (pa.array([1]), pa.array([2], pa.uint8()), pa.int64()),
        (pa.array([1], pa.uint64()), pa.array([2]), pa.uint64()),
        (pa.array([1]), pa.array([2.0, None]), pa.int64()),
        (pa.array([0.5]), pa.array([3]), pa.float64()),
        (pa.array([0.5], pa.float32()), pa.array([0.25]), pa.float32()),
        (pa.array([0.1], pa.float32()), pa.array([0.1]), pa.float64()),
        (pa.array(["a"]), pa.array(["b"], pa.string_view()), pa.string()),
        (pa.array(["a"]), pa.array(["b"]).dictionary_encode(), pa.string()),
        (pa.array([b"a"]), pa.array([b"b"], pa.binary_view()), pa.large_binary()),
        (pa.array([MOMENT], pa.timestamp("s")), pa.array([MOMENT], pa.timestamp("us")), pa.timestamp("s")),
        (embedding(2), pa.array([[0.25, 1.0]]), pa.list_(pa.float32(), 2)),
        (pa.nulls(1), pa.array(["a"]), pa.string()),
        (pa.nulls(1), pa.array([3], pa.int16()), pa.int16()),
        (pa.array([1], pa.int8()), pa.nulls(1), pa.int8()),
        (pa.array([b"a"]), pa.nulls(1), pa.large_binary()),
    ],
    ids=lambda value: str(getattr(value, "type", value)),
)
def test_a_column_keeps_its_type_if_the_values_fit(old, new, kind):
    append({"v": old})
    first = type_of("v")
    append({"v": new})
    assert (type_of("v"), type_of("v", version=1)) == (kind, first)
    assert column("SELECT v FROM 'data'") == old.to_pylist() + new.to_pylist()
    assert fs.verify("data") == []


@pytest.mark.parametrize(("kind", "value"), [(pa.int8(), 300), (pa.int32(), -(2**40)), (pa.uint8(), -1)], ids=str)
def test_integers_widen_even_for_the_last_value_of_a_stream(kind, value):
    append({"v": pa.array([5], kind)})
    fs.write(pa.table({"v": [1] * 9000 + [value]}).to_reader(max_chunksize=1000), "data", mode="append")
    assert pa.types.is_integer(type_of("v"))
    assert rows("SELECT sample_id, v FROM 'data' WHERE v <> 1") == [(0, 5), (9001, value)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([1], [2.0, 1.5]),
        ([1], [float("nan")]),
        ([1], ["2"]),
        (["a"], [2]),
        ([0.5], [2**53 + 1]),
        ([-1], pa.array([2**64 - 1], pa.uint64())),
        ([True], [2]),
        (embedding(2), embedding(3)),
        ([b"blob"], ["text"]),
        (["text"], [b"blob"]),
        ([1], [b"blob"]),
        ([{"x": 1}], [5]),
    ],
    ids=lambda values: repr(pa.array(values).to_pylist()),
)
def test_a_change_that_would_lose_data_is_refused(old, new):
    append({"size": old})
    with refused(fs.ArgumentError, "size"):
        append({"size": new, "picture": [b"x"] * len(new)})


def test_a_bad_value_at_the_end_of_a_stream_leaves_nothing():
    begin()
    source = pa.table({"image": [b"x"] * 9001, "label": [1.0] * 9000 + [1.5]})
    with refused(fs.ArgumentError, "label"):
        fs.write(source.to_reader(max_chunksize=1000), "data", mode="append")


def classes(*names):
    """As a folder of these classes gives them: numbered from 0 in sorted order."""
    return {"label": [sorted(set(names)).index(name) for name in names], "label_name": list(names)}


def test_old_classes_keep_their_numbers_and_new_ones_take_the_next():
    append(classes("cat", "dog", "fox"))
    append(classes("fox", "emu", "ant", "dog", "emu"))
    append(classes("bee", "ant"))
    assert column("SELECT label FROM 'data'") == [0, 1, 2, 2, 3, 4, 1, 3, 5, 4]
    (entry,) = [entry for entry in read_manifest("data")["schema"] if entry["name"] == "label"]
    assert entry["attrs"]["classes"] == {"0": "cat", "1": "dog", "2": "fox", "3": "emu", "4": "ant", "5": "bee"}


def test_names_without_labels_get_them_above_the_highest():
    append({"label": [7, 2], "label_name": ["cat", "dog"]})
    append({"label_name": ["dog", "emu", None, "cat"]})
    assert column("SELECT label FROM 'data'") == [7, 2, 2, 8, None, 7]


def test_the_classes_of_ferroloads_dataset_come_from_its_rows():
    write("data", [{"label": 0, "label_name": "cat"}, {"label": 1, "label_name": "dog"}])
    append(classes("ant", "dog"))
    assert rows("SELECT label, label_name FROM 'data'") == [(0, "cat"), (1, "dog"), (2, "ant"), (1, "dog")]


def test_a_folder_that_has_a_new_class_and_lacks_an_old_one():
    for name in ("first/cat/1", "first/dog/2", "second/ant/3", "second/dog/4"):
        Path(name).parent.mkdir(parents=True)
        Path(f"{name}.jpg").write_bytes(b"\xff\xd8\xff" + name.encode())
    for folder in ("first", "second"):
        fs.write(fs.read_folder(folder), "data", mode="append")
    assert rows("SELECT label, label_name FROM 'data'") == [(0, "cat"), (1, "dog"), (2, "ant"), (1, "dog")]


def test_a_commit_id_is_remembered_behind_later_commits():
    begin()
    assert append(table(samples(6, 7)), commit_id="monday") == 2
    assert append(table(samples(7, 8)), commit_id="tuesday") == 3
    fs.delete("data", "sample_id = 0")
    with unchanged():
        assert append(table(samples(6, 7)), commit_id="monday") == 2
    assert history() == [1, 2, 3, 4]


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_folder_of_other_files_is_refused(mode):
    Path("data").mkdir()
    Path("data/thesis.txt").write_text("precious")
    with pytest.raises(fs.ExistsError):
        fs.write(table(samples(0, 1)), "data", mode=mode)
    assert [path.name for path in Path("data").iterdir()] == ["thesis.txt"]


def test_an_unknown_mode_is_refused():
    begin()
    with refused(fs.ArgumentError, "upsert"):
        fs.write(table(samples(0, 1)), "data", mode="upsert")
