"""An HTTP proxy in front of one of the tests' own servers, through which faults come from outside the product."""

import http.client
import os
import ssl
import threading
from contextlib import contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def __getattr__(self, name):
        if name.startswith("do_"):
            return lambda: self.answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        raise AttributeError(name)

    def reply(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        if "content-length" not in map(str.lower, dict(headers)):
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serving(handler, certificate=None, host=None):
    """Yields the server's URL. It listens on loopback, or on a `Network`'s host."""
    with host or nullcontext("127.0.0.1") as address:
        server = ThreadingHTTPServer((address, 0), handler)
    server.handle_error = lambda *_: None
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"http{'s' * bool(certificate)}://{address}:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


def proxy(target, meddle, certificate=None, host=None):
    """`meddle(request)` returns None, a status or a status and body to answer with, "drop", "lose reply",
    "cut short", or "garble" for a TLS record of junk in mid-body.

    `target` is a URL, or gives one for each request.
    """

    class Handler(QuietHandler):
        protocol_version = "HTTP/1.1"

        def answer(self, body):
            self.close_connection = True
            fault = meddle(self)
            if isinstance(fault, int):
                self.reply(fault, headers={"Connection": "close"})
            elif isinstance(fault, tuple):
                self.reply(*fault, headers={"Connection": "close"})
            elif fault != "drop":
                url = target() if callable(target) else target
                upstream = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
                upstream.request(
                    self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"}
                )
                response = upstream.getresponse()
                content = response.read()
                upstream.close()
                headers = {k: v for k, v in response.getheaders() if k.lower() != "transfer-encoding"} | {
                    "Connection": "close"
                }
                if fault != "lose reply":
                    is_cut = fault in ("cut short", "garble")
                    self.reply(response.status, content[: len(content) // 2] if is_cut else content, headers)
                if fault == "garble":
                    os.write(self.connection.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))

    return serving(Handler, certificate, host)
