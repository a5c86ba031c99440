"""A proxy on loopback in front of a test's object store. It lists the requests, and can answer some itself."""

import contextlib
import http.client
import sys
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass
class Request:
    method: str
    path: str  # with its query, and unquoted
    body: bytes
    answered_bytes: int = 0


class Gateway(ThreadingHTTPServer):
    """`intercept` takes a `Request`, and gives a status and a body to answer with, or None to pass it on."""

    request_queue_size = 64

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.url = upstream.removeprefix("http://"), f"http://127.0.0.1:{self.server_port}"
        self.requests, self.intercept = [], lambda _: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *request):
        if not isinstance(sys.exception(), ConnectionError):  # gcsfs hangs up on a request that it no longer needs
            super().handle_error(*request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append(request := Request(self.command, unquote(self.path), sent))
        if answer := self.server.intercept(request):
            (status, body), headers = answer, {}
        else:
            status, body, headers = self.pass_on(request.body)
        request.answered_bytes = len(body)
        self.send_response_only(status)
        for name, value in ({"content-length": len(body)} | headers).items():
            if name not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def pass_on(self, body):
        headers = {name: value for name, value in self.headers.items() if name.lower() != "content-length"}
        with contextlib.closing(http.client.HTTPConnection(self.server.upstream)) as connection:
            connection.request(self.command, self.path, body, headers)
            reply = connection.getresponse()
            return reply.status, reply.read(), {name.lower(): value for name, value in reply.getheaders()}

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer
