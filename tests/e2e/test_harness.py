"""The harness must be able to fail: each fault reaches the client, and the screen is read as it is drawn."""

import http.client
import http.server
import threading

import pytest
from harness import Gpudeck
from PIL import Image


@pytest.fixture
def server():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.heard += 1
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 10\r\n\r\n0123456789")

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.heard = 0
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


def get(proxy, timeout=60):
    connection = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=timeout)
    try:
        connection.request("GET", "/thing")
        reply = connection.getresponse()
        return reply.status, reply.read()[:6]
    except (OSError, http.client.HTTPException) as error:
        return type(error)
    finally:
        connection.close()


@pytest.mark.parametrize(
    ("fault", "outcome", "heard"),
    [
        ("mute", TimeoutError, 0),
        ("slow", (200, b"012345"), 1),
        ("cut", http.client.IncompleteRead, 1),
        ("lose", http.client.RemoteDisconnected, 1),
        ("drop", http.client.RemoteDisconnected, 0),
        ("html", (200, b"<html>"), 0),
        (429, (429, b'{"mess'), 0),
    ],
)
def test_a_fault_hits_the_chosen_request_only(server, fault_proxy, fault, outcome, heard):
    proxy = fault_proxy(server.server_port)
    proxy.inject(fault, match="GET /thing", skip=1, times=1)
    assert get(proxy) == (200, b"012345")
    assert get(proxy, timeout=0.5 if fault == "mute" else 60) == outcome
    assert get(proxy) == (200, b"012345")
    assert (server.heard, proxy.hits) == (2 + heard, 1)


def test_the_screen_gives_keys_colours_and_the_exit_status(gpudeck, tmp_path):
    script = r"printf '\033[38;2;1;2;3m█\033[0m ready\n'; read -r word; echo got $word; exit 3"
    screen = gpudeck.screen("-c", script, program="sh", size=(20, 5))
    screen.wait_for("ready")
    assert screen.cells()[0][0][:2] == ("█", "#010203")
    assert Image.open(screen.screenshot(tmp_path / "screen.png")).getpixel((16, 16)) == (1, 2, 3)
    screen.line("-x;").wait_for("got -x;")
    assert screen.wait_exit() == 3


def test_a_sanitizer_report_fails_the_test(tmp_path):
    with pytest.raises(AssertionError, match="heap-use-after-free"), Gpudeck(tmp_path):
        (tmp_path / "sanitizer.1").write_text("heap-use-after-free")
