"""From a request that has been let in, to its reply."""

import hashlib
import json
import re
import threading
from collections import OrderedDict
from collections.abc import Callable
from http import HTTPStatus
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from ferrosql._viewer import replies
from ferrosql._viewer.engine import Request
from ferrosql._viewer.replies import Reply
from ferrosql._viewer.supervisor import Supervisor
from ferrosql.errors import ArgumentError, NotFoundError

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_REMEMBERED_REQUESTS = 256
_MOST_ROWS = 1000


class Call(NamedTuple):
    path: str
    """After the token."""
    query: str
    body: bytes
    range: str | None
    is_abandoned: Callable[[], bool]


class Routes:
    def __init__(self, engine: Supervisor) -> None:
        self._engine, self._lock = engine, threading.Lock()
        self._requests: OrderedDict[str, Request] = OrderedDict()
        self._files = {
            file.name: replies.whole(f"{_TYPES[extension]}; charset=utf-8", file.read_bytes())
            for file in (files("ferrosql._viewer") / "page").iterdir()
            if (extension := file.name.rpartition(".")[2]) in _TYPES
        }

    def reply(self, call: Call) -> Reply:
        def ask(method: str, *arguments: Any) -> Any:
            return self._engine.call(method, *arguments, is_abandoned=call.is_abandoned)

        def number(name: str, least: int = 0, most: int = 2**53) -> int:
            if not re.fullmatch("[0-9]{1,16}", given.get(name, "")) or not least <= int(given[name]) <= most:
                raise ArgumentError(f"{name} must be a whole number from {least} to {most}")
            return int(given[name])

        given = dict(parse_qsl(call.query))
        match call.path.split("/"):
            case [name] if (name or "index.html") in self._files:
                return self._files[name or "index.html"]
            case ["api", "dataset"]:
                return replies.as_json(self._engine.dataset)
            case ["api", "run"]:
                request = _request_of(call.body)
                return replies.as_json(ask("run", request) | {"id": self._remember(request)})
            case ["api", result, "rows"]:
                start = number("start")
                return replies.as_json(ask("rows", self._find(result), start, start + number("count", 1, _MOST_ROWS)))
            case ["api", result, "histogram"]:
                return replies.as_json(ask("histogram", self._find(result), number("facet")))
            case ["api", result, "details"]:
                return replies.as_json(ask("details", self._find(result), number("row")))
            case ["api", result, "code"]:
                return replies.as_json(ask("code", self._find(result)))
            case ["api", result, "thumbnail"]:
                cell = (self._find(result), number("row"), number("column"))
                return replies.picture(*ask("thumbnail", *cell, number("side", 16, 4096)))
            case ["api", result, "blob"]:
                cell = (self._find(result), number("row"), number("column"))
                found, length = ask("blob", *cell)
                name = f"row-{number('row')}.{found.extension}"
                return replies.blob(name, found, length, call.range, lambda *span: ask("excerpt", *cell, *span))
        return replies.failure(HTTPStatus.NOT_FOUND, "there is no such page")

    def _remember(self, request: Request) -> str:
        key = hashlib.sha256(json.dumps(request).encode()).hexdigest()[:24]
        with self._lock:
            self._requests[key] = self._requests.pop(key, request)
            if len(self._requests) > _REMEMBERED_REQUESTS:
                self._requests.popitem(last=False)
        return key

    def _find(self, key: str) -> Request:
        with self._lock:
            if key not in self._requests:
                raise NotFoundError("this result is no longer kept; run its query again")
            self._requests.move_to_end(key)
            return self._requests[key]


def _request_of(body: bytes) -> Request:
    try:
        given = json.loads(body)
        picks = {int(facet): tuple(sorted(set(bars))) for facet, bars in given.get("picks", {}).items() if bars}
        numbers = [number for facet, bars in picks.items() for number in (facet, *bars)]
        if all(type(number) is int and number >= 0 for number in numbers):
            return Request(given["sql"].encode().decode(), tuple(sorted(picks.items())))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    raise ArgumentError('a query must be JSON such as {"sql": "FROM data", "picks": {"1": [0, 2]}}')
