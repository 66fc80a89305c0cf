"""How layers join the base, and which source wins."""

import json
import shutil
from pathlib import Path

import ferroload

from support.datasets import add_layer, blob, edit_manifest, numbered, read_manifest, write, write_parts
from support.queries import column, rows


def test_scalars_fall_through_from_the_base_to_the_first_layer_to_the_last():
    write("data", [{"v": "base"}, {}, {}, {}, {}], [])
    add_layer("data", "z", [(0, {"v": "first"}), (1, {"v": "first"}), (2, {"other": 1})])
    add_layer("data", "a", [(i, {"v": "last"}) for i in range(4)])
    expected = ["base", "first", "last", "last", None]
    oracle = ferroload.Dataset.open("data")
    assert [oracle.get(i)["meta"].get("v") for i in range(5)] == expected
    assert column("SELECT v FROM 'data'") == expected


def test_blobs_fall_through_from_the_base_to_the_last_layer_to_the_first():
    write("data", [{"image": b"the base"}, {"image": b""}, {}, {}, {}, {}])
    add_layer("data", "z", [(i, {"image": b"first"}) for i in range(5)], ["image"])
    add_layer("data", "a", [*((i, {"image": b"last"}) for i in range(3)), (3, {"other": 1})], ["image"])
    assert rows("SELECT image, image_len FROM 'data'") == [
        (b"the base", 8),
        (b"", 0),
        (b"last", 4),
        (b"first", 5),
        (b"first", 5),
        (None, None),
    ]


def test_filters_and_aggregates_see_only_the_winning_value():
    write("data", [{"v": 1}, {}, {}], [])
    add_layer("data", "first", [(0, {"v": 100}), (1, {"v": -100}), (1, {"v": 2}), (9, {"v": 100})])
    add_layer("data", "last", [(1, {"v": 100}), (2, {"v": 3})])
    assert column("SELECT sample_id FROM 'data' WHERE v = 100") == []
    assert column("SELECT sample_id FROM 'data' WHERE v < 0") == []
    assert column("SELECT sample_id FROM 'data' WHERE v IS NULL") == []
    assert column("SELECT sample_id FROM 'data' WHERE v >= 2") == [1, 2]
    assert rows("SELECT min(v), max(v), count(v) FROM 'data'") == [(1, 3, 3)]


def test_the_last_row_of_a_repeated_id_wins_whole():
    write("data", numbered(1))
    add_layer("data", "extra", [(0, {"a": 1, "b": 1, "mask": b"old"}), (0, {"a": 2})], ["mask"])
    assert ferroload.Dataset.open("data").get(0)["meta"] == {"label": 0, "a": 2}
    assert rows("SELECT a, b, mask, mask_len FROM 'data'") == [(2, None, None, None)]
    assert rows("SELECT a, b, mask FROM ferroload_layer('data', 'extra')") == [(2, None, None)]


def test_a_repeat_in_a_row_group_that_the_filter_rules_out_still_wins():
    write("data", [{}] * 8192, [])
    add_layer("data", "extra", [*((i, {"v": i}) for i in range(8192)), (5, {"v": 100_000})])
    assert column("SELECT sample_id FROM 'data' WHERE v BETWEEN 4 AND 6") == [4, 6]
    assert column("SELECT v FROM 'data' WHERE sample_id = 5") == [100_000]


def test_unsorted_ids_and_ids_outside_the_dataset():
    write_parts("data", [numbered(2), numbered(2, 2)])
    add_layer("data", "extra", [(i, {"v": i, "mask": blob(i, "mask")}) for i in (3, 4, 0, 2**63 + 1, 2)], ["mask"])
    covered = [(i, f"s{i}", blob(i, "mask")) for i in (0, 2, 3)]
    assert column("SELECT mask FROM 'data'") == [blob(0, "mask"), None, blob(2, "mask"), blob(3, "mask")]
    assert rows("SELECT sample_id, basename, mask FROM ferroload_layer('data', 'extra')") == covered
    assert rows("SELECT rows, coverage FROM ferroload_layers('data')") == [(3, 0.75)]


def test_a_layer_without_rows():
    write("data", numbered(2))
    add_layer("data", "extra", [], ["mask"])
    assert column("SELECT mask FROM 'data'") == [None, None]
    assert rows("SELECT name, rows, coverage FROM ferroload_layers('data')") == [("extra", 0, 0.0)]


def test_what_map_writes():
    write("data", numbered(4))
    ferroload.Dataset.open("data").subset("label = 0").map(
        lambda image: (image[::-1], f"{len(image)} bytes", json.dumps({"n": 1}), len(image) / 2),
        "image",
        {"mirror": "bytes", "caption": "text", "boxes": "json", "half": "scalar"},
        decode=False,
    )
    made = [(blob(i)[::-1], f"{len(blob(i))} bytes", '{"n": 1}', len(blob(i)) / 2) for i in (0, 3)]
    assert rows("SELECT mirror, caption, boxes, half FROM 'data'") == [made[0], (None,) * 4, (None,) * 4, made[1]]


def test_a_resumed_layer_has_several_shards():
    write("data", numbered(3))
    for i in (2, 0):
        add_layer("data", "extra", [(i, {"mask": blob(i, "mask")})], ["mask"])
    assert column("SELECT mask FROM 'data'") == [blob(0, "mask"), None, blob(2, "mask")]


def test_partitions_count_only_once_committed():
    write("data", numbered(3))
    for i in (0, 1):
        add_layer("data", "extra", [(i, {"mask": blob(i, "mask")})], ["mask"], partition=i)
    assert rows("SELECT name FROM ferroload_layers('data')") == []
    ferroload.LayerWriter.commit("data", "extra", {"mask": "bin"})
    add_layer("data", "extra", [(2, {"mask": b"uncommitted"})], ["mask"], partition=2)
    assert column("SELECT mask FROM 'data'") == [blob(0, "mask"), blob(1, "mask"), None]


def test_several_manifest_entries_of_one_name_are_one_layer():
    write("data", numbered(4))
    for i in (0, 2):
        add_layer("data", f"piece{i}", [(i, {"v": i, "mask": blob(i, "mask")})], ["mask"])
    edit_manifest("data", layers=[layer | {"name": "grown"} for layer in read_manifest("data")["layers"]])
    covered = [(0, blob(0, "mask")), (2, blob(2, "mask"))]
    assert rows("SELECT v, mask FROM read_ferroload('data', layers => ['grown']) WHERE v IS NOT NULL") == covered
    assert rows("SELECT v, mask FROM ferroload_layer('data', 'grown')") == covered
    assert rows("SELECT name, rows, coverage FROM ferroload_layers('data')") == [("grown", 2, 0.5)]


def test_an_absolute_shard_folder():
    write("data", numbered(1))
    add_layer("data", "extra", [(0, {"mask": b"moved"})], ["mask"])
    moved = Path(shutil.move("data/shards/extra", "masks")).resolve()
    edit_manifest("data", layers=[read_manifest("data")["layers"][0] | {"shards_dir": str(moved)}])
    assert column("SELECT mask FROM 'data'") == [b"moved"]
