"""A folder served on loopback, with byte ranges, and a count of what it sends."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, root: Path, handler: type["Files"]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.root = root
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.sent: list[int] = []

    def handle_error(self, *_: object) -> None:
        """A client may hang up on a reply that it no longer needs."""


class Files(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, *_: object, **__: object) -> None:
        """Stays quiet."""

    def reply(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.server.sent.append(len(body))
            self.wfile.write(body)

    def do_GET(self) -> None:
        path = self.server.root / unquote(urlsplit(self.path).path).lstrip("/")
        if not path.is_file():
            return self.reply(404)
        stat, wanted = path.stat(), self.headers["Range"]
        headers = {"ETag": f'"{stat.st_mtime_ns}"', "Last-Modified": self.date_time_string(int(stat.st_mtime))}
        if not wanted:
            return self.reply(200, path.read_bytes(), headers)
        first, last = wanted.removeprefix("bytes=").split("-")
        start, end = int(first), min(int(last or stat.st_size) + 1, stat.st_size)
        with path.open("rb") as file:
            file.seek(start)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{stat.st_size}"
            self.reply(206, file.read(end - start), headers)

    do_HEAD = do_GET


@contextmanager
def serving(root: Path, handler: type[Files] = Files) -> Iterator[Server]:
    with Server(root, handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
