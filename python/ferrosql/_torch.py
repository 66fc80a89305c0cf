"""Everything that needs torch, which is optional and slow to import."""

from typing import Any

from ferrosql.errors import UnsupportedError
from ferrosql.loader import Loader

try:
    import torch
except ImportError as error:
    raise UnsupportedError('output="torch" needs PyTorch: pip install torch, or pass output="numpy"') from error

__all__ = ["TorchLoader", "is_one_of_many", "torch"]


class TorchLoader(Loader, torch.utils.data.IterableDataset[dict[str, Any]]):
    """What `Loader(...)` makes where torch is in use."""


def is_one_of_many() -> bool:
    """Whether this process is a DataLoader's worker, or one of several ranks."""
    distributed = torch.distributed
    has_peers = distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1
    return has_peers or torch.utils.data.get_worker_info() is not None
