"""ferrosql alone: the same work through each interface, as the input grows or takes an awkward shape."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from . import isolate, on_ray, rows, shapes, stores
from .corpus import Corpus
from .results import Comparison, Result

Run = Callable[[], object]

_SHAPED_ROWS = 100_000
_LONG_ROWS = 10_000_000
_WARM_SECONDS = 0.3
# ferrosql caches no index file that changed in the last two seconds.
_SETTLING_SECONDS = 3.1
_WORK = {
    "open": "SELECT * FROM {} LIMIT 0",
    "GROUP BY": "SELECT label, count(*) AS n FROM {} GROUP BY label",
    "one whole row": "SELECT * FROM {} WHERE sample_id = 77",
    "hashes of the top 100": "SELECT image_phash(image) FROM (SELECT image FROM {} ORDER BY score DESC LIMIT 100) best",
}


def _python(store: Path, text: str) -> Run:
    import ferrosql as fs

    return lambda: fs.sql(text.format(stores.quoted(store))).to_arrow()


def _duckdb(store: Path, text: str) -> Run:
    import ferrosql.duckdb

    connection = ferrosql.duckdb.connect(config={"autoinstall_known_extensions": False})
    return lambda: connection.execute(text.format(stores.quoted(store))).to_arrow_table()


def _datafusion(store: Path, text: str) -> Run:
    import datafusion

    import ferrosql.datafusion

    context = ferrosql.datafusion.register(datafusion.SessionContext())
    return lambda: context.sql(text.format(f"read_ferroload({stores.quoted(store)})")).collect()


def _command(store: Path, text: str) -> Run:
    command = [sys.executable, "-m", "ferrosql", "sql", text.format(stores.quoted(store))]
    return lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _ray(store: Path, text: str) -> Run:
    import ferrosql.ray

    return lambda: on_ray.drain(ferrosql.ray.read(text.format(stores.quoted(store))))


def _first_batch(store: Path, text: str) -> Run:
    import ferrosql as fs
    import ferrosql.loader

    options = {"shuffle": True, "decode": {"image": fs.Image()}, "output": "numpy"}
    return lambda: next(iter(fs.Loader(text.format(stores.quoted(store)), 64, **options)))


_INTERFACES = {"fs.sql": _python, "DuckDB": _duckdb, "datafusion-python": _datafusion, "Command": _command}


def _evict(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _milliseconds(run: Run) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1000


def _measure(prepare: Callable[[Path, str], Run], store: Path, text: str) -> Result:
    """The value is the best warm run. The first sample is a run with none of the dataset in memory."""
    run = prepare(store, text)
    # Linked tars lie beside their dataset.
    _evict(store.parent if store.name == "data" else store)
    times = [_milliseconds(run), _milliseconds(run)]
    while sum(times[1:]) < _WARM_SECONDS * 1000:
        times.append(_milliseconds(run))
    return Result(min(times[1:]), samples=times)


def _measure_on_ray(inputs: list[tuple[str, Path]]) -> Result:
    """All on one cluster, which is slow to start. Its workers may remember what has left the page cache."""
    with on_ray.cluster():
        for text in _WORK.values():
            _ray(inputs[0][1], text)()
        jobs = itertools.product(_WORK.items(), inputs)
        return Result(parts={f"{title}: {work}": _measure(_ray, store, text) for (work, text), (title, store) in jobs})


def _import_seconds() -> Result:
    """In a process of its own, since this one has imported pyarrow already."""
    code = "import time; start = time.perf_counter(); import ferrosql; print(time.perf_counter() - start)"
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5)]
    return Result(min(times), samples=times)


def _inputs(thumbnails: Path, scale: float) -> Iterator[tuple[str, Path]]:
    shaped = Corpus(thumbnails, max(100, round(_SHAPED_ROWS * scale)), "png")
    for corpus in (Corpus(thumbnails, 100, "png"), shaped):
        isolate.call(shapes.build, corpus, "appends", 1)
        yield f"{corpus.rows:,} rows", shapes.location(corpus, "appends", 1)
    for shape, (count, _) in shapes.SHAPES.items():
        count = max(2, round(count * scale))
        isolate.call(shapes.build, shaped, shape, count)
        yield f"{shaped.rows:,} rows in {count:,} {shape}", shapes.location(shaped, shape, count)
    count = max(3000, round(_LONG_ROWS * scale))
    yield f"{count:,} rows", rows.long_dataset(Corpus(thumbnails, min(count, 50_000), "png"), count)


def compare(thumbnails: Path, scale: float) -> Iterator[Comparison]:
    yield Comparison("`import ferrosql`", "s", 0.5, {"ferrosql": _import_seconds()})
    inputs = list(_inputs(thumbnails, scale))
    time.sleep(_SETTLING_SECONDS)
    jobs = [(work, text, _INTERFACES) for work, text in _WORK.items()]
    jobs.append(("first shuffled batch", "SELECT image, label FROM {} WHERE label <> 0", {"fs.sql": _first_batch}))
    by_ray = isolate.call(_measure_on_ray, inputs, loopback_only=True)
    for work, text, interfaces in jobs:
        for title, store in inputs:
            results = {name: isolate.call(_measure, prepare, store, text) for name, prepare in interfaces.items()}
            if work in _WORK:
                results["Ray"] = by_ray.parts[f"{title}: {work}"] if by_ray.parts else by_ray
            print(
                f"{work}, {title}:",
                {name: result.value or result.error for name, result in results.items()},
                file=sys.stderr,
            )
            yield Comparison(f"{title}: {work}", "ms, cold and warm", None, results)
