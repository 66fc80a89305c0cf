"""Opening local files with another library, and noticing when they change."""

from __future__ import annotations

import contextlib
import importlib
import os
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ferrosql.errors import (
    AccessError,
    ArgumentError,
    CorruptError,
    Error,
    NotFoundError,
    StorageError,
    UnsupportedError,
)

# The coarsest clock that file systems stamp with. A file changed more recently could change again unnoticed.
_CLOCK_TICK_SECONDS = 2


def library(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnsupportedError(f"read_{extra} needs {module}: pip install 'ferrosql[{extra}]'") from error


def local_path(path: str, reader: str) -> str:
    if "://" in path:
        raise UnsupportedError(f"{reader} reads local files only; download the file, or mount its store")
    if not path or "\0" in path:
        raise ArgumentError(f"{path!r} is no path")
    return os.path.abspath(os.path.expanduser(path))


@contextlib.contextmanager
def reading(place: str, *damage: type[Exception]) -> Iterator[None]:
    """Gives what a library raises its class and its place."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{place}: {error}") from error.__cause__
    except (FileNotFoundError, NotADirectoryError) as error:
        raise NotFoundError(f"{place}: it does not exist") from error
    except PermissionError as error:
        raise AccessError(f"{place}: it may not be read") from error
    except Exception as error:
        if not isinstance(error, (OSError, *damage)):
            raise
        kind = StorageError if getattr(error, "errno", None) else CorruptError
        raise kind(f"{place}: {error}") from error


@dataclass(frozen=True)
class Edition:
    """A file as it was when a query was planned on it."""

    path: str
    size: int
    modified: int
    key: tuple[int, int] | None
    """With the rest, it differs whenever the content does."""

    @classmethod
    def of(cls, path: str) -> Edition:
        about = os.stat(path)
        if not stat.S_ISREG(about.st_mode):
            raise ArgumentError("it is not a regular file")
        is_settled = time.time() - about.st_ctime > _CLOCK_TICK_SECONDS
        return cls(path, about.st_size, about.st_mtime_ns, (about.st_ino, about.st_ctime_ns) if is_settled else None)

    def check(self) -> None:
        now = self.of(self.path)
        if (now.size, now.modified) != (self.size, self.modified):
            raise CorruptError("it has changed since the query was planned; read it again")
