"""Everything that needs torch, which is optional and slow to import."""

import functools
from typing import Any

from ferrosql.errors import UnsupportedError

try:
    import torch
except ImportError as error:
    raise UnsupportedError('output="torch" needs PyTorch: pip install torch, or pass output="numpy"') from error

__all__ = ["as_iterable_dataset", "is_one_of_many", "torch"]


@functools.cache
def as_iterable_dataset(cls: Any) -> Any:
    base = torch.utils.data.IterableDataset
    return cls if issubclass(cls, base) else type(cls.__name__, (cls, base), {"__module__": cls.__module__})


def is_one_of_many() -> bool:
    """Whether this process is a DataLoader's worker, or one of several ranks."""
    distributed = torch.distributed
    has_peers = distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1
    return has_peers or torch.utils.data.get_worker_info() is not None
