"""The workloads of loaders and media functions, with their sizes and targets."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from . import (
    CORES,
    images,
    isolate,
    loaders,
    many_cores,
    recording_loaders,
    remote,
    signals,
    stores,
)
from .contest import Contest, image_size
from .corpus import Corpus
from .results import Comparison

_BATCHES_PER_CORE = 13
_STORED_SIDE = 320
_SIGNAL_BYTES = 125e6


class LoadingWork(Contest):
    WORKLOADS = (
        *("crop", "whole", "large", "png", "bytes", "pixels", "busy", "serial", "in-flight"),
        *("remote-photos", "remote-small", "audio", "video", "phash", "quality"),
    )

    def workload(self, name: str) -> Iterator[Comparison]:
        match name:
            case "crop":
                for folder in self.folders:
                    yield from self._crop(f"Random crop to 224, {folder.name}", folder)
            case "whole":
                for folder in self.folders:
                    yield self._load(f"Whole image to 224, {folder.name}", "whole", folder, target=1.3)
            case "large":
                # An epoch of as many batches of 128 would take each peer about a minute.
                title = "Random crop to 224, 2 to 12 megapixels, batches of 8"
                yield from self._crop(title, images.large(self.photos), batch_size=8)
            case "serial" | "in-flight":
                yield from self._many_cores(name)
            case "png":
                folder = images.thumbnails(self.photos)
                yield self._load("32 x 32 PNG", "decode", folder, target=2.0, against="ferroload", per_core=128)
            case "bytes":
                title = f"Encoded bytes, {self.heaviest.name}"
                yield self._load(title, "bytes", self.heaviest, target=1.5, per_core=26)
            case "pixels":
                yield from self._pixels(self.folders[0])
            case "busy":
                yield self._busy("Random crop to 224", "crop", Corpus(self.folders[0], 128 * 13))
                yield self._busy("32 x 32 PNG", "decode", Corpus(images.thumbnails(self.photos), 128 * 512, "png"))
            case "audio" | "video":
                for comparison, job, contenders in recording_loaders.workloads(name, self.photos, self.scale):
                    for contender in contenders:
                        self.enter(comparison, contender, recording_loaders.measure, job, self.seconds)
                    yield comparison
            case "remote-photos":
                title, batches = f"Random crop to 224 from S3, {self.heaviest.name}", 40 * self.scale
                yield from remote.compare(title, "crop", self.heaviest, batches, [None, 125e6], self.contenders)
            case "remote-small":
                folder, batches = images.thumbnails(self.photos), 600 * self.scale
                yield from remote.compare("32 x 32 PNG from S3", "decode", folder, batches, [None], self.contenders)
            case "phash" | "quality":
                for folder in [*self.folders, images.large(self.photos)]:
                    yield from self._signals(name, folder)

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
        comparison = Comparison(f"{title} ({image_size(corpus)})", "samples/s", target, against=against)
        for name, contender in loaders.CONTENDERS.items():
            if task in contender.tasks:
                job = loaders.Job(stores.location(corpus, contender.store), task, corpus.rows, batch_size)
                self.enter(comparison, name, loaders.measure, job, self.seconds, needs=(corpus, contender.store))
        return comparison

    def _corpus(self, folder: Path, task: loaders.Task, batch_size: int, per_core: int = _BATCHES_PER_CORE) -> Corpus:
        # Each worker gets the same number of full batches, enough to make an epoch's start and tail negligible.
        batches = CORES * math.ceil(per_core * max(1, 2 / CORES) * self.scale)
        return Corpus(folder, batches * batch_size, {"decode": "png", "pixels": "npy"}.get(task, "jpg"))

    def _crop(self, title: str, folder: Path, batch_size: int = 128) -> Iterator[Comparison]:
        """ferrosql remembers where blocks lie by row, so copies of one photo gain nothing from each other."""
        later = self._load(f"{title}, later epochs", "crop", folder, target=2.0, batch_size=batch_size)
        first = replace(later, title=later.title.replace("later epochs", "first epoch"), results=dict(later.results))
        corpus = self._corpus(folder, "crop", batch_size)
        job = loaders.Job(stores.location(corpus, "ferroload"), "crop", corpus.rows, batch_size, is_first_epoch=True)
        self.enter(first, "ferrosql", loaders.measure, job, self.seconds)
        yield from (first, later)

    def _many_cores(self, name: str) -> Iterator[Comparison]:
        if "ferrosql" not in self.contenders:
            return
        thumbnails = Corpus(images.thumbnails(self.photos), 50_000, "png")
        if name == "in-flight":
            yield from many_cores.idle_shares(thumbnails, 2 * self.seconds)
            return
        lightest = min(self.folders, key=lambda folder: images.mean_bytes(images.find(folder)))
        photos = self._corpus(lightest, "crop", 128)
        yield from many_cores.serial_shares(
            f"a random crop ({image_size(photos)})", photos, thumbnails, self.seconds / 2
        )

    def _pixels(self, folder: Path) -> Iterator[Comparison]:
        title = f"Random crop to 224 from pixels stored at {_STORED_SIDE}, {folder.name}"
        stored = self._load(title, "pixels", images.pixels(folder, _STORED_SIDE), target=2.0)
        yield stored
        encoded = self._load(f"{title}, against the peers on JPEG", "crop", folder, target=6.0)
        if "ferrosql" in stored.results:
            encoded.results["ferrosql"] = replace(stored.results["ferrosql"], checksum=None)
        yield encoded

    def _busy(self, title: str, task: loaders.Task, corpus: Corpus) -> Comparison:
        """One loader thread, so that the busy thread has a core too."""
        comparison = Comparison(f"{title}, one thread, beside a busy Python thread", "samples/s", 0.9)
        job = loaders.Job(stores.location(corpus, "ferroload"), task, corpus.rows, batch_size=128, threads=1)
        for measure in (loaders.measure, loaders.measure_beside_python):
            self.enter(comparison, "ferrosql", measure, job, self.seconds, needs=(corpus, "ferroload"))
            if measure is loaders.measure and comparison.results:
                comparison.results["ferrosql, undisturbed"] = comparison.results.pop("ferrosql")
        return comparison

    def _signals(self, job: str, folder: Path) -> Iterator[Comparison]:
        count = math.ceil(_SIGNAL_BYTES * CORES * self.scale / images.mean_bytes(images.find(folder)))
        corpus, warm_up = Corpus(folder, count), Corpus(images.thumbnails(self.photos), 64, "png")
        results = {}
        for name, (_, store) in signals.CONTENDERS.items():
            if name in self.contenders:
                for rows_of in (corpus, warm_up):
                    if not stores.location(rows_of, store).exists():
                        isolate.call(stores.build, rows_of, store)
                arguments = (name, job, stores.location(corpus, store), stores.location(warm_up, store), count)
                runs = [isolate.call(signals.measure, *arguments) for _ in range(self.repeats)]
                results[name] = max(runs, key=lambda run: run.value or 0)
        title = f"{signals.TITLES[job]}, {count:,} photos of {image_size(corpus)}"
        in_duckdb = results.pop("ferrosql-duckdb", None)
        yield Comparison(title, "images/s", 2.0, results)
        if in_duckdb:
            yield Comparison(f"{title}, in DuckDB", "images/s", 2.0, results | {"ferrosql": in_duckdb})
