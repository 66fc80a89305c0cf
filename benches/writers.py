"""The writing contenders, and how they are timed. Each starts with the rows in memory, in the form that it takes."""

import os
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


CONTENDERS = {"ferrosql": _ferrosql, "ferroload": _ferroload, "lance": _lance}


def measure(name: str, corpus: Corpus, repeats: int) -> Result:
    """Rows a second in the best of `repeats` writes, plus one for warming up."""
    write = CONTENDERS[name](corpus)
    rates = []
    for _ in range(repeats + 1):
        with tempfile.TemporaryDirectory(prefix="write-", dir=CACHE) as scratch:
            out = Path(scratch, "dataset")
            os.sync()
            start = time.perf_counter()
            write(out)
            rates.append(corpus.rows / (time.perf_counter() - start))
            if (rows := _count(name, out)) != corpus.rows:
                raise ValueError(f"wrote {rows} rows, not {corpus.rows}")
    return Result(max(rates), samples=rates)


def _count(name: str, dataset: Path) -> int:
    if name == "lance":
        import lance

        return lance.dataset(str(dataset)).count_rows()
    import ferroload

    return len(ferroload.Dataset.open(str(dataset)))
