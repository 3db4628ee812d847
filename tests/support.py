"""Running the product as a user does."""

import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from starlette.requests import Request

from monitor.cli import main

COMMAND = [sys.executable, "-m", "monitor"]

# Commands are real processes, forked from one that has done the imports and loaded the loops: tests start hundreds.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([__name__, "tests.kafka.hooks", "tests.preloaded"])


def fork(arguments, environment, folder, stem, setup=None):
    """Start a command in `folder`, writing to `stem` with the endings .out and .err. `setup` runs in it first."""
    outputs = [stem.with_suffix(suffix) for suffix in (".out", ".err")]
    for path in outputs:
        path.touch()
    process = _forks.Process(target=_main, args=(list(map(str, arguments)), dict(environment), folder, outputs, setup))
    process.start()
    return process


def _main(arguments, environment, folder, outputs, setup):
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.argv = ["monitor", *arguments]
    if setup:
        setup()
    main()


def monitor(*arguments, check=True, cwd=".", env=os.environ, fresh=False):
    """Run a command to its end. A `fresh` one does its own imports, as a user's does."""
    command = [*COMMAND, *map(str, arguments)]
    if fresh:
        done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env)
    else:
        with tempfile.TemporaryDirectory() as folder:
            (process := fork(arguments, env, Path(cwd).absolute(), stem := Path(folder, "said"))).join()
            said = (stem.with_suffix(suffix).read_text() for suffix in (".out", ".err"))
            done = subprocess.CompletedProcess(command, process.exitcode, *said)
    done.stderr = re.sub("compiling loops .*\n", "", done.stderr)  # Which command is the first to need one is chance.
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def answer(routes, path, query=""):
    """A page's body, without a server."""
    (route,) = (route for route in routes if route.path == path)
    return route.endpoint(Request({"type": "http", "query_string": query.encode()})).body


def require(program, hint):
    """Debian keeps servers in /usr/sbin, which only root has in its path."""
    return shutil.which(program) or shutil.which(program, path="/usr/sbin") or pytest.skip(f"needs {program}: {hint}")
