"""Any query as batches of tensors."""

from __future__ import annotations

import contextlib
import functools
import os
import time
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, Literal

from ferrosql import _native
from ferrosql._checks import flag, one_of, seed_number, thread_count, whole_number
from ferrosql._loading import checkpoint, frameworks, host
from ferrosql._loading.batches import Batches
from ferrosql._loading.epochs import Progress
from ferrosql._loading.ranks import Group, Ranks, given_ranks
from ferrosql._loading.rows import Rows
from ferrosql._loading.stream import Stream, no_batch, rows_in_order
from ferrosql._loading.treatment import Treatment
from ferrosql.decoders import Decoder
from ferrosql.errors import ArgumentError, UnsupportedError
from ferrosql.session import Source
from ferrosql.stats import LoaderStats, SkippedRow

_MANY_REQUESTS = 100_000
# In the order of their making, in which the other ranks go through theirs too.
_LIVING: weakref.WeakValueDictionary[int, Loader] = weakref.WeakValueDictionary()


class Loader:
    """Batches of a query's rows, as dicts by column. It is a torch `IterableDataset`, and needs no `DataLoader`.

    The query runs once, here, and reads no blob. Each `iter()` starts the next epoch. Numbers and fixed-size lists
    become tensors, lists of numbers become lists of tensors, and text and undecoded blobs become lists. Without
    `shuffle`, a query that only filters and projects large files runs in each epoch instead, in constant memory.

    Args:
        source: SQL text, a Query, a DuckDB relation, a DataFusion DataFrame, or any Arrow table or stream.
            Blobs stay on disk if they are references, and are otherwise spilled to a temporary file.
        batch_size: Rows per batch, on each rank.
        decode: An `Image`, `Audio`, `Video`, `Array`, `Text` or `Json` for each blob column that is not to stay bytes.
        shuffle: True shuffles all rows uniformly, anew in each epoch. False keeps the query's order.
            "blocks" shuffles blocks of rows and then a window of them, for small blobs in an object store.
        seed: Decides the order, the crops and the flips, and the query's own `random()`. The same on every rank.
        drop_last: Leaves out a last step that is not full.
        rank, world_size: By default those of `torch.distributed`. Every row goes to one rank, and every rank gets
            the same number of batches.
        weights: A column in proportion to which rows are drawn, with replacement. An epoch has as many draws as rows.
        transform: A function that is applied to each batch, on a thread of its own.
        pad: For lists of numbers and for arrays, the value that pads them into one tensor. Adds `<column>_length`.
        fill: The value that stands in for a column's NULLs.
        output: "torch", "numpy", "jax" or "tensorflow".
        on_error: "skip" leaves out rows whose blobs are missing, damaged or undecodable, and lists them in `errors`.
        pin_memory: Puts torch batches in page-locked memory. By default, if the process uses CUDA.
        threads: How many threads read and decode. By default the cores, shared among the ranks and workers on them.
    """

    def __new__(cls, *args: Any, **options: Any) -> Loader:
        # The torch base class is added here, so that importing ferrosql does not import torch.
        return frameworks.instance(cls, "IterableDataset", options.get("output", "torch"))

    def __init__(
        self,
        source: Source,
        batch_size: int = 1,
        *,
        decode: Mapping[str, Decoder] | None = None,
        shuffle: bool | Literal["blocks"] = False,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        weights: str | None = None,
        transform: Callable[[dict[str, Any]], Any] | None = None,
        pad: Mapping[str, object] | None = None,
        fill: Mapping[str, object] | None = None,
        output: frameworks.Output = "torch",
        on_error: Literal["raise", "skip"] = "raise",
        pin_memory: bool | None = None,
        threads: int | None = None,
    ) -> None:
        self._batch_size = whole_number("batch_size", batch_size)
        self._shuffle, self._seed = (
            "blocks" if shuffle == "blocks" else bool(one_of("shuffle", shuffle, (False, True, "blocks"))),
            seed_number(seed),
        )
        self._drop_last, self._threads = flag("drop_last", drop_last), thread_count(threads)
        self._output = one_of("output", output, frameworks.OUTPUTS)
        self._pin_memory = one_of("pin_memory", pin_memory, (None, False, True) if output == "torch" else (None, False))
        self._transform = frameworks.checked_transform(transform)
        treatment = Treatment(decode, fill, pad, weights, one_of("on_error", on_error, ("raise", "skip")) == "skip")
        given = given_ranks(rank, world_size)
        frameworks.framework(output)

        began = time.perf_counter()
        read = Rows if self._shuffle or weights else rows_in_order
        self._rows: Rows | Stream = read(source, treatment, self._seed, self._threads)
        if given and given.world_size > 1 and not self._rows.is_repeatable:
            raise ArgumentError(
                "the query may give other rows on each run, so the ranks would not agree. Use random() in SQL text, "
                "which the loader's seed decides, add an ORDER BY before the LIMIT, or store the rows first"
            )
        feed = self._rows.feed if isinstance(self._rows, Rows) else None
        if self._shuffle is True and feed and feed.count > _MANY_REQUESTS and feed.overflows_cache():
            advice = 'pass shuffle="blocks", or raise cache_size'
            warnings.warn(f"the cache cannot hold these small blobs, so each takes a request; {advice}", stacklevel=2)
        self._placement = given or Group(self._rows.columns)
        self._progress = Progress()
        self._progress.record({"query_seconds": time.perf_counter() - began}, [])
        self._latest: weakref.ref[Batches] | None = None
        self._whole_steps(self._ranks())
        _LIVING[id(self)] = self

    def __len__(self) -> int:
        """The number of batches that each rank gets in a whole epoch. A stream first counts its rows."""
        self._rows.counted()
        return self._whole_steps(self._ranks())

    @property
    def epoch(self) -> int:
        """The epoch that the next `iter()` gives."""
        return self._progress.marks().upcoming(functools.partial(self._steps_after, self._ranks())).epoch

    def set_epoch(self, epoch: int) -> None:
        """Makes the next `iter()` give that epoch. For the epoch of a state just loaded, it keeps the position."""
        self._refuse_second_sharding()
        self._progress.choose(whole_number("epoch", epoch, least=0))

    @property
    def sampler(self) -> SimpleNamespace:
        """Where Lightning, and code written for `DistributedSampler`, looks for `set_epoch`."""
        return SimpleNamespace(set_epoch=self._set_sampler_epoch)

    def _set_sampler_epoch(self, epoch: int) -> None:
        """Like a sampler's, it holds for an iterator that has been made but not used yet."""
        waiting = self._latest() if self._latest else None
        if waiting is None or waiting.has_begun:
            self.set_epoch(epoch)
        elif waiting.cursor.epoch != epoch:
            self.set_epoch(epoch)
            self._aim(waiting)

    def __iter__(self) -> Iterator[Any]:
        self._refuse_second_sharding()
        self._whole_steps(self._ranks())
        self._report()
        batches = Batches(self._rows, self._progress)
        self._aim(batches)
        self._latest = weakref.ref(batches)
        return batches

    def _aim(self, batches: Batches) -> None:
        ranks, worker = self._ranks(), host.worker()
        steps_after, workers = functools.partial(self._steps_after, ranks), worker.of if worker else 1
        cursor = self._progress.begin_in(worker, steps_after) if worker else self._progress.begin(steps_after)
        options = {
            "seed": self._seed,
            "number": cursor.epoch,
            "shuffle": self._shuffle is True,
            "in_blocks": self._shuffle == "blocks",
            "schedule": self._schedule(ranks, cursor.position),
            "rank": ranks.rank,
            "first_step": cursor.step or 0,
            "stride": workers,
            "threads": self._thread_count(ranks, workers),
        }
        epoch = self._rows.epoch(options, frameworks.converter(self._output))
        # A worker's batch is copied again on its way to the parent.
        pin = frameworks.pinner(self._pin_memory) if self._output == "torch" and not worker else None
        batches.aim(epoch, frameworks.chained(self._transform, pin), cursor, workers)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was handed out, as small JSON. It is the same on every rank."""
        cursor = self._progress.place(is_worker=host.worker() is not None)
        return checkpoint.write(cursor, self._rows, self._order(), self._layout())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next `iter()` give exactly the remaining rows, with any world size and batch size.

        If a dataset has changed since, the query runs again on the version that the state was taken on.
        """
        cursor, self._rows = checkpoint.read(state, self._rows, self._order(), self._layout())
        self._progress.restore(cursor, self._rows.versions)

    def stats(self) -> LoaderStats:
        """Totals for this rank since the loader was made, its DataLoader workers included."""
        self._report()
        return LoaderStats(**self._progress.recorded()[0], threads=self._thread_count(self._ranks(), 1))

    @property
    def errors(self) -> list[SkippedRow]:
        """The rows that `on_error="skip"` has left out on this rank, each once."""
        return [SkippedRow(*error) for error in sorted(self._progress.recorded()[1].items())]

    def _report(self) -> None:
        if batches := self._latest() if self._latest else None:
            batches.report()

    def _order(self) -> dict[str, object]:
        return {"shuffle": self._shuffle, "seed": self._seed, "weights": self._rows.treatment.weights}

    def _layout(self) -> dict[str, object]:
        worker = host.worker()
        if worker is None:
            return {"workers": 0}
        dealing = {"batch_size": self._batch_size, "drop_last": self._drop_last}
        return {"workers": worker.of, "world_size": self._ranks().world_size, **dealing}

    def _ranks(self) -> Ranks:
        if isinstance(self._placement, Ranks):
            return self._placement
        rows = self._rows.description
        terms = {"rows": rows, "batch_size": self._batch_size, "drop_last": self._drop_last, **self._order()}
        return self._placement.ranks(terms if self._shuffle or terms["weights"] else terms | {"seed": None})

    def _thread_count(self, ranks: Ranks, workers: int) -> int:
        return self._threads or -(-_native.count_cores() // (ranks.sharing_cores * workers))

    def _schedule(self, ranks: Ranks, position: int) -> tuple[int, int, int, int, bool]:
        # A stream that has not been counted may go on for ever, as far as anyone here knows.
        return self._rows.count or 2**63, position, self._batch_size, ranks.world_size, self._drop_last

    def _steps_after(self, ranks: Ranks, position: int) -> int:
        return _native.count_steps(self._schedule(ranks, position))

    def _whole_steps(self, ranks: Ranks) -> int:
        # Under StatefulDataLoader it is the workers who load a state, and the others follow them to its versions.
        self._rows = self._rows.at(self._progress.marks().versions or self._rows.versions)
        if steps := self._steps_after(ranks, 0):
            return steps
        raise no_batch(self._batch_size * ranks.world_size, self._rows.count)

    def _refuse_second_sharding(self) -> None:
        if host.is_called_by_accelerate() and self._ranks().world_size > 1:
            raise UnsupportedError(
                "this Loader gives each rank its own rows, and Accelerate would shard them again and lose most. "
                "Iterate the Loader itself, with no DataLoader around it. For the Hugging Face Trainer, or any "
                "DataLoader that goes through accelerator.prepare, use fs.Dataset"
            )

    def _prepare_for_child(self) -> None:
        """A child may be a DataLoader's worker, which gets its rank and its epoch from here."""
        with contextlib.suppress(ArgumentError):  # A worker raises it again.
            self._ranks()
        self._report()
        self._progress.open_to_children()

    def __getstate__(self) -> dict[str, Any]:
        if host.is_spawning():
            self._prepare_for_child()
        self._report()
        self._progress.marks()
        return vars(self) | {"_latest": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _LIVING[id(self)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return frameworks.reduced(self, "IterableDataset", self._output)


def _before_fork() -> None:
    for loader in list(_LIVING.values()):
        loader._prepare_for_child()


os.register_at_fork(before=_before_fork)
