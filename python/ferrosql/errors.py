"""Every error derives from `Error`, and from the built-in exception that fits it."""


class Error(Exception):
    """The base of all ferrosql errors."""


class NotFoundError(Error, FileNotFoundError):
    """A dataset, file, version, tag or layer does not exist."""


class AccessError(Error, PermissionError):
    """The system refused a file, or a dataset points at one that it may not read."""


class ExistsError(Error, FileExistsError):
    """A write would land on other files."""


class ConflictError(Error, RuntimeError):
    """Another commit changed what a write had relied on. Nothing was written, and it can be run again."""


class ArgumentError(Error, ValueError):
    """An option or an input value cannot be used."""


class NoSuchRowError(Error, IndexError):
    """A position lies outside a `Dataset`."""


class QueryError(Error, ValueError):
    """SQL cannot be planned or evaluated."""


class CorruptError(Error, ValueError):
    """A dataset's files contradict the format or each other."""


class DecodeError(Error, ValueError):
    """A blob is not the media that it was asked to be."""


class UnsupportedError(Error, ValueError):
    """This release cannot do it, as when a dataset needs a newer reader."""


class StorageError(Error, OSError):
    """Reading or writing failed, as on a full disk."""


class MemoryLimitError(Error, MemoryError):
    """A query needs more than the session's `memory_limit`."""


class InternalError(Error, RuntimeError):
    """A fault in ferrosql."""


class DataWarning(UserWarning):
    """An input was read, but perhaps not as its author meant. The message names the place and the cause."""
