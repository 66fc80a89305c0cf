"""Peak anonymous memory of ferrosql on a dataset far larger than its allowance.

Mapped and cached file pages do not count: the kernel takes those back when it needs them.
"""

import re
from pathlib import Path

from . import loaders, stores
from .corpus import Corpus
from .results import Result


def write(corpus: Corpus, store: Path) -> Result:
    import ferrosql as fs

    fs.write(corpus.reader(), store)
    return Result()


def epoch(corpus: Corpus, store: Path) -> Result:
    batches = loaders.open_ferrosql(loaders.Job(store, "crop", corpus.rows, batch_size=128))()
    return _expect(corpus, sum(len(labels) for _, labels in batches))


def stream(corpus: Corpus, store: Path) -> Result:
    import ferrosql as fs

    batches = fs.sql(f"SELECT image FROM {stores.quoted(store)}").to_batches()
    return _expect(corpus, sum(batch.num_rows for batch in batches))


def _expect(corpus: Corpus, rows: int) -> Result:
    if rows != corpus.rows:
        raise ValueError(f"read {rows} rows, not {corpus.rows}")
    return Result()


class Peak:
    """Samples a process from outside, where its interpreter lock cannot hide a spike."""

    def __init__(self) -> None:
        self.megabytes = 0.0

    def sample(self, pid: int) -> None:
        try:
            status = Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return
        if match := re.search(r"^RssAnon:\s+(\d+) kB", status, re.MULTILINE):  # An exiting process has none.
            self.megabytes = max(self.megabytes, int(match[1]) * 1024 / 1e6)
