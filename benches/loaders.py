"""The loader contenders, each in the fastest configuration known for it, and how they are timed."""

import itertools
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from . import CORES, stores
from .agreement import Contents
from .results import Result

Task = Literal["crop", "pixels", "whole", "decode", "bytes"]
Batch = tuple[Any, Any]  # Images and labels.
Epoch = Callable[[], Iterable[Batch]]

# Time allowed per interval. A contender that needs more gets fewer intervals: it is too slow for noise to matter.
_ENOUGH_SECONDS = 2.5


@dataclass(frozen=True)
class Job:
    store: Path
    task: Task
    rows: int
    batch_size: int
    threads: int | None = None
    # Each epoch is a new loader's first, which knows nothing of any photo.
    is_first_epoch: bool = False

    @property
    def side(self) -> int:
        return 32 if self.task == "decode" else 224


def open_ferrosql(job: Job) -> Epoch:
    import ferrosql as fs

    crop = {"image": fs.Image(job.side, crop="random", flip=True)}
    decode = {
        "crop": crop,
        "pixels": crop,
        "whole": {"image": fs.Image(job.side)},
        "decode": {"image": fs.Image()},
        "bytes": None,
    }[job.task]
    query = f"SELECT image, label FROM {stores.quoted(job.store)}"
    options: dict[str, Any] = {"shuffle": True, "decode": decode, "threads": job.threads}
    fresh = (fs.Loader(query, job.batch_size, seed=seed, **options) for seed in itertools.count())
    loaders = fresh if job.is_first_epoch else itertools.repeat(next(fresh))
    return lambda: ((batch["image"], batch["label"]) for batch in next(loaders))


def _ferroload(job: Job) -> Epoch:
    import ferroload

    if job.task == "bytes":
        dataset = ferroload.Dataset.open(str(job.store)).reader

        def read() -> Iterator[Batch]:
            for ids in np.random.default_rng().permutation(job.rows).reshape(-1, job.batch_size).tolist():
                yield dataset.read_many(ids, "image"), dataset.meta_batch(ids, ["label"])["label"]

        return read

    size = (job.side, job.side)
    loader = ferroload.make_loader(
        str(job.store), job.batch_size, images=["image"], meta=["label"], resize=size, out="torch", shuffle=True
    )
    numbers = itertools.count()

    def decode() -> Iterator[Batch]:
        loader.set_epoch(next(numbers))
        return ((batch["image"], batch["label"]) for batch in loader)

    return decode


def _data_loader(job: Job, dataset: Any, kind: Any = None, **options: Any) -> Epoch:
    from torch.utils.data import DataLoader

    from .torch_glue import loader_options

    loader = (kind or DataLoader)(dataset, **loader_options(job.task, job.side, job.batch_size), **options)
    return lambda: loader


def _webdataset(job: Job) -> Epoch:
    import webdataset

    shards = [str(path) for path in sorted(job.store.glob("*.tar"))]
    return _data_loader(job, webdataset.WebDataset(shards, shardshuffle=len(shards)).shuffle(1000))


def _huggingface(job: Job) -> Epoch:
    import datasets

    return _data_loader(job, datasets.load_from_disk(str(job.store)), shuffle=True)


class LanceRows:
    def __init__(self, uri: str, rows: int) -> None:
        self._uri, self._rows = uri, rows
        self._dataset: Any = None

    def __len__(self) -> int:
        return self._rows

    def __getitems__(self, ids: list[int]) -> list[dict[str, Any]]:
        if self._dataset is None:  # Lance does not survive a fork, so each worker opens its own.
            import lance

            self._dataset = lance.dataset(self._uri)
        return self._dataset.take(ids, columns=["image", "label"]).to_pylist()


def _lance(job: Job) -> Epoch:
    return _data_loader(job, LanceRows(str(job.store), job.rows), shuffle=True)


def _mosaic(job: Job) -> Epoch:
    from streaming import StreamingDataset

    return _data_loader(job, StreamingDataset(local=str(job.store), shuffle=True, batch_size=job.batch_size))


def _litdata(job: Job) -> Epoch:
    from litdata import StreamingDataLoader, StreamingDataset

    return _data_loader(job, StreamingDataset(str(job.store), shuffle=True), StreamingDataLoader)


def _daft(job: Job) -> Epoch:
    import daft

    image = daft.functions.decode_image(daft.col("image"), mode="RGB")
    if job.task == "whole":
        image = daft.functions.resize(image, job.side, job.side)

    def epoch() -> Iterator[Batch]:
        frame = daft.read_parquet(str(job.store / "rows.parquet")).select(image.alias("image"), "label")
        return ((part, range(len(part))) for part in frame.iter_partitions())

    return epoch


