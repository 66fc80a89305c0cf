"""The query contenders, and how they are timed. Each opens its data before the clock starts and returns Arrow."""

import hashlib
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from . import stores
from .corpus import LABELS
from .results import Result

Run = Callable[[], pa.Table]

_TOP = 100
_SETTLING_SECONDS = 3.1
# Labels are uniform, so these bounds select 0.1% and 5% of the rows.
_LABEL_BELOW = {"blobs-0.1": LABELS // 1000, "blobs-5": LABELS // 20}
_FILTERS = tuple(_LABEL_BELOW)
_BLOBS = (*_FILTERS, "top-100")
_GROUP_BY = "SELECT label, count(*) AS n, avg(score) AS mean FROM {} GROUP BY label"
SQL = {
    **{name: f"SELECT image FROM {{}} WHERE label < {bound}" for name, bound in _LABEL_BELOW.items()},
    "top-100": f"SELECT image FROM {{}} ORDER BY score DESC LIMIT {_TOP}",
    "group-by": _GROUP_BY,
    "layers-unused": _GROUP_BY,
    "layers-used": _GROUP_BY.replace("score", "extra0"),
}


def _ferrosql(store: Path, query: str) -> Run:
    import ferrosql as fs

    text = SQL[query].format(stores.quoted(store))
    return lambda: fs.sql(text).to_arrow()


def _ferrosql_uncached(store: Path, query: str) -> Run:
    """Opens and decodes the index anew each time: a file that has been touched is not taken from the cache."""
    parts, run = list(store.glob("index/*.parquet")), _ferrosql(store, query)

    def touch_and_run() -> pa.Table:
        for part in parts:
            part.touch()
        return run()

    return touch_and_run


def _ferrosql_datafusion(store: Path, query: str) -> Run:
    import datafusion

    import ferrosql.datafusion

    context = ferrosql.datafusion.register(datafusion.SessionContext())
    context.register_table("rows", ferrosql.datafusion.table(store))
    return lambda: context.sql(SQL[query].format("rows")).to_arrow_table()


def _ferrosql_duckdb(store: Path, query: str) -> Run:
    import ferrosql.duckdb

    return _in_duckdb(ferrosql.duckdb.connect, stores.quoted(store), query)


def _duckdb(files: Path, query: str) -> Run:
    import duckdb

    return _in_duckdb(duckdb.connect, f"read_parquet({stores.quoted(files)})", query)


def _duckdb_index(store: Path, query: str) -> Run:
    import duckdb

    table = f"read_parquet({stores.quoted(store / 'index/part-*.parquet')})"
    if query == "layers-used":
        layers = json.loads((store / "manifest.json").read_text())["layers"]
        files = ", ".join(stores.quoted(store / layer["index"]) for layer in layers if layer["name"] == "extra0")
        table += f" LEFT JOIN read_parquet([{files}]) USING (sample_id)"
    return _in_duckdb(duckdb.connect, table, query)


def _in_duckdb(connect: Callable[..., Any], table: str, query: str) -> Run:
    connection = connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET parquet_metadata_cache = true").fetchall()
    text = SQL[query].format(table)
    # A relation is planned twice, but spares a large result one copy.
    run = connection.sql if query == "blobs-5" else connection.execute
    return lambda: run(text).to_arrow_table()


def _lance(store: Path, query: str) -> Run:
    import lance

    dataset = lance.dataset(str(store))
    return lambda: dataset.to_table(["image"], filter=f"label < {_LABEL_BELOW[query]}", late_materialization=True)


def _lance_numpy(store: Path, query: str) -> Run:
    """Picks the rows in NumPy: Lance's own ORDER BY would read every image."""
    import lance

    dataset = lance.dataset(str(store))

    def column(name: str) -> np.ndarray:
        return dataset.to_table([name], batch_size=1 << 17)[name].to_numpy()

    def run() -> pa.Table:
        ids = _top(column("score")) if query == "top-100" else np.flatnonzero(column("label") < _LABEL_BELOW[query])
        return dataset.take(ids, columns=["image"])

    return run


def _ferroload(store: Path, query: str) -> Run:
    import ferroload

    dataset = ferroload.Dataset.open(str(store)).reader
    everything = list(range(len(dataset)))

    def run() -> pa.Table:
        if query == "top-100":
            ids = _top(dataset.meta_batch(everything, ["score"])["score"]).tolist()
        else:
            ids = dataset.subset(f"label < {_LABEL_BELOW[query]}")
        # The blobs come back to back in one buffer, which Arrow can take without a copy.
        data, spans = dataset.read_batch(ids, "image")
        offsets = np.array([start for start, _ in spans] + [len(data)], np.int64)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        return pa.table({"image": pa.Array.from_buffers(pa.large_binary(), len(ids), buffers)})

    return run


def _top(scores: np.ndarray) -> np.ndarray:
    ids = np.argpartition(scores, -_TOP)[-_TOP:]
    return ids[np.argsort(-scores[ids])]


class Contender(NamedTuple):
    open: Callable[[Path, str], Run]
    store: str
    queries: tuple[str, ...]


# Our other ways in, each with the words for its row of the report.
VARIANTS = {
    "ferrosql-uncached": "first query",
    "ferrosql-duckdb": "in DuckDB",
    "ferrosql-datafusion": "in datafusion-python",
}
CONTENDERS = {
    "ferrosql": Contender(_ferrosql, "ferroload", tuple(SQL)),
    "ferrosql-duckdb": Contender(_ferrosql_duckdb, "ferroload", tuple(SQL)),
    "ferrosql-datafusion": Contender(_ferrosql_datafusion, "ferroload", tuple(SQL)),
    "ferroload": Contender(_ferroload, "ferroload", _BLOBS),
    "lance": Contender(_lance, "lance", _FILTERS),
    "lance-numpy": Contender(_lance_numpy, "lance", _BLOBS),
    "duckdb-parquet": Contender(lambda store, query: _duckdb(store / "rows.parquet", query), "parquet", _BLOBS),
    "duckdb-index": Contender(_duckdb_index, "ferroload", ("group-by", "layers-unused", "layers-used")),
    "ferrosql-uncached": Contender(_ferrosql_uncached, "ferroload", tuple(SQL)),
}


def measure(name: str, store: Path, query: str, seconds: float, repeats: int) -> Result:
    """Milliseconds for the best warm run, of at least `repeats` that together take at least `seconds`."""
    # ferrosql caches no file that changed in the last seconds, as the index has after the uncached contender.
    changed = max((part.stat().st_ctime for part in store.glob("index/*.parquet")), default=0)
    time.sleep(max(0, changed + _SETTLING_SECONDS - time.time()))
    run = CONTENDERS[name].open(store, query)
    checksum = _checksum(run(), ordered=query == "top-100")
    times: list[float] = []
    while len(times) < repeats or sum(times) < seconds * 1000:
        start = time.perf_counter()
        table = run()
        times.append((time.perf_counter() - start) * 1000)
        del table  # Frees it outside the next run's time.
    return Result(min(times), samples=times, checksum=checksum)


def _checksum(table: pa.Table, ordered: bool) -> str:
    def digest(row: dict[str, object]) -> bytes:
        # Engines add floats in different orders.
        values = [round(value, 8) if isinstance(value, float) else value for value in row.values()]
        return hashlib.sha256(b"|".join(v if isinstance(v, bytes) else repr(v).encode() for v in values)).digest()

    digests = [digest(row) for row in table.to_pylist()]
    total = hashlib.sha256(b"".join(digests if ordered else sorted(digests)))
    return f"{table.num_rows} rows, {total.hexdigest()[:16]}"
