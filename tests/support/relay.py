"""An HTTP relay on loopback in front of a real cluster. It records requests, and injects faults."""

import contextlib
import json
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import urllib3

DROP = object()


@dataclass
class Call:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def params(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def is_change(self):
        deletes_index = self.method == "DELETE" and not self.path.startswith("/_")
        return self.method == "PUT" or deletes_index or self.path.endswith(("_close", "_open", "_aliases"))


def error(status, kind="injected_exception", reason="injected by the relay"):
    return status, {"error": {"type": kind, "reason": reason}, "status": status}


class Relay:
    """`rule(call, forward)` returns (status, body), or DROP to hang up. `forward(call)` asks the real cluster."""

    def __init__(self, upstream, rule=None, tls=None, headers=None):
        self.upstream, self.rule, self.calls, self.bytes = upstream, rule, [], 0
        self._pool = urllib3.PoolManager(maxsize=16, retries=False)
        relay = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle_call(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                call = Call(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body)
                relay.calls.append(call)
                answer = relay.rule(call, relay.forward) if relay.rule else relay.forward(call)
                if answer is DROP:
                    self.close_connection = True
                    self.connection.shutdown(socket.SHUT_RDWR)
                    return
                status, reply = answer
                reply = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
                relay.bytes += len(body) + len(reply)
                self.send_response(status)
                for name, value in {"content-type": "application/json", **(headers or {})}.items():
                    self.send_header(name, value)
                self.send_header("content-length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

            do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = handle_call

            def handle(self):
                with contextlib.suppress(OSError):
                    super().handle()

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    @property
    def changes(self):
        return [call for call in self.calls if call.is_change]

    def forward(self, call):
        kind = "x-ndjson" if "ndjson" in call.headers.get("content-type", "") else "json"
        headers = {"content-type": f"application/{kind}", "content-encoding": call.headers.get("content-encoding")}
        headers = {name: value for name, value in headers.items() if value}
        reply = self._pool.request(call.method, self.upstream + call.target, body=call.body or None, headers=headers)
        return reply.status, reply.data

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self._server.shutdown()
        self._server.server_close()
        self._pool.clear()
