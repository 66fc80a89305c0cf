"""Writing with many workers, and one commit."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import ray
from ray.data import Datasink

from ferrosql import _native
from ferrosql._checks import PathLike, flag, path_text
from ferrosql._foreign import arrow_stream
from ferrosql.errors import ArgumentError
from ferrosql.ray._blocks import rows_of
from ferrosql.ray._cluster import Reach, Shared, Workers, carried_to_driver, each, own_errors
from ferrosql.ray._pieces import Pieces, settings_of
from ferrosql.ray._reading import queries_behind
from ferrosql.session import Session, Source, as_query
from ferrosql.writing import warn_of_unreadable_links, write_options


def write(
    source: ray.data.Dataset | Source,
    path: PathLike,
    *,
    mode: Literal["create", "append", "overwrite", "update"] = "create",
    layer: str | None = None,
    link: bool = False,
    pin: bool = True,
    commit_id: str | None = None,
    rows_per_task: int | None = None,
    num_cpus: float | None = None,
    concurrency: int | None = None,
    session: Session | None = None,
    progress: bool = True,
) -> int:
    """As `fs.write`, with the shards and the index written by the workers. The rows keep the source's order.

    Args:
        source: A Ray Dataset, or anything that `read` takes. A query's blobs go straight from source to shard.
        path: In an object store, or in a folder that every node mounts.
        mode, layer, link, pin, commit_id: As for `fs.write`.
        rows_per_task: Each task writes one shard. Of a Ray Dataset, a task takes whole blocks up to so many rows.
        num_cpus: What each task takes. By default 1.
        concurrency: The most tasks that run at once.
        session: Runs SQL text, and reaches `path`. By default that of the query that the rows come from.
        progress: Shows Ray Data's bars.
    """
    options, target = write_options(mode, layer, link, pin, commit_id), path_text("path", path)
    workers = Workers.of(num_cpus, None, concurrency, rows_per_task)
    queries = queries_behind(source) if isinstance(source, ray.data.Dataset) else [as_query(source, session)]
    reach = Reach(settings_of(queries[0] if queries else None, session))
    if (version := _native.already_committed(target, reach.session, options)) is not None:
        return version

    parallel = _native.ParallelWrite(target, reach.session, options, [query._native for query in queries])
    with abandoned_at_the_end(parallel), own_errors():
        job = _Job(reach, parallel.root, options, parallel.orders())
        sink: _Sink
        if isinstance(source, ray.data.Dataset):
            dataset, sink = source, _RowSink(job, workers.rows_per_task)
        else:
            job.try_columns(queries[0].schema.empty_table())
            pieces = Pieces(queries[0], session, workers.sizing())
            dataset, sink = pieces.numbers(), _PieceSink(job, pieces)
        with _in_order(dataset, flag("progress", progress)):
            dataset.write_datasink(sink, ray_remote_args={"num_cpus": workers.cpus}, concurrency=workers.concurrency)
        if not sink.receipts and mode != "append":
            raise ArgumentError("the Ray Dataset has no blocks, and so no columns to write")
        version = commit(parallel, sink.receipts, reach, cpus=1)
    if link:
        warn_of_unreadable_links(_native.Head(job.root, reach.session))
    return version


def commit(parallel: _native.ParallelWrite, receipts: Iterable[bytes], reach: Reach, cpus: float) -> int:
    """Has the staged rows indexed, in this order. One task's worth is not worth sending out."""
    for receipt in receipts:
        parallel.add_stage(receipt)
    tasks = parallel.index_tasks()
    here = (_write_index(reach.session, task) for task in tasks)
    for receipt in each(_write_index, reach, tasks, cpus) if len(tasks) > 1 else here:
        parallel.add_index(receipt)
    return parallel.commit()


def _write_index(session: _native.Session, task: bytes) -> bytes:
    return _native.write_index(task, session)


@contextlib.contextmanager
def abandoned_at_the_end(writer: _native.ParallelWrite | _native.Stager) -> Iterator[None]:
    """A traceback would keep it alive, and so its files."""
    try:
        yield
    finally:
        writer.abandon()


@contextlib.contextmanager
def _in_order(dataset: ray.data.Dataset, shows_progress: bool) -> Iterator[None]:
    context = dataset.context
    before = context.execution_options.preserve_order, context.enable_progress_bars
    context.execution_options.preserve_order, context.enable_progress_bars = True, before[1] and shows_progress
    try:
        yield
    finally:
        context.execution_options.preserve_order, context.enable_progress_bars = before


@dataclass(frozen=True)
class _Job:
    reach: Reach
    root: str
    options: dict[str, object]
    orders: bytes

    def try_columns(self, rows: Any) -> None:
        """What the dataset cannot take should be refused now, and not once every blob has been copied."""
        _native.Writer(self.root, self.reach.session, rows, self.options | {"link": False}).abandon()


class _Sink(Datasink[bytes]):
    """Ray keeps the result of one attempt at each task, so only that one's files are committed."""

    def __init__(self, job: _Job) -> None:
        self._job = Shared(job)
        self.receipts: list[bytes] = []

    def get_name(self) -> str:
        return "Ferrosql"

    def write(self, blocks: Iterable[Any], ctx: Any) -> bytes:
        with carried_to_driver():
            job: _Job = self._job.get()
            stager = _native.Stager(job.orders, job.reach.session)
            with abandoned_at_the_end(stager):
                for number, block in enumerate(blocks):
                    self._stage(stager, block, is_first=(ctx.task_idx, number) == (0, 0))
                return stager.finish()

    def _stage(self, stager: _native.Stager, block: Any, is_first: bool) -> None:
        raise NotImplementedError

    def on_write_complete(self, write_result: Any) -> None:
        self.receipts = write_result.write_returns


class _RowSink(_Sink):
    def __init__(self, job: _Job, rows_per_task: int | None) -> None:
        super().__init__(job)
        self._rows_per_task = rows_per_task

    @property
    def min_rows_per_write(self) -> int | None:
        return self._rows_per_task

    def _stage(self, stager: _native.Stager, block: Any, is_first: bool) -> None:
        rows = rows_of(block)
        # Ray's empty blocks have no columns.
        if rows.num_columns:
            if is_first:
                self._job.get().try_columns(rows.schema.empty_table())
            stager.write(arrow_stream(rows))


class _PieceSink(_Sink):
    def __init__(self, job: _Job, pieces: Pieces) -> None:
        super().__init__(job)
        self._recipe, self._pieces = pieces.recipe, Shared(pieces.all)

    def _stage(self, stager: _native.Stager, block: Any, is_first: bool) -> None:
        for number in block["item"].to_pylist():
            stager.write_query(self._recipe.get().query(self._pieces.get()[number]))
