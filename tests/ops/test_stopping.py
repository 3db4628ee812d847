import subprocess
import sys

STUCK = """
import ctypes, signal
from monitor.ops import stopping

del signal.alarm  # As on Windows.
stopping.GRACE_SECONDS = 0.2
stop = stopping.Stop().on_signals()
signal.raise_signal(signal.SIGTERM)
print(stop.requested, flush=True)
ctypes.PyDLL(None).sleep(60)  # A library that hangs with the interpreter's lock held.
"""


def test_a_stop_that_hangs_ends_the_process_quietly():
    ended = subprocess.run([sys.executable, "-c", STUCK], capture_output=True, text=True, timeout=50)
    assert (ended.returncode, ended.stdout, ended.stderr) == (1, "True\n", "")
