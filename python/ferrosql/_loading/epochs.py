"""Which epoch comes next, how far the current one is, and what has been served. Workers share it with their parent."""

from __future__ import annotations

import collections
import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from ferrosql._loading.host import Worker
from ferrosql._loading.journal import Journal
from ferrosql.errors import UnsupportedError

_PASSES_KEPT = 8


@dataclass
class Cursor:
    """One iterator's place. In a worker `position` stays where the pass began, and `step` counts on from there."""

    epoch: int
    position: int
    step: int | None = None


class Dropped(NamedTuple):
    """What an iterator leaves behind."""

    process: int
    totals: Mapping[str, float]
    unused: Cursor | None
    """Its cursor, if it was never asked for a batch."""


@dataclass
class Marks:
    next_epoch: int = 0
    is_chosen: bool = False
    """Whether `set_epoch` has asked for that epoch."""
    restored: list[int] | None = None
    """The epoch and position of a checkpoint from which no batch has been taken yet."""
    versions: list[int] | None = None
    """The dataset versions of the last checkpoint."""
    is_with_workers: bool = False
    passes: list[dict[str, Any]] = field(default_factory=list)
    """The latest passes of DataLoader workers, so that those who come late join the same epoch."""

    def position(self) -> int:
        return self.restored[1] if self.restored and self.restored[0] == self.next_epoch else 0

    def upcoming(self, steps_after: Callable[[int], int]) -> Cursor:
        """A checkpoint at the end of an epoch leads on to the next, unless that very epoch has been asked for."""
        if self.is_chosen or not self.position() or steps_after(self.position()):
            return Cursor(self.next_epoch, self.position())
        return Cursor(self.next_epoch + 1, 0)

    def move_past(self, epoch: int) -> None:
        self.next_epoch, self.is_chosen, self.restored = epoch + 1, False, None


class Progress:
    def __init__(self) -> None:
        self._journal = Journal()
        self.dropped: list[Dropped] = []
        self._marks = Marks()
        self._totals: collections.Counter[str] = collections.Counter()
        self._errors: dict[int, str] = {}
        self._cursor: Cursor | None = None
        self._worker_checkpoint: Cursor | None = None
        self._passes_by_process: collections.Counter[int] = collections.Counter()

    @contextlib.contextmanager
    def _turn(self) -> Iterator[Marks]:
        with self._journal.turn() as entries:
            for entry in entries:
                self._apply(entry)
            before = asdict(self._marks)
            while self.dropped:
                self._bury(self.dropped.pop())
            yield self._marks
            if asdict(self._marks) != before:
                self._journal.write({"marks": asdict(self._marks)})

    def _apply(self, entry: Mapping[str, Any]) -> None:
        if "marks" in entry:
            self._marks = Marks(**entry["marks"])
        else:
            self._totals.update(entry["totals"])
            self._errors.update(entry["errors"])

    def _add(self, entry: dict[str, Any]) -> None:
        self._apply(entry)
        self._journal.write(entry)

    def _bury(self, iterator: Dropped) -> None:
        if iterator.process != os.getpid():
            return
        self._add({"totals": iterator.totals, "errors": []})
        # Lightning, for one, calls iter() only to see whether it can. That should not cost an epoch.
        if self._cursor and self._cursor is iterator.unused and not self._marks.is_with_workers:
            if self._marks.restored is None:
                self._marks.next_epoch = self._cursor.epoch
            self._cursor = None

    def marks(self) -> Marks:
        with self._turn() as marks:
            return marks

    def open_to_children(self) -> None:
        with self._turn():
            self._journal.open_to_children()

    def record(self, totals: Mapping[str, float], errors: list[tuple[int, str]]) -> None:
        with self._turn():
            self._add({"totals": totals, "errors": errors})

    def recorded(self) -> tuple[Mapping[str, Any], Mapping[int, str]]:
        with self._turn():
            return self._totals, self._errors

    def choose(self, epoch: int) -> None:
        with self._turn() as marks:
            marks.next_epoch, marks.is_chosen, marks.is_with_workers, self._cursor = epoch, True, False, None

    def restore(self, cursor: Cursor, versions: list[int]) -> None:
        with self._turn() as marks:
            marks.versions, self._cursor = versions, None
            if cursor.step is not None:
                self._worker_checkpoint = cursor
                return
            # Some libraries call set_epoch first, and restore only when they iterate.
            marks.is_chosen = marks.is_chosen and marks.next_epoch == cursor.epoch
            marks.next_epoch, marks.restored, marks.is_with_workers = (
                cursor.epoch,
                [cursor.epoch, cursor.position],
                False,
            )

    def begin(self, steps_after: Callable[[int], int]) -> Cursor:
        """A checkpoint lasts until `settle`: StatefulDataLoader may make an iterator from it only to throw it away."""
        with self._turn() as marks:
            self._cursor, marks.is_with_workers = marks.upcoming(steps_after), False
            if marks.restored is None:
                marks.move_past(self._cursor.epoch)
            return self._cursor

    def settle(self, cursor: Cursor) -> None:
        """Called when an iterator is asked for its first batch."""
        if cursor is self._cursor and cursor.step is None:
            with self._turn() as marks:
                marks.move_past(cursor.epoch)

    def begin_in(self, worker: Worker, steps_after: Callable[[int], int]) -> Cursor:
        """The first worker of a pass takes the next epoch, and the others join it."""
        self._passes_by_process[os.getpid()] += 1
        key = [worker.shared_seed, self._passes_by_process[os.getpid()]]
        with self._turn() as marks:
            marks.is_with_workers = True
            if cursor := self._worker_checkpoint:
                marks.move_past(cursor.epoch)
            else:
                joined = next((known for known in reversed(marks.passes) if known["key"] == key), None)
                if joined is None or worker.number in joined["workers"]:
                    start = marks.upcoming(steps_after)
                    joined = {"key": key, "start": [start.epoch, start.position], "workers": []}
                    marks.passes = [*marks.passes[1 - _PASSES_KEPT :], joined]
                    marks.move_past(start.epoch)
                joined["workers"].append(worker.number)
                cursor = Cursor(joined["start"][0], joined["start"][1], worker.number)
        self._cursor, self._worker_checkpoint = cursor, None
        return cursor

    def place(self, is_worker: bool) -> Cursor:
        """Where a checkpoint taken now would continue."""
        if is_worker and self._cursor:
            return self._cursor
        marks = self.marks()
        if marks.is_with_workers and not is_worker:
            raise UnsupportedError(
                "DataLoader workers are iterating this Loader, so its position is not known here. Use torchdata's "
                "StatefulDataLoader and its state_dict(), or iterate the Loader itself, which needs no workers"
            )
        return self._cursor or Cursor(marks.next_epoch, marks.position())
