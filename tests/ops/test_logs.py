import json
import subprocess
import sys
from datetime import datetime

PROGRAM = r"""
import logging, sys
from pydantic import BaseModel, SecretStr
from monitor.ops import logs
from monitor.settings.service import ServiceSettings

class Other(BaseModel):
    nested: dict[str, SecretStr]

logs.setup(ServiceSettings(log_format=sys.argv[1], token="hunter2"), Other(nested={"password": "hunter2-and-more"}))
log = logging.getLogger("monitor.test")
log.debug("hidden")
logging.getLogger("library").info("hidden")
log.info("agent %s", "a\nforged \x1b[2J")
logging.getLogger("library").warning("refused %s", "hunter2-and-more")
try:
    raise ValueError("hunter2")
except ValueError:
    log.exception("failed")
"""


def logged(log_format):
    done = subprocess.run([sys.executable, "-c", PROGRAM, log_format], capture_output=True, text=True, check=True)
    assert done.stdout == ""
    assert "hunter2" not in done.stderr
    return done.stderr.splitlines()


def test_plain_lines_cannot_be_forged_and_hold_no_secret():
    lines = logged("plain")
    unindented = [line.split(" ", 1)[1] for line in lines if not line.startswith(" ")]
    assert unindented == [r"info agent a\nforged \x1b[2J", "warning refused ***", "error failed"]
    assert lines[-1] == "    ValueError: ***"


def test_json_is_one_object_a_line():
    first, second, third = map(json.loads, logged("json"))
    assert datetime.fromisoformat(first.pop("time")).tzinfo
    assert first == {"level": "info", "logger": "monitor.test", "message": "agent a\nforged \x1b[2J"}
    assert second["message"] == "refused ***"
    assert third["traceback"].endswith("ValueError: ***")
