"""Writes the datasets that the .slt files query, with ferroload's own writers.

Usage: fixtures.py OUT_DIR
"""

import json
import shutil
import sys
from pathlib import Path

import ferroload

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


def write(root, samples, modalities=("image",)):
    shutil.rmtree(root, ignore_errors=True)
    writer = ferroload.Writer(str(root), root.name)
    for name in modalities:
        writer.declare(name, "bin")
    for sample in samples:
        writer.add(*sample)
    writer.close()


def add_layer(root, name, rows, modalities=()):
    writer = ferroload.LayerWriter(str(root), name, dict.fromkeys(modalities, "bin"))
    for row in rows:
        writer.add(*row)
    writer.close()


def write_pets(root):
    """Version 1 is the base, 2 adds `quality` and is tagged `scored`, and 3 adds `previews`."""
    write(root, [(name, {} if image is None else {"image": bytes.fromhex(image)}, meta) for name, image, meta in PETS])
    add_layer(root, "quality", [(i, None, {"score": score}) for i, score in SCORES.items()])
    previews = [(i, {"thumb": bytes.fromhex(thumb)}, {"caption": caption}) for i, (thumb, caption) in PREVIEWS.items()]
    add_layer(root, "previews", previews, ["thumb"])
    (root / "tags").mkdir()
    (root / "tags/scored.json").write_text(json.dumps({"version": 2}))


def main(out):
    write_pets(out / "pets")
    sounds = [("cat", "c0", 4), ("dog", "c1", 4), ("cow", "c2", 4), ("bird", "c3", 2)]
    write(
        out / "species",
        [(name, {"sound": bytes.fromhex(sound)}, {"legs": legs}) for name, sound, legs in sounds],
        ["sound"],
    )
    write(out / "Mixed Case", [("a", {"Photo": b"\xd0"}, {"Label": 1, "camelCase": "x", "select": 2})], ["Photo"])
    write(out / "empty", [])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
