"""A loopback proxy that logs each request, and makes the chosen ones fail."""

import math
import random
import re
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

from support.processes import PATIENCE_SECONDS

# A fault is one of these, "lost reply", "ignore range", "ignore condition", any other status, or a function to call
# before the request goes on. The two that drop a header need a store that is reached without signatures.
PASSING_FAULTS = (429, 500, 503, "reset", "stall", "short body", "stalled body")
_CODES = {
    403: "AccessDenied",
    404: "NoSuchKey",
    409: "ConditionalRequestConflict",
    429: "TooManyRequests",
    500: "InternalError",
    503: "SlowDown",
}


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    sent: int
    fault: object = None
    status: int | None = None
    received: int = 0
    began: float = field(default_factory=time.monotonic)
    answered: float = math.inf

    @property
    def path(self):
        return unquote(self.target.partition("?")[0])


@dataclass
class Rule:
    fault: object
    method: str
    target: str
    skip: int
    times: float
    chance: float
    rng: random.Random
    then: object
    hits: int = 0

    def strikes(self, request):
        if not (re.fullmatch(self.method, request.method) and re.search(self.target, unquote(request.target))):
            return False
        self.skip -= 1
        strikes = self.skip < 0 and self.hits < self.times and self.rng.random() < self.chance
        self.hits += strikes
        if strikes and self.then:
            self.then()
        return strikes


class LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.closing, self._connections = threading.Event(), []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def verify_request(self, request, _):
        self._connections.append(request)
        return True

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):  # Clients may hang up at any time.
            super().handle_error(request, client_address)

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()
        # Clients keep theirs alive, and a run of tests would have thousands open.
        for connection in self._connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, headers=(), body=b"", length=None):
        self.send_response_only(status)
        for name, value in (*headers, ("Content-Length", len(body) if length is None else length)):
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class _Relay(Handler):
    def setup(self):
        super().setup()
        self._upstream = HTTPConnection("127.0.0.1", self.server.upstream_port, timeout=PATIENCE_SECONDS)

    def finish(self):
        self._upstream.close()
        super().finish()

    def _relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, len(body))
        fault = self.server.admit(request)
        if callable(fault):
            fault()
        if isinstance(fault, int):
            request.status, request.answered = fault, time.monotonic()
            # Like real stores, it quotes the request, which a client must not pass on to its user.
            quoted = f"{self.path} {headers.get('authorization', '')} {headers.get('x-amz-security-token', '')}"
            error = f"<Error><Code>{_CODES.get(fault, 'Error')}</Code><Request>{quoted}</Request></Error>"
            return self.reply(fault, body=error.encode())
        if fault in ("reset", "stall"):
            return self._hang_up(fault)

        status, fields, content, length = self._forward(request, body)
        request.status, request.answered = status, time.monotonic()
        is_cut = fault in ("short body", "stalled body")
        if fault == "lost reply" or (is_cut and not content):
            return self._hang_up("reset")
        request.received = len(content) // 2 if is_cut else len(content)
        self.reply(status, fields, content[: request.received], length)
        if is_cut:
            self._hang_up(fault)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _relay

    def _forward(self, request, body):
        # The Host header goes on as it came, because it is signed.
        headers = self.server.translate(dict(request.headers))
        if request.fault == "ignore range":
            headers.pop("range", None)
        elif request.fault == "ignore condition":
            headers.pop("if-none-match", None)
        try:
            self._upstream.request(self.command, self.path, body or None, headers)
            response = self._upstream.getresponse()
        except ConnectionError:  # The server has closed a connection that was idle.
            self._upstream.close()
            self._upstream.request(self.command, self.path, body or None, headers)
            response = self._upstream.getresponse()
        content = response.read()
        framing = ("content-length", "transfer-encoding", "connection", "keep-alive")
        fields = [(name, value) for name, value in response.getheaders() if name.lower() not in framing]
        length = response.getheader("Content-Length", "0") if self.command == "HEAD" else len(content)
        return response.status, fields, content, length

    def _hang_up(self, how):
        self.close_connection = True
        if how in ("stall", "stalled body"):
            self.server.closing.wait(PATIENCE_SECONDS)
        elif how == "reset":
            with suppress(OSError):
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self.connection.close()


class Proxy(LoopbackServer):
    """`translate` may change the headers of each request. None goes on until no other has come for `delay` seconds."""

    def __init__(self, upstream_port, translate=lambda headers: headers):
        self.upstream_port, self.translate, self.delay = upstream_port, translate, 0
        self._round = SimpleNamespace(end=0)
        self.log, self._rules, self._lock = [], [], threading.Lock()
        super().__init__(_Relay)

    def inject(self, fault, method=".*", target="", *, skip=0, times=math.inf, chance=1, seed=0, then=None):
        """Strikes requests that match the patterns, after `skip` of them, and calls `then`. The result has `hits`."""
        self._rules.append(Rule(fault, method, target, skip, times, chance, random.Random(seed), then))
        return self._rules[-1]

    def admit(self, request):
        with self._lock:
            self.log.append(request)
            request.fault = next((rule.fault for rule in self._rules if rule.strikes(request)), None)
        self._wait_for_round()
        return request.fault

    def _wait_for_round(self):
        """Requests that are sent together make one round, even if a busy machine sends them one by one."""
        with self._lock:
            if time.monotonic() >= self._round.end:
                self._round = SimpleNamespace()
            own = self._round
            own.end = time.monotonic() + self.delay
        while (left := own.end - time.monotonic()) > 0:
            time.sleep(left)

    def gather(self, count, method, target):
        """Answers none of these requests until so many are waiting. If they never are, `most_at_once` shows it."""
        barrier = threading.Barrier(count, timeout=PATIENCE_SECONDS / 4)

        def wait():
            with suppress(threading.BrokenBarrierError):
                barrier.wait()

        self.inject(wait, method, target, times=count)

    def reset(self):
        """Forgets the faults and the log."""
        self.log, self._rules = [], []

    def requests(self, method=".*", target=""):
        return [r for r in self.log if re.fullmatch(method, r.method) and re.search(target, unquote(r.target))]

    def received(self, target=""):
        """The bytes of the bodies that clients were sent."""
        return sum(request.received for request in self.requests(target=target))

    def rounds(self):
        """The longest chain of requests in which each began after the one before was answered."""
        rounds, free_at = 0, -math.inf
        for request in sorted(self.log, key=lambda request: request.answered):
            if request.began >= free_at:
                rounds, free_at = rounds + 1, request.answered
        return rounds

    def most_at_once(self):
        return max(sum(other.began <= r.began < other.answered for other in self.log) for r in self.log)
