"""What every job asks of Ray."""

from __future__ import annotations

import contextlib
import functools
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import ray
from ray.exceptions import RayTaskError, UserCodeException

from ferrosql import _native
from ferrosql._checks import whole_number
from ferrosql._origin import Settings
from ferrosql.errors import ArgumentError, Error

T = TypeVar("T")

_TASKS_PER_WORKER = 4
_LEAST_TASK_BYTES = 16 << 20


def connect() -> None:
    """As Ray Data does, it leaves the choice of a cluster to `ray.init`."""
    if not ray.is_initialized():
        ray.init()


@dataclass(frozen=True)
class Workers:
    """The user's wishes, checked."""

    cpus: float = 1
    gpus: float = 0
    concurrency: int | None = None
    rows_per_task: int | None = None

    @classmethod
    def of(cls, cpus: float | None, gpus: float | None, concurrency: int | None, rows_per_task: int | None) -> Workers:
        return cls(
            1 if cpus is None else _amount("num_cpus", cpus),
            0 if gpus is None else _amount("num_gpus", gpus),
            None if concurrency is None else whole_number("concurrency", concurrency),
            None if rows_per_task is None else whole_number("rows_per_task", rows_per_task),
        )

    @property
    def threads(self) -> int:
        return max(1, math.ceil(self.cpus))

    def count(self) -> int:
        """How many can run at once."""
        connect()
        has = ray.cluster_resources()
        room = [has.get(kind, 0) / needs for kind, needs in (("CPU", self.cpus), ("GPU", self.gpus)) if needs]
        return self.concurrency or max(1, int(min(room, default=has.get("CPU", 0))))

    def sizing(self, least_bytes: int = _LEAST_TASK_BYTES) -> _native.Sizing:
        return _TASKS_PER_WORKER * self.count(), least_bytes, self.rows_per_task


def _amount(option: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise ArgumentError(f"{option} must be a number of 0 or more, not {value!r}")
    return float(value)


class Shared:
    """What all tasks of a job need. It travels through the object store, which no log or dashboard shows."""

    def __init__(self, value: object) -> None:
        connect()
        self._reference = ray.put(value)

    def get(self) -> Any:
        return _fetched(self._reference)


@functools.lru_cache(maxsize=8)
def _fetched(reference: Any) -> Any:
    return ray.get(reference)


@dataclass(frozen=True)
class Reach:
    """The driver's storage options and `allow_roots`, and the datasets whose references it may read."""

    settings: Settings
    opened: list[str] = field(default_factory=_native.opened_roots)

    @functools.cached_property
    def session(self) -> _native.Session:
        session = replace(self.settings, statements=()).start({})
        _native.share_opened(session, self.opened)
        return session

    def __reduce__(self) -> tuple[Any, ...]:
        return Reach, (self.settings, self.opened)


def _call(work: Callable[[_native.Session, Any], T], reach: Shared, item: object) -> T:
    return work(reach.get().session, item)


def each(work: Callable[[_native.Session, Any], T], reach: Reach, items: Sequence[object], cpus: float) -> Iterator[T]:
    """Runs `work` on each item in a task of its own, and gives the results in order."""
    task: Any = ray.remote(_call).options(num_cpus=cpus, scheduling_strategy="SPREAD", name=work.__name__.lstrip("_"))
    shared = Shared(reach)
    waiting = [task.remote(work, shared, item) for item in items][::-1]
    try:
        while waiting:
            with own_errors():
                result = ray.get(waiting[-1])
            waiting.pop()
            yield result
    finally:
        for reference in waiting:
            ray.cancel(reference)


class _CarriedError(UserCodeException):
    """Keeps Ray Data from calling the error in it a fault of Ray's."""


@contextlib.contextmanager
def carried_to_driver() -> Iterator[None]:
    try:
        yield
    except UserCodeException:
        raise
    except Exception as error:
        raise _CarriedError(error) from error


@contextlib.contextmanager
def own_errors() -> Iterator[None]:
    """Raises a worker's error as one host would have. Its cause has the worker's traceback."""
    try:
        yield
    except RayTaskError as error:
        if isinstance(error.cause, _CarriedError):
            raise error.cause.args[0] from error
        if isinstance(error.cause, Error):
            raise error.cause from error
        raise
