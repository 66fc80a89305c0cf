"""A query's row list, and how it reaches other processes."""

from __future__ import annotations

import copy
import mmap
import os
from collections.abc import Callable, Iterator
from multiprocessing import reduction
from typing import Any

from ferrosql import _native
from ferrosql._foreign import order_may_vary, rows_may_vary
from ferrosql._loading import host
from ferrosql._loading.treatment import Treatment
from ferrosql._origin import Opaque, Origin
from ferrosql.errors import ArgumentError
from ferrosql.session import Source, as_query


class Rows:
    def __init__(self, source: Source, treatment: Treatment, seed: int, threads: int | None) -> None:
        self.treatment, self._seed, self._threads = treatment, seed, threads
        must_sort, may_vary = order_may_vary(source), rows_may_vary(source)
        query = as_query(source)
        self._origin: Origin | None = query._origin
        self.feed = self._run(query._native, must_sort)
        self.is_repeatable = self.feed.is_repeatable and not may_vary
        self.versions = self._origin.versions()
        if isinstance(self._origin, Opaque) and not self.feed.needs_query:
            self._origin = None  # It may hold on to a whole table.

    def _run(self, query: _native.Query, must_sort: bool = False) -> _native.Feed:
        return _native.Feed(query, self.treatment, self._seed, must_sort, self._threads or _native.count_cores())

    @property
    def fingerprint(self) -> str:
        return f"{self.feed.fingerprint:016x}"

    @property
    def count(self) -> int:
        return self.feed.count

    @property
    def columns(self) -> list[str]:
        return self.feed.columns

    @property
    def description(self) -> str:
        return f"{self.count} with the fingerprint {self.fingerprint}"

    def counted(self) -> int:
        return self.count

    def take_seconds(self) -> list[float]:
        return self.feed.take_seconds()

    def epoch(self, options: dict[str, Any], convert: Callable[[Any], Any] | None) -> Iterator[_native.Step]:
        return _native.Epoch(self.feed, options, convert)

    def at(self, versions: list[int]) -> Rows:
        """The rows that the query gives on these versions of its datasets, if it has as many."""
        if self._origin is None or versions == self.versions or len(versions) != len(self.versions):
            return self
        rows = copy.copy(self)
        rows._origin, rows.versions = self._origin.at(iter(versions)), versions
        rows.feed = self._run(rows._origin.plan())
        return rows

    def __copy__(self) -> Rows:
        rows = object.__new__(Rows)
        vars(rows).update(vars(self))
        return rows

    def __getstate__(self) -> dict[str, Any]:
        """A child maps the parent's file. Other pickles hold the query if it gives the same rows, else the rows."""
        feed, origin = self.feed, self._origin
        can_run_again = bool(origin and origin.can_pickle() and self.versions)
        state = vars(self) | {"feed": None, "_origin": origin if can_run_again or feed.needs_query else None}
        if can_run_again and self.is_repeatable and not host.is_spawning():
            return state | {"expected": self.fingerprint}
        rows, particulars = feed.export()
        return state | {"exported": (_portable(rows), particulars, feed.needs_query)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        exported, expected = state.pop("exported", None), state.pop("expected", None)
        vars(self).update(state)
        if exported is None:
            self.feed = self._run(state["_origin"].plan())
            if self.fingerprint != expected:
                raise ArgumentError("the query no longer gives the rows that it gave when it was pickled")
            return
        rows, particulars, needs_query = exported
        rows = rows if isinstance(rows, bytes) else rows.detach()
        try:
            query = state["_origin"].plan() if needs_query else None
            self.feed = _native.Feed.adopt(rows, particulars, query, self.treatment, self._seed)
        finally:
            if isinstance(rows, int):
                os.close(rows)


def _portable(rows: bytes | int) -> object:
    if isinstance(rows, bytes):
        return rows
    if host.is_spawning():
        return reduction.DupFd(rows)
    with mmap.mmap(rows, 0, access=mmap.ACCESS_READ) as file:
        return file[:]
