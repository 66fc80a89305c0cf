"""What this process has read."""

from typing import NamedTuple

from ferrosql import _native


class IoStats(NamedTuple):
    """Totals since the process began. Subtract two readings to measure a query."""

    blobs: int
    blob_bytes: int
    requests: int
    """Reads of any file. Neighbouring blobs share one."""
    bytes: int
    """What those reads moved: blobs, tar headers and padding, index and manifests."""


def io_stats() -> IoStats:
    """Returns this process's totals, over all sessions and loaders."""
    return IoStats(*_native.io_stats())
