"""Where this process stands among ranks and DataLoader workers. Nothing here imports torch."""

from __future__ import annotations

import sys
from multiprocessing import context
from types import FrameType
from typing import Any, NamedTuple


class Worker(NamedTuple):
    number: int
    of: int
    shared_seed: int
    """The same for all workers that one iterator of a DataLoader has started."""


def worker() -> Worker | None:
    data = sys.modules.get("torch.utils.data")
    info = data and data.get_worker_info()
    return Worker(info.id, info.num_workers, info.seed - info.id) if info else None


def is_spawning() -> bool:
    """Whether the pickle that is being made will start a child process, which can then inherit open files."""
    return context.get_spawning_popen() is not None


def distributed() -> Any:
    """`torch.distributed`, if it has a process group."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def is_called_by_accelerate() -> bool:
    """Whether one of Accelerate's wrappers is iterating. They have no other way to make themselves known."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") != "accelerate.data_loader":
        frame = frame.f_back
    return frame is not None
