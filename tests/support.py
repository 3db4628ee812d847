"""Running the product as a user does."""

import re
import shutil
import subprocess
import sys

import pytest
from starlette.requests import Request

COMMAND = [sys.executable, "-m", "monitor"]


def monitor(*arguments, check=True, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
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
