"""A loopback proxy that holds each HTTP request back for a while, and passes its bytes on unread.

Connections wait side by side and bodies stream, so it adds latency and takes next to no bandwidth away.
"""

import select
import socket
import time
from contextlib import AbstractContextManager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from interop.harness.process import LOOPBACK, in_thread

_METHODS = (b"GET /", b"HEAD /", b"PUT /", b"POST /", b"DELETE /")


class Proxy(ThreadingTCPServer):
    request_queue_size = 1024
    daemon_threads = True

    def __init__(self, upstream: int) -> None:
        super().__init__((LOOPBACK, 0), _Relay)
        self.upstream = upstream
        self.port = self.server_address[1]
        self.delay = 0.0
        """Seconds. A client that waits for "100 Continue" pays them twice, as it would on a network."""
        self.requests: list[tuple[float, str]] = []
        """The time at which each request arrived, and its first line."""


class _Relay(BaseRequestHandler):
    server: Proxy

    def handle(self) -> None:
        client = self.request
        with suppress(ConnectionError), socket.create_connection((LOOPBACK, self.server.upstream)) as upstream:
            for end in client, upstream:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            buffer, answered = memoryview(bytearray(1 << 18)), True
            while True:
                source = select.select([upstream, client], [], [])[0][0]
                if not (data := buffer[: source.recv_into(buffer)]):
                    return
                # HTTP/1.1 takes turns: what a client sends after an answer begins a round trip.
                if source is client and answered:
                    if (line := bytes(data[:1024]).partition(b"\r")[0]).startswith(_METHODS):
                        self.server.requests.append((time.monotonic(), line.decode()))
                    time.sleep(self.server.delay)
                answered = source is upstream
                (client if answered else upstream).sendall(data)


def serve(upstream: int) -> AbstractContextManager[Proxy]:
    """Runs a proxy in front of a loopback port."""
    return in_thread(Proxy(upstream))
