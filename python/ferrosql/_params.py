"""The values for a statement's placeholders, as a table of one row."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

import pyarrow as pa

from ferrosql._tensors import plain
from ferrosql.errors import ArgumentError


def params_table(params: object) -> pa.Table | None:
    if isinstance(params, str | bytes) or not isinstance(params, Sequence | Mapping):
        raise ArgumentError(f"params must be a list or a dict, not {type(params).__name__}")
    named = params.items() if isinstance(params, Mapping) else enumerate(params, 1)
    columns = {}
    for name, value in named:
        try:
            columns[str(name)] = pa.array([os.fspath(value) if isinstance(value, os.PathLike) else plain(value)])
        except (pa.ArrowException, OverflowError) as error:
            raise ArgumentError(f"params: the value for ${name} has no SQL type: {error}") from error
    return pa.table(columns) if columns else None
