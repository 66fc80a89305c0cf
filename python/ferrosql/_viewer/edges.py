"""Round numbers at which to cut a range into the bars of a histogram."""

import itertools
import math
import sys
from fractions import Fraction

_MOST_BARS = 30
_ROUND_STEPS = (Fraction(1), Fraction(2), Fraction(5), Fraction(10))
_STEPS_OF_A_DECADE = ((1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))


def even(low: Fraction, high: Fraction, unit: int = 0) -> list[Fraction]:
    """From at most `low` to above `high`. With a `unit`, they are multiples of it."""
    least = max((high - low or abs(low) or 1) / Fraction(_MOST_BARS * (unit or 1)), Fraction(unit > 0))
    decade = Fraction(10) ** math.floor(math.log10(least.numerator) - math.log10(least.denominator))
    step = next((step for step in _ROUND_STEPS if step * decade >= least), 10) * decade * (unit or 1)
    return [number * step for number in range(low // step, high // step + 2)]


def growing(low: float, high: float) -> list[Fraction] | None:
    """The same on a logarithmic scale, if `low` is positive and the range has few enough powers of ten."""
    if low <= 0:
        return None
    decades = range(math.floor(math.log10(low)) - 1, math.floor(math.log10(high)) + 2)
    for steps in _STEPS_OF_A_DECADE:
        marks = [Fraction(str(step)) * Fraction(10) ** decade for decade in decades for step in steps]
        spans = [span for span in itertools.pairwise(marks) if span[1] > low and span[0] <= high]
        if len(spans) <= _MOST_BARS:
            return [spans[0][0], *(end for _, end in spans)]
    return None


def as_integers(edges: list[Fraction], low: int, high: int) -> list[int]:
    """The outer ones are drawn in, so that all but the last fit the column's type."""
    return [low, *sorted({math.ceil(edge) for edge in edges if low < edge <= high}), high + 1]


def as_floats(edges: list[Fraction], high: float) -> list[float]:
    largest = Fraction(sys.float_info.max)
    floats = sorted({float(min(max(edge, -largest), largest)) for edge in edges})
    return floats if floats[-1] > high else [*floats, math.nextafter(high, math.inf)]
