"""SQL over Ferroload datasets, and a fast PyTorch loader for any query."""

from ferrosql._native import __version__
from ferrosql.decoders import Image
from ferrosql.errors import (
    AccessError,
    ArgumentError,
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
from ferrosql.loader import Loader
from ferrosql.query import Query
from ferrosql.session import Session, sql
from ferrosql.stats import IoStats, io_stats
from ferrosql.writing import write

__all__ = [
    "AccessError",
    "ArgumentError",
    "CorruptError",
    "DataWarning",
    "DecodeError",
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
    "__version__",
    "io_stats",
    "read_folder",
    "read_huggingface",
    "read_webdataset",
    "sql",
    "write",
]
