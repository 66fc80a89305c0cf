"""Work on a list of rows: one row by position, the first batch, and the memory that a long list takes."""

import json
import random
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from . import cache, stores
from .corpus import LABELS, Corpus
from .results import Result

_PART_ROWS = 1_000_000
_LOOKUPS = 250_000
_BATCHES_WATCHED = 2000
_ROWS = "SELECT image, label FROM {} WHERE label <> 0"


def _ferrosql(store: Path) -> Callable[[int], object]:
    import ferrosql as fs

    return fs.Dataset(f"SELECT image, label, score FROM {stores.quoted(store)}", output="numpy").__getitem__


def _ferroload(store: Path) -> Callable[[int], object]:
    import ferroload

    return ferroload.Dataset.open(str(store)).reader.get


def _ferroload_bytes(store: Path) -> Callable[[int], object]:
    import ferroload

    return ferroload.Dataset.open(str(store)).reader.read


CONTENDERS = {"ferrosql": _ferrosql, "ferroload": _ferroload, "ferroload-bytes": _ferroload_bytes}


def by_position(name: str, store: Path, rows: int, repeats: int) -> Result:
    """Rows a second at new random positions, in the best of `repeats` rounds after one that warms up."""
    cache.warm(store)
    get, rates, rng = CONTENDERS[name](store), [], random.Random(0)
    for _ in range(1 + repeats):
        positions = rng.choices(range(rows), k=min(rows, _LOOKUPS))
        start = time.perf_counter()
        for position in positions:
            get(position)
        rates.append(len(positions) / (time.perf_counter() - start))
    return Result(
        max(rates[1:]), samples=rates[1:], caveat="reads only the blob" if name == "ferroload-bytes" else None
    )


def long_dataset(corpus: Corpus, rows: int) -> Path:
    """A real index of `rows` rows, which point again and again at the few blobs of `corpus`."""

    def fill(out: Path) -> None:
        stores.write_ferroload(corpus, corpus.extension, out)
        few, rng, parts = pq.read_table(out / "index/part-00000.parquet"), np.random.default_rng(0), []
        for start in range(0, rows, _PART_ROWS):
            ids = np.arange(start, min(rows, start + _PART_ROWS))
            part = few.take(ids % len(few))
            for name, values in {"sample_id": ids, "label": rng.integers(0, LABELS, len(ids))}.items():
                field = part.schema.field(name)
                part = part.set_column(part.schema.get_field_index(name), field, pa.array(values, field.type))
            parts.append({"path": f"index/part-{len(parts):05}.parquet", "start_id": start, "rows": len(ids)})
            pq.write_table(part, out / parts[-1]["path"], compression="zstd", row_group_size=8192, use_dictionary=False)
        manifest = json.loads((out / "manifest.json").read_text()) | {"index": {"rows": rows}, "index_shards": parts}
        (out / "manifest.json").write_text(json.dumps(manifest))
        shutil.copy(out / "manifest.json", out / "versions/v1.json")

    return cache.build(cache.location("long", corpus.location, rows), fill)


def _loader(store: Path, output: str):
    import ferrosql as fs

    text = _ROWS.format(stores.quoted(store))
    return fs.Loader(text, 128, shuffle=True, decode={"image": fs.Image()}, output=output)


def first_batch(store: Path, checkpoint: Path) -> Result:
    """Seconds from the SQL text to a batch, in a fresh process. It resumes from `checkpoint`, or else leaves one."""
    import ferrosql.loader  # noqa: F401

    cache.warm(store)
    start = time.perf_counter()
    loader = _loader(store, "numpy")
    if checkpoint.exists():
        loader.load_state_dict(json.loads(checkpoint.read_text()))
    next(iter(loader))
    seconds, state = time.perf_counter() - start, loader.state_dict()
    checkpoint.write_text(json.dumps(state | {"position": state["rows"] // 2}))
    return Result(seconds)


def some_batches(store: Path) -> Result:
    for _ in zip(range(_BATCHES_WATCHED), _loader(store, "torch"), strict=False):
        pass
    return Result()
