"""Runs loaders, queries and writers together in one process, and fails if a result is wrong or a resource grows.

Each dataset is a window of consecutive keys that slides on: new rows come at one end, and old ones go at the other.
Every value follows from its row's key, so any version can be checked.
"""

import argparse
import contextlib
import io
import itertools
import os
import random
import statistics
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import ferrosql as fs
import ferrosql.duckdb

ROWS = 2000
ROWS_A_ROUND = 100
SHADES = 16
SAMPLE_SECONDS = 0.5
WARM_UP_SHARE = 0.25
# How far the median of the last third may lie above that of the first. Both come after the warm-up.
ALLOWED_GROWTH = {"memory MB": 64, "threads": 8, "open files": 16, "disk MB": 64}


def photo(shade: int) -> bytes:
    """Noise around one grey, so that any crop tells which photo it is from."""
    noise = np.random.default_rng(shade).integers(-20, 21, (192, 256, 3))
    file = io.BytesIO()
    Image.fromarray((40 + 10 * shade + noise).astype(np.uint8)).save(file, "JPEG", quality=85)
    return file.getvalue()


PHOTOS = [photo(shade) for shade in range(SHADES)]


def caption(key: int) -> str:
    """Long enough that the caches of columns fill during the warm-up."""
    return f"{key:08} " * 200


def rows(keys: range) -> pa.Table:
    images, captions = [PHOTOS[key % SHADES] for key in keys], [caption(key) for key in keys]
    return pa.table({"key": keys, "score": keys, "caption": captions, "image": images})


class Window:
    """A dataset with one writer, whose vacuum spares the versions that readers may be on."""

    def __init__(self, path: Path) -> None:
        self.path, self._end = str(path), ROWS
        self._version = fs.write(rows(range(ROWS)), path)
        doubles = f"SELECT sample_id, basename, 2 * key AS doubled FROM '{path}'"
        self._version = fs.write(doubles, path, layer="doubles")
        self._readers: list[int] = []
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def reading(self) -> Iterator[str]:
        with self._lock:
            self._readers.append(version := self._version)
        try:
            yield self.path
        finally:
            with self._lock:
                self._readers.remove(version)

    def slide(self) -> None:
        path, start = self.path, self._end
        self._end += ROWS_A_ROUND
        fs.write(rows(range(start, self._end)), path, mode="append", progress=False)
        lacking = f"SELECT sample_id, basename, 2 * key AS doubled FROM read_ferroload('{path}', lacking => 'doubles')"
        fs.write(lacking, path, layer="doubles", mode="append", progress=False)
        negated = f"SELECT sample_id, basename, -score AS score FROM '{path}' WHERE key % 7 = {start % 7}"
        fs.write(negated, path, mode="update", progress=False)
        version = fs.delete(path, f"key < {self._end - ROWS}")
        with self._lock:
            self._version = version
            kept = version - min(self._readers, default=version) + 1
        fs.vacuum(path, delete=True, older_than=timedelta(0), keep_versions=kept, progress=False)
        assert fs.verify(path, checksums=False, progress=False) == []


def load(window: Window) -> None:
    """A new loader, broken off in one epoch and run to the end of the next."""
    with window.reading() as path:
        decode = {"image": fs.Image(32, crop="random", flip=True)}
        options = {"shuffle": random.choice([True, "blocks", False]), "seed": random.getrandbits(32)}
        loader = fs.Loader(f"SELECT key, image FROM '{path}' WHERE key % 3 = 0", 32, decode=decode, **options)
        for _ in itertools.islice(loader, random.randrange(10)):
            pass
        keys = []
        for batch in loader:
            shades = (batch["image"].float().mean((1, 2, 3)) - 40) / 10
            assert shades.round().tolist() == (batch["key"] % SHADES).tolist()
            keys += batch["key"].tolist()
    assert len(keys) >= ROWS // 3 and sorted(keys) == list(range(min(keys), max(keys) + 1, 3))


