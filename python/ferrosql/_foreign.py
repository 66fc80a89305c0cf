"""Tables and streams from other libraries."""

import re
import sys
from typing import Any

import pyarrow as pa

from ferrosql.errors import ArgumentError

_DUCKDB_BLOB_ROWS = 128


def _is(source: object, module: str, name: str) -> bool:
    # A library that has not been imported cannot have made the source.
    return isinstance(source, getattr(sys.modules.get(module), name, ()))


def arrow_stream(source: Any) -> pa.RecordBatchReader:
    if _is(source, "pandas", "DataFrame"):
        # A filtered frame's row numbers would otherwise become a column.
        has_index = any(name is not None for name in source.index.names)
        try:
            source = pa.Table.from_pandas(source, preserve_index=has_index)
        except (pa.ArrowException, ValueError) as error:
            raise ArgumentError(f"the DataFrame has no Arrow form: {error}") from error
    elif _is(source, "duckdb", "DuckDBPyRelation") and "BLOB" in map(str, source.types):
        # By default a batch has a million rows, however large their blobs are.
        source = source.arrow(_DUCKDB_BLOB_ROWS)
    elif not hasattr(source, "__arrow_c_stream__"):
        raise ArgumentError(
            "the source must be SQL text, a Query, a DuckDB relation, a DataFusion DataFrame, or an Arrow, pandas or "
            f"Polars table, not {type(source).__name__}"
        )
    reader = pa.RecordBatchReader.from_stream(source)
    schema = reader.schema
    if not any(field.type.num_fields for field in schema):
        return reader
    batches = (pa.record_batch(list(map(_tidied, batch.columns)), schema=schema) for batch in reader)
    return pa.RecordBatchReader.from_batches(schema, batches)


def _tidied(array: pa.Array) -> pa.Array:
    """The same values, laid out as Rust's Arrow needs: it fails on sliced structs, and reads under NULL ones."""
    if pa.types.is_struct(array.type) and array.type.num_fields:
        members = list(map(_tidied, array.flatten()))
        return pa.StructArray.from_arrays(members, fields=list(array.type), mask=array.is_null())
    return pa.concat_arrays([array]) if "struct<" in str(array.type) or pa.types.is_map(array.type) else array


def order_may_vary(source: Any) -> bool:
    """Whether another engine states no order for these rows, and may give them in a different one on each run."""
    if _is(source, "duckdb", "DuckDBPyRelation"):
        states_order = re.search(r"\bORDER\s+BY\b", source.sql_query(), re.IGNORECASE)
        plan = source.explain().upper().replace(" ", "_")
        return (
            not states_order
            and not re.search("ORDER_BY|TOP_N", plan)
            and bool(re.search("JOIN|GROUP_BY|DISTINCT|WINDOW", plan))
        )
    if _is(source, "datafusion", "DataFrame"):
        plan = source.execution_plan()
        is_parallel = plan.partition_count > 1 or re.search("CoalescePartitionsExec|FFI_", plan.display_indent())
        return bool(is_parallel) and not re.search(r"^\s*Sort:", source.logical_plan().display_indent(), re.MULTILINE)
    return False


def rows_may_vary(source: Any) -> bool:
    """Whether another engine may give other rows on each run: it draws at random, or limits rows that have no order."""
    if _is(source, "duckdb", "DuckDBPyRelation"):
        text = source.sql_query()
    elif _is(source, "datafusion", "DataFrame"):
        text = source.logical_plan().display_indent()
    else:
        return False
    draws = re.search(r"\b(random|\w*uuid\w*)\s*\(|\b(USING\s+|TABLE)SAMPLE\b(?!.*\bREPEATABLE\b)", text, re.I | re.S)
    return bool(draws or (re.search(r"\bLIMIT\b", text, re.IGNORECASE) and order_may_vary(source)))
