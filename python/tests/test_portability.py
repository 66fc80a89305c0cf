"""The wheel assumes no more than x86-64's baseline, and picks wider instructions as it runs. These need qemu-user."""

import platform
import shutil
import subprocess
import sys

import pytest

from support.datasets import write
from support.pictures import encode, photo

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-x86_64"
)

# Hashes and compresses, runs SQL, and takes JPEG and PNG through each of the loader's loops.
SCRIPT = """
import hashlib, sys
import ferrosql as fs

fs.write("SELECT image FROM 'data'", sys.argv[1])
for decoder in fs.Image(48), fs.Image(200, crop="random", flip=True, mean=0.5, std=0.25):
    loader = fs.Loader(f"SELECT image FROM '{sys.argv[1]}'", 8, decode={"image": decoder}, output="numpy")
    for batch in *loader, *loader:
        print(hashlib.sha256(batch["image"].tobytes()).hexdigest())
"""


def test_a_processor_without_avx_gives_the_same_tensors(monkeypatch):
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)
    picture = photo(480, 360)
    files = [encode(picture, quality=98, subsampling=kind) for kind in ("4:4:4", "4:2:0")] + [encode(picture, "PNG")]
    write("data", [{"image": data} for data in files])

    def run(name, *emulator):
        command = [*emulator, sys.executable, "-c", SCRIPT, name]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()

    native = run("native")
    assert len(set(native)) == 3
    # NumPy needs SSE4.2, which Nehalem was the first to have.
    assert run("emulated", "qemu-x86_64", "-cpu", "Nehalem") == native
