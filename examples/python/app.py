#!/usr/bin/env python3
"""An order service for weir's HTTP handler. Usage: app.py [PORT]"""

import json
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote_to_bytes


class BadOrder(Exception):
    """No retry can mend this. Its text goes with the dead letter."""


def take_order(key: bytes | None, value: bytes) -> None:
    """The part to replace. A record can arrive twice, so doing it again must be harmless."""
    try:
        order = json.loads(value)
    except (ValueError, RecursionError):
        raise BadOrder("the value is not JSON") from None
    if not isinstance(order, dict) or not isinstance(order.get("quantity"), int):
        raise BadOrder("the order has no quantity")
    sys.stdout.write(f"order {key!r}: {order['quantity']}\n")
    sys.stdout.flush()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # keeps connections open
    disable_nagle_algorithm = True  # or a reply with a body takes 40 ms

    def do_POST(self) -> None:
        value = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        key = self.headers.get("Weir-Key")
        try:
            if "Weir-Null" not in self.headers:
                take_order(None if key is None else unquote_to_bytes(key), value)
        except BadOrder as problem:
            self.reply(HTTPStatus.UNPROCESSABLE_ENTITY, str(problem))  # dead-letter it
        except ConnectionError:
            self.reply(HTTPStatus.SERVICE_UNAVAILABLE, "a dependency is down")  # wait
        except Exception as problem:  # noqa: BLE001
            self.reply(HTTPStatus.INTERNAL_SERVER_ERROR, type(problem).__name__)  # retry
        else:
            self.reply(HTTPStatus.OK, "")

    def reply(self, status: HTTPStatus, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """weir logs the failures."""


class Server(ThreadingHTTPServer):
    request_queue_size = 256  # all of weir's workers connect at once


def main() -> None:
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8080
    with Server(("127.0.0.1", port), Handler) as server:
        print(f"listening on http://127.0.0.1:{server.server_port}/", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
