"""`ferrosql view`."""

import argparse
import contextlib
import signal
import sys
import threading

from ferrosql import _native
from ferrosql.cli.output import report
from ferrosql.errors import ArgumentError

_LEAST_MEMORY = 500_000_000


def run(options: argparse.Namespace) -> None:
    # The other commands are spared the time that these take to load.
    import webbrowser

    from ferrosql._viewer.server import Server
    from ferrosql._viewer.supervisor import Supervisor

    limit = _native.byte_count(options.memory_limit)
    if limit is None or limit < _LEAST_MEMORY:
        raise ArgumentError(f"--memory-limit must be a size of at least 500MB, not {options.memory_limit!r}")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with (
        contextlib.closing(Supervisor(options.dataset, options.version, limit)) as engine,
        Server(engine, options.port) as server,
    ):
        lines = [f"Showing {engine.dataset['path']} at", "", f"  {server.url}", "", "Ctrl-C stops it."]
        report(options.json, {"url": server.url}, lines)
        sys.stdout.flush()
        if options.open:
            threading.Thread(target=webbrowser.open, args=[server.url_for_one_use()], daemon=True).start()
        server.serve_forever()
