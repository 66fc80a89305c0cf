"""The workloads of querying, writing and holding datasets, with their sizes and targets."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from . import (
    CACHE,
    images,
    isolate,
    memory,
    queries,
    rows,
    scale,
    search,
    stores,
    sweep,
    writers,
)
from .contest import QUERY_ROWS, Contest, image_size, record
from .corpus import Corpus
from .results import Comparison, Result

_LARGE_WRITE_BYTES = 2e9
_MEMORY_DATASET_BYTES = 10e9
_LONG_ROWS = (1_000_000, 10_000_000, 100_000_000)
_QUERIES = {
    "blobs-0.1": ("Blobs of 0.1%", 2.0),
    "blobs-5": ("Blobs of 5%", 3.0),
    "top-100": ("Blobs of the top 100", 1.0),
    "group-by": ("GROUP BY on the index", 1 / 1.1),
    "layers-unused": ("GROUP BY beside three unused layers", 1 / 1.3),
    "layers-used": ("GROUP BY with a layer's column", 1.0),
}


class DatasetWork(Contest):
    WORKLOADS = (
        *queries.SQL,
        *search.WORKLOADS,
        *scale.WORKLOADS,
        *("row", "write", "first-batch", "memory", "row-memory", "sweep"),
    )

    def workload(self, name: str) -> Iterator[Comparison]:
        match name:
            case "row":
                yield self._by_position()
            case "first-batch":
                yield from self._first_batch()
            case "row-memory":
                yield from self._row_memory()
            case "sweep":
                yield from sweep.compare(images.thumbnails(self.photos), self.scale)
            case "write":
                yield from self._write()
            case "memory":
                yield from self._memory()
            case _ if name in scale.WORKLOADS:
                yield from scale.workload(name, self.heaviest, self.contenders, self.scale, self.repeats)
            case _ if name in search.WORKLOADS:
                yield from search.compare(name, self.contenders, self.scale, self.repeats)
            case _:
                yield from self._query(name)

    def _by_position(self) -> Comparison:
        corpus = self._table(QUERY_ROWS)
        comparison = Comparison(f"One row by position ({corpus.rows:,} rows of {image_size(corpus)})", "rows/s", 2.0)
        for name in rows.CONTENDERS:
            arguments = (stores.location(corpus, "ferroload"), corpus.rows)
            self.enter(comparison, name, rows.by_position, *arguments, needs=(corpus, "ferroload"))
        return comparison

    def _long(self, counts: Sequence[int]) -> Iterator[tuple[int, Path]]:
        few = Corpus(images.thumbnails(self.photos), 50_000, "png")
        for count in (max(3000, round(count * self.scale)) for count in counts if "ferrosql" in self.contenders):
            yield count, rows.long_dataset(few, count)

    def _first_batch(self) -> Iterator[Comparison]:
        for count, store in self._long(_LONG_ROWS[1:2]):
            with tempfile.TemporaryDirectory() as scratch:
                checkpoints = [Path(scratch, f"{number}.json") for number in range(self.repeats)]
                for title in ("Starting", "Resuming"):
                    runs = [isolate.call(rows.first_batch, store, checkpoint) for checkpoint in checkpoints]
                    comparison = Comparison(f"{title} on a filtered scan of {count:,} rows", "s", 1)
                    record(comparison, "ferrosql", min(runs, key=lambda run: run.value or 0))
                    yield comparison

    def _row_memory(self) -> Iterator[Comparison]:
        for count, store in self._long(_LONG_ROWS):
            yield _watched(f"A shuffled loader of {count:,} rows", 1000 + 40 * count // 10**6, rows.some_batches, store)

    def _query(self, query: str) -> Iterator[Comparison]:
        title, target = _QUERIES[query]
        corpus = self._table(QUERY_ROWS)
        comparison = Comparison(f"{title} ({corpus.rows:,} rows of {image_size(corpus)})", "ms", target)
        for name, contender in queries.CONTENDERS.items():
            if query in contender.queries:
                store = "layered" if query.startswith("layers") else contender.store
                arguments = (stores.location(corpus, store), query, self.seconds)
                self.enter(comparison, name, queries.measure, *arguments, needs=(corpus, store))
        # Each of our engines is set against the peers, and not against the other.
        variants = {name: comparison.results.pop(name) for name in queries.VARIANTS if name in comparison.results}
        yield comparison
        for name, result in variants.items():
            results = comparison.results | {"ferrosql": result}
            yield Comparison(f"{title}, {queries.VARIANTS[name]}", "ms", target, results)

    def _write(self) -> Iterator[Comparison]:
        photos = images.large(self.photos)
        small, large = (
            self._table(QUERY_ROWS),
            Corpus(photos, math.ceil(_LARGE_WRITE_BYTES * self.scale / images.mean_bytes(images.find(photos)))),
        )
        for corpus, target, names in (
            (small, 2.0, ("ferrosql", "lance", "ferroload")),
            (large, 0.8, ("ferrosql", "cp")),
        ):
            for is_synced, how in ((False, ""), (True, ", until it is on the disk")):
                comparison = Comparison(f"Writing {corpus.rows:,} rows of {image_size(corpus)}{how}", "rows/s", target)
                for name in names:
                    # ferroload takes half a minute either way.
                    if name != "ferroload" or not is_synced:
                        self.enter(comparison, name, writers.measure, corpus, is_synced)
                yield comparison
        comparison = Comparison(f"Linking {small.rows:,} rows", "s", 1.0)
        self.enter(comparison, "ferrosql", writers.measure_link, small)
        yield comparison

    def _memory(self) -> Iterator[Comparison]:
        if "ferrosql" not in self.contenders:
            return
        size = _MEMORY_DATASET_BYTES * self.scale
        corpus = Corpus(self.heaviest, math.ceil(size / images.mean_bytes(images.find(self.heaviest))))
        steps = {"Writing": memory.write, "A decoded epoch over": memory.epoch, "Streaming": memory.stream}
        with tempfile.TemporaryDirectory(prefix="memory-", dir=CACHE) as scratch:
            for title, step in steps.items():
                yield _watched(f"{title} {size / 1e9:g} GB", 1000, step, corpus, Path(scratch, "dataset"))

    def _table(self, count: int) -> Corpus:
        # Fewer rows might leave the most selective query with none.
        return Corpus(images.thumbnails(self.photos), max(3000, round(count * self.scale)), "png")


def _watched(title: str, megabytes: int, step: Callable[..., Result], *arguments: object) -> Comparison:
    peak = memory.Peak()
    result = isolate.call(step, *arguments, watch=peak.sample)
    if result.error is None:
        result = Result(peak.megabytes) if peak.megabytes else Result(error="needs Linux's /proc")
    comparison = Comparison(title, "MB", megabytes)
    record(comparison, "ferrosql", result)
    return comparison
