"""SQL over Ferroload datasets, and a fast PyTorch loader for any query."""

from ferrosql._native import __version__
from ferrosql.dataset import Dataset
from ferrosql.decoders import Array, Image, Json, Text
from ferrosql.duplicates import near_duplicates
from ferrosql.errors import (
    AccessError,
    ArgumentError,
    ConflictError,
    CorruptError,
    DataWarning,
    DecodeError,
    Error,
    ExistsError,
    InternalError,
    MemoryLimitError,
    NoSuchRowError,
    NotFoundError,
    QueryError,
    StorageError,
    UnsupportedError,
)
from ferrosql.files import read_files
from ferrosql.hdf5 import read_hdf5
from ferrosql.importing import read_folder, read_huggingface, read_webdataset
from ferrosql.layers import add_layer
from ferrosql.lmdb import read_lmdb
from ferrosql.loader import Loader
from ferrosql.query import Query
from ferrosql.recordings import Audio, Video
from ferrosql.session import Session, sql
from ferrosql.stats import IoStats, LoaderStats, SkippedRow, io_stats
from ferrosql.versions import Diff, Sync, Vacuum, diff, restore, sync, tag, untag, vacuum, verify
from ferrosql.writing import delete, drop_layer, write

__all__ = [
    "AccessError",
    "ArgumentError",
    "Array",
    "Audio",
    "ConflictError",
    "CorruptError",
    "DataWarning",
    "Dataset",
    "DecodeError",
    "Diff",
    "Error",
    "ExistsError",
    "Image",
    "InternalError",
    "IoStats",
    "Json",
    "Loader",
    "LoaderStats",
    "MemoryLimitError",
    "NoSuchRowError",
    "NotFoundError",
    "Query",
    "QueryError",
    "Session",
    "SkippedRow",
    "StorageError",
    "Sync",
    "Text",
    "UnsupportedError",
    "Vacuum",
    "Video",
    "__version__",
    "add_layer",
    "delete",
    "diff",
    "drop_layer",
    "io_stats",
    "near_duplicates",
    "read_files",
    "read_folder",
    "read_hdf5",
    "read_huggingface",
    "read_lmdb",
    "read_webdataset",
    "restore",
    "sql",
    "sync",
    "tag",
    "untag",
    "vacuum",
    "verify",
    "write",
]
