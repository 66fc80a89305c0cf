"""Random access to tables and tensors in other formats: one row of a Parquet file, and shuffled batches of arrays."""

import hashlib
import itertools
import math
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from . import CACHE, cache, stores
from .results import Result

_BATCH_SIZE = 128
_WORDS_PER_ROW = 80
_CHECKED_ROWS = 20

Get = Callable[[int], dict[str, object]]
Epoch = Callable[[], Iterator[np.ndarray]]


def text_file(rows: int, group_rows: int, compression: str) -> Path:
    """Rows of about 500 bytes, whose words are as unevenly common as a language's. The rest is pyarrow's default."""

    def fill(out: Path) -> None:
        rng = np.random.default_rng(0)
        letters = np.frombuffer(b"abcdefghijklmnopqrstuvwxyz", "S1")
        words = pa.array([b"".join(rng.choice(letters, rng.integers(2, 10))).decode() for _ in range(30_000)])
        schema = pa.schema({"id": pa.int64(), "text": pa.string(), "score": pa.float64()})
        with pq.ParquetWriter(out / "text.parquet", schema, compression=compression) as writer:
            for start in range(0, rows, group_rows):
                count = min(group_rows, rows - start)
                picks = (len(words) ** rng.random(count * _WORDS_PER_ROW, np.float32)).astype(np.int32) - 1
                lists = pa.ListArray.from_arrays(
                    np.arange(count + 1, dtype=np.int32) * _WORDS_PER_ROW, words.take(picks)
                )
                columns = [np.arange(start, start + count), pc.binary_join(lists, " "), rng.random(count)]
                writer.write_table(pa.table(columns, schema), group_rows)

    return cache.build(cache.location("random-text", rows, group_rows, compression), fill) / "text.parquet"


def _ferrosql_row(path: Path) -> Get:
    import ferrosql as fs

    return fs.Dataset(f"FROM {stores.quoted(path)}", output="numpy").__getitem__


def _indexed_parquet_row(path: Path) -> Get:
    from indexed_parquet_dataset import IndexedParquetDataset

    return IndexedParquetDataset.from_folder(str(path.parent)).__getitem__


def _pyarrow_row(path: Path) -> Get:
    file = pq.ParquetFile(path, memory_map=True)
    group_rows = file.metadata.row_group(0).num_rows
    return lambda row: file.read_row_group(row // group_rows).slice(row % group_rows, 1).to_pylist()[0]


def _datasets_row(path: Path) -> Get:
    import datasets

    return datasets.Dataset.from_parquet(str(path), cache_dir=os.environ["FERROSQL_CACHE_DIR"]).__getitem__


ROW_CONTENDERS = {
    "ferrosql": _ferrosql_row,
    "indexed-parquet": _indexed_parquet_row,
    "pyarrow": _pyarrow_row,
    "huggingface": _datasets_row,
}


def _with_empty_cache(measure: Callable[[], Result]) -> Result:
    with tempfile.TemporaryDirectory(prefix="derived-", dir=CACHE) as os.environ["FERROSQL_CACHE_DIR"]:
        return measure()


def _rates(work: Iterator[int], seconds: float, repeats: int) -> list[float]:
    """Of the rounds after one that warms the caches. `work` yields how many rows it has read."""
    rates = []
    for _ in range(1 + repeats):
        start, rows = time.perf_counter(), next(work)
        while time.perf_counter() - start < seconds:
            rows += next(work)
        rates.append(rows / (time.perf_counter() - start))
    return rates[1:]


def random_row(name: str, path: Path, seconds: float, repeats: int) -> Result:
    def measure() -> Result:
        get, rows, rng = ROW_CONTENDERS[name](path), pq.read_metadata(path).num_rows, random.Random(0)
        checked = [sorted(get(rng.randrange(rows)).items()) for _ in range(_CHECKED_ROWS)]
        rates = _rates((bool(get(rng.randrange(rows))) for _ in itertools.count()), seconds, repeats)
        caveat = "reads a converted, uncompressed copy" if name == "huggingface" else None
        return Result(max(rates), rates, hashlib.sha256(repr(checked).encode()).hexdigest(), caveat)

    return _with_empty_cache(measure)


def tensor_files(dtype: str, shape: tuple[int, ...], size: float) -> Path:
    """The same arrays as contiguous HDF5, as LMDB, as Parquet and as Arrow."""
    rows = max(2 * _BATCH_SIZE, int(size / math.prod(shape) / np.dtype(dtype).itemsize))

    def fill(out: Path) -> None:
        import h5py
        import lmdb

        rng = np.random.default_rng(0)
        values = (
            rng.random((rows, *shape), np.float32)
            if dtype == "float32"
            else rng.integers(0, 256, (rows, *shape), dtype)
        )
        with h5py.File(out / "x.h5", "w") as file:
            file["x"] = values
        with (
            lmdb.open(str(out / "lmdb"), map_size=4 * values.nbytes + (1 << 24)) as environment,
            environment.begin(write=True) as write,
        ):
            write.cursor().putmulti(
                ((row.to_bytes(8, "big"), values[row].tobytes()) for row in range(rows)), append=True
            )
        table = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(values)})
        with pa.ipc.new_file(out / "x.arrow", table.schema) as writer:
            writer.write_table(table, 1000)
        pq.write_table(table, out / "x.parquet")

    return cache.build(cache.location("tensors", dtype, shape, rows), fill)


