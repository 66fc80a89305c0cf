"""A short text that changes when a function's code does, or a setting that it reads, or the weights of its model."""

import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from types import CellType, CodeType
from typing import TypeAlias

from .settings import changed_names, is_setting, sampled, stable_text

_Setting: TypeAlias = tuple[str, object]
"""A name, after a dot if it is an attribute's, and its value."""

_SAMPLED_WEIGHTS = 8


def code_key(function: object, settings: str) -> str:
    """Covers its code, the plain values that it reads, its torch models and its module's functions that it calls."""
    found = list(_describe(function, set()))
    changed = {name for piece in found if isinstance(piece, CodeType) for name in changed_names(piece)}
    pieces = [
        settings,
        *(stable_text(piece) for piece in found if not isinstance(piece, tuple) or piece[0] not in changed),
    ]
    return hashlib.sha256("\0".join(pieces).encode(errors="backslashreplace")).hexdigest()[:16]


def _describe(function: object, seen: set[int]) -> Iterator[str | CodeType | _Setting]:
    if id(function) in seen:
        return
    seen.add(id(function))
    if isinstance(function, functools.partial):
        yield from _describe(function.func, seen)
        yield from map(stable_text, [*function.args, *sorted(function.keywords.items())])
        yield from _weights([*function.args, *function.keywords.values()])
    elif inspect.ismethod(function):
        yield from _describe(function.__func__, seen)
        yield from _settings(function.__func__, {"self": function.__self__})
        yield from _weights([function.__self__, *_attributes(function.__self__)])
    elif inspect.isfunction(function):
        parameters = inspect.signature(function, follow_wrapped=False).parameters
        yield from ((name, each.default) for name, each in parameters.items() if each.default is not each.empty)
        outer = list(map(_content, function.__closure__ or ()))
        called = [function.__globals__.get(name) for name in _names(function.__code__)]
        yield function.__code__
        cells = dict(zip(function.__code__.co_freevars, outer, strict=True))
        yield from _settings(function, dict(zip(_names(function.__code__), called, strict=True)) | cells)
        yield from _weights([*outer, *called, *(function.__defaults__ or ())])
        # A decorator, such as torch.no_grad, hides the function that matters.
        yield from _describe(getattr(function, "__wrapped__", function), seen)
        for helper in [*outer, *called]:
            if inspect.isfunction(helper) and helper.__module__ == function.__module__:
                yield from _describe(helper, seen)
    elif inspect.isclass(function):
        yield function.__qualname__
        for name, member in inspect.getmembers(function, inspect.isfunction):
            if member.__module__ == function.__module__ or name in ("__init__", "__call__"):
                yield from _describe(member, seen)
    else:
        yield getattr(function, "__qualname__", type(function).__qualname__)
        yield from _weights([function, *_attributes(function)])
        # torch's modules keep their code in `forward`.
        method = getattr(type(function), "forward", None) or type(function).__call__
        if inspect.isfunction(method):
            yield from _describe(method, seen)
            yield from _settings(method, {"self": function})


def _attributes(instance: object) -> list[object]:
    return list(getattr(instance, "__dict__", {}).values())


def _settings(function: object, values: Mapping[str, object]) -> Iterator[_Setting]:
    """Those of `values`, and of the attributes that it names, that are plain, such as a threshold or prompts."""
    if not callable(function) or not inspect.isfunction(function := inspect.unwrap(function)):
        return
    named = set(_names(function.__code__))
    for name, value in values.items():
        members = {} if inspect.ismodule(value) else getattr(value, "__dict__", {})
        found = [(name, value), *((f".{own}", members[own]) for own in sorted(named.intersection(members)))]
        yield from (setting for setting in found if is_setting(setting[1]))


def _weights(candidates: list[object]) -> Iterator[str]:
    """A few values of each parameter, which another checkpoint would all but surely change."""
    if (torch := sys.modules.get("torch")) is None:
        return
    for model in (candidate for candidate in candidates if isinstance(candidate, torch.nn.Module)):
        for parameter in model.parameters():
            # Lazy, sharded, quantised and offloaded parameters have no plain values.
            if type(parameter) is torch.nn.Parameter and not parameter.is_meta:
                yield sampled(parameter.detach(), _SAMPLED_WEIGHTS)


def _content(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
