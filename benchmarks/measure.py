"""Timing whole processes, and printing what was found."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

MONITOR = [sys.executable, "-m", "monitor"]


@dataclass(frozen=True)
class Usage:
    cpu: float  # seconds, over all threads
    wall: float
    megabytes: float  # peak resident memory
    printed: str  # the end of its output

    def cell(self):
        return f"{self.cpu:.1f} s; {self.megabytes:,.0f} MB"


class Process:
    """Runs at once, with `settings` as its MONITOR_ variables."""

    def __init__(self, *command, **settings):
        environment = os.environ | {f"MONITOR_{name.upper()}": str(value) for name, value in settings.items()}
        self._output, self._began = tempfile.TemporaryFile("w+"), time.perf_counter()  # noqa: SIM115
        self.handle = subprocess.Popen(
            list(map(str, command)), env=environment, stdout=self._output, stderr=self._output
        )

    def wait_for(self, url):
        for _ in range(1200):
            try:
                return urllib.request.urlopen(url).read()
            except OSError:
                time.sleep(0.05)
        raise SystemExit(f"{url} did not answer")

    def cpu_so_far(self):
        fields = Path(f"/proc/{self.handle.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self):
        """Resident now; zero once it has ended."""
        return int(Path(f"/proc/{self.handle.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

    def stop(self):
        os.kill(self.handle.pid, signal.SIGTERM)
        return self.finish()

    def finish(self):
        _, status, usage = os.wait4(self.handle.pid, 0)
        wall, self.handle.returncode = time.perf_counter() - self._began, status
        with self._output as output:
            output.seek(0)
            printed = output.read()[-3000:]
        if status:
            raise SystemExit(f"{' '.join(self.handle.args)} failed:\n{printed}")
        return Usage(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024, printed)


def median(run):
    """Of three runs. A short one can fall wholly within a slow or a fast spell of the machine."""
    return sorted((run() for _ in range(3)), key=lambda usage: usage.cpu)[1]


def timed(work, *arguments, clock=time.process_time):
    """The seconds that a call takes in this process."""
    began = clock()
    work(*arguments)
    return clock() - began


def cached(path):
    """The path, once its bytes are in memory, so that no figure depends on the disk."""
    with path.open("rb") as file:
        while file.read(1 << 24):
            pass
    return path


def monitor(*arguments, **settings):
    return Process(*MONITOR, *arguments, **settings).finish()


def peer(name, *arguments, python=sys.executable):
    return Process(python, "-m", f"benchmarks.peers.{name}", *arguments).finish()


def table(title, header, rows):
    """Prints each row as it comes, in Markdown."""
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
