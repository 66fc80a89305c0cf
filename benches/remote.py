"""A first epoch from an object store: its speed, and the requests and bytes that it takes."""

import dataclasses
import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import CACHE, CORES, cache, isolate, loaders, remote_loaders, stores
from .corpus import Corpus
from .results import Comparison, Result
from .slow_store import SlowStore

_DELAY_SECONDS = 0.03
_BATCH_SIZE = 128
_TARGET, _LINK_TARGET, _MOST_BYTES = 2.0, 0.9, 1.2
_BLOCKS = "ferrosql-blocks"


@dataclass
class Traffic:
    requests: int
    bytes: int
    # Of the needed bytes: the blobs with their tar headers and padding.
    ratio: float
    # Of a capped link, during the whole epoch. Bytes beyond the needed ones do not count.
    link_share: float | None
    server_cpu_seconds: float


@dataclass
class RemoteComparison(Comparison):
    traffic: dict[str, Traffic] = field(default_factory=dict)

    @property
    def met(self) -> bool | None:
        ours = self.traffic.get("ferrosql")
        if ours is None or self.broken:
            return super().met
        return ours.ratio <= _MOST_BYTES and ((ours.link_share or 0) >= _LINK_TARGET or super().met)


def compare(
    title: str, task: loaders.Task, folder: Path, batches: float, links: Sequence[float | None], names: Sequence[str]
) -> Iterator[RemoteComparison]:
    """For each link, in bytes a second, one comparison per shuffle of ours. `batches` is the epoch's size."""
    # Whole batches for each of WebDataset's shards.
    rows = 2 * CORES * math.ceil(batches / (2 * CORES)) * _BATCH_SIZE
    corpus = Corpus(folder, rows, "png" if task == "decode" else "jpg")
    needed = sum(512 + len(row.image) + -len(row.image) % 512 for row in corpus)
    for link in links:
        heading = f"{title}, 30 ms" + (f", {link / 1e6:g} MB/s" if link else "")
        results, traffic = {}, {}
        for name, contender in remote_loaders.CONTENDERS.items():
            if name in names and task in contender.tasks:
                results[name], moved = _run(name, corpus, task, link, needed)
                traffic |= {name: moved} if moved else {}
                outcome = results[name].error or f"{results[name].value:,.0f} samples/s"
                print(f"{heading}: {name} {outcome}", file=sys.stderr)
        # Each of our shuffles is set against the peers, and not against the other.
        blocks, blocks_traffic = results.pop(_BLOCKS, None), traffic.pop(_BLOCKS, None)
        size = f"({rows:,} rows, {needed / 1e6:,.0f} MB)"
        uniform = RemoteComparison(f"{heading} {size}", "samples/s", _TARGET, results, traffic=traffic)
        yield uniform
        if blocks:
            yield dataclasses.replace(
                uniform,
                title=f'{heading}, shuffle="blocks"',
                results=results | {"ferrosql": blocks},
                traffic={"ferrosql": blocks_traffic} if blocks_traffic else {},
            )


def _run(
    name: str, corpus: Corpus, task: loaders.Task, link: float | None, needed: int
) -> tuple[Result, Traffic | None]:
    copy = (corpus, remote_loaders.CONTENDERS[name].store)
    if not stores.location(*copy).exists() and (built := isolate.call(stores.build, *copy)).error:
        return built, None
    cache.warm(stores.location(*copy))
    with SlowStore(CACHE, _DELAY_SECONDS, link) as server:
        job = remote_loaders.Job(stores.location(*copy), task, corpus.rows, _BATCH_SIZE, endpoint=server.url)
        before = time.process_time()
        result = isolate.call(remote_loaders.measure, name, job)
        cpu_seconds = time.process_time() - before
    if result.value is None:
        return result, None
    share = link and min(server.bytes, needed) / (corpus.rows / result.value) / link
    return result, Traffic(server.requests, server.bytes, server.bytes / needed, share, cpu_seconds)
