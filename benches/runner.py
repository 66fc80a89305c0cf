"""The workloads with their sizes and targets, and running the contenders on them one at a time."""

import math
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from . import (
    CACHE,
    CORES,
    files,
    images,
    in_place,
    isolate,
    loaders,
    many_cores,
    memory,
    queries,
    recording_loaders,
    remote,
    rows,
    scale,
    search,
    signals,
    stores,
    writers,
)
from .corpus import Corpus
from .results import Comparison, Result

WORKLOADS = ["crop", "whole", "large", "png", "bytes", "pixels", "busy", *queries.SQL, "row", "write"]
WORKLOADS += ["first-batch", "memory", "row-memory", "remote-photos", "remote-small"]
WORKLOADS += ["serial", "in-flight"]
WORKLOADS += list(files.FORMATS)
WORKLOADS += list(signals.SQL)
WORKLOADS += ["audio", "video"]
WORKLOADS += scale.WORKLOADS
WORKLOADS += search.WORKLOADS
WORKLOADS += ["parquet-row", "tensors"]

_INTERVAL_SECONDS = 1.5
_BATCHES_PER_CORE = 13
_QUERY_ROWS = 1_000_000
_LARGE_WRITE_BYTES = 2e9
_MEMORY_DATASET_BYTES = 10e9
_LONG_ROWS = (1_000_000, 10_000_000, 100_000_000)
_TENSOR_BYTES = 300e6
_STORED_SIDE = 320
_SIGNAL_BYTES = 125e6
_QUERIES = {
    "blobs-0.1": ("Blobs of 0.1%", 1.0),
    "blobs-5": ("Blobs of 5%", 1.0),
    "top-100": ("Blobs of the top 100", 1.0),
    "group-by": ("GROUP BY on the index", 1 / 1.1),
}


