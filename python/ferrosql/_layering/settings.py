"""Which values are a function's settings, which names hold its working state instead, and a stable text for either."""

import dis
import sys
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from types import CodeType
from typing import Any

_SAMPLED_VALUES = 65_536
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
_CHANGES = ("append", "extend", "insert", "pop", "remove", "clear", "add", "discard", "update", "setdefault")


def is_setting(value: object) -> bool:
    """None alone is not: it often stands for a model that is loaded later."""
    if isinstance(value, dict):
        return all(map(is_setting, value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        return all(item is None or is_setting(item) for item in value)
    return isinstance(value, str | bytes | int | float | PurePath) or _is_array(value)


def stable_text(value: object) -> str:
    """The same in every process, which the repr of a set or of most objects is not."""
    if isinstance(value, CodeType):
        return stable_text((value.co_code, value.co_names, value.co_consts))
    if isinstance(value, tuple):
        return f"({','.join(map(stable_text, value))})"
    if value is not None and not is_setting(value):
        return type(value).__name__
    if isinstance(value, dict | list):
        return stable_text(tuple(value.items() if isinstance(value, dict) else value))
    if isinstance(value, set | frozenset):
        return str(sorted(map(stable_text, value)))
    return sampled(value, _SAMPLED_VALUES) if _is_array(value) else repr(value)


def sampled(array: Any, most: int) -> str:
    """The shape of an array or a tensor, and evenly spaced values of it."""
    values = array.reshape(-1)
    return repr((tuple(array.shape), values[:: len(values) // most + 1].tolist()))


def changed_names(code: CodeType) -> Iterator[str]:
    """Counters, logs and caches, which differ between two runs of one function. An attribute's name follows a dot."""
    steps = list(dis.get_instructions(code))
    for number, step in enumerate(steps):
        if isinstance(step.argval, CodeType):
            yield from changed_names(step.argval)
        elif step.opname in _STORES:
            yield _name(steps, number)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in _CHANGES:
            yield _name(steps, number - 1)
        elif step.opname in ("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE"):
            # Above the container lies an index or two bounds, and after `+=` the new value too.
            is_augmented = steps[number - 1].opname in ("SWAP", "ROT_THREE")
            yield _name(steps, number - 1, above=1 + (step.opname == "STORE_SLICE") + is_augmented)


def _name(steps: Sequence[dis.Instruction], last: int, above: int = 0) -> str:
    """The variable that holds the value which, after step `last`, has `above` others over it on the stack."""
    while last > 0 and (above > 0 or steps[last].opname == "BINARY_SUBSCR" or steps[last].argrepr == "[]"):
        above -= dis.stack_effect(steps[last].opcode, steps[last].arg)
        last -= 1
    return f".{steps[last].argval}" if steps[last].opname.endswith("_ATTR") else str(steps[last].argval)


def _is_array(value: Any) -> bool:
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy is not None and isinstance(value, numpy.ndarray | numpy.generic):
        return not value.dtype.hasobject
    return torch is not None and type(value) is torch.Tensor and value.layout == torch.strided and not value.is_meta
