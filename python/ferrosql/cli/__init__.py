"""The `ferrosql` command."""

import io
import json
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from ferrosql._text_table import printable
from ferrosql.cli.arguments import parser
from ferrosql.errors import Error


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    options = parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("warning", message, options.json)
            status: int = options.run(options) or 0
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (Error, OSError, UnicodeError) as error:
        _tell("error", error, options.json)
        return 1
    return status


def _tell(level: str, problem: Warning | Exception | str, as_json: bool) -> None:
    if as_json:
        message = json.dumps({level: str(problem), "kind": type(problem).__name__})
    else:
        # The engine's messages have several lines. Indented, none that a dataset adds can pass for a message.
        message = f"ferrosql: {level}: " + "\n  ".join(map(printable, str(problem).split("\n")))
    print(message, file=sys.stderr)
