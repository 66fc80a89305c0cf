"""`add_layer` in this process."""

from __future__ import annotations

import time
from collections.abc import Callable

import pyarrow as pa

from ferrosql import _native
from ferrosql._foreign import arrow_stream
from ferrosql._layering.job import LayerJob, Pending
from ferrosql.query import Query
from ferrosql.session import Session


def compute_locally(
    job: LayerJob, rows: Query, session: Session, report: Callable[[int, int | None], None] | None
) -> int | None:
    """Returns the last version, or None if there is no row."""
    total = rows.count()
    if total == 0:
        return None
    checkpoints, done, last_commit = _Checkpoints(job, session._native), 0, time.monotonic()
    try:
        for results in job.results(rows):
            checkpoints.add(results)
            done += len(results)
            if report:
                report(done, total)
            if time.monotonic() - last_commit >= job.checkpoint_seconds:
                last_commit = time.monotonic()
                checkpoints.commit()
    finally:
        checkpoints.commit()
    return checkpoints.version


class _Checkpoints:
    """Results on their way into the layer."""

    def __init__(self, job: LayerJob, session: _native.Session) -> None:
        self.version = 0
        self._job, self._session, self._options = job, session, dict(job.write_options)
        self._pending: Pending | None = None
        self._open: tuple[_native.Writer, pa.Schema] | None = None

    def add(self, results: pa.Table) -> None:
        if self._pending is None:
            self._job.try_columns(self._session, results)
            self._pending = Pending(results.column_names)
        self._pending.add(results)
        if self._pending.is_full():
            self._flush()

    def commit(self) -> None:
        self._flush()
        if self._open:
            (writer, _), self._open = self._open, None
            self.version = writer.commit()
            self._options["mode"] = "append"

    def _flush(self) -> None:
        for table in self._pending.take() if self._pending else []:
            if self._open and self._open[1] != table.schema:
                self.commit()
            writer, _ = self._open or (_native.Writer(self._job.root, self._session, table, self._options), None)
            # A writer that has failed must not commit.
            self._open = None
            try:
                writer.write(arrow_stream(table))
            except BaseException:
                writer.abandon()
                raise
            self._open = writer, table.schema
