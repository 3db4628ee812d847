"""The databases and the receivers that tests of cases share."""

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
import pytest

from monitor.cases.store import Store
from monitor.settings.cases import CaseSettings
from tests.kafka.broker import free_port
from tests.kafka.rig import until


class PostgreSQL:
    """A real server on loopback. It refuses to run as root, so there it runs as nobody."""

    def __init__(self, programs, folder):
        self._programs, self._folder, self.port = programs, folder, free_port()
        self._options = {"user": "nobody" if os.getuid() == 0 else None, "cwd": folder, "stdout": subprocess.DEVNULL}
        if self._options["user"]:
            shutil.chown(folder, "nobody")
        settings = "--username", "monitor", "--auth", "trust", "--encoding", "UTF8", "--no-locale", "--no-sync"
        subprocess.run([programs / "initdb", "-D", "data", *settings], check=True, **self._options)

    def start(self):
        place = "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""
        self._process = subprocess.Popen(
            [self._programs / "postgres", *place, "-F"], stderr=subprocess.DEVNULL, **self._options
        )
        ready = [self._programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port), "-U", "monitor"]
        until(lambda: subprocess.run(ready).returncode == 0 or self._process.poll() is not None, "PostgreSQL")
        assert self._process.poll() is None, "PostgreSQL did not start"

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def new_database(self):
        server, name = f"postgresql://monitor:s3cret@127.0.0.1:{self.port}", f"cases_{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


@pytest.fixture(scope="session")
def postgresql():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not found:
        pytest.skip("needs initdb: install Debian's postgresql package")
    with tempfile.TemporaryDirectory(prefix="postgresql-") as folder:  # pytest's own is closed to other users.
        server = PostgreSQL(Path(found[0]).resolve().parent, folder)
        server.start()
        yield server
        server.stop()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The value of `cases.database`, which is None for the default file."""
    return request.getfixturevalue("postgresql").new_database() if request.param == "postgresql" else None


@pytest.fixture
def open_store(database, tmp_path):
    """Each call is another connection to the same database, as another process would have."""
    settings, opened = CaseSettings(database=database or f"sqlite:///{tmp_path}/cases.sqlite"), []

    def connect(queue="orders", **options):
        opened.append(Store.of_name(queue, settings, **options))
        return opened[-1]

    yield connect
    for store in opened:
        store.__exit__()


@pytest.fixture
def store(open_store):
    return open_store()


class Receiver(ThreadingHTTPServer):
    """A webhook. It keeps the `messages` that it takes, and takes none while it is `down`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Hook)
        self.messages, self.down = [], False
        self.url = f"json://127.0.0.1:{self.server_port}/s3cret-path"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def take(self):
        taken, self.messages = self.messages, []
        return taken


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        message, down = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.down
        self.server.messages += [] if down else [message]
        self.send_response(503 if down else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def new_receiver():
    started = []
    yield lambda: started.append(Receiver()) or started[-1]
    for receiver in started:
        receiver.shutdown()
        receiver.server_close()


@pytest.fixture
def receiver(new_receiver):
    return new_receiver()
