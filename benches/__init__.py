"""ferrosql beside its peers: the same bytes, one process at a time, in one run."""

import os
from pathlib import Path

CACHE = Path(os.environ.get("FERROSQL_CACHE") or Path.home() / ".cache/ferrosql").resolve() / "bench"
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
