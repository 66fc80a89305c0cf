"""Hashing and the quality signals. Each contender starts its workers, and warms up on other rows, before the clock."""

import io
import multiprocessing
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from . import CORES, stores
from .results import Result

# From a store to the number of rows that it has given a hash.
Run = Callable[[Path], int]

_LEAST_SHARPNESS = 1
TITLES = {"phash": "Perceptual hash", "quality": "Error, sharpness, brightness and hash"}
SQL = {
    "phash": "SELECT image_phash(image) AS phash FROM {}",
    "quality": "SELECT image_phash(image) AS phash, image_brightness(image) FROM {} "
    f"WHERE image_error(image) IS NULL AND image_sharpness(image) > {_LEAST_SHARPNESS}",
}
_COSINES = np.cos(np.pi * np.arange(8)[:, None] * (np.arange(32) + 0.5) / 32)


def _ferrosql(job: str) -> Run:
    import ferrosql as fs

    return lambda store: fs.sql(SQL[job].format(stores.quoted(store))).to_arrow().num_rows


def _ferrosql_duckdb(job: str) -> Run:
    import ferrosql.duckdb

    connection = ferrosql.duckdb.connect(config={"autoinstall_known_extensions": False})
    return lambda store: connection.execute(SQL[job].format(stores.quoted(store))).to_arrow_table().num_rows


def _hash(luma: Image.Image) -> int:
    """`imagehash.phash`, with two small products in place of its slower whole DCT."""
    low = (_COSINES @ np.asarray(luma.resize((32, 32), Image.Resampling.LANCZOS)) @ _COSINES.T).ravel()
    return int.from_bytes(np.packbits(low > np.sort(low)[31]).tobytes(), signed=True)


def _pillow_phash(file: str | io.BytesIO) -> int | None:
    with Image.open(file) as picture:
        picture.draft("L", (32, 32))
        return _hash(picture if picture.mode == "L" else picture.convert("L"))


def _pillow_quality(file: str | io.BytesIO) -> tuple[int, float] | None:
    with Image.open(file) as picture:
        scale = min(1, 224 / max(picture.size))
        size = (round(picture.width * scale), round(picture.height * scale))
        picture.draft("L", size)
        luma = (picture if picture.mode == "L" else picture.convert("L")).resize(size, Image.Resampling.LANCZOS)
    p = np.asarray(luma).astype(np.float32)
    laplacian = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * p[1:-1, 1:-1]
    return (_hash(luma), float(p.mean()) / 255) if laplacian.var() > _LEAST_SHARPNESS else None


_PILLOW: dict[str, Callable[[Any], object]] = {"phash": _pillow_phash, "quality": _pillow_quality}


def _pillow(job: str) -> Run:
    pool = multiprocessing.Pool(CORES)

    def run(store: Path) -> int:
        paths = [str(path) for path in store.iterdir()]
        results = pool.map(_PILLOW[job], paths, max(1, len(paths) // (32 * CORES)))
        return sum(result is not None for result in results)

    return run


def _daft(job: str) -> Run:
    """Daft has a hash of its own, but no sharpness, for which it runs the Pillow code."""
    import daft
    from daft.functions import decode_image, image_hash

    @daft.func(return_dtype=daft.DataType.int64())
    def quality(image: bytes) -> int | None:
        found = _pillow_quality(io.BytesIO(image))
        return None if found is None else found[0]

    image = daft.col("image")
    phash = image_hash(decode_image(image, mode="L")) if job == "phash" else quality(image)

    def run(store: Path) -> int:
        rows = daft.read_parquet(str(store / "rows.parquet"))
        # Daft's own batches would be too few to keep the cores busy, and too large to hold once decoded.
        hashes = rows.into_batches(16).select(phash.alias("phash")).to_arrow()["phash"]
        return len(hashes) - int(hashes.null_count)

    return run


class Contender(NamedTuple):
    open: Callable[[str], Run]
    store: str


CONTENDERS = {
    "ferrosql": Contender(_ferrosql, "ferroload"),
    "ferrosql-duckdb": Contender(_ferrosql_duckdb, "ferroload"),
    "pillow": Contender(_pillow, "files"),
    "daft": Contender(_daft, "parquet"),
}


def measure(name: str, job: str, store: Path, warm_up: Path, rows: int) -> Result:
    """One pass in a process, because ferrosql would remember the images in a second."""
    run = CONTENDERS[name].open(job)
    run(warm_up)
    start = time.perf_counter()
    hashed = run(store)
    return Result(rows / (time.perf_counter() - start), checksum=f"{hashed} rows")
