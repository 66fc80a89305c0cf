"""The writing contenders, and how they are timed. Each starts with the rows in memory, in the form that it takes."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from . import CACHE, stores
from .corpus import Corpus
from .results import Result

Write = Callable[[Path], object]


def _ferrosql(corpus: Corpus) -> Write:
    import ferrosql as fs

    table = corpus.reader().read_all()
    return lambda out: fs.write(table, out)


def _ferroload(corpus: Corpus) -> Write:
    rows = list(corpus)
    return lambda out: stores.write_ferroload(rows, corpus.extension, out)


def _lance(corpus: Corpus) -> Write:
    import lance

    table = corpus.reader().read_all()
    return lambda out: lance.write_dataset(table, str(out))


def _cp(corpus: Corpus) -> Write:
    """The same dataset as files in the page cache."""
    scratch = tempfile.TemporaryDirectory(prefix="write-", dir=CACHE)
    _ferrosql(corpus)(Path(scratch.name, "dataset"))
    return lambda out: subprocess.run(["cp", "-r", "--reflink=never", Path(scratch.name, "dataset"), out], check=True)


CONTENDERS = {"ferrosql": _ferrosql, "ferroload": _ferroload, "lance": _lance, "cp": _cp}


def measure(name: str, corpus: Corpus, is_synced: bool, repeats: int) -> Result:
    """Rows a second in the best of `repeats` writes, plus one for warming up. Only ferrosql syncs by itself."""
    write = CONTENDERS[name](corpus)
    rates = []
    for _ in range(1 if name == "ferroload" else repeats + 1):
        with tempfile.TemporaryDirectory(prefix="write-", dir=CACHE) as scratch:
            out = Path(scratch, "dataset")
            os.sync()
            start = time.perf_counter()
            write(out)
            if is_synced:
                os.sync()
            rates.append(corpus.rows / (time.perf_counter() - start))
            if (rows := _count(name, out)) != corpus.rows:
                raise ValueError(f"wrote {rows} rows, not {corpus.rows}")
    return Result(max(rates), samples=rates)


def measure_link(_: str, corpus: Corpus, repeats: int) -> Result:
    """Seconds for the slowest of some subsets that each link every row. The first finds nothing cached."""
    import ferrosql as fs

    times = []
    with tempfile.TemporaryDirectory(prefix="write-", dir=CACHE) as scratch:
        source = Path(scratch, "source")
        fs.write(corpus.reader(), source)
        for number in range(repeats):
            start = time.perf_counter()
            fs.write(f"SELECT * FROM {stores.quoted(source)} WHERE label >= 0", Path(scratch, f"{number}"), link=True)
            times.append(time.perf_counter() - start)
            if (rows := _count("ferrosql", Path(scratch, f"{number}"))) != corpus.rows:
                raise ValueError(f"linked {rows} rows, not {corpus.rows}")
    return Result(max(times), samples=times)


def _count(name: str, dataset: Path) -> int:
    if name == "lance":
        import lance

        return lance.dataset(str(dataset)).count_rows()
    import ferroload

    return len(ferroload.Dataset.open(str(dataset)))
