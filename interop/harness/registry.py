"""A stand-in for a schema registry, and fastavro to write messages in Confluent's wire format.

No registry that runs by itself is on Maven Central or PyPI, so this one answers the two requests that a reader makes.
"""

import base64
import io
import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import fastavro

from interop.harness.process import LOOPBACK

USER_INFO = "reader:dummy-password"


class Registry:
    def __init__(self) -> None:
        self.url = ""
        # While it is down, the registry answers 503 and counts those requests.
        self.down, self.refused = False, 0
        self.replies: dict[str, object] = {}
        self._parsed: list[Any] = []

    def config(self) -> list[str]:
        settings = {"url": self.url, "basic.auth.user.info": USER_INFO}
        return [f"--config=schema.registry.{key}={value}" for key, value in settings.items()]

    def register(self, schema: Any, references: Mapping[str, Any] | None = None) -> int:
        """Returns the id of a new schema. It may use the types of `references`, which get a subject each."""
        named: dict[str, Any] = {}
        for subject, referred in (references or {}).items():
            fastavro.parse_schema(referred, named)
            self.replies[f"/subjects/{subject}/versions/1"] = {"schema": json.dumps(referred)}
        self._parsed.append(fastavro.parse_schema(schema, named))
        self.replies[f"/schemas/ids/{len(self._parsed)}"] = {
            "schema": json.dumps(schema),
            "references": [{"name": subject, "subject": subject, "version": 1} for subject in references or {}],
        }
        return len(self._parsed)

    def encode(self, schema_id: int, value: object) -> bytes:
        out = io.BytesIO()
        fastavro.schemaless_writer(out, self._parsed[schema_id - 1], value)
        return b"\0" + schema_id.to_bytes(4) + out.getvalue()

    def answer(self, path: str, authorization: str) -> tuple[int, object]:
        if self.down:
            self.refused += 1
            return 503, {"error_code": 50003, "message": "down"}
        if authorization != "Basic " + base64.b64encode(USER_INFO.encode()).decode():
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if path not in self.replies:
            return 404, {"error_code": 40403, "message": "Schema not found"}
        return 200, self.replies[path]


@contextmanager
def serve() -> Iterator[Registry]:
    registry = Registry()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, reply = registry.answer(self.path.partition("?")[0], self.headers.get("Authorization", ""))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        registry.url = f"http://{LOOPBACK}:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        try:
            yield registry
        finally:
            server.shutdown()
            thread.join()
