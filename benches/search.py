"""Exact search over embeddings, beside Lance's flat search; and clustering hashes."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from . import cache, isolate, stores
from .queries import VARIANTS
from .results import Comparison, Result

Search = Callable[[np.ndarray], pa.Table]

_ROWS = 1_000_000
_DIMENSIONS = 384
_BATCH_ROWS = 16_384
_NEAREST = 10
_LABELS = 100
# The labels below this bound are searched.
_SEARCHES = {"search": _LABELS, "search-50": 50, "search-10": 10, "search-1": 1}
WORKLOADS = [*_SEARCHES, "duplicates"]


def _batches(rows: int) -> pa.RecordBatchReader:
    schema = pa.schema({"image": pa.binary(), "label": pa.int64(), "embedding": pa.list_(pa.float32(), _DIMENSIONS)})
    rng = np.random.default_rng(0)

    def batch(ids: range) -> pa.RecordBatch:
        numbers = pa.array(rng.standard_normal(len(ids) * _DIMENSIONS, np.float32))
        vectors = pa.FixedSizeListArray.from_arrays(numbers, _DIMENSIONS)
        return pa.record_batch([[b"%d" % i for i in ids], rng.integers(0, _LABELS, len(ids)), vectors], schema=schema)

    pieces = (range(start, min(rows, start + _BATCH_ROWS)) for start in range(0, rows, _BATCH_ROWS))
    return pa.RecordBatchReader.from_batches(schema, map(batch, pieces))


def _write_ferrosql(rows: int, out: Path) -> None:
    import ferrosql as fs

    def without_vectors() -> Iterator[pa.RecordBatch]:
        return (batch.drop_columns("embedding") for batch in _batches(rows))

    fs.write(pa.Table.from_batches(without_vectors()), out)
    vectors = (batch["embedding"] for batch in _batches(rows))
    fs.add_layer(
        out, "model", lambda _: {"embedding": next(vectors)}, columns=[], batch_size=_BATCH_ROWS, output="numpy"
    )


def _write_lance(rows: int, out: Path) -> None:
    import lance

    lance.write_dataset(_batches(rows), str(out))


def _build(write: Callable[[int, Path], None], rows: int, store: Path) -> None:
    cache.build(store, lambda out: write(rows, out))


def _sql(store: Path, bound: int) -> str:
    where = f"WHERE label < {bound}" if bound < _LABELS else ""
    table = f"read_ferroload({stores.quoted(store)})"
    return f"SELECT image FROM {table} {where} ORDER BY cosine_distance(embedding, $q) LIMIT {_NEAREST}"


def _ferrosql(store: Path, bound: int) -> Search:
    import ferrosql as fs

    session = fs.Session()
    return lambda vector: session.sql(_sql(store, bound), {"q": vector}).to_arrow()


def _ferrosql_duckdb(store: Path, bound: int) -> Search:
    import ferrosql.duckdb

    connection = ferrosql.duckdb.connect(config={"autoinstall_known_extensions": False})
    return lambda vector: connection.execute(_sql(store, bound), {"q": vector}).to_arrow_table()


def _ferrosql_datafusion(store: Path, bound: int) -> Search:
    import datafusion

    import ferrosql.datafusion

    context = ferrosql.datafusion.register(datafusion.SessionContext())
    return lambda vector: context.sql(_sql(store, bound), param_values={"q": pa.scalar(vector)}).to_arrow_table()


def _lance(store: Path, bound: int) -> Search:
    import lance

    dataset = lance.dataset(str(store))
    where = {"filter": f"label < {bound}", "prefilter": True} if bound < _LABELS else {}

    def search(vector: np.ndarray) -> pa.Table:
        nearest = {"column": "embedding", "q": vector, "k": _NEAREST, "metric": "cosine", "use_index": False}
        return dataset.to_table(["image", "_distance"], nearest=nearest, **where)

    return search


CONTENDERS = {
    "ferrosql": (_ferrosql, _write_ferrosql),
    "ferrosql-duckdb": (_ferrosql_duckdb, _write_ferrosql),
    "ferrosql-datafusion": (_ferrosql_datafusion, _write_ferrosql),
    "lance": (_lance, _write_lance),
}


def _measure_search(name: str, store: Path, bound: int, repeats: int) -> Result:
    """`samples` has the milliseconds of a fresh process's first query, and then of others, each for a new vector."""
    # pyarrow imports pandas when it first converts a Python value, which is no part of a search.
    pa.array([0])
    cache.warm(store)
    search, times, found = CONTENDERS[name][0](store, bound), [], []
    for vector in np.random.default_rng(1).standard_normal((2 + repeats, _DIMENSIONS), np.float32):
        start = time.perf_counter()
        table = search(vector)
        times.append((time.perf_counter() - start) * 1000)
        found.append(b" ".join(table["image"].to_pylist()).decode())
    return Result(min(times[1:]), samples=times, checksum=found[0])


