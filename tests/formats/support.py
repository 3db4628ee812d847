import contextlib
import json

import polars as pl
from typer import Typer
from typer.testing import CliRunner

from monitor.cli.check import check
from monitor.errors import MonitorError
from monitor.formats import Decoder, read_files
from monitor.formats.sorting import joined
from monitor.settings.config import Config

T = 1_741_944_600_000_000_000  # 2025-03-14 09:30:00 UTC
FILL = {"time": T, "agent": "a", "side": "buy", "quantity": 2, "price": 10.5}


def read(paths, kind="fills", **settings):
    return joined(list(read_files(paths if isinstance(paths, list) else [paths], kind, Config(input=settings))))


def decode(messages, kind="fills", **settings):
    values = [m if m is None or isinstance(m, bytes) else json.dumps(m).encode() for m in messages]
    return Decoder(kind, Config(input=settings)).decode(values, "message {}".format)


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def json_lines(path, rows):
    return written(path, "".join(json.dumps(row) + "\n" for row in rows))


def columns(batch, *names):
    return batch.events.select(names).rows()


def reasons(batch):
    return batch.rejected["reason"].to_list()


def frame(rows):
    return pl.DataFrame(rows, infer_schema_length=None)


def checked(folder, *arguments):
    """What `monitor check --json` prints in that folder, and the error that it stops with."""
    (app := Typer()).command()(check)
    with contextlib.chdir(folder):
        done = CliRunner().invoke(app, ["--json", *map(str, arguments)])
    assert done.exception is None or isinstance(done.exception, MonitorError), done.exception
    return json.loads(done.stdout or "null"), done.exception and str(done.exception)
