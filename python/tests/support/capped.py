"""Code that runs under a cap on memory and time, each piece in a process of its own."""

import json
import os
from contextlib import contextmanager

from support import processes

# Reserved memory counts too, such as the threads' stacks.
RESERVED_BYTES = 3 << 30
USED_BYTES = 1 << 30
CPU_SECONDS = 30

# It forks, because importing takes longer than a refusal.
_SERVER = f"""
import json, os, resource
from pathlib import Path
import pyarrow as pa

def rows(text):
    return fs.sql(text).to_arrow()

def decoded(decoder):
    table = pa.table({{"blob": [Path("blob").read_bytes()]}})
    return next(iter(fs.Loader(table, decode={{"blob": decoder}}, output="numpy")))["blob"][0]

for line in sys.stdin:
    folder, code = json.loads(line)
    if not (child := os.fork()):
        os.chdir(folder)
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        for kind, most in [("DATA", {RESERVED_BYTES}), ("CPU", {CPU_SECONDS}), ("CORE", 0)]:
            resource.setrlimit(getattr(resource, "RLIMIT_" + kind), (most, most))
        try:
            outcome = repr(eval(code))
        except Exception as error:
            outcome = f"{{type(error).__name__}}: {{error}}"
        print(json.dumps(outcome))
        os._exit(0)
    _, status, usage = os.wait4(child, 0)
    if status:
        print(json.dumps(f"the process died with the status {{status}}"))
    print(usage.ru_maxrss * 1024)
"""


@contextmanager
def evaluator():
    """Yields a function from an expression to its value or its error, as text."""
    with processes.start(_SERVER, env={"FERROSQL_CACHE_SIZE": "0"}) as server:

        def evaluate(code):
            print(json.dumps([os.getcwd(), code]), file=server.stdin, flush=True)
            outcome, peak = json.loads(server.stdout.readline()), int(server.stdout.readline())
            assert peak < USED_BYTES, outcome
            return outcome

        yield evaluate
