"""What all workloads share: the setting, and running one contender at a time."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from . import CACHE, images, isolate, stores
from .corpus import Corpus
from .results import Comparison, Result

QUERY_ROWS = 1_000_000
_INTERVAL_SECONDS = 1.5


class Contest:
    def __init__(self, folders: Sequence[Path], contenders: Sequence[str], scale: float, repeats: int) -> None:
        self.folders = folders
        self.contenders = contenders
        self.scale = scale
        self.repeats = repeats
        self.seconds = _INTERVAL_SECONDS * scale
        self.photos = [path for folder in folders for path in images.find(folder)]
        self.heaviest = max(folders, key=lambda folder: images.mean_bytes(images.find(folder)))
        CACHE.mkdir(parents=True, exist_ok=True)

    def enter(
        self,
        comparison: Comparison,
        name: str,
        measure: Callable[..., Result],
        *arguments: object,
        needs: tuple[Corpus, str] | None = None,
    ) -> None:
        if name not in self.contenders:
            return
        result = Result()
        if needs and not stores.location(*needs).exists():
            print(f"{comparison.title}: writing the {needs[1]} copy", file=sys.stderr)
            result = isolate.call(stores.build, *needs)
        if result.error is None:
            result = isolate.call(measure, name, *arguments, self.repeats)
        record(comparison, name, result)


def record(comparison: Comparison, name: str, result: Result) -> None:
    comparison.results[name] = result
    outcome = f"failed: {result.error}" if result.error else f"{result.value:,.1f} {comparison.unit}"
    print(f"{comparison.title}: {name} {outcome}", file=sys.stderr)


def image_size(corpus: Corpus) -> str:
    size = images.mean_bytes(corpus.files)
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.3g} KB"
