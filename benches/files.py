"""A text corpus in JSONL, Parquet and CSV, read into Python objects and into Arrow."""

import functools
import itertools
import json
import random
import string
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

from . import CORES, cache, stores
from .results import Result

FORMATS = {"jsonl": "JSONL", "parquet": "Parquet", "csv": "CSV"}
_BATCH_ROWS = 1024
# Its default of a million rows is slower.
_DUCKDB_BATCH_ROWS = 8192


def corpus(rows: int) -> Path:
    """Rows of 500 bytes of JSON. The words follow Zipf's law, each text has a line break, and some are not ASCII."""

    def fill(out: Path) -> None:
        rng = random.Random(0)
        words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(20_000)]
        words[2000::400] = ["café"] * len(words[2000::400])
        weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
        with open(out / "corpus.jsonl", "w") as file:
            for row in range(rows):
                chosen = rng.choices(words, cum_weights=weights, k=rng.randint(40, 96))
                text = f"{' '.join(chosen[:8])}.\n{' '.join(chosen[8:])}"
                record = {"id": row, "text": text, "source": rng.choice(words[:9]), "score": round(rng.random(), 4)}
                file.write(json.dumps(record) + "\n")
        table = pyarrow.json.read_json(out / "corpus.jsonl")
        pq.write_table(table, out / "corpus.parquet", row_group_size=65_536)
        pyarrow.csv.write_csv(table, out / "corpus.csv")

    return cache.build(cache.location("text", rows), fill)


def _ferrosql(path: Path):
    import ferrosql as fs

    return fs.sql(f"FROM {stores.quoted(path)}")


@functools.cache
def _connection():
    import duckdb

    return duckdb.connect(config={"threads": CORES, "autoinstall_known_extensions": False})


def _pyarrow_batches(path: Path) -> Iterator[pa.RecordBatch]:
    if path.suffix == ".parquet":
        return pq.ParquetFile(path).iter_batches(_BATCH_ROWS)
    if path.suffix == ".csv":
        return pyarrow.csv.open_csv(path, parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True))
    return pyarrow.json.open_json(path)


def _pyarrow_table(path: Path) -> pa.Table:
    if path.suffix == ".csv":
        return pyarrow.csv.read_csv(path, parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True))
    return pq.read_table(path) if path.suffix == ".parquet" else pyarrow.json.read_json(path)


def _axolotl_ids(path: Path) -> Iterator[int]:
    """It gives a list for each column, and builds no dict for a row."""
    from fast_axolotl import streaming_dataset_reader

    batches = streaming_dataset_reader(str(path), path.suffix[1:], _BATCH_ROWS, CORES)
    return itertools.chain.from_iterable(batch["id"] for batch in batches)


def _duckdb_rows(path: Path) -> Iterator[tuple]:
    result = _connection().execute(f"FROM {stores.quoted(path)}")
    return itertools.chain.from_iterable(iter(lambda: result.fetchmany(_BATCH_ROWS), []))


def _hf_rows(path: Path) -> Iterator[int]:
    """It must be read to its end: a Parquet stream that is left keeps the interpreter from exiting."""
    import datasets

    kind = path.suffix[1:].replace("jsonl", "json")
    rows = datasets.load_dataset(kind, data_files=str(path), split="train", streaming=True)
    return itertools.chain.from_iterable(batch["id"] for batch in rows.iter(_BATCH_ROWS))


# Each turns every value into a Python object, and gives one item for each row.
TO_PYTHON: dict[str, Callable[[Path], Iterator[object]]] = {
    "ferrosql": lambda path: _ferrosql(path).rows(),
    "fast-axolotl": _axolotl_ids,
    "pyarrow": lambda path: itertools.chain.from_iterable(batch.to_pydict()["id"] for batch in _pyarrow_batches(path)),
    "hf-datasets": _hf_rows,
    "duckdb": _duckdb_rows,
}
TO_ARROW: dict[str, Callable[[Path], pa.Table]] = {
    "ferrosql": lambda path: _ferrosql(path).to_arrow(),
    "pyarrow": _pyarrow_table,
    "duckdb": lambda path: _connection().sql(f"FROM {stores.quoted(path)}").to_arrow_table(_DUCKDB_BATCH_ROWS),
}
CONTENDERS = TO_PYTHON


def _best(read: Callable[[], int], expected: int, repeats: int) -> Result:
    """From the path to the last row, in the best of `repeats` rounds after one that warms the page cache."""
    rates = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        count = read()
        rates.append(count / (time.perf_counter() - start))
        if count != expected:
            return Result(error=f"it gave {count:,} rows of {expected:,}")
    return Result(max(rates[1:]), samples=rates[1:])


def to_python(name: str, path: Path, rows: int, repeats: int) -> Result:
    def read() -> int:
        count = 0
        for _ in TO_PYTHON[name](path):
            count += 1
        return count

    return _best(read, rows, repeats)


def to_arrow(name: str, path: Path, rows: int, repeats: int) -> Result:
    import pyarrow.compute as pc

    result = _best(lambda: TO_ARROW[name](path).num_rows, rows, repeats)
    table = TO_ARROW[name](path)
    result.checksum = f"{pc.sum(table['id'])} and {pc.sum(pc.binary_length(table['text']))} bytes of text"
    return result
