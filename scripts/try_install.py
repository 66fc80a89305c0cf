"""Does the main job with an installed ferrosql, in a scratch folder: import, query, load, and query in DuckDB.

With `--base`, DuckDB and torch must be absent, and the job runs without them.
"""

import importlib.util
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import ferrosql as fs

QUERY = "SELECT image, label FROM 'shades' WHERE image_brightness(image) > 0.5"


def grey_bmp(shade: int, side: int = 16) -> bytes:
    pixels = bytes([shade]) * (3 * side * side)
    header = struct.pack("<2sI4xI", b"BM", 54 + len(pixels), 54) + struct.pack("<IiiHH24x", 40, side, side, 1, 24)
    return header + pixels


def main(is_base: bool) -> None:
    for number, shade in enumerate([0, 60, 200, 250]):
        Path("photos", f"class{number % 2}").mkdir(parents=True, exist_ok=True)
        Path("photos", f"class{number % 2}", f"{number}.bmp").write_bytes(grey_bmp(shade))
    subprocess.run([Path(sys.executable).with_name("ferrosql"), "import", "photos", "shades"], check=True)

    (batch,) = fs.Loader(QUERY, 4, decode={"image": fs.Image(8)}, output="numpy")
    assert batch["image"].shape == (2, 3, 8, 8)
    assert batch["image"].mean(axis=(1, 2, 3)).tolist() == [200, 250]
    if is_base:
        assert not any(map(importlib.util.find_spec, ["duckdb", "torch"]))
    else:
        import ferrosql.duckdb

        assert ferrosql.duckdb.connect().sql(QUERY).fetchall() == [(grey_bmp(200), 0), (grey_bmp(250), 1)]
    print(f"ferrosql {fs.__version__} works")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main("--base" in sys.argv)
