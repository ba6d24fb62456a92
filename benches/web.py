"""A folder served on loopback: by nginx, or by a server that answers late and, like S3, takes one range at a time."""

import asyncio
import atexit
import os
import re
import socket
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import cast

REQUEST = re.compile(rb"GET /(\S+) .*?(?:range: bytes=(\d+)-(\d+)\r)", re.IGNORECASE | re.DOTALL)


class Server:
    """Serves until the process ends."""

    def __init__(self, root: Path, delay: float) -> None:
        self.root, self.delay, self.loop = bytes(root), delay, asyncio.new_event_loop()
        self.sent: list[int] = []
        started = self.loop.create_server(lambda: Connection(self), "127.0.0.1", 0, backlog=1024)
        self.url = f"http://127.0.0.1:{self.loop.run_until_complete(started).sockets[0].getsockname()[1]}"
        threading.Thread(target=self.loop.run_forever, daemon=True).start()


class Nginx:
    """Serves until the process ends."""

    def __init__(self, root: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.folder = tempfile.TemporaryDirectory()
        spare = "".join(f"{kind}_temp_path tmp; " for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        http = f"{spare} sendfile on; log_not_found off; log_format size $body_bytes_sent; access_log sent.log size;"
        server = f"server {{ listen 127.0.0.1:{port}; root {root}; }}"
        config = f"daemon off; master_process off; pid pid; events {{}} http {{ {http} {server} }}"
        atexit.register(self.folder.cleanup)
        Path(self.folder.name, "nginx.conf").write_text(config)
        atexit.register(subprocess.Popen(["nginx", "-p", self.folder.name, "-c", "nginx.conf", "-e", "stderr"]).kill)

    @property
    def sent(self) -> list[int]:
        return [int(size) for size in Path(self.folder.name, "sent.log").read_text().split()]


class Connection(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self.server, self.received = server, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.received += data
        if self.received.endswith(b"\r\n\r\n"):
            self.server.loop.call_later(self.server.delay, self.reply, self.received)
            self.received = b""

    def reply(self, request: bytes) -> None:
        if not (asked := REQUEST.match(request)):
            return self.transport.write(b"HTTP/1.1 400 Only ranges\r\nContent-Length: 0\r\n\r\n")
        file, start = os.open(self.server.root + b"/" + asked[1], os.O_RDONLY), int(asked[2])
        size, body = os.fstat(file).st_size, os.pread(file, int(asked[3]) + 1 - start, start)
        os.close(file)
        head = b'HTTP/1.1 206 Partial\r\nETag: "1"\r\nContent-Length: %d\r\nContent-Range: bytes %d-%d/%d\r\n\r\n'
        self.server.sent.append(len(body))
        self.transport.write(head % (len(body), start, start + len(body) - 1, size) + body)
