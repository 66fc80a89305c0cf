"""Any query as rows by position."""

from __future__ import annotations

import operator
import random
from collections.abc import Callable, Iterable, Mapping
from typing import Any, SupportsIndex

from ferrosql import _native
from ferrosql._checks import one_of, seed_number, thread_count
from ferrosql._loading import frameworks, host
from ferrosql._loading.rows import Rows
from ferrosql._loading.treatment import Treatment
from ferrosql.decoders import Decoder
from ferrosql.errors import NoSuchRowError
from ferrosql.session import Source


class Dataset:
    """A query's rows as a map-style dataset, for samplers, `DataLoader` and trainers that shard by themselves.

    The query runs once, here, and reads no blob. A row is a dict. Single numbers stay numbers; lists of numbers and
    decoded blobs become tensors. Random crops and flips are new at each access, and follow Python's `random`, which a
    `DataLoader` seeds in its workers.

    Args:
        source, decode, fill, output: As for `Loader`.
        transform: A function that is applied to each row.
        seed: Decides the query's own `random()`.
        threads: How many threads decode the rows of one `__getitems__`. By default the cores, or 1 in a worker.
    """

    def __new__(cls, *args: Any, **options: Any) -> Dataset:
        return frameworks.instance(cls, "Dataset", options.get("output", "torch"))

    def __init__(
        self,
        source: Source,
        decode: Mapping[str, Decoder] | None = None,
        *,
        transform: Callable[[dict[str, Any]], Any] | None = None,
        fill: Mapping[str, object] | None = None,
        output: frameworks.Output = "torch",
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self._output = one_of("output", output, frameworks.OUTPUTS)
        self._transform, self._threads = frameworks.checked_transform(transform), thread_count(threads)
        frameworks.framework(output)
        self._rows = Rows(source, Treatment(decode, fill), seed_number(seed), self._threads)

    def __len__(self) -> int:
        return self._rows.feed.count

    def __getitem__(self, index: SupportsIndex) -> Any:
        row = self._rows.feed.plain_row(index)
        if row is None:
            return self._load([self._position(index)])[0]
        return row if self._transform is None else self._transform(row)

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Any]:
        """The rows at these positions, decoded in parallel."""
        return self._load([self._position(index) for index in indices])

    def _position(self, index: SupportsIndex) -> int:
        position, count = operator.index(index), len(self)
        if not -count <= position < count:
            raise NoSuchRowError(f"there is no row {position}: the dataset has {count}")
        return position % count

    def _load(self, positions: list[int]) -> list[Any]:
        seed = random.getrandbits(64) if self._rows.treatment.is_random else 0
        threads = 1 if len(positions) == 1 else self._threads or (1 if host.worker() else _native.count_cores())
        rows = self._rows.feed.rows(positions, seed, threads, frameworks.converter(self._output))
        return rows if self._transform is None else [self._transform(row) for row in rows]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return frameworks.reduced(self, "Dataset", self._output)
