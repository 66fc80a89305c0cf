"""The bars of a histogram: which values each counts, and the SQL condition that picks the same ones."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ferrosql import _native
from ferrosql._viewer import sql
from ferrosql._viewer.text import shortened

_ROWS_AT_ONCE = 1 << 20


def _parts(values: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
    for start in range(0, len(values), _ROWS_AT_ONCE):
        _native.check_stop()
        yield values.slice(start, _ROWS_AT_ONCE)


@dataclass
class Categories:
    """A bar for each of some values."""

    values: list[Any]

    @property
    def labels(self) -> list[str | None]:
        shown = (value if isinstance(value, str | None) else sql.literal(value) for value in self.values)
        return [label and shortened(label, 200) for label in shown]

    def count(self, values: pa.ChunkedArray) -> list[int]:
        counts, wanted = np.zeros(len(self.values), np.int64), pa.array(self.values, values.type)
        for part in _parts(values):
            counts += np.bincount(pc.index_in(part, wanted).drop_null().to_numpy(), minlength=len(counts))
        return list(counts.tolist())

    def condition(self, column: str, bars: Sequence[int]) -> str:
        picked = [sql.literal(self.values[bar]) for bar in bars if self.values[bar] is not None]
        among = f"{column} = {picked[0]}" if len(picked) == 1 else f"{column} IN ({', '.join(picked)})"
        return sql.either([among] * bool(picked) + [f"{column} IS NULL"] * (len(picked) < len(bars)))


@dataclass
class Ranges:
    """A bar from each edge up to the next. Then comes one for NULL, and among floats one for NaN and infinity."""

    edges: list[Any]
    type: pa.DataType
    """The column's own. The values that are counted are integers or doubles."""
    is_logarithmic: bool = False

    @property
    def labels(self) -> list[str | None]:
        spans = [self.label(bar, bar) for bar in range(len(self.edges) - 1)]
        return [*spans, None, *["not finite"] * pa.types.is_floating(self.type)]

    def label(self, first: int, last: int) -> str:
        ends = (self.edges[first], self.edges[last + 1] - self._is_inclusive)
        return " \u2013 ".join(dict.fromkeys(map(self.shown, ends)))

    @property
    def _is_inclusive(self) -> bool:
        return bool(pa.types.is_integer(self.type) or pa.types.is_date32(self.type))

    def shown(self, edge: Any) -> str:
        if pa.types.is_temporal(self.type):
            whole, _, fraction = self._moment(edge).removesuffix("Z").partition(".")
            return f"{whole}.{fraction}".rstrip("0").removesuffix(".").removesuffix(" 00:00:00")
        return f"{edge:,}" if isinstance(edge, int) else f"{edge:,.12g}"

    def _moment(self, edge: int) -> str:
        if pa.types.is_date32(self.type):
            return str(pa.scalar(edge, pa.int32()).cast(self.type).cast(pa.string()))
        moment = pa.scalar(min(edge, 2**63 - 1), pa.timestamp(self.type.unit)).cast(pa.string())
        return f"{moment}{'Z' if self.type.tz else ''}"

    def count(self, values: pa.ChunkedArray) -> list[int]:
        counts, not_finite = np.zeros(len(self.edges) - 1, np.int64), 0
        for part in _parts(values):
            numbers = part.drop_null().to_numpy()
            finite = numbers[np.isfinite(numbers)]
            not_finite += len(numbers) - len(finite)
            from_edge = [np.count_nonzero(finite >= finite.dtype.type(edge)) for edge in self.edges[:-1]]
            counts -= np.diff([*from_edge, 0])
        return [*counts.tolist(), values.null_count, *[not_finite] * pa.types.is_floating(self.type)]

    def condition(self, column: str, bars: Sequence[int]) -> str:
        spans = len(self.edges) - 1
        number = f"CAST({column} AS DOUBLE)" if pa.types.is_decimal(self.type) else column
        conditions = [self._between(number, *run) for run in runs([bar for bar in bars if bar < spans])]
        others = [f"{column} IS NULL", f"(isnan({column}) OR abs({column}) = 'inf'::DOUBLE)"]
        return sql.either(conditions + [others[bar - spans] for bar in bars if bar >= spans])

    def _between(self, column: str, first: int, last: int) -> str:
        ends = (self.edges[first], self.edges[last + 1] - self._is_inclusive)
        low, high = (sql.literal(self._moment(end) if pa.types.is_temporal(self.type) else end) for end in ends)
        if not self._is_inclusive:
            return f"{column} >= {low} AND {column} < {high}"
        return f"{column} = {low}" if low == high else f"{column} BETWEEN {low} AND {high}"


def runs(bars: Sequence[int]) -> list[tuple[int, int]]:
    """The first and the last of each stretch of neighbours."""
    groups = ([bar for _, bar in group] for _, group in itertools.groupby(enumerate(bars), lambda at: at[1] - at[0]))
    return [(group[0], group[-1]) for group in groups]
