"""HTTP on loopback, for those who have the token."""

import re
import secrets
import select
import socket
import socketserver
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from ferrosql._viewer import replies
from ferrosql._viewer.replies import Reply
from ferrosql._viewer.routes import Call, Routes
from ferrosql._viewer.supervisor import AbandonedError, Supervisor
from ferrosql.errors import AccessError, Error, InternalError, NotFoundError, StorageError

_MOST_BODY_BYTES = 1 << 20
# Any port, because a tunnel may have its own. Any other name may be a stranger's that resolves to this machine.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; media-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_OTHER_POLICY = "default-src 'none'; frame-ancestors 'none'; sandbox"
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_STATUSES = {
    AccessError: HTTPStatus.FORBIDDEN,
    NotFoundError: HTTPStatus.NOT_FOUND,
    StorageError: HTTPStatus.BAD_GATEWAY,
    InternalError: HTTPStatus.INTERNAL_SERVER_ERROR,
}


class Server(socketserver.ThreadingTCPServer):
    """The token is the first part of every path. A cookie would also go to every other port of this machine."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, engine: Supervisor, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise StorageError(f"cannot listen on port {port}: {error.strerror}") from error
        self.routes, self.token, self.tickets = Routes(engine), secrets.token_hex(16), dict[str, bool]()
        self._origin = f"http://127.0.0.1:{self.server_address[1]}"
        self.url = f"{self._origin}/{self.token}/"

    def url_for_one_use(self) -> str:
        """For a browser's command line, which other users can read."""
        ticket = secrets.token_hex(16)
        self.tickets[ticket] = True
        return f"{self._origin}/{ticket}"


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    error_content_type, error_message_format = "text/plain", "%(code)d %(explain)s\n"
    disable_nagle_algorithm = True
    timeout = 120

    def handle(self) -> None:
        try:
            super().handle()
        except (AbandonedError, ConnectionError, Error):
            return  # Once a reply has begun, closing is the only way to tell of an error.

    def do_GET(self) -> None:
        try:
            reply = self._reply()
        except Error as error:
            status = _STATUSES.get(type(error), HTTPStatus.BAD_REQUEST)
            reply = replies.failure(status, error, type(error).__name__)
        self.send_response_only(reply.status)
        policy = _PAGE_POLICY if reply.mime.startswith("text/html") else _OTHER_POLICY
        own = {"Content-Type": reply.mime, "Content-Length": str(reply.length), "Content-Security-Policy": policy}
        closing = {"Connection": "close"} if self.close_connection else {}
        for name, value in {**_HEADERS, **own, **closing, **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for part in reply.parts if self.command != "HEAD" else ():
            self.wfile.write(part)

    do_POST = do_HEAD = do_GET

    def _reply(self) -> Reply:
        # Until its body has been read, no other request can follow.
        wants_close, self.close_connection = self.close_connection, True
        path, _, query = self.path.partition("?")
        token, slash, path = path.removeprefix("/").partition("/")
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            raise AccessError("the viewer answers only as 127.0.0.1 or localhost")
        has_token = secrets.compare_digest(token.encode(), self.server.token.encode())
        if (has_token and not slash) or self.server.tickets.pop(token, False):
            return replies.whole("text/plain", b"", HTTPStatus.SEE_OTHER, {"Location": f"/{self.server.token}/"})
        if not has_token:
            raise AccessError("open the whole address that `ferrosql view` printed, with its token")
        if path.startswith("api/") and self.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
            raise AccessError("only the viewer's own page may ask for data")
        length = self.headers.get("Content-Length", "0")
        if not re.fullmatch("[0-9]{1,9}", length) or int(length) > _MOST_BODY_BYTES:
            return replies.failure(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "a query may have at most 1 MiB")
        body = self.rfile.read(int(length))
        self.close_connection = wants_close
        return self.server.routes.reply(Call(path, query, body, self.headers.get("Range"), self._is_abandoned))

    def _is_abandoned(self) -> bool:
        """A browser closes the connection when the page aborts a request, or is itself closed."""
        try:
            return bool(select.select([self.connection], [], [], 0)[0]) and not self.connection.recv(1, socket.MSG_PEEK)
        except OSError:
            return True

    def log_message(self, format: str, *args: Any) -> None:
        """Every path holds the token."""
