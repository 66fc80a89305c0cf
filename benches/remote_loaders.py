"""The contenders that load from an object store, and how their first epoch is timed."""

import importlib
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from . import CACHE, CORES, loaders
from .loaders import Batch
from .results import Result

# The rows among which the peers that stream shuffle. It is WebDataset's usual figure.
_WINDOW = 1000


@dataclass(frozen=True, kw_only=True)
class Job(loaders.Job):
    endpoint: str

    @property
    def key(self) -> str:
        return self.store.relative_to(CACHE).as_posix()

    @property
    def url(self) -> str:
        return f"s3://{self.key}"


def _ferrosql(job: Job, cache: str, shuffle: bool | str) -> Iterable[Batch]:
    import ferrosql as fs

    image = fs.Image(job.side, crop="random", flip=True) if job.task == "crop" else fs.Image()
    query = fs.Session(cache_dir=cache).sql(f"SELECT image, label FROM '{job.url}'")
    loader = fs.Loader(query, batch_size=job.batch_size, shuffle=shuffle, decode={"image": image})
    return ((batch["image"], batch["label"]) for batch in loader)


def _data_loader(job: Job, dataset: Any, kind: Any = None, workers: int = CORES, **options: Any) -> Iterable[Batch]:
    from torch.utils.data import DataLoader

    from .torch_glue import loader_options

    options = loader_options(job.task, job.side, job.batch_size) | {"num_workers": workers} | options
    return (kind or DataLoader)(dataset, **options)


def _webdataset(job: Job, _: str) -> Iterable[Batch]:
    import webdataset

    # Over plain HTTP: its way to S3 is a pipe from the AWS command, which is slower.
    shards = [f"{job.endpoint}/{job.key}/{path.name}" for path in sorted(job.store.glob("*.tar"))]
    return _data_loader(job, webdataset.WebDataset(shards, shardshuffle=len(shards)).shuffle(_WINDOW))


def _lance(job: Job, _: str) -> Iterable[Batch]:
    # `take` waits for the store, so more workers than cores keep the cores busy.
    return _data_loader(job, loaders.LanceRows(job.url, job.rows), workers=2 * CORES, shuffle=True)


def _lance_scan(job: Job, _: str) -> Iterable[Batch]:
    """Each worker scans its share of the rows, through a shuffle window: the order that WebDataset gives."""
    import lance
    from torch.utils.data import IterableDataset, get_worker_info

    class Share(IterableDataset):
        def __iter__(self) -> Iterator[dict[str, Any]]:
            share, window = job.rows // CORES, []
            rows = {"offset": get_worker_info().id * share, "limit": share}
            size = job.batch_size if job.task == "crop" else 32 * job.batch_size
            for batch in lance.dataset(job.url).to_batches(["image", "label"], batch_size=size, **rows):
                window += batch.to_pylist()
                random.shuffle(window)
                while len(window) > _WINDOW:
                    yield window.pop()
            yield from window

    return _data_loader(job, Share())


def _mosaic(job: Job, cache: str) -> Iterable[Batch]:
    from streaming import StreamingDataset

    # By default it downloads only eight batches ahead, and so waits at each new shard.
    options = {"shuffle": True, "batch_size": job.batch_size, "predownload": job.rows}
    dataset = StreamingDataset(remote=job.url, local=cache, **options)
    # The workers would inherit the connection that fetched the index, and wait a minute for each other's replies.
    dataset.streams[0]._downloader.clean_up()
    return _data_loader(job, dataset)


def _litdata(job: Job, cache: str) -> Iterable[Batch]:
    from litdata import StreamingDataLoader, StreamingDataset
    from litdata.streaming import downloader

    # It has no option that lets its fast client use plain HTTP.
    downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True
    dataset = StreamingDataset(job.url, cache_dir=cache, shuffle=True, max_pre_download=8)
    return _data_loader(job, dataset, StreamingDataLoader)


class Contender(NamedTuple):
    open: Callable[[Job, str], Iterable[Batch]]
    store: str
    # Imported before the clock starts.
    modules: tuple[str, ...]
    tasks: tuple[loaders.Task, ...] = ("crop", "decode")


_GLUE = f"{__package__}.torch_glue"
CONTENDERS = {
    "ferrosql": Contender(partial(_ferrosql, shuffle=True), "ferroload", ("torch", "ferrosql.loader")),
    "ferrosql-blocks": Contender(partial(_ferrosql, shuffle="blocks"), "ferroload", ("torch", "ferrosql.loader")),
    "webdataset": Contender(_webdataset, "webdataset", (_GLUE, "webdataset")),
    # A request for each small row takes many times as long as the scan.
    "lance": Contender(_lance, "lance", (_GLUE, "lance"), ("crop",)),
    "lance-scan": Contender(_lance_scan, "lance", (_GLUE, "lance")),
    "mosaic": Contender(_mosaic, "mosaic", (_GLUE, "streaming", "boto3")),
    "litdata": Contender(_litdata, "litdata", (_GLUE, "litdata", "boto3", "obstore")),
}


def _use_only(endpoint: str) -> None:
    """Replaces the user's credentials and proxies, so that every request goes to the endpoint."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "FERROSQL_CACHE_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ |= dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT", "S3_ENDPOINT_URL"), endpoint)
    os.environ |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy")
    os.environ |= dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), "us-east-1")
    os.environ |= dict.fromkeys(("AWS_ALLOW_HTTP", "AWS_EC2_METADATA_DISABLED"), "true")
    os.environ |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)
    os.environ["LANCE_IO_THREADS"] = "128"


def measure(name: str, job: Job) -> Result:
    """Samples a second, from opening the dataset with an empty cache to the last batch of its first epoch."""
    contender = CONTENDERS[name]
    _use_only(job.endpoint)
    for module in contender.modules:
        importlib.import_module(module)
    with tempfile.TemporaryDirectory(prefix="remote-", dir=CACHE, ignore_cleanup_errors=True) as cache:
        rows, start = 0, time.perf_counter()
        for pixels, labels in contender.open(job, cache):
            loaders.check(job, pixels, len(labels))
            rows, seconds = rows + len(labels), time.perf_counter() - start
    if rows != job.rows:
        raise ValueError(f"an epoch gave {rows} rows, not {job.rows}")
    return Result(rows / seconds, samples=[rows / seconds])