def _dali(job: Job) -> Epoch:
    from nvidia.dali import Pipeline, fn, types

    paths, labels = zip(*stores.list_files(job.store), strict=True)
    pipeline = Pipeline(batch_size=job.batch_size, num_threads=CORES, device_id=None)
    with pipeline:
        blob, label = fn.readers.file(files=list(paths), labels=list(labels), random_shuffle=True)
        if job.task == "crop":  # Decodes only the crop.
            image = fn.decoders.image_random_crop(blob, output_type=types.RGB, random_area=[0.08, 1.0])
        else:
            image = fn.decoders.image(blob, output_type=types.RGB)
        if job.task != "decode":
            image = fn.resize(image, size=[job.side, job.side], interp_type=types.INTERP_LINEAR)
        if job.task == "crop":
            image = fn.flip(image, horizontal=fn.random.coin_flip())
        pipeline.set_outputs(image, label)

    def epoch() -> Iterator[Batch]:
        for _ in range(job.rows // job.batch_size):
            pixels, classes = pipeline.run()
            yield np.asarray(pixels.as_tensor()), np.asarray(classes.as_tensor())

    return epoch


def _spdl(job: Job) -> Epoch:
    import torch
    from spdl.pipeline import PipelineBuilder

    from .torch_glue import collator

    # SPDL's threads with torchvision's decoders: its own, from FFmpeg, are slower on still images.
    torch.set_num_threads(1)
    collate = collator(job.task, job.side)
    files = [(Path(path), label) for path, label in stores.list_files(job.store)]

    def load(chunk: list[tuple[Path, int]]) -> Batch:
        return collate({"image": path.read_bytes(), "label": label} for path, label in chunk)

    def epoch() -> Iterator[Batch]:
        builder = PipelineBuilder().add_source(random.sample(files, len(files))).aggregate(job.batch_size)
        pipeline = builder.pipe(load, concurrency=CORES).add_sink(3).build(num_threads=CORES)
        with pipeline.auto_stop():
            yield from pipeline.get_iterator()

    return epoch


class Contender(NamedTuple):
    open: Callable[[Job], Epoch]
    store: str
    tasks: tuple[Task, ...] = ("crop", "pixels", "whole", "decode", "bytes")
    # Why its rate is not comparable, if it does less work than the others.
    caveat: str | None = None


CONTENDERS = {
    "ferrosql": Contender(open_ferrosql, "ferroload"),
    "ferroload": Contender(_ferroload, "ferroload", ("whole", "decode", "bytes")),
    "webdataset": Contender(_webdataset, "webdataset"),
    "huggingface": Contender(_huggingface, "huggingface"),
    "lance": Contender(_lance, "lance"),
    "mosaic": Contender(_mosaic, "mosaic"),
    "litdata": Contender(_litdata, "litdata"),
    "daft": Contender(_daft, "parquet", ("whole", "decode"), "reads in stored order and builds no tensors"),
    "dali": Contender(_dali, "files", ("crop", "whole", "decode")),
    "spdl": Contender(_spdl, "files", ("crop", "pixels", "whole", "decode")),
}


def measure(name: str, job: Job, seconds: float, repeats: int) -> Result:
    contender, contents = CONTENDERS[name], Contents(job.task)

    def check_batch(pixels: Any, labels: Any) -> None:
        check(job, pixels, len(labels))
        contents.add(pixels, labels)

    result = time_epochs(contender.open(job), job.rows, None if contender.caveat else check_batch, seconds, repeats)
    if contender.caveat:
        result.caveat = contender.caveat
    else:
        contents.describe(result)
    return result


def time_epochs(
    epoch: Epoch, expected_rows: int, check_batch: Callable[[Any, Any], None] | None, seconds: float, repeats: int
) -> Result:
    """Samples a second in the best of `repeats` intervals, each of whole epochs and at least `seconds` long.

    Warm-up and intervals follow each other without a pause, and batches are taken as soon as they exist. So a
    contender that prefetches has no idle time in which to fill its queue.
    """

    def drain(checked: bool = False) -> None:
        rows = 0
        for pixels, labels in epoch():
            if checked and check_batch:
                check_batch(pixels, labels)
            rows += len(labels)
        if rows != expected_rows:
            raise ValueError(f"an epoch gave {rows} rows, not {expected_rows}")

    drain(checked=True)
    rates: list[float] = []
    first = start = time.perf_counter()
    while len(rates) < repeats and start - first < _ENOUGH_SECONDS * repeats:
        rows, end = 0, start
        while end - start < seconds:
            drain()
            rows, end = rows + expected_rows, time.perf_counter()
        rates.append(rows / (end - start))
        start = end
    return Result(max(rates), samples=rates)


def measure_beside_python(name: str, job: Job, seconds: float, repeats: int) -> Result:
    """As `measure`, while another thread runs Python all the time, and so gives up the GIL only every 5 ms."""

    def spin() -> None:
        while True:
            pass

    epoch = CONTENDERS[name].open(job)
    threading.Thread(target=spin, daemon=True).start()
    return time_epochs(epoch, job.rows, None, seconds, repeats)


def check(job: Job, pixels: Any, rows: int) -> None:
    if job.task == "bytes":
        if len(pixels) != rows or not all(len(blob) for blob in pixels):
            raise ValueError("a batch lacks some images")
        return
    shapes = [(rows, 3, job.side, job.side), (rows, job.side, job.side, 3)]
    if tuple(pixels.shape) not in shapes or not str(pixels.dtype).endswith("uint8"):
        raise ValueError(f"a batch is {pixels.dtype} {tuple(pixels.shape)}, not uint8 {shapes[0]}")
