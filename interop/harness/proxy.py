"""A loopback HTTP proxy that records every request and breaks those that a test picks."""

import socket
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass
from enum import Enum, auto
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from interop.harness.process import LOOPBACK, in_thread


class Fault(Enum):
    CUT = auto()
    """Half of the reply's body arrives, then the connection closes."""
    LOSE_REPLY = auto()
    """The server handles the request, and the connection closes without a reply."""
    LOSE_REQUEST = auto()
    """The connection closes before the server sees the request."""
    FORBID = auto()
    """The answer is 403, which no client retries, and the server never sees the request."""


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: dict[str, str]
    """Names are in lower case."""
    fault: Fault | None = None
    status: int = 0
    sent: int = 0
    """Bytes of the reply's body handed to the client's socket."""
    received: int = 0
    """Bytes of the request's body."""


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, upstream: int) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.upstream = upstream
        self.port = self.server_address[1]
        self.requests: list[Request] = []
        self.fault: Callable[[Request], Fault | None] = lambda _: None
        """Is asked about one request at a time, before it joins `requests`."""
        self.lock = threading.Lock()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Keeps requests off stderr."""

    def body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().split(b";")[0], 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        while self.rfile.readline().strip():
            pass
        return b"".join(chunks)

    def forward(self) -> None:
        url = urlsplit(self.path)
        request = Request(self.command, unquote(url.path), url.query, {k.lower(): v for k, v in self.headers.items()})
        body = self.body()
        request.received = len(body)
        with self.server.lock:
            request.fault = self.server.fault(request)
            self.server.requests.append(request)
        if request.fault is Fault.FORBID:
            self.send_error(403)
        elif request.fault is not Fault.LOSE_REQUEST:
            self.relay(request, body)
        if request.fault:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_WR)

    def relay(self, request: Request, body: bytes) -> None:
        # The Host header passes unchanged, because S3 signatures cover it.
        headers = {k: v for k, v in request.headers.items() if k != "transfer-encoding"}
        with closing(HTTPConnection(LOOPBACK, self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body or None, headers)
            reply = upstream.getresponse()
            content = memoryview(reply.read())
        request.status = reply.status
        if request.fault is Fault.LOSE_REPLY:
            return
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        if reply.getheader("Content-Length") is None and reply.status != 204:
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if request.fault is Fault.CUT:
            content = content[: len(content) // 2]
        for start in range(0, len(content), 1 << 16):
            request.sent += self.wfile.write(content[start : start + (1 << 16)])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


def serve(upstream: int) -> AbstractContextManager[Proxy]:
    """Runs a proxy in front of a loopback port."""
    return in_thread(Proxy(upstream))
