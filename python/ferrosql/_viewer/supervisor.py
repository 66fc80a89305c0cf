"""Keeps the engine in a process of its own, which is ended if it outgrows its memory or will not stop.

No limit inside a process could do that: `repeat('x', n)` allocates what it is told to, in one step.
"""

import contextlib
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import psutil

from ferrosql._wording import size
from ferrosql.errors import Error, InternalError, MemoryLimitError

_SECONDS_TO_STOP = 3
_WATCH_SECONDS = 0.02
# Unlike `-m`, this imports nothing from the working directory, which may be a stranger's dataset.
_START = "import sys; sys.path[:] = sys.argv[1:]; from ferrosql._viewer.worker import main; main()"


class AbandonedError(Exception):
    """Nobody waits for the answer any more."""


class _BystanderError(Exception):
    """The process was ended because of another call."""


def _sudden_end(status: int) -> Error:
    # An allocation that fails aborts, and the kernel kills.
    if -status in (signal.SIGABRT, signal.SIGKILL):
        return MemoryLimitError("the query ended its process, as one does that asks for more memory than there is")
    return InternalError(f"the process that runs the queries ended with status {status}")


class _Process:
    def __init__(self, opening: tuple[Any, ...], memory_limit: int) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        # It has no chance to delete what it has spilled.
        self._scratch = tempfile.TemporaryDirectory(prefix="ferrosql-view-")
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-c", _START, *sys.path],
                stdin=theirs.fileno(),
                env=os.environ | {"TMPDIR": self._scratch.name},
                start_new_session=True,
            )
        self._connection.send(opening)
        self._numbers, self._sending, self._calling = itertools.count(), threading.Lock(), threading.Lock()
        self._waiting: dict[int, Future[Any]] = {}
        self.fate: Exception | None = None
        self._listener = threading.Thread(target=self._listen, args=[memory_limit], daemon=True)
        self._listener.start()

    def _listen(self, memory_limit: int) -> None:
        with contextlib.suppress(EOFError, OSError, psutil.Error):
            watched = psutil.Process(self._child.pid)
            while self.fate is None:
                if self._connection.poll(_WATCH_SECONDS):
                    number, outcome = self._connection.recv()
                    self._waiting.pop(number).set_result(outcome)
                memory = watched.memory_info()
                # The kernel can take back the pages of mapped files.
                if memory.rss - getattr(memory, "shared", 0) > memory_limit:
                    self.fate = MemoryLimitError(f"the query was stopped at the --memory-limit of {size(memory_limit)}")
        self._child.kill()
        status = self._child.wait()
        with self._calling:
            self.fate = self.fate or _sudden_end(status)
            self._scratch.cleanup()
            for answer in self._waiting.values():
                answer.set_result(self.fate)

    def _send(self, *message: Any) -> None:
        # If the process has gone, `_listen` answers.
        with self._sending, contextlib.suppress(OSError):
            self._connection.send(message)

    def call(self, method: str, arguments: tuple[Any, ...], is_abandoned: Callable[[], bool]) -> Any:
        with self._calling:
            if self.fate is not None:
                raise _BystanderError
            number = next(self._numbers)
            answer = self._waiting[number] = Future()
        self._send(number, method, arguments)
        while not wait([answer], 0.05).done:
            if is_abandoned():
                self._send(number, None, None)
                if not wait([answer], _SECONDS_TO_STOP).done:
                    self.end(_BystanderError())
                raise AbandonedError
        if isinstance(outcome := answer.result(), Error | _BystanderError):
            raise outcome
        return outcome

    def end(self, fate: Exception) -> None:
        self.fate = self.fate or fate
        self._child.kill()
        self._listener.join()


class Supervisor:
    def __init__(self, path: str, version: int | str | None, memory_limit: int) -> None:
        self._path, self._version, self._memory_limit = path, version, memory_limit
        self._process: _Process | None = None
        self._lock, self._is_closed = threading.Lock(), False
        try:
            self.dataset: dict[str, Any] = self.call("dataset")
        except BaseException:
            self.close()
            raise
        self._version = self.dataset["version"]

    def call(self, method: str, *arguments: Any, is_abandoned: Callable[[], bool] = bool) -> Any:
        """Calls a method of `Engine`."""
        while True:
            with self._lock:
                if self._is_closed:
                    raise AbandonedError
                if self._process is None or self._process.fate is not None:
                    self._process = _Process((self._path, self._version, self._memory_limit), self._memory_limit)
                process = self._process
            with contextlib.suppress(_BystanderError):
                return process.call(method, arguments, is_abandoned)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._process is not None:
                self._process.end(_BystanderError())
