"""The process in which queries run. Each call has a thread, and can be stopped."""

import os
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

from ferrosql import _native
from ferrosql._viewer.engine import Engine
from ferrosql._viewer.memo import Memo
from ferrosql.errors import Error, InternalError, MemoryLimitError


def main() -> None:
    """Receives the engine's arguments, and then calls as (number, method, arguments). No method means stop."""
    connection, sending = Connection(sys.stdin.fileno()), threading.Lock()
    engines, stops = Memo[Engine](1), dict[int, _native.Stop]()

    def answer(number: int, method: str, arguments: tuple[Any, ...]) -> None:
        def work() -> Any:
            return getattr(engines.get((), lambda: Engine(*opening)), method)(*arguments)

        try:
            outcome = stops[number].run(work)
        except KeyboardInterrupt:
            outcome = None
        except Error as error:
            outcome = error
        except MemoryError as error:
            outcome = MemoryLimitError(f"there is not enough memory: {error}")
        except Exception as error:
            traceback.print_exc()
            outcome = InternalError(f"{type(error).__name__}: {error}")
        del stops[number]
        with sending:
            connection.send((number, outcome))

    try:
        opening = connection.recv()
        while True:
            number, method, arguments = connection.recv()
            if method is not None:
                stops[number] = _native.Stop()
                threading.Thread(target=answer, args=(number, method, arguments), daemon=True).start()
            elif stop := stops.get(number):
                stop.set()
    except (EOFError, ConnectionError):
        os._exit(0)  # The server has gone.
