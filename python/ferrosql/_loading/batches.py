"""The iterator of one epoch."""

from __future__ import annotations

import collections
import functools
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ferrosql import _native
from ferrosql._loading.epochs import Cursor, Dropped, Progress
from ferrosql._loading.rows import Rows
from ferrosql._loading.stream import Stream
from ferrosql.errors import ArgumentError

_FINISHED_AHEAD = 2
_REPORT_SECONDS = 1.0


class Batches(Iterator[Any]):
    """Moves the cursor only for a batch that it hands out, however many have been made ahead."""

    def __init__(self, rows: Rows | Stream, progress: Progress) -> None:
        self.cursor = Cursor(0, 0)
        self._rows, self._progress, self.has_begun = rows, progress, False
        self._totals: dict[str, float] = collections.defaultdict(int)
        self._reported, self._process = time.perf_counter(), os.getpid()

    def aim(
        self, epoch: Iterator[_native.Step], finish: Callable[[Any], Any] | None, cursor: Cursor, stride: int
    ) -> None:
        """Gives it its epoch, or before its first batch another."""
        self.cursor, self._stride = cursor, stride
        self._take: Callable[[], tuple[_native.Step | None, float]] = (
            (lambda: (next(epoch, None), 0.0)) if finish is None else _Finisher(epoch, finish).take
        )

    def __next__(self) -> Any:
        if not self.has_begun:
            self._progress.settle(self.cursor)
            self.has_begun = True
        totals = self._totals
        while True:
            asked = time.perf_counter()
            taken, transform_seconds = self._take()
            now = time.perf_counter()
            totals["wait_seconds"] += now - asked
            if taken is None:
                self.report()
                raise StopIteration
            batch, rows, is_repeat, skipped, step, position = taken
            totals["transform_seconds"] += transform_seconds
            totals["batches"] += rows > 0
            totals["rows"] += rows
            totals["repeated"] += is_repeat
            if skipped or now - self._reported > _REPORT_SECONDS:
                self.report(skipped)
            if self.cursor.step is None:
                self.cursor.position = position
            else:
                self.cursor.step = step + self._stride
            if rows:
                return batch

    def __del__(self) -> None:
        # The collector may come at any moment, even during a turn at the journal.
        self._progress.dropped.append(Dropped(self._process, self._counted(), None if self.has_begun else self.cursor))

    def _counted(self) -> dict[str, float]:
        stages = zip(("read_seconds", "decode_seconds", "collate_seconds"), self._rows.take_seconds(), strict=True)
        return self._totals | dict(stages)

    def report(self, skipped: list[tuple[int, str]] | None = None) -> None:
        """Adds what has been counted since the last report to the loader's totals."""
        if self._process != os.getpid():
            return
        self._progress.record(self._counted() | {"skipped": len(skipped or ())}, skipped or [])
        self._totals.clear()
        self._reported = time.perf_counter()


class _Finisher:
    """Applies a function to each batch, in order, on a thread of its own."""

    def __init__(self, epoch: Iterator[_native.Step], finish: Callable[[Any], Any]) -> None:
        self._process = os.getpid()
        self._thread = ThreadPoolExecutor(1, "ferrosql-transform")
        self._start = functools.partial(self._thread.submit, _finish_next, epoch, finish)
        self._started = collections.deque(self._start() for _ in range(_FINISHED_AHEAD))

    def take(self) -> tuple[_native.Step | None, float]:
        if self._process != os.getpid():
            raise ArgumentError("this iterator was made before a fork; call iter() again")
        # Ctrl-C during the wait must leave the batch in line.
        if self._started[0].exception() is None and self._started[0].result()[0] is None:
            self._thread.shutdown(wait=False)
            return None, 0.0
        self._started.append(self._start())
        return self._started.popleft().result()

    def __del__(self) -> None:
        if self._process == os.getpid():
            self._thread.shutdown(wait=False, cancel_futures=True)


def _finish_next(epoch: Iterator[_native.Step], finish: Callable[[Any], Any]) -> tuple[_native.Step | None, float]:
    step = next(epoch, None)
    if step is None or step[0] is None:
        return step, 0.0
    began = time.perf_counter()
    try:
        return (finish(step[0]), *step[1:]), time.perf_counter() - began
    except StopIteration as error:
        raise RuntimeError("the transform raised StopIteration, which would have ended the epoch early") from error
