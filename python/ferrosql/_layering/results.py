"""What a layer's function returns, as Arrow."""

from collections.abc import Mapping

import pyarrow as pa

from ferrosql._tensors import column_of
from ferrosql.errors import ArgumentError


def results_table(results: object, sample_ids: list[int], basenames: list[str]) -> pa.Table:
    if not isinstance(results, Mapping):
        raise ArgumentError(f"fn must return a dict of columns, not {type(results).__name__}")
    columns = {"sample_id": pa.array(sample_ids, pa.int64()), "basename": pa.array(basenames, pa.string())}
    for name, values in results.items():
        if not isinstance(name, str) or name in columns:
            raise ArgumentError(f"fn returned a column named {name!r}; return only the new columns, named by text")
        try:
            columns[name] = column_of(values)
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise ArgumentError(f"fn returned column '{name}', which cannot be stored: {error}") from error
        if len(columns[name]) != len(sample_ids):
            raise ArgumentError(f"fn returned {len(columns[name])} values of '{name}' for {len(sample_ids)} rows")
    return pa.table(columns)
