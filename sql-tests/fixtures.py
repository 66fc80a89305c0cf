"""Writes the datasets that the .slt files query, with ferroload's own writers.

Usage: fixtures.py OUT_DIR
"""

import io
import json
import math
import os
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python/tests"))

import ferrosql as fs
from support.datasets import (
    NONE,
    SHARD,
    add_layer,
    edit_index,
    edit_manifest,
    read_index,
    write,
    write_parts,
    write_samples,
)
from support.vectors import lists

# The first byte of each blob is 0xa0 plus its sample_id, so that a result in hex can be read at a glance.
PETS = [
    ("rex", "a0", {"species": "dog", "age": 3, "weight": 20.5, "indoor": False}),
    ("tom", "a1a1", {"species": "cat", "age": 7, "weight": 4.0, "indoor": True}),
    ("ghost", None, {"species": "cat", "weight": 3.5}),
    ("fido", "a3a3a3", {"species": "dog", "age": 1, "weight": 8.0, "indoor": True}),
    ("nemo", "", {"species": "fish", "age": 1, "indoor": True}),
    ("kit", "a5", {"species": "cat", "age": 2, "weight": 2.5, "indoor": False}),
    ("bolt", "a6a6", {"species": "dog", "age": 7, "weight": 30.0, "indoor": False}),
    ("polly", "a7a7a7a7", {"species": "bird", "age": 40, "weight": 0.5, "indoor": True}),
]
SCORES = {6: 0.25, 0: 0.75, 3: 0.5, 1: 1.0}
PREVIEWS = {1: ("b1", "a grey cat"), 5: ("b5b5", "")}


def write_pets(root):
    """Version 1 is the base, 2 adds `quality` and is tagged `scored`, and 3 adds `previews`."""
    pets = [(name, {} if image is None else {"image": bytes.fromhex(image)}, meta) for name, image, meta in PETS]
    write_samples(root, pets)
    add_layer(root, "quality", [(i, {"score": score}) for i, score in SCORES.items()])
    previews = [(i, {"thumb": bytes.fromhex(thumb), "caption": caption}) for i, (thumb, caption) in PREVIEWS.items()]
    add_layer(root, "previews", previews, ["thumb"])
    (root / "tags").mkdir()
    (root / "tags/scored.json").write_text(json.dumps({"version": 2}))


def write_oddities(out):
    first = [
        {"ratio": 1, "code": 9, "age": 30, "zip": 1, "ok": True, "size": 0.5},
        {"ratio": 2, "code": 10, "age": 4, "zip": 2, "ok": False, "size": 2.0},
    ]
    second = [
        {"ratio": 1.5, "code": "a", "age": NONE, "zip": "02134", "ok": NONE, "size": math.nan, "late": 7},
        {"ratio": 2.5, "code": "b", "age": 100, "zip": NONE, "ok": True, "size": 1e-7, "late": 8},
    ]
    write_parts(out / "drift", [first, second], [])

    clashes = {"sample_id": 50, "shard": "east", "image": "a cat", "image_len": 99, "Label": 1, "label": 2}
    awkward = {'a"b': 3, "x; DROP TABLE t; --": 4, "filename": "f", "file_index": 5, "file_row_number": 6, "c0": 7}
    write_samples(out / "names", [("../a", {"image": b"\xe0"}, clashes | awkward), ("../a", {"image": b"\xe1"}, {})])

    stored = {"d": {"k": 1}, "huge": 2**63, "span_off": 512, "span_len": 5}
    write_samples(out / "loose", [("a", {"image": b"\xe2", "depth": b"\xe3"}, stored)], ["audio", "image"])

    root = write(out / "stacked", [{"v": "base", "image": b"\xb0"}, {"image": b""}, {}, {}, {}])
    add_layer(root, "first", [(i, {"v": "first", "image": b"\xf1"}) for i in (2, 0, 99, 1)], ["image"])
    last = [(3, {"v": "stale", "w": 1}), (1, {"v": "last"}), (2, {"image": b"\xf2"}), (3, {"v": "last"})]
    add_layer(root, "last", last, ["image"])


def write_pictures(root):
    """PNG files of one colour each, whose red is 0xa0 plus the sample_id, then a NULL and a web page."""
    files = []
    for i, size in enumerate([(1, 1), (4, 2), (300, 500)]):
        Image.new("RGB", size, (0xA0 + i, 0x11, 0x22)).save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
    write(root, [{"image": file, "score": i * 3 % 5} for i, file in enumerate([*files, None, b"<html>"])])


def write_damaged(out):
    def three(name):
        return write(out / name, [{"image": bytes([0xC0 + i]) * 2, "label": i} for i in range(3)])

    offsets = read_index(three("truncated"))["image_off"].to_pylist()
    os.truncate(out / "truncated" / SHARD, offsets[2] + 1)
    (three("shardless") / SHARD).unlink()
    shutil.copy(out / "pets" / SHARD, three("replaced") / SHARD)
    edit_index(three("shifted"), image_off=[offsets[0], offsets[1] + 512, offsets[2]])
    edit_index(three("prying"), shard=["../../../elsewhere/key", "/elsewhere/key.tar", "file:///elsewhere/key.tar"])
    edit_manifest(three("newer"), min_reader_version=99)
    (three("garbled") / "manifest.json").write_text("<html>")
    (out / "holiday").mkdir()


def write_arrows(root):
    """ferroload would store lists as text, so the layer is ours."""
    write(root, [{"image": bytes([0xA0 + i])} for i in range(7)])
    plane, missing = np.array([[1, 0], [0, 2], [0, 0], [-3, 0], [0, 0], [1, 1]]), np.arange(6) == 2
    rows = fs.sql("SELECT sample_id, basename FROM read_ferroload(?) LIMIT 6", [root]).to_arrow()
    rows = rows.append_column("embedding", lists(np.pad(plane, [(0, 0), (0, 14)]).astype(np.float32), missing))
    fs.write(rows.append_column("plane", lists(plane.astype(np.float16), missing)), root, layer="model")


def main(out):
    write_pets(out / "pets")
    sounds = [("cat", "c0", 4), ("dog", "c1", 4), ("cow", "c2", 4), ("bird", "c3", 2)]
    species = [(name, {"sound": bytes.fromhex(sound)}, {"legs": legs}) for name, sound, legs in sounds]
    write_samples(out / "species", species, ["sound"])
    mixed = [("a", {"Photo": b"\xd0"}, {"Label": 1, "camelCase": "x", "select": 2})]
    write_samples(out / "Mixed Case", mixed, ["Photo"])
    write(out / "empty", [])
    write_pictures(out / "pictures")
    write_arrows(out / "arrows")
    write_oddities(out)
    write_damaged(out)
    for name in ('it\'s 100% "é" #1', "p*", "[p]ets", "label=7/data"):
        write(out / name, [{"image": b"\xdd", "label": 1}])
    shutil.copytree(out / "species", out / "linked", copy_function=os.symlink)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
