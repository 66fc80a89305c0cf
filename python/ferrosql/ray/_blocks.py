"""Between our rows and Ray Data's blocks."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from ray.data.block import BlockAccessor
from ray.data.extensions import ArrowPythonObjectType, ArrowTensorType, ArrowTensorTypeV2, ArrowVariableShapedTensorType

from ferrosql import _native
from ferrosql._loading.treatment import Treatment
from ferrosql._tensors import column_of
from ferrosql.decoders import Decoder
from ferrosql.errors import ArgumentError, DataWarning, UnsupportedError
from ferrosql.loader import Loader
from ferrosql.query import Query

# A worker holds the small columns and the undecoded blobs of one parcel at a time.
_PARCEL_SIZING = (2**62, 64 << 20, None)
_ENCODED_BATCH_BYTES = 4 << 20
_MOST_BATCH_ROWS = 256


def block_schema(schema: pa.Schema) -> pa.Schema:
    """pyarrow cannot take from or filter a view, which Ray Data has to."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return pa.schema([field.with_type(plain.get(field.type, field.type)) for field in schema])


def plain_blocks(query: _native.Query) -> Iterator[pa.Table]:
    rows = Query(_native.with_references_read(query))
    schema = block_schema(rows.schema)
    for batch in rows.to_batches():
        table = pa.Table.from_batches([batch])
        yield table if table.schema == schema else table.cast(schema)


@dataclass(frozen=True)
class Decoding:
    """A loader makes the columns that `decode` and `fill` name. The others keep their Arrow types and their NULLs."""

    decode: Mapping[str, Decoder]
    fill: Mapping[str, object]
    on_error: Any
    threads: int

    def columns(self, schema: pa.Schema) -> list[str]:
        """Those that it makes, as the query spells them."""
        Treatment(self.decode, self.fill)
        spelled = {name.lower(): name for name in reversed(schema.names)} | {name: name for name in schema.names}
        named = []
        for option, names in (("decode", self.decode), ("fill", self.fill)):
            for name in names:
                if not (found := spelled.get(name) or spelled.get(name.lower())):
                    raise ArgumentError(f"{option} names '{name}', but the query's columns are {schema.names}")
                named.append(found)
        return list(dict.fromkeys(named))

    def blocks(self, query: _native.Query, session: _native.Session, seed: int) -> Iterator[pa.Table]:
        for number, parcel in enumerate(_native.Parcels(query, _PARCEL_SIZING, seed)):
            batch_size = min(max(1, _ENCODED_BATCH_BYTES * parcel.rows // max(1, parcel.size)), _MOST_BATCH_ROWS)
            yield from self._decoded(Query(parcel.query(session)), batch_size, hash((seed, number)))

    def _decoded(self, rows: Query, batch_size: int, seed: int) -> Iterator[pa.Table]:
        names, made = rows.schema.names, self.columns(rows.schema)
        others = [name for name in names if name not in made]
        kept = pa.concat_tables(plain_blocks(_native.select(rows._native, others))) if others else None
        # An error names its row by the basename.
        loaded = made + [name for name in others if name == "basename"]
        loader = Loader(
            Query(_native.select(rows._native, loaded)),
            batch_size,
            decode=self.decode,
            fill=self.fill,
            on_error=self.on_error,
            threads=self.threads,
            seed=seed,
            output="numpy",
            rank=0,
            world_size=1,
        )
        positions = itertools.count()
        for batch in loader:
            block = BlockAccessor.for_block(BlockAccessor.batch_to_block(batch)).to_arrow()
            skipped = {error.row for error in loader.errors}
            served = list(itertools.islice(itertools.filterfalse(skipped.__contains__, positions), len(block)))
            columns = dict(zip(block.column_names, block.columns, strict=True))
            if kept is not None:
                beside = kept.take(served) if skipped else kept.slice(served[0], len(served))
                columns |= zip(others, beside.columns, strict=True)
            yield pa.table({name: columns.pop(name) for name in names} | columns)
        if loader.errors:
            count, first = len(loader.errors), loader.errors[0].message
            warnings.warn(f"{count} rows were skipped, the first because of this: {first}", DataWarning, 1)


def rows_of(block: Any) -> pa.Table:
    """A block as a writer takes it. Tensors of one shape become fixed-size lists, and others lists."""
    table = BlockAccessor.for_block(block).to_arrow()
    # Without rows there is no shape, and so no type.
    if not len(table):
        return table.select([field.name for field in table.schema if not isinstance(field.type, pa.ExtensionType)])
    for position, field in enumerate(table.schema):
        if isinstance(field.type, ArrowPythonObjectType):
            raise UnsupportedError(f"column '{field.name}' holds Python objects; turn them into bytes, text or numbers")
        if isinstance(field.type, ArrowTensorType | ArrowTensorTypeV2 | ArrowVariableShapedTensorType):
            tensors: Any = BlockAccessor.for_block(table).to_numpy(field.name)
            table = table.set_column(
                position, field.name, _ragged(tensors) if tensors.dtype == object else column_of(tensors)
            )
    return table


def _ragged(tensors: Any) -> pa.Array:
    shapes = np.array([tensor.shape for tensor in tensors])
    lists = pa.array(np.concatenate([tensor.ravel() for tensor in tensors]))
    for axis in reversed(range(shapes.shape[1])):
        lengths = shapes[:, axis].repeat(shapes[:, :axis].prod(axis=1))
        lists = pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), lists)
    return lists
