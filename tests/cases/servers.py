"""A real PostgreSQL and a webhook, each on a free port of loopback, for the length of a `with` block."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psycopg

from tests.kafka.broker import free_port
from tests.kafka.rig import until
from tests.support import require


class PostgreSQL:
    """It refuses to run as root, so there it runs as nobody."""

    def __enter__(self):
        debians = next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), "initdb")
        programs = Path(require(debians, "install Debian's postgresql package")).resolve().parent
        self._folder = tempfile.TemporaryDirectory(prefix="postgresql-")  # pytest's own is closed to other users.
        self.port, user = free_port(), "nobody" if os.getuid() == 0 else None
        options = {"user": user, "cwd": self._folder.name, "stdout": subprocess.DEVNULL}
        if user:
            shutil.chown(self._folder.name, user)
        settings = "--username", "monitor", "--auth", "trust", "--encoding", "UTF8", "--no-locale", "--no-sync"
        subprocess.run([programs / "initdb", "-D", "data", *settings], check=True, **options)
        place = "-h", "127.0.0.1", "-p", str(self.port)
        server = [programs / "postgres", "-D", "data", *place, "-k", "", "-F"]
        self._process = subprocess.Popen(server, stderr=subprocess.DEVNULL, **options)
        ready = [programs / "pg_isready", "-q", *place, "-U", "monitor"]
        until(lambda: subprocess.run(ready).returncode == 0 or self._process.poll() is not None, "PostgreSQL")
        assert self._process.poll() is None, "PostgreSQL did not start"
        return self

    def __exit__(self, *_):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()
        self._folder.cleanup()

    def new_database(self):
        server, name = f"postgresql://monitor:s3cret@127.0.0.1:{self.port}", f"cases_{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


class Receiver(ThreadingHTTPServer):
    """It keeps the `messages` that it takes, and takes none while it is `down`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Hook)
        self.messages, self.down = [], False
        self.url = f"json://127.0.0.1:{self.server_port}/s3cret-path"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def take(self):
        taken, self.messages = self.messages, []
        return taken


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        message, down = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.down
        self.server.messages.extend([] if down else [message])
        self.send_response(503 if down else 200)
        self.end_headers()

    def log_message(self, *_):
        pass
