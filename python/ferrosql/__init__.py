"""SQL over Ferroload datasets, and a fast PyTorch loader for any query."""

from ferrosql._native import __version__
from ferrosql.decoders import Image
from ferrosql.errors import (
    AccessError,
    ArgumentError,
    ConflictError,
    CorruptError,
    DecodeError,
    Error,
    ExistsError,
    InternalError,
    MemoryLimitError,
    NotFoundError,
    QueryError,
    StorageError,
    UnsupportedError,
)
from ferrosql.importing import DataWarning, read_folder, read_huggingface, read_webdataset
from ferrosql.layers import add_layer
from ferrosql.loader import Loader
from ferrosql.query import Query
from ferrosql.session import Session, sql
from ferrosql.stats import IoStats, io_stats
from ferrosql.versions import Diff, Vacuum, diff, restore, tag, untag, vacuum, verify
from ferrosql.writing import delete, drop_layer, write

__all__ = [
    "AccessError",
    "ArgumentError",
    "ConflictError",
    "CorruptError",
    "DataWarning",
    "DecodeError",
    "Diff",
    "Error",
    "ExistsError",
    "Image",
    "InternalError",
    "IoStats",
    "Loader",
    "MemoryLimitError",
    "NotFoundError",
    "Query",
    "QueryError",
    "Session",
    "StorageError",
    "UnsupportedError",
    "Vacuum",
    "__version__",
    "add_layer",
    "delete",
    "diff",
    "drop_layer",
    "io_stats",
    "read_folder",
    "read_huggingface",
    "read_webdataset",
    "restore",
    "sql",
    "tag",
    "untag",
    "vacuum",
    "verify",
    "write",
]
