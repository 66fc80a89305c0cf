"""A bar for long work, shown on a terminal and in a notebook."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ferrosql._checks import flag

_QUIET_SECONDS = 1.0


@contextmanager
def progress_bar(progress: bool, title: str, unit: str) -> Iterator[Callable[[int, int | None], None] | None]:
    """Yields a function to tell what is done and the total, or None if nobody would see it."""
    is_seen = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    began = time.monotonic()
    bar: Any = None

    def report(done: int, total: int | None) -> None:
        nonlocal bar
        if bar is not None:
            bar.update(done - bar.n)
        elif time.monotonic() - began >= _QUIET_SECONDS:
            from tqdm import tqdm

            bar = tqdm(desc=title, initial=done, total=total, unit=unit, unit_scale=True, leave=False)

    try:
        yield report if flag("progress", progress) and is_seen else None
    finally:
        if bar is not None:
            bar.close()
