import subprocess
import sys

import pytest

from tests.support import COMMAND


@pytest.mark.parametrize("arguments", [["--help"], ["check", "orders.parquet"]])
def test_light_commands_import_no_heavy_library(market, arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], cwd=market, capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "typer" in imported
    assert not imported & {"torch", "sklearn", "river", "sqlalchemy", "apprise"}
