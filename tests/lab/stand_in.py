"""What the stand-ins for HTTP services share: a loopback server that records requests and its own complaints."""

import contextlib
import json
import threading
import traceback
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: object


class Refusal(Exception):
    def __init__(self, status, message, headers=None, **more):
        self.status, self.message, self.headers, self.more = status, message, headers or {}, more


class StandIn(ThreadingHTTPServer):
    """A subclass gives answer(request) -> (status, body, headers). A body is JSON, bytes, or a generator of bytes."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.requests = []
        self.complaints = []  # what a client, or the stand-in itself, did against the service's rules
        self.refusals = []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def refuse(self, line, status, message, headers=None, times=1, **more):
        """Refuses the next requests whose "METHOD /path" starts with `line`."""
        self.refusals += [(line, Refusal(status, message, headers, **more))] * times

    def raise_planned_refusal(self, request):
        for planned in self.refusals:
            if f"{request.method} {request.path}".startswith(planned[0]):
                self.refusals.remove(planned)
                raise planned[1]

    def seen(self, line):
        return [request for request in self.requests if f"{request.method} {request.path}".startswith(line)]

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def __exit__(self, *_):
        self.close()
        assert not self.complaints, "\n".join(self.complaints)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        if self.server.closing.is_set():
            self.close_connection = True
            return
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            request = Request(
                self.command, url.path, dict(parse_qsl(url.query)), self.headers, json.loads(sent or "null")
            )
            self.server.requests.append(request)
            status, body, headers = self.server.answer(request)
        except Exception:
            self.server.complaints.append(traceback.format_exc())
            status, body, headers = 500, b"", {}
        if isinstance(body, dict | list):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
        headers |= {"Content-Length": len(body)} if isinstance(body, bytes) else {"Connection": "close"}
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            for piece in [body] if isinstance(body, bytes) else body:
                self.wfile.write(piece)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = serve

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass
