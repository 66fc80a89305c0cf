"""What a loader and its DataLoader workers tell each other, as lines of JSON in a file with no name."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from multiprocessing import reduction
from typing import Any

from ferrosql._loading import host

# A file's lock does not keep threads apart. Each process has its own, because a fork may copy one that is held.
_THREADS: dict[int, threading.RLock] = {}


class Journal:
    """It has no file until a child is about to start. A child that is no worker, such as a rank, goes its own way."""

    def __init__(self, inherited: Any = None, offset: int = 0) -> None:
        self._file: int | None = None
        self._owner, self._offset = 0, offset
        if inherited is not None:
            self._keep(inherited.detach())

    def _keep(self, file: int) -> None:
        self._file = file
        weakref.finalize(self, os.close, file)

    def _shared_file(self) -> int | None:
        if self._file is not None and self._owner != os.getpid() and not host.worker():
            self._file = None
        return self._file

    def open_to_children(self) -> None:
        if self._shared_file() is None:
            with tempfile.TemporaryFile() as file:
                self._keep(os.dup(file.fileno()))
            self._owner, self._offset = os.getpid(), 0

    @contextlib.contextmanager
    def turn(self) -> Iterator[list[dict[str, Any]]]:
        """Shuts the others out, and gives the entries that they have written since the last turn."""
        with _THREADS.setdefault(os.getpid(), threading.RLock()), contextlib.ExitStack() as locks:
            file = self._shared_file()
            if file is None:
                yield []
                return
            fcntl.lockf(file, fcntl.LOCK_EX)
            locks.callback(fcntl.lockf, file, fcntl.LOCK_UN)
            # The unfinished line of a worker that was killed is written over.
            lines = os.pread(file, os.fstat(file).st_size - self._offset, self._offset).split(b"\n")[:-1]
            self._offset += sum(map(len, lines)) + len(lines)
            yield list(map(json.loads, lines))

    def write(self, entry: dict[str, Any]) -> None:
        """Only during a turn."""
        if self._file is None:
            return
        line = json.dumps(entry).encode() + b"\n"
        while line:
            written = os.pwrite(self._file, line, self._offset)
            self._offset, line = self._offset + written, line[written:]

    def __reduce__(self) -> Any:
        if not host.is_spawning():
            return Journal, ()
        self.open_to_children()
        return Journal, (reduction.DupFd(self._file), self._offset)  # type: ignore[arg-type]
