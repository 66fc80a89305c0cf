"""The rows of large files in their order, served while they are read."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from ferrosql import _native
from ferrosql._loading.rows import Rows
from ferrosql._loading.treatment import Treatment
from ferrosql._origin import Origin
from ferrosql.errors import ArgumentError
from ferrosql.query import Query
from ferrosql.session import Source, as_query

_PROBED_ROWS = 64
# More than the batches that are ever made ahead of the caller.
_DIGESTS_KEPT = 16


class Stream:
    """Stands in for `Rows`. It knows their number only once it has been asked for it, or has come to their end."""

    is_repeatable = True

    def __init__(self, query: Query, key: int, treatment: Treatment, seed: int) -> None:
        self.treatment, self._seed, self._query = treatment, seed, query._native
        self._origin: Origin = query._origin
        self.versions: list[int] = []
        # This also checks the options, and opens no file but the first.
        head = _native.Windows(_native.head(self._query, _PROBED_ROWS), treatment, seed, 0, _PROBED_ROWS, 1)
        if (window := head.take(True)) is None:
            raise ArgumentError("the query matches no rows, so there is nothing to load")
        probe = window[0]
        self.columns, self.fingerprint = probe.columns, f"{key ^ probe.fingerprint:016x}"
        self.count = probe.count if probe.count < _PROBED_ROWS else None
        self.digests: collections.deque[tuple[int, int]] = collections.deque(maxlen=_DIGESTS_KEPT)
        """The positions after the latest batches, each with a hash of all rows before it."""
        self.expected: tuple[int, int] | None = None
        """That of the last checkpoint. Files have no versions, so only this shows an edit that kept their sizes."""
        self._feed: _native.Feed | None = None
        self._seconds = [0.0, 0.0, 0.0]

    @property
    def description(self) -> str:
        return f"a stream with the fingerprint {self.fingerprint}"

    def counted(self) -> int:
        if self.count is None:
            self.count = self._query.count()
        return self.count

    def at(self, versions: list[int]) -> Stream:
        return self

    def take_seconds(self) -> list[float]:
        self._follow(self._feed)
        seconds, self._seconds = self._seconds, [0.0, 0.0, 0.0]
        return seconds

    def _follow(self, feed: _native.Feed | None) -> None:
        if self._feed:
            self._seconds = list(map(operator.add, self._seconds, self._feed.take_seconds()))
        self._feed = feed

    def epoch(self, options: dict[str, Any], convert: Callable[[Any], Any] | None) -> Iterator[_native.Step]:
        return _Epoch(self, options, convert)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_query": None, "_feed": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _query=state["_origin"].plan())


def no_batch(step_rows: int, count: int | None) -> ArgumentError:
    return ArgumentError(f"drop_last leaves no batch: a step takes {step_rows} rows, and the query has {count}")


def rows_in_order(source: Source, treatment: Treatment, seed: int, threads: int | None) -> Rows | Stream:
    if isinstance(source, str | Query):
        source = as_query(source)
        if (key := source._native.stream_key()) is not None:
            return Stream(source, key, treatment, seed)
    return Rows(source, treatment, seed, threads)


def _edited() -> ArgumentError:
    return ArgumentError(
        "the state is from a different list of rows: those before its position have changed, so some would be lost or "
        "repeated. Resume on the files as they were, or start the epoch again"
    )


# With its first position, the steps before it, and its digests.
_Window: TypeAlias = "tuple[_native.Epoch, _native.Feed, int, int, Sequence[int]]"


class _Epoch(Iterator["_native.Step"]):
    """The epochs of one window after another, with their steps and positions counted through."""

    def __init__(self, stream: Stream, options: dict[str, Any], convert: Callable[[Any], Any] | None) -> None:
        self._stream, self._options, self._convert = stream, options, convert
        _, start, batch_size, ranks, _ = options["schedule"]
        step_rows, stride = min(batch_size * ranks, 2**62), options["stride"]
        resumes = start != stream.count and (start > 0 or options["first_step"] >= stride)
        self._expected = stream.expected if resumes else None
        # The last step may share the rows of the one before it, which therefore is not passed over.
        self._steps_before = max(options["first_step"] // stride - 1, 0) * stride
        start += self._steps_before * step_rows
        self._windows = _native.Windows(stream._query, stream.treatment, stream._seed, start, step_rows, stride)
        self._position = start
        self._started: collections.deque[_Window] = collections.deque()

    def _start_next(self, waits: bool) -> bool:
        if (window := self._windows.take(waits)) is None:
            return False
        feed, first, is_last, digests = window
        if first != self._position:
            raise ArgumentError("this iterator was interrupted while it read ahead; call iter() again")
        if self._expected and self._expected[0] <= first + feed.count:
            position, digest = self._expected
            if position >= first and digests[position - first] != digest:
                raise _edited()
            self._expected = None
        if is_last:
            self._stream.count = first + feed.count
        *_, batch_size, ranks, drop_last = self._options["schedule"]
        schedule, stride = (feed.count, 0, batch_size, ranks, drop_last), self._options["stride"]
        step = self._options["first_step"] - self._steps_before
        options = self._options | {"schedule": schedule, "first_step": step if step >= 0 else step % stride}
        self._started.append((_native.Epoch(feed, options, self._convert), feed, first, self._steps_before, digests))
        self._steps_before, self._position = self._steps_before + _native.count_steps(schedule), first + feed.count
        if first == 0 and self._steps_before == 0:
            raise no_batch(batch_size * ranks, feed.count)
        return True

    def __next__(self) -> _native.Step:
        while self._started or self._start_next(waits=True):
            epoch, feed, first, steps_before, digests = self._started[0]
            if feed is not self._stream._feed:
                self._stream._follow(feed)
            if len(self._started) == 1:
                self._start_next(waits=False)
            if taken := next(epoch, None):
                batch, rows, is_repeat, skipped, step, position = taken
                skipped = [(first + row, why) for row, why in skipped]
                self._stream.digests.append((first + position, int(digests[position])))
                return batch, rows, is_repeat, skipped, steps_before + step, first + position
            self._started.popleft()
        self._stream._follow(None)
        if self._expected:
            raise _edited()
        raise StopIteration
