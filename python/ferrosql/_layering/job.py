"""The work of `add_layer` that is the same in one process and in each actor of a cluster."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ferrosql import _native
from ferrosql._layering.results import results_table
from ferrosql.errors import ArgumentError
from ferrosql.loader import Loader
from ferrosql.query import Query

_PENDING_BYTES = 32 << 20
_PENDING_BATCHES = 1024


@dataclass
class LayerJob:
    root: str
    write_options: dict[str, Any]
    fn: Callable[..., Any]
    loader_options: Mapping[str, Any]
    checkpoint_seconds: float

    @functools.cached_property
    def _function(self) -> Any:
        """A class is made when its first rows come, so that no model is loaded for nothing."""
        maker = self.fn.func if isinstance(self.fn, functools.partial) else self.fn
        function = self.fn() if inspect.isclass(maker) else self.fn
        if not callable(function):
            raise ArgumentError(f"fn is the class {type(function).__name__}, which has no __call__ to take a batch")
        return function

    def results(self, rows: Query, **options: Any) -> Iterator[pa.Table]:
        """What `fn` gives for each batch of `rows`, of which there must be one."""
        for batch in Loader(rows, **self.loader_options, **options, rank=0, world_size=1):
            # `fn` may change its batch.
            ids, basenames = batch["sample_id"], list(batch["basename"])
            sample_ids = list((ids if hasattr(ids, "tolist") else ids.numpy()).tolist())
            yield results_table(self._function(batch), sample_ids, basenames)

    def try_columns(self, session: _native.Session, results: pa.Table) -> None:
        """A name that is taken should be refused at once, and not at the first checkpoint."""
        _native.Writer(self.root, session, results, self.write_options).abandon()


class Pending:
    """Many batches' results are gathered before they are written, so that a type is not guessed from one."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._tables: list[pa.Table] = []
        self._bytes = 0

    def add(self, results: pa.Table) -> None:
        if set(results.column_names) != set(self._names):
            raise ArgumentError(f"fn returned the columns {results.column_names[2:]} after {self._names[2:]}")
        self._tables.append(results)
        self._bytes += results.nbytes

    def is_full(self) -> bool:
        return self._bytes >= _PENDING_BYTES or len(self._tables) >= _PENDING_BATCHES

    def take(self) -> list[pa.Table]:
        tables, self._tables, self._bytes = self._tables, [], 0
        try:
            return tables and [pa.concat_tables(tables, promote_options="permissive").combine_chunks()]
        except pa.ArrowException:
            # The writer takes those that agree, and says what is wrong with the first that does not.
            return tables
