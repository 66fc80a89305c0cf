"""`add_layer` on a cluster: actors compute and stage results, and the driver commits them as checkpoints."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import ray
from ray.exceptions import RayActorError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ferrosql import _native
from ferrosql._foreign import arrow_stream
from ferrosql._layering.job import LayerJob, Pending
from ferrosql._loading.treatment import Treatment
from ferrosql.query import Query
from ferrosql.ray._cluster import Shared, Workers, carried_to_driver, own_errors
from ferrosql.ray._pieces import Piece, Pieces, Recipe
from ferrosql.ray._writing import abandoned_at_the_end, commit
from ferrosql.session import Session

_POLL_SECONDS = 0.25
# What a row weighs at the least, so that a slow function on few rows is still spread out by batches.
_ROW_BYTES = 4096


def compute_on_ray(
    job: LayerJob,
    rows: Query,
    session: Session,
    report: Callable[[int, int | None], None] | None,
    workers: Workers,
) -> int | None:
    """Returns the last version, or None if there is no row."""
    Treatment(job.loader_options["decode"], job.loader_options["fill"])
    pieces = Pieces(rows, session, workers.sizing(job.loader_options["batch_size"] * _ROW_BYTES))
    if pieces.is_empty:
        return None
    on_this_node = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    desk: Any = ray.remote(_Desk).options(num_cpus=0, scheduling_strategy=on_this_node).remote()
    checkpoints = _Checkpoints(job, pieces, desk, report)
    actors = min(workers.count(), len(pieces.all))
    computed = pieces.numbers().map_batches(
        FerrosqlLayer,
        fn_constructor_args=(Shared((job, checkpoints.orders, pieces.all)), pieces.recipe, desk, workers.threads),
        batch_size=1,
        num_cpus=workers.cpus,
        num_gpus=workers.gpus,
        # With a least size of one, it starts on whatever part of the cluster is free.
        compute=ray.data.ActorPoolStrategy(
            min_size=1, initial_size=actors, max_size=workers.concurrency, max_tasks_in_flight_per_actor=2
        ),
    )
    computed.context.raise_original_map_exception, computed.context.enable_progress_bars = True, False
    checkpoints.start()
    try:
        with own_errors():
            computed.materialize()
    finally:
        checkpoints.finish()
    return checkpoints.version


class _Desk:
    """Where actors hand in receipts. It knows how far each piece has come, which is where a retry goes on."""

    def __init__(self) -> None:
        self._done: dict[int, int] = {}
        self._receipts: list[bytes] = []
        self._rows = 0
        self._names: list[str] | None = None
        self._actors: list[Any] | None = []

    def enlist(self, actor: Any) -> bool:
        """False if the job has ended."""
        if self._actors is not None:
            self._actors.append(actor)
        return self._actors is not None

    def dismiss(self) -> None:
        """Ray Data leaves actors to the garbage collector, and a traceback would keep them on their GPUs."""
        actors, self._actors = self._actors, None
        for actor in actors or []:
            ray.kill(actor)

    def names(self, own: list[str]) -> list[str]:
        """The columns of the first results that any actor has had."""
        self._names = self._names or own
        return self._names

    def done(self, piece: int) -> int:
        return self._done.get(piece, 0)

    def hand_in(self, piece: int, start: int, rows: int, receipt: bytes) -> bool:
        """Refuses rows that another attempt, on a node that was taken for dead, has handed in meanwhile."""
        if start != self.done(piece):
            return False
        self._done[piece], self._rows = start + rows, self._rows + rows
        self._receipts.append(receipt)
        return True

    def collect(self) -> tuple[list[bytes], int]:
        receipts, self._receipts = self._receipts, []
        return receipts, self._rows


class FerrosqlLayer:
    """An actor. Ray shows this name."""

    def __init__(self, shared: Shared, recipe: Shared, desk: Any, threads: int) -> None:
        self._shared, self._recipe, self._desk, self._threads = shared, recipe, desk, threads
        self._names: list[str] | None = None
        itself, is_wanted = ray.get_runtime_context().current_actor, False
        with contextlib.suppress(RayActorError):
            is_wanted = ray.get(desk.enlist.remote(itself))
        if not is_wanted:
            ray.kill(itself)

    def __call__(self, numbers: dict[str, Any]) -> dict[str, Any]:
        # In here, since Ray would start an actor whose constructor fails again and again.
        with carried_to_driver():
            self._job, self._orders, pieces = self._shared.get()
            for number in numbers["item"]:
                while not self._continue(self._recipe.get(), pieces[number]):
                    pass
        return numbers

    def _continue(self, recipe: Recipe, piece: Piece) -> bool:
        """Computes the rest of a piece. Returns False if another attempt has come between."""
        start, session = ray.get(self._desk.done.remote(piece.number)), recipe.reach.session
        results = self._results(_native.skip(recipe.query(piece), start), session, recipe.seed_of(piece))
        while True:
            stage = _Stage(self._orders, session)
            with abandoned_at_the_end(stage.stager):
                try:
                    is_over = self._fill(stage, results, session)
                finally:
                    # Also where `fn` has raised: its earlier results count.
                    receipt = stage.finish()
                    is_accepted = not receipt or ray.get(
                        self._desk.hand_in.remote(piece.number, start, stage.rows, receipt)
                    )
            start += stage.rows
            if is_over or not is_accepted:
                return bool(is_accepted)

    def _results(self, rows: _native.Query, session: _native.Session, seed: int) -> Iterator[pa.Table]:
        # As one parcel, so that the rows are found once, and a piece without any makes no loader.
        for parcel in _native.Parcels(rows, (1, 0, 2**62), seed):
            yield from self._job.results(Query(parcel.query(session)), threads=self._threads, seed=seed)

    def _fill(self, stage: _Stage, results: Iterator[pa.Table], session: _native.Session) -> bool:
        """Computes until a checkpoint is due. Returns whether the piece has ended."""
        began = time.monotonic()
        for table in results:
            if self._names is None:
                self._job.try_columns(session, table)
                self._names = ray.get(self._desk.names.remote(table.column_names))
            stage.add(table, self._names)
            if time.monotonic() - began >= self._job.checkpoint_seconds:
                return False
        return True


class _Stage:
    """An actor's results since its last receipt."""

    def __init__(self, orders: bytes, session: _native.Session) -> None:
        self.stager, self.rows = _native.Stager(orders, session), 0
        self._pending: Pending | None = None

    def add(self, results: pa.Table, names: list[str]) -> None:
        self._pending = self._pending or Pending(names)
        self._pending.add(results)
        self.rows += len(results)
        if self._pending.is_full():
            self._flush()

    def finish(self) -> bytes | None:
        self._flush()
        return self.stager.finish() if self.rows and self._pending else None

    def _flush(self) -> None:
        # A stager that has failed must give no receipt.
        pending, self._pending = self._pending, None
        for table in pending.take() if pending else []:
            self.stager.write(arrow_stream(table))
        self._pending = pending


