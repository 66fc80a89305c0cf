"""The frameworks whose tensors a batch can hold. Each is imported only when it is asked for."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from ferrosql.errors import ArgumentError, UnsupportedError

Output: TypeAlias = Literal["torch", "numpy", "jax", "tensorflow"]
OUTPUTS = ("torch", "numpy", "jax", "tensorflow")
T = TypeVar("T")


def framework(output: str) -> Any:
    try:
        return importlib.import_module(output)
    except ImportError as error:
        raise UnsupportedError(
            f'output="{output}" needs it installed: pip install {output}, or pass output="numpy"'
        ) from error


def converter(output: Output) -> Callable[[Any], Any] | None:
    """What turns a NumPy array into the framework's tensor."""
    if output == "numpy":
        return None
    module = framework(output)
    if output == "jax":
        return functools.partial(_to_jax, module)
    convert: Callable[[Any], Any] = module.from_numpy if output == "torch" else module.convert_to_tensor
    return convert


def _to_jax(jax: Any, array: Any) -> Any:
    narrowed = jax.dtypes.canonicalize_dtype(array.dtype)
    if array.dtype != narrowed and array.dtype.kind in "iu" and array.size:
        limits = np.iinfo(narrowed)
        for extreme in (int(array.min()), int(array.max())):
            if not limits.min <= extreme <= limits.max:
                raise ArgumentError(f"JAX would cut the number {extreme} to {narrowed}; turn on jax_enable_x64")
    return jax.device_put(array)


def instance(cls: type[T], base: str, output: object) -> T:
    """An empty `cls` that also derives from `torch.utils.data`'s class `base`, if torch is wanted or at hand."""
    if output == "torch" or sys.modules.get("torch"):
        cls = _with_base(cls, getattr(framework("torch").utils.data, base))  # type: ignore[arg-type]
    return object.__new__(cls)


@functools.cache
def _with_base(cls: Any, base: Any) -> Any:
    members = {"__module__": cls.__module__, "__doc__": cls.__doc__, "_without_torch": cls}
    return cls if issubclass(cls, base) else type(cls.__name__, (cls, base), members)


def reduced(value: Any, base: str, output: Output) -> tuple[Any, ...]:
    """What pickles an `instance`, whose class has no name that could be imported."""
    return instance, (vars(type(value)).get("_without_torch", type(value)), base, output), value.__getstate__()


def checked_transform(transform: T) -> T:
    if transform is not None and not callable(transform):
        raise ArgumentError(f"transform must be a function, not {type(transform).__name__}")
    return transform


def chained(first: Callable[[Any], Any] | None, second: Callable[[Any], Any] | None) -> Callable[[Any], Any] | None:
    if first is None or second is None:
        return second if first is None else first
    return lambda batch: second(first(batch))


def pinner(wanted: bool | None) -> Callable[[Any], Any] | None:
    """What copies a batch into page-locked memory. By default there is one only if this process uses CUDA already."""
    torch = framework("torch")
    if not (torch.cuda.is_initialized() if wanted is None else wanted and torch.cuda.is_available()):
        return None
    # Another thread would start on the first device, and claim memory there on every rank.
    device = torch.cuda.current_device()

    def pin(batch: Any) -> Any:
        with torch.cuda.device(device):
            return _pinned(torch, batch)

    return pin


def _pinned(torch: Any, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.pin_memory() if value.device.type == "cpu" else value
    if type(value) is dict:
        return {name: _pinned(torch, item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_pinned(torch, item) for item in value)
    return value
