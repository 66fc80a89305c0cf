"""Any query as batches of tensors."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any, Literal, cast

from ferrosql import _native
from ferrosql._checks import flag, one_of, thread_count, whole_number
from ferrosql._foreign import order_may_vary
from ferrosql.decoders import Image
from ferrosql.errors import ArgumentError, UnsupportedError
from ferrosql.session import Source, native_query


class Loader:
    """Batches of a query's rows, as dicts by column. It is a torch `IterableDataset`, and needs no `DataLoader`.

    The query runs once, here, and reads no blob. Each `iter()` starts the next epoch. Numbers and fixed-size lists
    become tensors, lists of numbers become lists of tensors, and text and undecoded blobs become lists.

    Args:
        source: SQL text, a Query, a DuckDB relation, a DataFusion DataFrame, or any Arrow table or stream.
            Blobs stay on disk if they are references, and are otherwise spilled to a temporary file.
        batch_size: Rows per batch.
        decode: An `Image` for each blob column that is to become a tensor.
        shuffle: True shuffles all rows uniformly, anew in each epoch. False keeps the query's order.
        seed: With the epoch and the position, it decides the order, the crops and the flips.
        drop_last: Leaves out a last batch that is not full.
        output: "torch" or "numpy".
        threads: How many threads read and decode. By default, one per core that the process may use.
    """

    def __new__(cls, *args: Any, **options: Any) -> Loader:
        # The torch base class is added here, so that importing ferrosql does not import torch.
        if options.get("output", "torch") == "torch" or sys.modules.get("torch"):
            from ferrosql._torch import as_iterable_dataset

            cls = as_iterable_dataset(cast(Any, cls))
        return super().__new__(cls)

    def __init__(
        self,
        source: Source,
        batch_size: int = 1,
        *,
        decode: Mapping[str, Image] | None = None,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        output: Literal["torch", "numpy"] = "torch",
        threads: int | None = None,
    ) -> None:
        decode = {} if decode is None else decode
        if not isinstance(decode, Mapping) or not all(isinstance(decoder, Image) for decoder in decode.values()):
            raise ArgumentError('decode must map column names to decoders, such as {"image": fs.Image(224)}')
        options = {
            "batch_size": whole_number("batch_size", batch_size),
            "shuffle": flag("shuffle", shuffle),
            "seed": whole_number("seed", seed, -(2**63), 2**64 - 1) % 2**64,
            "drop_last": flag("drop_last", drop_last),
            "threads": thread_count(threads),
            "images": sorted(decode.items()),
            "order_may_vary": order_may_vary(source),
        }
        self._output = one_of("output", output, ("torch", "numpy"))
        self._native = _native.Loader(native_query(source), options)
        self._next_epoch = 0

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        return len(self._native)

    def set_epoch(self, epoch: int) -> None:
        """Makes the next `iter()` give that epoch."""
        self._next_epoch = whole_number("epoch", epoch, least=0)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        convert = None
        if self._output == "torch" or sys.modules.get("torch"):
            from ferrosql._torch import is_one_of_many, torch

            if is_one_of_many():
                raise UnsupportedError(
                    "a Loader serves one process: each of several DataLoader workers or distributed ranks would get "
                    "every row. It decodes on all cores by itself, so use num_workers=0"
                )
            convert = torch.from_numpy if self._output == "torch" else None
        epoch, self._next_epoch = self._next_epoch, self._next_epoch + 1
        return self._native.epoch(epoch, convert)
