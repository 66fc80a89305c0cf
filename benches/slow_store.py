"""A read-only S3 endpoint with the latency and bandwidth of a distant one.

It shares the cores with the contenders, so it does as little as it can: GET, HEAD and listing from a folder, by
`sendfile`, with no check of signatures. A real server behind a proxy would take about as much CPU as the loaders.
"""

import os
import re
import socket
import threading
import time
from contextlib import suppress
from email.utils import formatdate
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape

_RANGE = re.compile(rb"\r\nrange: *bytes=(\d*)-(\d*)", re.IGNORECASE)
# Connections take turns on a capped link in pieces of this size.
_PIECE = 256 << 10
# A sender that wakes late may catch up by this long, as it could from a router's queue.
_SLACK_SECONDS = 0.005


class SlowStore(ThreadingTCPServer):
    """Each folder in `root` is a bucket. `link` is the bytes a second of all connections together, or None."""

    daemon_threads = True
    request_queue_size = 4096

    def __init__(self, root: Path, delay: float, link: float | None) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.root, self.delay, self.link = root, delay, link
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests = self.bytes = 0
        self._link_free_at = 0.0
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def count(self, requests: int, size: int) -> None:
        with self._lock:
            self.requests += requests
            self.bytes += size

    def wait_for_link(self, size: int) -> None:
        if self.link:
            with self._lock:
                now = time.monotonic()
                self._link_free_at = until = max(self._link_free_at, now - _SLACK_SECONDS) + size / self.link
            time.sleep(max(0.0, until - now))


class _Connection(StreamRequestHandler):
    disable_nagle_algorithm = True
    server: SlowStore
    connection: socket.socket

    def handle(self) -> None:
        with suppress(ConnectionError):
            while head := self._read_head():
                self.server.count(1, 0)
                time.sleep(self.server.delay)
                self._answer(head)

    def _read_head(self) -> bytes:
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            if not (more := self.connection.recv(65536)):
                return b""
            head += more
        return head

    def _answer(self, head: bytes) -> None:
        method, target, _ = head.decode("latin-1").split(" ", 2)
        name, _, query = target.partition("?")
        path = f"{self.server.root}/{unquote(name)}"
        if method not in ("GET", "HEAD") or ".." in unquote(target):
            self._reply("403 Forbidden", 0)
        elif "list-type=" in query:
            body = _listing(Path(path), dict(parse_qsl(query)))
            self._reply("200 OK", len(body), body=body)
        elif os.path.isfile(path):
            with open(path, "rb", buffering=0) as file:
                self._send_file(file.fileno(), _RANGE.search(head), method == "GET")
        else:
            self._reply("404 Not Found", 0)

    def _reply(self, status: str, length: int, fields: str = "", body: bytes = b"") -> None:
        self.connection.sendall(f"HTTP/1.1 {status}\r\nContent-Length: {length}\r\n{fields}\r\n".encode() + body)
        self.server.count(0, len(body))

    def _send_file(self, file: int, asked: re.Match[bytes] | None, with_body: bool) -> None:
        stat = os.fstat(file)
        start, end = 0, stat.st_size
        fields = f"ETag: {_etag(stat)}\r\nLast-Modified: {formatdate(stat.st_mtime, usegmt=True)}\r\n"
        if asked:
            if asked[1]:
                start, end = int(asked[1]), min(end, int(asked[2] or end) + 1)
            else:
                start = max(0, end - int(asked[2]))
            if start >= end:
                return self._reply("416 Range Not Satisfiable", 0)
            fields += f"Content-Range: bytes {start}-{end - 1}/{stat.st_size}\r\n"
        self._reply("206 Partial Content" if asked else "200 OK", end - start, fields)
        while with_body and start < end:
            size = min(end - start, _PIECE if self.server.link else 16 * _PIECE)
            self.server.wait_for_link(size)
            sent = os.sendfile(self.connection.fileno(), file, start, size)
            self.server.count(0, sent)
            start += sent


def _etag(stat: os.stat_result) -> str:
    return f'"{stat.st_mtime_ns:x}-{stat.st_size:x}"'


def _listing(bucket: Path, query: dict[str, str]) -> bytes:
    """Every match, in one page."""
    prefix, entries = query.get("prefix", ""), {}
    for path in (bucket / prefix.rpartition("/")[0]).rglob("*"):
        key = path.relative_to(bucket).as_posix()
        if not path.is_file() or not key.startswith(prefix) or key <= query.get("start-after", ""):
            continue
        if "delimiter" in query and (slash := key.find("/", len(prefix))) >= 0:
            folder = key[: slash + 1]
            entries[folder] = f"<CommonPrefixes><Prefix>{escape(folder)}</Prefix></CommonPrefixes>"
        else:
            stat = path.stat()
            modified = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(stat.st_mtime))
            facts = f"<Size>{stat.st_size}</Size><LastModified>{modified}</LastModified><ETag>{_etag(stat)}</ETag>"
            entries[key] = f"<Contents><Key>{escape(key)}</Key>{facts}</Contents>"
    found = "".join(entries[key] for key in sorted(entries))
    return f"<ListBucketResult><IsTruncated>false</IsTruncated>{found}</ListBucketResult>".encode()