def _searches(bound: int, rows: int, contenders: Sequence[str], repeats: int) -> Iterator[Comparison]:
    title = f"The {_NEAREST} nearest of {rows:,} vectors of {_DIMENSIONS} floats"
    title += f", among {bound / _LABELS:.0%} of them" if bound < _LABELS else ""
    results = {}
    for name, (_, write) in CONTENDERS.items():
        if name in contenders:
            store = cache.location("vectors", write.__name__, rows)
            built = Result() if store.exists() else isolate.call(_build, write, rows, store)
            results[name] = built if built.error else isolate.call(_measure_search, name, store, bound, repeats)
            print(f"{title}: {name} {results[name].error or np.round(results[name].samples)}", file=sys.stderr)
    firsts = {name: of if of.error else Result(of.samples[0], checksum=of.checksum) for name, of in results.items()}
    for when, timed in (("", results), (", first query", firsts)):
        peers = {name: result for name, result in timed.items() if not name.startswith("ferrosql")}
        for name in (name for name in timed if name not in peers):
            engine = f", {VARIANTS[name]}" if name in VARIANTS else ""
            yield Comparison(f"{title}{engine}{when}", "ms", 1.0, {"ferrosql": timed[name]} | peers)


def _uniform(rng: np.random.Generator, rows: int) -> np.ndarray:
    return rng.integers(0, 2**64, rows, np.uint64)


def _skewed(rng: np.random.Generator, rows: int) -> np.ndarray:
    """Like perceptual hashes: signs of correlated, biased numbers. A tenth are equal, and a fifth near another."""
    mixing = np.eye(64) + rng.standard_normal((64, 64)) / 8
    numbers = rng.standard_normal((rows, 64), np.float32) @ mixing.astype(np.float32) + rng.standard_normal(64) / 3
    numbers[:, 0] = 100
    copies = rng.choice(rows, rows // 5)
    numbers[: rows // 5] = numbers[copies] + rng.standard_normal((rows // 5, 64), np.float32) / 5
    hashes = np.packbits(numbers > np.median(numbers, axis=1, keepdims=True), axis=1).view(np.uint64).ravel()
    hashes[-(rows // 10) :] = 0
    return rng.permutation(hashes)


def _measure_duplicates(make: Callable[[np.random.Generator, int], np.ndarray], rows: int, distance: int) -> Result:
    import ferrosql as fs

    table = pa.table({"hash": make(np.random.default_rng(0), rows)})
    start = time.perf_counter()
    fs.near_duplicates(table, "hash", max_distance=distance).to_arrow()
    return Result(time.perf_counter() - start)


def compare(workload: str, contenders: Sequence[str], scale: float, repeats: int) -> Iterator[Comparison]:
    rows = max(3000, round(_ROWS * scale))
    if workload in _SEARCHES:
        yield from _searches(_SEARCHES[workload], rows, contenders, repeats)
    elif "ferrosql" in contenders:
        for kind, make, distance in (("uniform", _uniform, 4), ("uniform", _uniform, 10), ("skewed", _skewed, 10)):
            result = isolate.call(_measure_duplicates, make, rows, distance)
            yield Comparison(f"Clustering {rows:,} {kind} hashes within {distance} bits", "s", 5, {"ferrosql": result})