class _Checkpoints(threading.Thread):
    """Commits what the desk has, while the caller's thread waits for Ray."""

    def __init__(self, job: LayerJob, pieces: Pieces, desk: Any, report: Callable[[int, int | None], None] | None):
        super().__init__(name="ferrosql-checkpoints", daemon=True)
        self.version: int | None = None
        self._job, self._reach, self._desk, self._report = job, pieces.reach, desk, report
        counts = [piece.rows for piece in pieces.all]
        self._total = None if None in counts else sum(filter(None, counts))
        self._receipts: list[bytes] = []
        self._is_over = threading.Event()
        self._error: Exception | None = None
        self._begin(job.write_options)
        self.orders = self._write.orders()

    def _begin(self, options: dict[str, Any]) -> None:
        """A write is open all the time, which keeps a vacuum from the staged files."""
        self._write = _native.ParallelWrite(self._job.root, self._reach.session, options, [])

    def run(self) -> None:
        last_commit = time.monotonic()
        try:
            while not self._is_over.wait(_POLL_SECONDS):
                self._collect()
                if self._receipts and time.monotonic() - last_commit >= self._job.checkpoint_seconds:
                    last_commit = time.monotonic()
                    self._commit()
        except Exception as error:
            self._error = error
            self._dismiss()

    def finish(self) -> None:
        self._is_over.set()
        try:
            self.join()
            if self._error:
                raise self._error from self._error.__cause__
            self._collect()
            if self._receipts:
                self._commit()
        finally:
            self._write.abandon()
            self._dismiss()

    def _dismiss(self) -> None:
        with contextlib.suppress(RayActorError):
            ray.get(self._desk.dismiss.remote())
        ray.kill(self._desk)

    def _collect(self) -> None:
        receipts, done = ray.get(self._desk.collect.remote())
        self._receipts += receipts
        if self._report:
            self._report(done, self._total)

    def _commit(self) -> None:
        receipts, self._receipts = self._receipts, []
        # The actors may hold every CPU.
        self.version = commit(self._write, receipts, self._reach, cpus=0)
        self._begin(self._job.write_options | {"mode": "append"})
