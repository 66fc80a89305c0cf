"""A sign of life for work whose length is not known."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def waiting(what: str) -> Iterator[None]:
    """On a terminal, shows the time taken once it is over a second, and wipes it at the end."""
    done = threading.Event()

    def tick() -> None:
        seconds, line = 0, ""
        while not done.wait(1):
            seconds += 1
            line = f"{what}: {seconds // 60:02}:{seconds % 60:02}"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
        if line:
            print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)

    ticker = threading.Thread(target=tick, daemon=True)
    if sys.stderr.isatty():
        ticker.start()
    try:
        yield
    finally:
        done.set()
        if ticker.is_alive():
            ticker.join()