def load_file(path: Path) -> None:
    loader = fs.Loader(f"SELECT key, caption FROM '{path}'", 64, shuffle=random.random() < 0.5, output="numpy")
    for batch in itertools.islice(loader, random.randrange(1, ROWS // 50)):
        assert batch["caption"] == [caption(key) for key in batch["key"]]


def query(window: Window, run: Callable[[str], list[tuple]]) -> None:
    with window.reading() as path:
        is_wrong = "abs(score) <> key OR doubled <> 2 * key OR length(caption) <> 1800"
        totals = f"count(*), max(key) - min(key) + 1, count(doubled), count(*) FILTER (WHERE {is_wrong})"
        ((count, span, doubled, wrong),) = run(f"SELECT {totals} FROM '{path}'")
        assert (span, wrong) == (count, 0) and count in (ROWS, ROWS + ROWS_A_ROUND) and doubled >= ROWS
        columns = "key, caption, image, image_info(image).width"
        best = run(f"SELECT {columns} FROM '{path}' ORDER BY key % {random.randrange(2, 99)}, key LIMIT 20")
        assert len(best) == 20 and all(row[1:] == (caption(row[0]), PHOTOS[row[0] % SHADES], 256) for row in best)


def in_ferrosql(text: str) -> list[tuple]:
    result = fs.Session().sql(text).to_arrow()
    return list(zip(*(column.to_pylist() for column in result.columns), strict=True))


def measure(folder: Path) -> dict[str, float]:
    process, disk = psutil.Process(), 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                disk += Path(parent, name).stat().st_size
    memory = process.memory_info()
    # Mapped files are the kernel's to keep or drop.
    anonymous = memory.rss - getattr(memory, "shared", 0)
    figures = anonymous / 1e6, process.num_threads(), process.num_fds(), disk / 1e6
    return dict(zip(ALLOWED_GROWTH, figures, strict=True))


def stays_flat(samples: list[dict[str, float]]) -> bool:
    warm = samples[int(WARM_UP_SHARE * len(samples)) :]
    third, is_flat = max(1, len(warm) // 3), True
    for name, allowed in ALLOWED_GROWTH.items():
        values = [sample[name] for sample in warm]
        first, last = statistics.median(values[:third]), statistics.median(values[-third:])
        verdict = "flat" if last - first <= allowed else "GROWS"
        print(f"{name:>10}: {first:7.0f} at first, {last:7.0f} at last, {max(values):7.0f} at most: {verdict}")
        is_flat &= verdict == "flat"
    return is_flat


def soak(folder: Path, minutes: float) -> bool:
    windows = [Window(folder / name) for name in ("first", "second")]
    pq.write_table(rows(range(ROWS)).drop_columns("image"), folder / "captions.parquet", row_group_size=500)
    database = ferrosql.duckdb.connect()

    def in_duckdb(text: str) -> list[tuple]:
        with database.cursor() as cursor:
            return cursor.execute(text).fetchall()

    jobs: dict[str, Callable[[], None]] = {
        "first writer": windows[0].slide,
        "second writer": windows[1].slide,
        "loader": lambda: load(random.choice(windows)),
        "file loader": lambda: load_file(folder / "captions.parquet"),
        "fs.sql": lambda: query(random.choice(windows), in_ferrosql),
        "DuckDB": lambda: query(random.choice(windows), in_duckdb),
    }
    stop, rounds, failed = threading.Event(), Counter[str](), []

    def repeat(name: str) -> None:
        try:
            while not stop.wait(0.1):
                jobs[name]()
                rounds[name] += 1
        except BaseException:
            traceback.print_exc()
            failed.append(name)
            stop.set()

    threads = [threading.Thread(target=repeat, args=[name], name=name, daemon=True) for name in jobs]
    for thread in threads:
        thread.start()
    samples, end = [measure(folder)], time.monotonic() + 60 * minutes
    while time.monotonic() < end and not stop.wait(SAMPLE_SECONDS):
        samples.append(measure(folder))
        if len(samples) % round(30 / SAMPLE_SECONDS) == 0:
            print(", ".join(f"{name} {value:.0f}" for name, value in samples[-1].items()), flush=True)
    stop.set()
    for thread in threads:
        thread.join(60)
    failed += [thread.name for thread in threads if thread.is_alive() or not rounds[thread.name]]
    print("Rounds:", ", ".join(f"{name} {rounds[name]}" for name in jobs))
    if failed:
        print("Failed or stuck:", ", ".join(dict.fromkeys(failed)))
    return stays_flat(samples) and not failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FERROSQL_CACHE_DIR"] = f"{scratch}/cache"
        sys.exit(0 if soak(Path(scratch), arguments.minutes) else 1)
