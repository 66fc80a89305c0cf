"""Warnings about a user's data."""

import sys
import warnings

from ferrosql.errors import DataWarning


def warn_of(doubts: list[str]) -> None:
    """Blames the first caller outside this package."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("ferrosql."):
        level, frame = level + 1, frame.f_back
    for doubt in doubts:
        warnings.warn(doubt, DataWarning, stacklevel=level)
