"""Which columns get a histogram, and which bars suit their values."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ferrosql._quoting import identifier
from ferrosql._viewer import edges, sql
from ferrosql._viewer.bins import Categories, Ranges, runs
from ferrosql._viewer.rows import Rows
from ferrosql._viewer.text import is_number, is_text, plain_type

_MOST_CATEGORIES = 200
_FEW_INTEGERS = 6
_PROBED_ROWS = 20_000
_LONGEST_CATEGORY = 1000
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Facet(NamedTuple):
    """A column, or a member of a struct."""

    column: int
    members: tuple[int, ...]
    name: str
    sql: str
    type: pa.DataType

    def values(self, rows: Rows) -> pa.ChunkedArray:
        """As text, booleans, integers or doubles."""
        values = rows.values(self.column)
        values = (pc.struct_field(values, list(self.members)) if self.members else values).cast(self.type)
        if pa.types.is_temporal(self.type):
            return values.cast(pa.int32() if pa.types.is_date32(self.type) else pa.int64())
        if pa.types.is_decimal(self.type):
            # The direct cast can miss the nearest double.
            return values.cast(pa.string()).cast(pa.float64())
        if pa.types.is_floating(self.type):
            return values.cast(pa.float64())
        return values.cast(pa.large_string()) if self.type == pa.string_view() else values


def facets_of(schema: pa.Schema) -> list[Facet]:
    def within(facet: Facet) -> Iterator[Facet]:
        of = facet.type
        if pa.types.is_struct(of):
            for at, member in enumerate(of):
                name, access = f"{facet.name}.{member.name}", f"{facet.sql}[{sql.literal(member.name)}]"
                yield from within(Facet(facet.column, (*facet.members, at), name, access, plain_type(member.type)))
        elif is_number(of) or is_text(of) or of in (pa.bool_(), pa.date32()) or pa.types.is_timestamp(of):
            yield facet

    needless = ["sample_id", "basename", *["label"] * ("label_name" in schema.names)]
    return [
        facet
        for column, field in enumerate(schema)
        if field.name not in needless and len(schema.get_all_field_indices(field.name)) == 1
        for facet in within(Facet(column, (), field.name, identifier(field.name), plain_type(field.type)))
    ]


class Histogram:
    def __init__(self, facet: Facet, rows: Rows) -> None:
        values = facet.values(rows)
        self.facet, (self.bins, self.note) = facet, _bins(values, facet.type)
        self.counts = self.bins.count(values) if self.bins.labels else []

    def label(self, bars: Sequence[int]) -> str:
        bins, labels = self.bins, ["NULL" if label is None else label for label in self.bins.labels]
        if isinstance(bins, Categories):
            return ", ".join(labels[bar] for bar in bars)
        spans = len(bins.edges) - 1
        ranges = [bins.label(*run) for run in runs([bar for bar in bars if bar < spans])]
        return ", ".join(ranges + [labels[bar] for bar in bars if bar >= spans])

    def describe(self, kept: Rows | None) -> dict[str, Any]:
        """For the page: each bar's label, its rows, and how many of those the filters keep."""
        bins, counts = self.bins, self.counts
        kept_counts = counts if kept is None or not counts else bins.count(self.facet.values(kept))
        bars = [
            {"label": label, "count": count, "kept": left}
            for label, count, left in zip(bins.labels, counts, kept_counts, strict=True)
        ]
        if isinstance(bins, Categories):
            return {"bars": bars, "spans": 0, "note": self.note}
        last = bins.edges[-1] - isinstance(bins.edges[-1], int)
        axis = [bins.shown(bins.edges[0]), "log scale" if bins.is_logarithmic else "", bins.shown(last)]
        return {"bars": bars, "spans": len(bins.edges) - 1, "note": self.note, "axis": axis}


def _bins(values: pa.ChunkedArray, of: pa.DataType) -> tuple[Categories | Ranges, str]:
    if values.null_count == len(values):
        return Categories([None] * bool(len(values))), ""
    if is_text(of) or of == pa.bool_():
        return _categories(values)
    if pa.types.is_integer(of) and all(len(part.unique()) <= _FEW_INTEGERS for part in (values[:_PROBED_ROWS], values)):
        return Categories(values.unique().sort().to_pylist()), ""
    return _ranges(values, of), ""


def _categories(values: pa.ChunkedArray) -> tuple[Categories, str]:
    nulls = [None] * bool(values.null_count)
    probe = values[:_PROBED_ROWS].drop_null()
    distinct = len(probe.unique())
    # Counting millions of names or captions would take long, and show nothing.
    if len(values) > _PROBED_ROWS and distinct > max(_PROBED_ROWS // 20, 0.9 * len(probe)):
        return Categories(nulls), "mostly distinct"
    counted = pa.Table.from_struct_array(values.drop_null().value_counts())
    if len(counted) == len(values) - values.null_count > 12:
        return Categories(nulls), "all distinct"
    common = counted.sort_by([("counts", "descending"), ("values", "ascending")])["values"][:_MOST_CATEGORIES]
    shown = [value for value in common.to_pylist() if len(str(value)) <= _LONGEST_CATEGORY]
    note = f"{len(counted):,} values" if len(shown) == len(counted) else f"top {len(shown)} of {len(counted):,} values"
    return Categories(shown + nulls), note if len(counted) > 2 else ""


def _ranges(values: pa.ChunkedArray, of: pa.DataType) -> Ranges:
    are_floats = pa.types.is_floating(values.type)
    finite = values.filter(pc.is_finite(values)) if are_floats else values
    low, high = (end or 0 for end in pc.min_max(finite).as_py().values())
    if pa.types.is_timestamp(of):
        units = [seconds * _TICKS_A_SECOND[of.unit] for seconds in (86400, 3600, 60, 1)]
        unit = next((unit for unit in units if high - low >= 8 * unit), 1)
        return Ranges(edges.as_integers(edges.even(Fraction(low), Fraction(high), unit), low, high), of)
    # On an even scale, a long tail leaves nearly every row in the first few bars.
    mean = pc.mean(finite.cast(pa.float64(), safe=False)).as_py() or 0
    has_tail = is_number(of) and high > 50 * low and math.isfinite(mean) and mean - low < (high - low) / 8
    growing = edges.growing(low, high) if has_tail else None
    cuts = growing or edges.even(Fraction(low), Fraction(high), 0 if are_floats else 1)
    return Ranges(edges.as_floats(cuts, high) if are_floats else edges.as_integers(cuts, low, high), of, bool(growing))
