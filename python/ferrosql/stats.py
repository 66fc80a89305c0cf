"""What this process has read, and what a loader has done."""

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


class LoaderStats(NamedTuple):
    """What a loader has served, and where its time went. If `wait_seconds` is large, the largest stage is the limit."""

    batches: int = 0
    rows: int = 0
    repeated: int = 0
    """Rows that were served again, because a rank's batch would have been empty."""
    skipped: int = 0
    query_seconds: float = 0.0
    read_seconds: float = 0.0
    """This stage and the next three are added up over all threads."""
    decode_seconds: float = 0.0
    collate_seconds: float = 0.0
    transform_seconds: float = 0.0
    wait_seconds: float = 0.0
    """How long callers of `next()` were held up."""
    threads: int = 0
    """How many threads read and decode, when the loader is iterated without workers."""


class SkippedRow(NamedTuple):
    row: int
    """Its position in the query's result."""
    message: str
    """Names the shard, the sample and the cause."""