class Runner:
    def __init__(self, folders: Sequence[Path], contenders: Sequence[str], scale: float, repeats: int) -> None:
        self._folders = folders
        self._contenders = contenders
        self._scale = scale
        self._repeats = repeats
        self._seconds = _INTERVAL_SECONDS * scale
        self._photos = [path for folder in folders for path in images.find(folder)]
        self._heaviest = max(folders, key=lambda folder: images.mean_bytes(images.find(folder)))
        CACHE.mkdir(parents=True, exist_ok=True)

    def workload(self, name: str) -> Iterator[Comparison]:
        match name:
            case "crop":
                for folder in self._folders:
                    yield from self._crop(f"Random crop to 224, {folder.name}", folder)
            case "whole":
                for folder in self._folders:
                    yield self._load(f"Whole image to 224, {folder.name}", "whole", folder, target=1.3)
            case "large":
                # An epoch of as many batches of 128 would take each peer about a minute.
                title = "Random crop to 224, 2 to 12 megapixels, batches of 8"
                yield from self._crop(title, images.large(self._photos), batch_size=8)
            case "serial" | "in-flight":
                yield from self._many_cores(name)
            case "png":
                folder = images.thumbnails(self._photos)
                yield self._load("32 x 32 PNG", "decode", folder, target=1.7, against="ferroload", per_core=128)
            case "bytes":
                title = f"Encoded bytes, {self._heaviest.name}"
                yield self._load(title, "bytes", self._heaviest, target=1.5, per_core=26)
            case "pixels":
                for folder in self._folders:
                    yield from self._pixels(folder)
            case "busy":
                yield self._busy("Random crop to 224", "crop", Corpus(self._folders[0], 128 * 13))
                yield self._busy("32 x 32 PNG", "decode", Corpus(images.thumbnails(self._photos), 128 * 512, "png"))
            case "audio" | "video":
                for comparison, job, contenders in recording_loaders.workloads(name, self._photos, self._scale):
                    for contender in contenders:
                        self._enter(comparison, contender, recording_loaders.measure, job, self._seconds)
                    yield comparison
            case "row":
                yield self._by_position()
            case "parquet-row":
                yield from self._parquet_row()
            case "tensors":
                yield from self._tensors()
            case "first-batch":
                yield from self._first_batch()
            case "row-memory":
                yield from self._row_memory()
            case "remote-photos":
                title, batches = f"Random crop to 224 from S3, {self._heaviest.name}", 40 * self._scale
                yield from remote.compare(title, "crop", self._heaviest, batches, [None, 125e6], self._contenders)
            case "remote-small":
                folder, batches = images.thumbnails(self._photos), 600 * self._scale
                yield from remote.compare("32 x 32 PNG from S3", "decode", folder, batches, [None], self._contenders)
            case "phash" | "quality":
                for folder in [*self._folders, images.large(self._photos)]:
                    yield from self._signals(name, folder)
            case "write":
                yield from self._write()
            case "memory":
                yield from self._memory()
            case _ if name in files.FORMATS:
                yield from self._files(name)
            case _ if name in scale.WORKLOADS:
                yield from scale.workload(name, self._heaviest, self._contenders, self._scale, self._repeats)
            case _ if name in search.WORKLOADS:
                yield from search.compare(name, self._contenders, self._scale, self._repeats)
            case _:
                yield from self._query(name)

    def _load(
        self,
        title: str,
        task: loaders.Task,
        folder: Path,
        *,
        target: float,
        against: str | None = None,
        batch_size: int = 128,
        per_core: int = _BATCHES_PER_CORE,
    ) -> Comparison:
        corpus = self._corpus(folder, task, batch_size, per_core)
        comparison = Comparison(f"{title} ({_image_size(corpus)})", "samples/s", target, against=against)
        for name, contender in loaders.CONTENDERS.items():
            if task in contender.tasks:
                job = loaders.Job(stores.location(corpus, contender.store), task, corpus.rows, batch_size)
                self._enter(comparison, name, loaders.measure, job, self._seconds, needs=(corpus, contender.store))
        return comparison

    def _corpus(self, folder: Path, task: loaders.Task, batch_size: int, per_core: int = _BATCHES_PER_CORE) -> Corpus:
        # Each worker gets the same number of full batches, enough to make an epoch's start and tail negligible.
        batches = CORES * math.ceil(per_core * max(1, 2 / CORES) * self._scale)
        return Corpus(folder, batches * batch_size, {"decode": "png", "pixels": "npy"}.get(task, "jpg"))

    def _crop(self, title: str, folder: Path, batch_size: int = 128) -> Iterator[Comparison]:
        """ferrosql remembers where blocks lie by row, so copies of one photo gain nothing from each other."""
        later = self._load(f"{title}, later epochs", "crop", folder, target=2.0, batch_size=batch_size)
        first = replace(later, title=later.title.replace("later epochs", "first epoch"), results=dict(later.results))
        corpus = self._corpus(folder, "crop", batch_size)
        job = loaders.Job(stores.location(corpus, "ferroload"), "crop", corpus.rows, batch_size, is_first_epoch=True)
        self._enter(first, "ferrosql", loaders.measure, job, self._seconds)
        yield from (first, later)

    def _many_cores(self, name: str) -> Iterator[Comparison]:
        if "ferrosql" not in self._contenders:
            return
        thumbnails = Corpus(images.thumbnails(self._photos), 50_000, "png")
        if name == "in-flight":
            yield from many_cores.idle_shares(thumbnails, 2 * self._seconds)
            return
        lightest = min(self._folders, key=lambda folder: images.mean_bytes(images.find(folder)))
        photos = self._corpus(lightest, "crop", 128)
        yield from many_cores.serial_shares(
            f"a random crop ({_image_size(photos)})", photos, thumbnails, self._seconds / 2
        )

    def _pixels(self, folder: Path) -> Iterator[Comparison]:
        title = f"Random crop to 224 from pixels stored at {_STORED_SIDE}, {folder.name}"
        stored = self._load(title, "pixels", images.pixels(folder, _STORED_SIDE), target=2.0)
        yield stored
        encoded = self._load(f"{title}, against the peers on JPEG", "crop", folder, target=6.0)
        if "ferrosql" in stored.results:
            encoded.results["ferrosql"] = stored.results["ferrosql"]
        yield encoded

    def _busy(self, title: str, task: loaders.Task, corpus: Corpus) -> Comparison:
        """One loader thread, so that the busy thread has a core too."""
        comparison = Comparison(f"{title}, one thread, beside a busy Python thread", "samples/s", 0.9)
        job = loaders.Job(stores.location(corpus, "ferroload"), task, corpus.rows, batch_size=128, threads=1)
        for measure in (loaders.measure, loaders.measure_beside_python):
            self._enter(comparison, "ferrosql", measure, job, self._seconds, needs=(corpus, "ferroload"))
            if measure is loaders.measure and comparison.results:
                comparison.results["ferrosql, undisturbed"] = comparison.results.pop("ferrosql")
        return comparison

    def _by_position(self) -> Comparison:
        corpus = self._table(_QUERY_ROWS)
        comparison = Comparison(f"One row by position ({corpus.rows:,} rows of {_image_size(corpus)})", "rows/s", 2.0)
        for name in rows.CONTENDERS:
            arguments = (stores.location(corpus, "ferroload"), corpus.rows)
            self._enter(comparison, name, rows.by_position, *arguments, needs=(corpus, "ferroload"))
        return comparison

    def _files(self, kind: str) -> Iterator[Comparison]:
        count = max(3000, round(_QUERY_ROWS * self._scale))
        path = files.corpus(count) / f"corpus.{kind}"
        for result, measure, names, target, against in (
            ("Python", files.to_python, files.TO_PYTHON, 2.0, "fast-axolotl"),
            ("Arrow", files.to_arrow, files.TO_ARROW, 1.0, "duckdb"),
        ):
            title = f"{files.FORMATS[kind]} to {result} ({count:,} rows of 500 B)"
            comparison = Comparison(title, "rows/s", target, against=against)
            for name in names:
                self._enter(comparison, name, measure, path, count)
            yield comparison

    def _parquet_row(self) -> Iterator[Comparison]:
        count = max(3000, round(_QUERY_ROWS * self._scale))
        for group_rows, codec in ((10_000, "snappy"), (1000, "snappy"), (10_000, "zstd")):
            title = f"A random row of a Parquet file ({count:,} rows of 500 B, groups of {group_rows:,}, {codec})"
            comparison = Comparison(title, "rows/s", 10.0, against="indexed-parquet")
            path = in_place.text_file(count, group_rows, codec)
            for name in in_place.ROW_CONTENDERS:
                self._enter(comparison, name, in_place.random_row, path, self._seconds)
            yield comparison

    def _tensors(self) -> Iterator[Comparison]:
        for dtype, shape in (("float32", (768,)), ("uint8", (3, 64, 64)), ("float32", (3, 128, 128))):
            title = f"Shuffled batches of {dtype} {list(shape)}"
            measured, folder = (
                Comparison(title, "samples/s", 1.0),
                in_place.tensor_files(dtype, shape, _TENSOR_BYTES * self._scale),
            )
            for name in in_place.TENSOR_CONTENDERS:
                self._enter(measured, name, in_place.shuffled_tensors, folder, self._seconds)
            variants = {name: measured.results.pop(name) for name in in_place.VARIANTS if name in measured.results}
            for peer, target in (("h5py", 2.0), ("lmdb", 1.0)):
                yield Comparison(f"{title}, against {peer}", "samples/s", target, measured.results, peer)
            for name, result in variants.items():
                results = measured.results | {"ferrosql": result}
                yield Comparison(f"{title}, {in_place.VARIANTS[name]}", "samples/s", 2.0, results, "h5py")

    def _long(self, counts: Sequence[int]) -> Iterator[tuple[int, Path]]:
        few = Corpus(images.thumbnails(self._photos), 50_000, "png")
        for count in (max(3000, round(count * self._scale)) for count in counts if "ferrosql" in self._contenders):
            yield count, rows.long_dataset(few, count)

    def _first_batch(self) -> Iterator[Comparison]:
        for count, store in self._long(_LONG_ROWS[1:2]):
            with tempfile.TemporaryDirectory() as scratch:
                checkpoints = [Path(scratch, f"{number}.json") for number in range(self._repeats)]
                for title in ("Starting", "Resuming"):
                    runs = [isolate.call(rows.first_batch, store, checkpoint) for checkpoint in checkpoints]
                    comparison = Comparison(f"{title} on a filtered scan of {count:,} rows", "s", 1)
                    _record(comparison, "ferrosql", min(runs, key=lambda run: run.value or 0))
                    yield comparison

    def _row_memory(self) -> Iterator[Comparison]:
        for count, store in self._long(_LONG_ROWS):
            yield _watched(f"A shuffled loader of {count:,} rows", 1000 + 40 * count // 10**6, rows.some_batches, store)

    def _query(self, query: str) -> Iterator[Comparison]:
        title, target = _QUERIES[query]
        corpus = self._table(_QUERY_ROWS)
        comparison = Comparison(f"{title} ({corpus.rows:,} rows of {_image_size(corpus)})", "ms", target)
        for name, contender in queries.CONTENDERS.items():
            if query in contender.queries:
                arguments = (stores.location(corpus, contender.store), query, self._seconds)
                self._enter(comparison, name, queries.measure, *arguments, needs=(corpus, contender.store))
        # Each of our engines is set against the peers, and not against the other.
        variants = {name: comparison.results.pop(name) for name in queries.VARIANTS if name in comparison.results}
        yield comparison
        for name, result in variants.items():
            results = comparison.results | {"ferrosql": result}
            yield Comparison(f"{title}, {queries.VARIANTS[name]}", "ms", target, results)

    def _signals(self, job: str, folder: Path) -> Iterator[Comparison]:
        count = math.ceil(_SIGNAL_BYTES * CORES * self._scale / images.mean_bytes(images.find(folder)))
        corpus, warm_up = Corpus(folder, count), Corpus(images.thumbnails(self._photos), 64, "png")
        results = {}
        for name, (_, store) in signals.CONTENDERS.items():
            if name in self._contenders:
                for rows_of in (corpus, warm_up):
                    if not stores.location(rows_of, store).exists():
                        isolate.call(stores.build, rows_of, store)
                arguments = (name, job, stores.location(corpus, store), stores.location(warm_up, store), count)
                runs = [isolate.call(signals.measure, *arguments) for _ in range(self._repeats)]
                results[name] = max(runs, key=lambda run: run.value or 0)
        title = f"{signals.TITLES[job]}, {count:,} photos of {_image_size(corpus)}"
        in_duckdb = results.pop("ferrosql-duckdb", None)
        yield Comparison(title, "images/s", 2.0, results)
        if in_duckdb:
            yield Comparison(f"{title}, in DuckDB", "images/s", 2.0, results | {"ferrosql": in_duckdb})

    def _write(self) -> Iterator[Comparison]:
        photos = images.large(self._photos)
        small, large = (
            self._table(_QUERY_ROWS),
            Corpus(photos, math.ceil(_LARGE_WRITE_BYTES * self._scale / images.mean_bytes(images.find(photos)))),
        )
        for corpus, target, names in (
            (small, 2.0, ("ferrosql", "lance", "ferroload")),
            (large, 0.8, ("ferrosql", "cp")),
        ):
            for is_synced, how in ((False, ""), (True, ", until it is on the disk")):
                comparison = Comparison(f"Writing {corpus.rows:,} rows of {_image_size(corpus)}{how}", "rows/s", target)
                for name in names:
                    # ferroload takes half a minute either way.
                    if name != "ferroload" or not is_synced:
                        self._enter(comparison, name, writers.measure, corpus, is_synced)
                yield comparison
        comparison = Comparison(f"Linking {small.rows:,} rows", "s", 1.0)
        self._enter(comparison, "ferrosql", writers.measure_link, small)
        yield comparison

    def _memory(self) -> Iterator[Comparison]:
        if "ferrosql" not in self._contenders:
            return
        size = _MEMORY_DATASET_BYTES * self._scale
        corpus = Corpus(self._heaviest, math.ceil(size / images.mean_bytes(images.find(self._heaviest))))
        steps = {"Writing": memory.write, "A decoded epoch over": memory.epoch, "Streaming": memory.stream}
        with tempfile.TemporaryDirectory(prefix="memory-", dir=CACHE) as scratch:
            for title, step in steps.items():
                yield _watched(f"{title} {size / 1e9:g} GB", 1000, step, corpus, Path(scratch, "dataset"))

    def _table(self, count: int) -> Corpus:
        # Fewer rows might leave the most selective query with none.
        return Corpus(images.thumbnails(self._photos), max(3000, round(count * self._scale)), "png")

    def _enter(
        self,
        comparison: Comparison,
        name: str,
        measure: Callable[..., Result],
        *arguments: object,
        needs: tuple[Corpus, str] | None = None,
    ) -> None:
        if name not in self._contenders:
            return
        result = Result()
        if needs and not stores.location(*needs).exists():
            print(f"{comparison.title}: writing the {needs[1]} copy", file=sys.stderr)
            result = isolate.call(stores.build, *needs)
        if result.error is None:
            result = isolate.call(measure, name, *arguments, self._repeats)
        _record(comparison, name, result)


def _watched(title: str, megabytes: int, step: Callable[..., Result], *arguments: object) -> Comparison:
    peak = memory.Peak()
    result = isolate.call(step, *arguments, watch=peak.sample)
    if result.error is None:
        result = Result(peak.megabytes) if peak.megabytes else Result(error="needs Linux's /proc")
    comparison = Comparison(title, "MB", megabytes)
    _record(comparison, "ferrosql", result)
    return comparison


def _record(comparison: Comparison, name: str, result: Result) -> None:
    comparison.results[name] = result
    outcome = f"failed: {result.error}" if result.error else f"{result.value:,.1f} {comparison.unit}"
    print(f"{comparison.title}: {name} {outcome}", file=sys.stderr)


def _image_size(corpus: Corpus) -> str:
    size = images.mean_bytes(corpus.files)
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.3g} KB"
