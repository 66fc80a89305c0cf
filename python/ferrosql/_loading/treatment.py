"""The options that say what becomes of each column."""

from __future__ import annotations

from collections.abc import Mapping

import pyarrow as pa

from ferrosql._checks import column_name
from ferrosql.decoders import Decoder, resolved
from ferrosql.errors import ArgumentError


class Treatment:
    """In the form that the native module reads."""

    def __init__(
        self,
        decode: Mapping[str, Decoder] | None,
        fill: Mapping[str, object] | None,
        pad: Mapping[str, object] | None = None,
        weights: str | None = None,
        skips_errors: bool = False,
    ) -> None:
        self.decode = sorted(resolved(decode).items())
        self.fill, self.pad = _values("fill", fill), _values("pad", pad)
        self.weights, self.skips_errors = column_name("weights", weights), skips_errors
        self.is_random = any(decoder._is_random for _, decoder in self.decode)


def _values(option: str, values: Mapping[str, object] | None) -> pa.Table | None:
    if not isinstance(values, Mapping | None) or not all(isinstance(name, str) for name in values or ()):
        raise ArgumentError(f'{option} must map column names to values, such as {{"tokens": 0}}')
    columns = {}
    for name, value in (values or {}).items():
        try:
            columns[name] = pa.array([value])
        except (pa.ArrowException, OverflowError) as error:
            raise ArgumentError(f"{option}: the value for column '{name}' has no SQL type: {error}") from error
        if value is None:
            raise ArgumentError(f"{option}: the value for column '{name}' is None")
    return pa.table(columns) if columns else None
