"""Layers that a Python function or a model computes."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from ferrosql import _native
from ferrosql._checks import PathLike, flag, one_of, optional_text, text, texts, whole_number
from ferrosql._head import open_head, select
from ferrosql._layering.code_key import code_key
from ferrosql._layering.job import LayerJob
from ferrosql._layering.local import compute_locally
from ferrosql._progress import progress_bar
from ferrosql._quoting import identifier
from ferrosql.errors import ArgumentError
from ferrosql.session import Session, chosen


def add_layer(
    path: PathLike,
    name: str,
    fn: Callable[..., Any],
    *,
    columns: str | Iterable[str] | None = None,
    where: str | None = None,
    decode: Mapping[str, Any] | None = None,
    batch_size: int = 64,
    fill: Mapping[str, object] | None = None,
    key: str | None = None,
    replace: bool = False,
    output: Any = "torch",
    checkpoint_seconds: float = 30,
    executor: Literal["local", "ray"] = "local",
    num_cpus: float | None = None,
    num_gpus: float | None = None,
    concurrency: int | None = None,
    session: Session | None = None,
    progress: bool = True,
) -> int:
    """Calls `fn` on the rows that the layer lacks, commits what it returns as it goes, and returns the last version.

    Run it again after a kill, an error or an append, and it computes only the rest.

    Args:
        fn: Takes a `Loader`'s batch, and returns a dict with a list, an array or a tensor for each new column.
            A two-dimensional one becomes fixed-size lists, and `bytes` become blobs. It may also be a class whose
            instances do that, or a `functools.partial` of one, which is made once in each process.
        columns: What the batches hold besides `sample_id` and `basename`. By default, all that is not in this layer.
        where: A SQL condition on the rows to compute.
        decode, batch_size, fill, output: As for a `Loader`.
        key: Stands for what `fn` computes. A layer is continued only under the key that it was begun with. By
            default it is a hash of `decode`, `fn`'s code, the numbers and texts that it reads, and its torch models.
        replace: Computes all rows afresh. The old layer goes at the first checkpoint.
        checkpoint_seconds: How much work a kill can lose. Each checkpoint is a version.
        executor: "ray" runs `fn` in the actors of a Ray cluster. A job that one began, the other can continue.
        num_cpus, num_gpus: What each of those actors takes. By default one CPU, which also decodes, and no GPU.
        concurrency: How many actors there are. By default, as many as the cluster has room for.
        session: Reaches `path`, and has the tables that `where` may name.
        progress: Shows a bar on a terminal.
    """
    if not callable(fn):
        raise ArgumentError(f"fn must be a function or a class, not {type(fn).__name__}")
    if not isinstance(checkpoint_seconds, numbers.Real) or not float(checkpoint_seconds) >= 0:
        raise ArgumentError(f"checkpoint_seconds must be a number of 0 or more, not {checkpoint_seconds!r}")
    if one_of("executor", executor, ("local", "ray")) == "local" and (num_cpus, num_gpus, concurrency) != (None,) * 3:
        raise ArgumentError('num_cpus, num_gpus and concurrency are for executor="ray"')
    session = chosen(session)
    head = open_head(path, session)
    if optional_text("key", key) is None:
        key = code_key(fn, repr(sorted(decode.items())) if isinstance(decode, Mapping) else "")
    exists = head.has_layer(text("name", name), None if flag("replace", replace) else key)

    options = {"lacking": name} if exists and not replace else {}
    inputs = _input_columns(session, head, name, columns, decode)
    rows = session.sql(select(head, inputs, optional_text("where", where), options))
    job = LayerJob(
        head.root,
        {"mode": "overwrite" if replace else "append", "layer": name, "key": key, "read_version": head.version},
        fn,
        {"batch_size": whole_number("batch_size", batch_size), "decode": decode, "fill": fill, "output": output},
        float(checkpoint_seconds),
    )
    with progress_bar(progress, name, " rows") as report:
        if executor == "ray":
            from ferrosql.ray._cluster import Workers
            from ferrosql.ray._layers import compute_on_ray

            version = compute_on_ray(job, rows, session, report, Workers.of(num_cpus, num_gpus, concurrency, None))
        else:
            version = compute_locally(job, rows, session, report)
    if version is None:
        # Old values must not stand in for the new function's.
        return head.drop_layer(name) if exists and replace else head.version
    return version


def _input_columns(
    session: Session,
    head: _native.Head,
    layer: str,
    columns: str | Iterable[str] | None,
    decode: Mapping[str, Any] | None,
) -> str:
    if columns is None:
        listing = session.sql("SELECT name, columns FROM ferroload_layers(?, version => ?)", [head.root, head.version])
        own = {column for row in listing.rows() if row["name"] == layer for column in row["columns"]}
        names = [column for column in session.sql(select(head, "*", None)).schema.names if column not in own]
    else:
        names = ["sample_id", "basename", *texts("columns", columns), *texts("decode", decode or ())]
    distinct = {column.lower(): column for column in reversed(names)}
    return ", ".join(identifier(column) for column in dict.fromkeys(names) if distinct[column.lower()] == column)
