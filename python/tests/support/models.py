"""The pretrained model that `scripts/test` has downloaded."""

import os
from pathlib import Path

import pytest

from support.processes import OFFLINE

_MODELS = Path(os.environ.get("FERROSQL_CACHE") or Path.home() / ".cache/ferrosql", "models")


def with_dinov2():
    """The environment in which a new process loads facebook/dinov2-small by its name, and sends no request."""
    if not (_MODELS / "complete").exists():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("facebook/dinov2-small is not installed: run scripts/test, which downloads it")
    return os.environ | OFFLINE | {"HF_HUB_CACHE": str(_MODELS)}
