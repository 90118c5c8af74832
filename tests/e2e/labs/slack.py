"""A loopback stand-in for a Slack incoming webhook, with the replies that Slack documents."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

PATH = "/services/T000/B000/webhook-secret-0123"
ERRORS = {400: b"invalid_payload", 404: b"channel_not_found", 429: b"rate_limited", 500: b"rollup_error"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
        status = 404 if self.path != PATH else self.server.refusals.pop(0) if self.server.refusals else 200
        if status == 200:
            self.server.messages.append(text)
        body = ERRORS.get(status, b"ok")
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def slack():
    """Has `url`, the `messages` it accepted, and `refusals`: statuses to answer with first."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.messages, server.refusals = f"http://127.0.0.1:{server.server_port}{PATH}", [], []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()
