"""The shared HTTP client, against loopback servers."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fairpipe.fairness.core.http import http_client, is_healthy, is_loopback


@contextmanager
def serving(status, location=""):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Location", location)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(("allowed", "status"), [({}, 200), ({"proxy": True}, 418)])
def test_a_proxy_is_used_only_if_allowed(monkeypatch, allowed, status):
    with serving(200) as url, serving(418) as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy)
        with http_client(30, **allowed) as http:
            assert http.get(url).status_code == status
        assert is_healthy(url, 30, **allowed) is (status == 200)


@pytest.mark.parametrize(("allowed", "status"), [({}, 307), ({"redirects": True}, 200)])
def test_a_redirect_is_followed_only_if_allowed(allowed, status):
    with serving(200) as other, serving(307, other) as url, http_client(30, **allowed) as http:
        assert http.get(url).status_code == status


def test_a_server_that_does_not_answer_is_not_healthy():
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as silent:
        assert not is_healthy(f"http://127.0.0.1:{silent.server_port}", 0.05)


def test_loopback_is_told_by_the_whole_host():
    assert all(map(is_loopback, ["http://localhost:1/v1", "http://127.0.0.2", "https://[::1]"]))
    assert not any(map(is_loopback, ["http://localhost.example", "http://127.0.0.1.example", ""]))
