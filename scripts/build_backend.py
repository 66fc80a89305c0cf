"""The package's build backend: maturin, which builds only one library, after the DuckDB extension."""

import build_extension
import maturin
from maturin import (
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]


def build_wheel(*args, **kwargs):
    build_extension.build()
    return maturin.build_wheel(*args, **kwargs)


def build_editable(*args, **kwargs):
    build_extension.build()
    return maturin.build_editable(*args, **kwargs)
