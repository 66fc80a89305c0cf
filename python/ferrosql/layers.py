"""Layers that a Python function or a model computes."""

from __future__ import annotations

import numbers
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pyarrow as pa

from ferrosql import _native
from ferrosql._checks import PathLike, flag, optional_text, text
from ferrosql._code_key import code_key
from ferrosql._foreign import arrow_stream
from ferrosql._progress import progress_bar
from ferrosql._results import results_table
from ferrosql.errors import ArgumentError
from ferrosql.loader import Loader
from ferrosql.session import Session, chosen
from ferrosql.writing import open_head, select

_PENDING_BYTES = 32 << 20
_PENDING_BATCHES = 1024


def add_layer(
    path: PathLike,
    name: str,
    fn: Callable[[dict[str, Any]], Mapping[str, Any]],
    *,
    columns: str | Iterable[str] | None = None,
    where: str | None = None,
    decode: Mapping[str, Any] | None = None,
    batch_size: int = 64,
    fill: Mapping[str, object] | None = None,
    key: str | None = None,
    replace: bool = False,
    output: Any = "torch",
    checkpoint_seconds: float = 30,
    session: Session | None = None,
    progress: bool = True,
) -> int:
    """Calls `fn` on the rows that the layer lacks, commits what it returns as it goes, and returns the last version.

    Run it again after a kill, an error or an append, and it computes only the rest.

    Args:
        fn: Takes a `Loader`'s batch, and returns a dict with a list, an array or a tensor for each new column.
            A two-dimensional one becomes fixed-size lists, and `bytes` become blobs.
        columns: What the batches hold besides `sample_id` and `basename`. By default, all that is not in this layer.
        where: A SQL condition on the rows to compute.
        decode, batch_size, fill, output: As for a `Loader`.
        key: Stands for what `fn` computes. A layer is continued only under the key that it was begun with. By
            default it is a hash of `decode`, `fn`'s code and its torch models' weights, but not of other values.
        replace: Computes all rows afresh. The old layer goes at the first checkpoint.
        checkpoint_seconds: How much work a kill can lose. Each checkpoint is a version.
        session: Reaches `path`, and has the tables that `where` may name.
        progress: Shows a bar on a terminal.
    """
    if not callable(fn):
        raise ArgumentError(f"fn must be a function, not {type(fn).__name__}")
    if not isinstance(checkpoint_seconds, numbers.Real) or not float(checkpoint_seconds) >= 0:
        raise ArgumentError(f"checkpoint_seconds must be a number of 0 or more, not {checkpoint_seconds!r}")
    session = chosen(session)
    head = open_head(path, session)
    if optional_text("key", key) is None:
        key = code_key(fn, repr(sorted(decode.items())) if isinstance(decode, Mapping) else "")
    exists = head.has_layer(text("name", name), None if flag("replace", replace) else key)

    options = {"lacking": name} if exists and not replace else {}
    inputs = _input_columns(session, head, name, columns, decode)
    rows = session.sql(select(head, inputs, optional_text("where", where), options))
    total = rows.count()
    if total == 0:
        # Old values must not stand in for the new function's.
        return head.drop_layer(name) if exists and replace else head.version
    loader = Loader(rows, batch_size, decode=decode, fill=fill, output=output, rank=0, world_size=1)
    checkpoints = _Checkpoints(
        head.root,
        session,
        {"mode": "overwrite" if replace else "append", "layer": name, "key": key, "read_version": head.version},
    )
    done, last_commit = 0, time.monotonic()
    try:
        with progress_bar(progress, name, " rows") as report:
            for batch in loader:
                # `fn` may change its batch.
                sample_ids, basenames = _as_list(batch["sample_id"]), list(batch["basename"])
                checkpoints.add(results_table(fn(batch), sample_ids, basenames))
                done += len(sample_ids)
                if report:
                    report(done, total)
                if time.monotonic() - last_commit >= checkpoint_seconds:
                    last_commit = time.monotonic()
                    checkpoints.commit()
    finally:
        checkpoints.commit()
    return checkpoints.version


def _as_list(tensor: Any) -> list[int]:
    return list((tensor if hasattr(tensor, "tolist") else tensor.numpy()).tolist())


def _input_columns(
    session: Session,
    head: _native.Head,
    layer: str,
    columns: str | Iterable[str] | None,
    decode: Mapping[str, Any] | None,
) -> str:
    if columns is None:
        listing = session.sql("SELECT name, columns FROM ferroload_layers(?, version => ?)", [head.root, head.version])
        own = {column for row in listing.rows() if row["name"] == layer for column in row["columns"]}
        names = [column for column in session.sql(select(head, "*", None)).schema.names if column not in own]
    else:
        given = [columns] if isinstance(columns, str) else list(columns)
        names = [text("columns", column) for column in ["sample_id", "basename", *given, *(decode or {})]]
    distinct = {column.lower(): column for column in reversed(names)}
    return ", ".join(
        '"' + column.replace('"', '""') + '"' for column in dict.fromkeys(names) if distinct[column.lower()] == column
    )


class _Checkpoints:
    """Results on their way into the layer. Many batches are gathered first, so that a type is not guessed from one."""

    def __init__(self, root: str, session: Session, options: dict[str, Any]) -> None:
        self.version = 0
        self._root, self._session, self._options = root, session._native, options
        self._names: list[str] | None = None
        self._pending: list[pa.Table] = []
        self._pending_bytes = 0
        self._open: tuple[_native.Writer, pa.Schema] | None = None

    def add(self, results: pa.Table) -> None:
        is_first, self._names = self._names is None, self._names or results.column_names
        if set(results.column_names) != set(self._names):
            raise ArgumentError(f"fn returned the columns {results.column_names[2:]} after {self._names[2:]}")
        if is_first:
            # A name that is taken should be refused now, and not at the first checkpoint.
            _native.Writer(self._root, self._session, results, self._options).abandon()
        self._pending.append(results)
        self._pending_bytes += results.nbytes
        if self._pending_bytes >= _PENDING_BYTES or len(self._pending) >= _PENDING_BATCHES:
            self._flush()

    def commit(self) -> None:
        self._flush()
        if self._open:
            (writer, _), self._open = self._open, None
            self.version = writer.commit()
            self._options["mode"] = "append"

    def _flush(self) -> None:
        pending, self._pending, self._pending_bytes = self._pending, [], 0
        if not pending:
            return
        try:
            tables = [pa.concat_tables(pending, promote_options="permissive").combine_chunks()]
        except pa.ArrowException:
            # The writer takes those that agree, and says what is wrong with the first that does not.
            tables = pending
        for table in tables:
            if self._open and self._open[1] != table.schema:
                self.commit()
            writer, _ = self._open or (_native.Writer(self._root, self._session, table, self._options), None)
            # A writer that has failed must not commit.
            self._open = None
            try:
                writer.write(arrow_stream(table))
            except BaseException:
                writer.abandon()
                raise
            self._open = writer, table.schema
