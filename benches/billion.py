"""Opening a dataset of very many rows, whose manifest has the files that an import and an embedding job would leave."""

import json
import math
import shutil
import time
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa

from . import cache, stores
from .results import Result

# Of 110 KB photos, 4,705 fill a shard, and 27 shards a part.
_SHARD_ROWS, _PART_ROWS = 4705, 27 * 4705
# Of 512 float32 numbers a row, where each checkpoint of the cluster fills several files.
_LAYER_FILE_ROWS = 120_000
_LISTED_SHARDS = 100_000


def dataset(rows: int) -> Path:
    """Its first part and layer file are real, and the others are links to them. It has no blobs."""

    def fill(out: Path) -> None:
        import ferrosql as fs

        ids = np.arange(_PART_ROWS)
        names = pa.array([f"{number:012}" for number in ids])
        fs.write(pa.table({"basename": names, "image": pa.nulls(len(ids), pa.binary()), "label": ids % 1000}), out)
        layer = pa.table({"sample_id": ids, "basename": names, "score": ids / 2})[:_LAYER_FILE_ROWS]
        fs.write(layer, out, layer="scores")

        manifest = json.loads((out / "manifest.json").read_text())
        files, (part,), (entry,) = (
            manifest["extensions"]["ferrosql"]["files"],
            manifest["index_shards"],
            manifest["layers"],
        )

        def another(path: str, kind: str, **facts: object) -> str:
            name = f"index/{kind}-00000-{uuid.uuid4().hex}.parquet"
            (out / name).symlink_to(Path(path).name)
            files[name] = files[path] | facts
            return name

        for start in range(_PART_ROWS, rows, _PART_ROWS):
            manifest["index_shards"].append(part | {"path": another(part["path"], "part"), "start_id": start})
        for start in range(_LAYER_FILE_ROWS, rows, _LAYER_FILE_ROWS):
            index = another(entry["index"], "layer", ids=[start, start + _LAYER_FILE_ROWS])
            manifest["layers"].append(entry | {"index": index})
        manifest["index"]["rows"] = len(manifest["index_shards"]) * _PART_ROWS
        manifest["shards"]["count"] = manifest["index"]["rows"] // _SHARD_ROWS
        for number in range(math.ceil(manifest["shards"]["count"] / _LISTED_SHARDS)):
            files[f"index/digests-{number:05}-{uuid.uuid4().hex}.json"] = files[part["path"]]
        (out / "manifest.json").write_text(json.dumps(manifest, indent=2))
        shutil.copy(out / "manifest.json", out / "versions/v2.json")

    return cache.build(cache.location("billion", rows), fill)


def first_rows(store: Path) -> Result:
    """Seconds from the SQL text to some rows with their layer's values, in a fresh process."""
    import ferrosql as fs

    start = time.perf_counter()
    rows = fs.sql(f"SELECT label, score FROM {stores.quoted(store)} WHERE sample_id < 10").to_arrow()
    seconds = time.perf_counter() - start
    if rows["score"].to_pylist() != [number / 2 for number in range(10)]:
        raise ValueError(f"read {rows.to_pylist()}")
    return Result(seconds)
