"""Scripts in a fresh interpreter, for what cannot be seen or survived inside the test process."""

import os
import re
import signal
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

# Only turns a hang into a failure; nothing should come near it.
PATIENCE_SECONDS = 120

OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "JAX_PLATFORMS": "cpu"}

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@contextmanager
def start(script, *args, env=None):
    """Yields the running script, in which `fs` and `sys` are imported, and leaves no process behind."""
    command = [sys.executable, "-u", "-c", "import sys\nimport ferrosql as fs\n" + textwrap.dedent(script)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, *map(str, args)], text=True, env=os.environ | (env or {}), **pipes) as process:
        watchdog = threading.Timer(PATIENCE_SECONDS, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def finish(process):
    """Returns the rest of the output of a script, which must end well and print no error."""
    output, errors = process.communicate()
    assert (process.returncode, errors) == (0, ""), errors
    return output.strip()


def expect_line(process, *allowed):
    line = process.stdout.readline().strip()
    assert line in allowed, line or process.stderr.read()
    return line


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)


def wait_for_work(process, seconds=0.3):
    """Until it has computed for so long, which on a busy machine no time on the clock makes sure of."""
    watched = psutil.Process(process.pid)
    before = watched.cpu_times().user
    wait_for(lambda: watched.status() == psutil.STATUS_ZOMBIE or watched.cpu_times().user > before + seconds)


def interrupt_at_work(process, seconds=0.3):
    wait_for_work(process, seconds)
    process.send_signal(signal.SIGINT)


def run(script, *args, env=None):
    with start(script, *args, env=env) as process:
        return finish(process)


def run_watching_memory(script, *args, env=None):
    """Returns the output and the peak of anonymous memory, which leaves out mapped files, in bytes."""
    peak = 0
    with start(script, *args, env=env) as process:
        while process.poll() is None:
            if found := re.search(r"RssAnon:\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, int(found[1]) * 1024)
            time.sleep(0.005)
        return finish(process), peak
