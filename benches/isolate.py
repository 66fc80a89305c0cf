"""Calls a function in a fresh interpreter, so that contenders share no threads, caches or crashes."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from .results import Result

_TIMEOUT_SECONDS = 900
_WATCH_SECONDS = 0.005
_LOOPBACK_ONLY = [sys.executable, "scripts/loopback-only"]
# No peer may reach the network, or spend its time drawing progress bars.
_ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "SCARF_NO_ANALYTICS": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "DAFT_ANALYTICS_ENABLED": "0",
    "DAFT_PROGRESS_BAR": "0",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "PYTHONWARNINGS": "ignore",
}


def call(
    function: Callable[..., Result | None],
    *arguments: object,
    watch: Callable[[int], None] | None = None,
    loopback_only: bool = False,
    environment: dict[str, str] | None = None,
) -> Result:
    """Any failure becomes the result's `error`. `watch` is called with the process id until the process ends."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+", errors="replace") as log:
        request, reply = Path(scratch, "request"), Path(scratch, "reply")
        request.write_bytes(pickle.dumps((function, arguments)))
        process = subprocess.Popen(
            [*(_LOOPBACK_ONLY if loopback_only else []), sys.executable, "-m", __name__, request, reply],
            cwd=Path(__file__).parent.parent,
            env=os.environ | _ENVIRONMENT | (environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            status = _wait(process, watch)
        except subprocess.TimeoutExpired:
            return Result(error=f"no result after {_TIMEOUT_SECONDS} s")
        finally:
            with contextlib.suppress(ProcessLookupError):  # Leftover workers would slow the next contender.
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

        result: Result = pickle.loads(reply.read_bytes()) if reply.exists() else Result(error="no result")
        if status != 0 or result.error:
            log.seek(0)
            output = log.read().strip()
            print(output[-4000:], file=sys.stderr)
            if status != 0:
                return Result(error=f"exit status {status}: {_last_line(output)}")
        return result


def _wait(process: subprocess.Popen[bytes], watch: Callable[[int], None] | None) -> int:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while watch and process.poll() is None and time.monotonic() < deadline:
        watch(process.pid)
        time.sleep(_WATCH_SECONDS)
    return process.wait(max(0, deadline - time.monotonic()))


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def _serve(request: Path, reply: Path) -> None:
    function, arguments = pickle.loads(request.read_bytes())
    try:
        result = function(*arguments) or Result()
    except Exception as error:
        traceback.print_exc()
        result = Result(error=f"{type(error).__name__}: {_last_line(str(error))}")
    reply.write_bytes(pickle.dumps(result))
    if "ferroload" in sys.modules:  # Its loader's threads can abort an interpreter that is shutting down.
        os._exit(0)


if __name__ == "__main__":
    _serve(*map(Path, sys.argv[1:]))
