"""SQL over Ferroload datasets, and a fast PyTorch loader for any query."""

import importlib
from typing import TYPE_CHECKING

from ferrosql._native import __version__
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
from ferrosql.importing import read_folder, read_huggingface, read_webdataset
from ferrosql.query import Query
from ferrosql.session import Session, sql
from ferrosql.stats import IoStats, LoaderStats, SkippedRow, io_stats
from ferrosql.versions import Diff, Sync, Vacuum, diff, restore, sync, tag, untag, vacuum, verify
from ferrosql.writing import delete, drop_layer, write

# These need NumPy or pyarrow, which take several times as long to import as all the rest. They come at first use.
if TYPE_CHECKING:
    from ferrosql.dataset import Dataset
    from ferrosql.decoders import Array, Image, Json, Text
    from ferrosql.hdf5 import read_hdf5
    from ferrosql.layers import add_layer
    from ferrosql.lmdb import read_lmdb
    from ferrosql.loader import Loader
    from ferrosql.recordings import Audio, Video
else:
    _DEFERRED = {
        **dict.fromkeys(("Array", "Image", "Json", "Text"), "decoders"),
        **dict.fromkeys(("Audio", "Video"), "recordings"),
        "Dataset": "dataset",
        "Loader": "loader",
        "add_layer": "layers",
        "read_hdf5": "hdf5",
        "read_lmdb": "lmdb",
    }

    def __getattr__(name: str) -> object:
        if name not in _DEFERRED:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, getattr(importlib.import_module(f"ferrosql.{_DEFERRED[name]}"), name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *_DEFERRED})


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
