"""The workloads of a cluster, and of a dataset that needs one."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import CORES, billion, images, isolate, on_ray, stores
from .corpus import Corpus
from .results import Comparison, Result

WORKLOADS = ["ray-read", "ray-read-full", "ray-write", "ray-memory", "billion"]

_ROWS_PER_CORE = 2048
_MEMORY_COPIES = [1, 8]
_MEMORY_ALLOWANCE_MB = 50


def workload(name: str, folder: Path, contenders: Sequence[str], scale: float, repeats: int) -> Iterator[Comparison]:
    corpus = Corpus(folder, CORES * max(4, math.ceil(_ROWS_PER_CORE * scale)))
    match name:
        case "ray-read":
            yield from _read(f"On Ray, whole image to 224, {folder.name}", corpus, 224, contenders, repeats)
        case "ray-read-full":
            yield from _read(f"On Ray, at full size, {folder.name}", corpus, None, contenders, repeats)
        case _ if "ferrosql" not in contenders:
            return
        case "ray-write":
            small = Corpus(images.thumbnails(images.find(folder)), 50 * corpus.rows, "png")
            for rows, what in ((Corpus(folder, 3 * corpus.rows), folder.name), (small, "32 x 32 PNG")):
                results = _on_a_cluster(rows, ["tars"], on_ray.write, rows, repeats)
                yield Comparison(f"Importing {rows.rows:,} samples from tars on Ray, {what}", "rows/s", 0.5, results)
        case "ray-memory":
            results = _on_a_cluster(corpus, ["ferroload"], on_ray.driver_memory, corpus, _MEMORY_COPIES)
            limit = round((next(iter(results.values())).value or 0) + _MEMORY_ALLOWANCE_MB)
            for copies, result in zip(_MEMORY_COPIES, results.values(), strict=False):
                size = copies * corpus.rows * images.mean_bytes(corpus.files) / 1e9
                title = f"A Ray driver that has {size:.1f} GB written, decoded and given a layer"
                yield Comparison(title, "MB", limit, {"ferrosql": result})
        case _:
            for rows in (10**8, 10**9, 10**10):
                store = billion.dataset(round(rows * scale))
                runs = [isolate.call(billion.first_rows, store) for _ in range(repeats)]
                size = (store / "manifest.json").stat().st_size / 1e6
                title = f"Opening {round(rows * scale):,} rows with a layer (a manifest of {size:.1f} MB)"
                yield Comparison(
                    title, "s", max(1, rows // 10**9), {"ferrosql": min(runs, key=lambda run: run.value or 0)}
                )


def _read(
    title: str, corpus: Corpus, side: int | None, contenders: Sequence[str], repeats: int
) -> Iterator[Comparison]:
    names = [name for name in on_ray.CONTENDERS if name in contenders]
    needed = [on_ray.CONTENDERS[name][1] for name in names]
    results = _on_a_cluster(corpus, needed, on_ray.read, names, corpus, side, repeats) if names else {}
    variants = {name: results.pop(name) for name in on_ray.VARIANTS if name in results}
    yield Comparison(title, "samples/s", 2.0, results)
    for name, result in variants.items():
        store = on_ray.CONTENDERS[name][1]
        peers = {peer: theirs for peer, theirs in results.items() if on_ray.CONTENDERS[peer][1] == store}
        yield Comparison(f"{title}, {on_ray.VARIANTS[name]}", "samples/s", 2.0, peers | {"ferrosql": result})


def _on_a_cluster(corpus: Corpus, needed: list[str], work: object, *arguments: object) -> dict[str, Result]:
    for store in needed:
        if not stores.location(corpus, store).exists():
            isolate.call(stores.build, corpus, store)
    outcome = isolate.call(_gather, work, arguments, loopback_only=True)
    return outcome.parts or {"ferrosql": outcome}


def _gather(work, arguments) -> Result:
    return Result(parts=work(*arguments))
