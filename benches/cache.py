"""Generated data, kept between runs."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from . import CACHE

# Raise this when generated data changes, so that old copies are not reused.
_REVISION = 1


def location(name: str, *inputs: object) -> Path:
    """The folder for data that is determined by `inputs`."""
    digest = hashlib.sha256(repr((_REVISION, inputs)).encode()).hexdigest()
    return CACHE / f"{name}-{digest[:12]}"


def build(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Makes `folder` with `fill` unless it exists. An interrupted build is never taken for a finished one."""
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        fill(partial)
        partial.rename(folder)
        os.sync()  # Write-back would otherwise compete with the next measurement.
    return folder


def warm(folder: Path) -> None:
    """Brings its files into the page cache, which an earlier contender may have taken."""
    buffer = bytearray(1 << 20)
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
