"""Checks of arguments, with errors that name the option."""

import numbers
import os
from collections.abc import Collection, Iterable
from typing import TypeAlias, TypeVar

from ferrosql.errors import ArgumentError

PathLike: TypeAlias = "str | os.PathLike[str]"
T = TypeVar("T")


def whole_number(option: str, value: object, least: int = 1, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ArgumentError(f"{option} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        bound = f"at least {least}" if int(value) < least else f"at most {most}"
        raise ArgumentError(f"{option} must be {bound}, not {value}")
    return int(value)


def thread_count(value: object) -> int | None:
    return None if value is None else whole_number("threads", value, most=4096)


def seed_number(value: object) -> int:
    return whole_number("seed", value, -(2**63), 2**64 - 1) % 2**64


def one_of(option: str, value: T, choices: Collection[object]) -> T:
    if value not in choices:
        raise ArgumentError(f"{option} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def flag(option: str, value: object) -> bool:
    return bool(one_of(option, value, (False, True)))


def text(option: str, value: object) -> str:
    if not isinstance(value, str):
        raise ArgumentError(f"{option} must be a str, not {type(value).__name__}")
    return value


def optional_text(option: str, value: object) -> str | None:
    return None if value is None else text(option, value)


def texts(option: str, value: object) -> list[str]:
    """One or several."""
    several = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [text(option, one) for one in several]


def column_name(option: str, value: object) -> str | None:
    if not isinstance(value, str | None):
        raise ArgumentError(f"{option} must be the name of a column, not {type(value).__name__}")
    return value


def path_text(option: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ArgumentError(f"{option} must be a str or a path, not {type(value).__name__}")
    return os.fsdecode(value)


def absolute(path: str) -> str:
    """The same place from any working directory."""
    return path if not path or "://" in path or path.startswith("~/") else os.path.join(os.getcwd(), path)


def path_texts(option: str, value: "PathLike | Iterable[PathLike]") -> list[str]:
    """One path or several."""
    return [path_text(option, path) for path in ([value] if isinstance(value, str | os.PathLike) else value)]
