"""Tables with wide columns, and a count of what reading them costs."""

import re
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from support.loading import ids


def texts(count, size=600, start=0):
    """Of about `size` bytes each. They differ, and compress to about half."""
    rng = np.random.default_rng(start)
    words = np.array([f"{number:x}" for number in rng.integers(0, 1 << 20, 2000)])
    return [
        f"{start + row} " + " ".join(rng.choice(words, rng.integers(size // 12, size // 4))) for row in range(count)
    ]


def corpus(count, size=600, start=0):
    numbers = np.arange(start, start + count)
    return pa.table({"id": numbers, "label": numbers * 7 % 10, "text": texts(count, size, start)})


def lists(values, lengths, mask=None):
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)).astype(np.int32), values, mask=mask)


def plain(row):
    return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in row.items()}


def served(loader):
    """The ids of an epoch, and the text that came with each."""
    batches = list(loader)
    return ids(batches, "id"), [text for batch in batches for text in batch["text"]]


def settle(*folders):
    """Waits until any change to the files is sure to show in their times. Only then is anything kept about them."""
    newest = max(path.stat().st_ctime for folder in folders for path in Path(folder).rglob("*"))
    time.sleep(max(0, int(newest) + 3.05 - time.time()))


def bytes_read():
    """By all of this process's threads, from any file."""
    return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])


@contextmanager
def counting():
    cost, before = SimpleNamespace(), bytes_read()
    yield cost
    cost.bytes = bytes_read() - before
