"""Ferroload datasets in your own datafusion-python `SessionContext`, which keeps its dialect and its settings."""

from __future__ import annotations

import uuid
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from ferrosql import _native
from ferrosql._checks import PathLike, path_text
from ferrosql.errors import QueryError, UnsupportedError
from ferrosql.session import Session, chosen

if TYPE_CHECKING:
    from datafusion import DataFrame, Expr, SessionContext

_TABLE_FUNCTIONS = ("read_ferroload", "ferroload_layer", "ferroload_layers", "ferroload_versions")


def register(context: SessionContext, *, session: Session | None = None) -> SessionContext:
    """Adds the table and scalar functions, `STORED AS ferroload` and late fetch, and returns `context`."""
    datafusion = _datafusion()
    opener = chosen(session)
    parts = _native.DataFusionParts(opener._native)
    for name in _TABLE_FUNCTIONS:
        context.register_udtf(datafusion.udtf(_table_function(name, opener, weakref.ref(context)), name))
    context.register_table_factory("FERROLOAD", parts)
    for function in parts.functions():
        context.register_udf(datafusion.udf(function))
    context.add_physical_optimizer_rule(parts)
    return context


def table(
    path: PathLike,
    *,
    version: int | str | None = None,
    layers: Iterable[str] | None = None,
    refs: bool = False,
    session: Session | None = None,
) -> _native.DataFusionTable:
    """A dataset for `context.register_table` or `context.read_table`, with the options of `read_ferroload`.

    It works in any context. Blobs are fetched late only in one that has been through `register`.
    """
    _datafusion()
    options = {"version": version, "layers": None if layers is None else list(layers), "refs": refs}
    given = {name: value for name, value in options.items() if value is not None}
    arguments = ", ".join(["$path", *(f"{name} => ${name}" for name in given)])
    params = {"path": path_text("path", path), **given}
    return chosen(session).sql(f"FROM read_ferroload({arguments})", params)._native.table()


def _table_function(name: str, opener: Session, owner: weakref.ref[SessionContext]) -> Callable[..., DataFrame]:
    # The context holds this function where the garbage collector cannot see it, so a strong reference would leak.
    def call(*arguments: Expr) -> DataFrame:
        if (session := owner()) is None:
            raise QueryError(f"{name}: keep the SessionContext that was given to ferrosql.datafusion.register")
        if any(argument.variant_name() != "Literal" for argument in arguments):
            raise QueryError(f"{name} takes constants")
        values = [argument.python_value().as_py() for argument in arguments]
        provider = opener.sql(f"FROM {name}({', '.join('?' * len(values))})", values)._native.table()
        # This runs inside DataFusion's runtime, from which its session cannot be called.
        with ThreadPoolExecutor(1) as outside:
            return outside.submit(_uniquely_named, provider, session).result()

    return call


def _uniquely_named(provider: _native.DataFusionTable, session: SessionContext) -> DataFrame:
    """DataFusion names each call's scan after the function, and takes scans of one name for the same rows."""
    name = f"ferroload_{uuid.uuid4().hex}"
    session.register_table(name, provider)
    try:
        return session.table(name)
    finally:
        session.deregister_table(name)


def _datafusion() -> Any:
    """The module, if its binary interface is ours. With another, the capsules would crash the interpreter."""
    major = _native.DATAFUSION_VERSION.split(".")[0]
    advice = f"pip install 'datafusion=={major}.*', or use ferrosql.sql, which has an engine of its own"
    try:
        import datafusion
    except ImportError as error:
        raise UnsupportedError(f"datafusion is not installed: {advice}") from error
    if datafusion.__version__.split(".")[0] != major:
        raise UnsupportedError(f"ferrosql is built for datafusion {major}, not {datafusion.__version__}: {advice}")
    return datafusion
