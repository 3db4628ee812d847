"""Loops are compiled once, with a word to the user, and `monitor compile` leaves none for later."""

import importlib
import json
import os
import pkgutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import polars as pl
import pytest

import monitor
from monitor.cli.compile import compile
from monitor.compiling import NOTICE, Loop, Step
from offline.simulator import simulate

LOOPS = """
from monitor.arrays import compiled, inlined

@inlined
def step(x, by):
    return x * by

@compiled
def loop(x):
    return step(x, 2) + step(x, 3)

@compiled
def other(x):
    return -x
"""
USE = "from loops import *; print(loop(1), other(1), len(step.signatures))"


@pytest.fixture
def start(tmp_path):
    (tmp_path / "loops.py").write_text(LOOPS)
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= {"XDG_CACHE_HOME": str(tmp_path / "home")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return lambda code, **more: subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, env=env | more, **pipes)


def test_of_two_processes_one_compiles_a_loop_and_says_so_once(start):
    both = [start("from loops import *; print(loop(1), len(step.signatures))") for _ in range(2)]
    assert sorted(each.communicate() for each in both) == [("5 0\n", ""), ("5 1\n", NOTICE + "\n")]


def test_another_release_compiles_anew(start):
    assert start(USE).communicate() == ("5 -1 1\n", NOTICE + "\n")
    assert start("import monitor; monitor.__version__ += '1'; " + USE).communicate() == ("5 -1 1\n", NOTICE + "\n")


def test_a_user_who_cannot_write_beside_the_source_reads_what_was_compiled_there(start, tmp_path):
    assert start(USE).communicate() == ("5 -1 1\n", NOTICE + "\n")
    # Root may write anywhere, so the folder is refused in the way that numba would find it to be.
    refused = (
        "from numba.core.caching import InTreeCacheLocator as beside\n"
        "def refuse(_): raise PermissionError\n"
        "beside.ensure_cache_path = refuse\n"
    )
    os.utime(tmp_path / "loops.py", (0, 0))  # As an image's layers may.
    assert start(refused + USE).communicate() == ("5 -1 0\n", "")
    logged = "from monitor.ops import logs; logs.setup(logs.ServiceSettings(log_format='json'))\n"
    said, log = start(refused + logged + "from loops import *; print(other(0.5))").communicate()
    assert (said, json.loads(log)["message"]) == ("-0.5\n", NOTICE)
    assert [path.name.partition("-")[0] for path in (tmp_path / "home").rglob("*.nbi")] == ["loops.other"]


def test_a_step_that_returns_an_array_is_refused(start, tmp_path):
    (tmp_path / "loops.py").write_text(LOOPS.replace("x * by", "x[by:], by"))
    _, error = start("import numpy; from loops import *; loop(numpy.ones(5))").communicate()
    assert "step returns an array, so it must be `compiled`" in error


def left_out(folder, model_folder):
    """The loops that `compile` does not reach, and those that a replay then needs for other types."""
    modules = (each.name for each in pkgutil.walk_packages(monitor.__path__, "monitor."))
    spaces = [vars(importlib.import_module(name)) for name in modules if not name.endswith(("__main__", ".env"))]
    loops = {each for space in spaces for each in space.values() if isinstance(each, Loop | Step)}
    compile()
    entries = {loop: vars(loop).get("_for_python", loop) for loop in loops}
    before = {loop: len(entry.signatures) for loop, entry in entries.items()}
    # A loop that comes from the disk holds those that it calls.
    reached = [loop for loop in loops if before[loop]]
    for loop in reached:
        named = [loop.py_func.__globals__.get(name) for name in loop.py_func.__code__.co_names]
        named += [getattr(each, name, None) for each in named for name in loop.py_func.__code__.co_names]
        reached += {each for each in named if isinstance(each, Loop | Step)} - set(reached)

    simulate(folder, agents=10, days=2, orders_per_day=300, order_events=True)
    pl.read_parquet(folder / "orders.parquet").write_ndjson(folder / "orders.jsonl")
    feeds = {name: folder / f"{name}.parquet" for name in ("books", "quotes")}
    for name in ("orders.parquet", "orders.jsonl"):
        monitor.load(model_folder).replay_to(folder / f"{name}.out", folder / name, **feeds)
    again = [loop for loop in loops if isinstance(entries[loop], Loop) and len(entries[loop].signatures) > before[loop]]
    return sorted(f"{loop.py_func.__module__}.{loop.__name__}" for loop in {*again, *loops - set(reached)})


def test_compile_leaves_no_loop_for_later(model_folder, tmp_path):
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        assert fresh.submit(left_out, tmp_path, model_folder).result() == []
