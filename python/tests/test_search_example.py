"""The search example, with the real model."""

import subprocess
import sys
from pathlib import Path

import pyarrow as pa

import ferrosql as fs
from support.models import with_dinov2
from support.pictures import encode, photo

EXAMPLE = Path(__file__).parents[2] / "examples/search.py"


def test_a_cropped_and_mirrored_copy_finds_its_original():
    Path("photos").mkdir()
    for number in range(8):
        Path(f"photos/{number}.jpg").write_bytes(encode(photo(320, 240, number)))
    Path("photos/broken.jpg").write_bytes(encode(photo(320, 240))[:2000])
    Path("like.png").write_bytes(encode(photo(320, 240, 5).crop((10, 10, 310, 230)).transpose(0), "PNG"))

    command = [sys.executable, EXAMPLE, "photos", "data", "like.png", "--count=20"]
    done = subprocess.run(command, capture_output=True, text=True, env=with_dinov2())
    assert done.returncode == 0, done.stderr
    distances, names = zip(*map(str.split, done.stdout.splitlines()), strict=True)
    assert names[0] == "5"
    assert sorted(names) == list("01234567")
    assert list(distances) == sorted(distances)
    assert fs.sql("SELECT embedding FROM 'data'").schema.field(0).type == pa.list_(pa.float32(), 384)
