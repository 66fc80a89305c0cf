"""Making datasets."""

from typing import Literal

from ferrosql._checks import PathLike, path_text
from ferrosql.errors import UnsupportedError
from ferrosql.session import Source, native_query


def write(source: Source, path: PathLike, *, mode: Literal["create"] = "create", commit_id: str | None = None) -> int:
    """Streams rows into a new dataset, and returns its version. It appears whole or not at all.

    Binary columns become modalities, and other columns keep their types. `sample_id` and `<m>_len` are made afresh,
    and `basename` is kept or generated.

    Args:
        source: SQL text, a Query, or any Arrow table or stream.
        path: A folder that is missing or empty, or holds only the leftovers of a failed write.
        mode: "create".
        commit_id: Repeating a write with the same id changes nothing.
    """
    if mode != "create":
        raise UnsupportedError(f"mode {mode!r} is not supported; the only mode is 'create'")
    return native_query(source).write(path_text("path", path), commit_id)