def _loader(source: Callable[..., object]) -> Callable[[Path], Epoch]:
    def start(folder: Path) -> Epoch:
        import ferrosql as fs

        loader = fs.Loader(source(fs, folder), _BATCH_SIZE, shuffle=True, output="numpy")
        return lambda: (batch["x"] for batch in loader)

    return start


def _shuffled(rows: int) -> list[np.ndarray]:
    return np.array_split(np.random.default_rng().permutation(rows), range(_BATCH_SIZE, rows, _BATCH_SIZE))


def _h5py(folder: Path) -> Epoch:
    import h5py

    dataset = h5py.File(folder / "x.h5")["x"]

    def at_once(rows: np.ndarray) -> np.ndarray:
        return dataset[np.sort(rows)]

    def one_by_one(rows: np.ndarray) -> np.ndarray:
        return np.stack([dataset[row] for row in rows.tolist()])

    def seconds(read: Callable[[np.ndarray], np.ndarray]) -> float:
        start = time.perf_counter()
        for rows in _shuffled(len(dataset))[:10]:
            read(rows)
        return time.perf_counter() - start

    # Which is quicker depends on the size of a row.
    quicker = min((at_once, one_by_one) * 2, key=seconds)
    return lambda: map(quicker, _shuffled(len(dataset)))


def _lmdb(folder: Path) -> Epoch:
    import h5py
    import lmdb

    with h5py.File(folder / "x.h5") as file:
        (rows, *shape), dtype = file["x"].shape, file["x"].dtype
    get = lmdb.open(str(folder / "lmdb"), readonly=True, lock=False).begin(buffers=True).get
    keys = [row.to_bytes(8, "big") for row in range(rows)]

    def read(rows: np.ndarray) -> np.ndarray:
        """With one copy, from the map into the batch."""
        return np.frombuffer(bytearray().join([get(keys[row]) for row in rows.tolist()]), dtype).reshape(-1, *shape)

    return lambda: map(read, _shuffled(rows))


TENSOR_CONTENDERS = {
    "ferrosql": _loader(lambda fs, folder: fs.read_hdf5(folder / "x.h5")),
    "ferrosql-arrow": _loader(lambda _, folder: f"FROM {stores.quoted(folder / 'x.arrow')}"),
    "ferrosql-parquet": _loader(lambda _, folder: f"FROM {stores.quoted(folder / 'x.parquet')}"),
    "h5py": _h5py,
    "lmdb": _lmdb,
}
VARIANTS = {"ferrosql-arrow": "from Arrow in place", "ferrosql-parquet": "from Parquet in place"}
CONTENDERS = ROW_CONTENDERS | TENSOR_CONTENDERS


def shuffled_tensors(name: str, folder: Path, seconds: float, repeats: int) -> Result:
    def measure() -> Result:
        epoch = TENSOR_CONTENDERS[name](folder)
        totals = [
            (batch.shape[1:], batch.dtype.name, int(batch.view(np.uint8).sum(dtype=np.uint32))) for batch in epoch()
        ]
        rates = _rates((len(batch) for _ in itertools.count() for batch in epoch()), seconds, repeats)
        return Result(max(rates), rates, f"{totals[0][:2]} {sum(total for *_, total in totals) % 2**32}")

    return _with_empty_cache(measure)
