"""Remembering the last few results of slow work."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from ferrosql import _native

T = TypeVar("T")


class Memo(Generic[T]):
    """Threads that want the same result wait for the first. If that one is stopped, the next does the work."""

    def __init__(self, size: int) -> None:
        self._size, self._changed = size, threading.Condition()
        self._done: OrderedDict[Hashable, T] = OrderedDict()
        self._running: set[Hashable] = set()

    def get(self, key: Hashable, work: Callable[[], T]) -> T:
        with self._changed:
            while key in self._running:
                self._changed.wait(0.1)
                _native.check_stop()
            if key in self._done:
                self._done.move_to_end(key)
                return self._done[key]
            self._running.add(key)
        try:
            result = work()
            with self._changed:
                self._done[key] = result
                if len(self._done) > self._size:
                    self._done.popitem(last=False)
            return result
        finally:
            with self._changed:
                self._running.remove(key)
                self._changed.notify_all()
