"""What each hand-written part saves of a whole command, against the plain library way in `libraries.py`."""

import sys

from benchmarks import formats, inputs
from benchmarks.measure import Process, cached, median, monitor, table

# The part, a format that uses it, and a market.
PARTS = (
    ("json_scan", "JSON Lines", "large"),
    ("strings", "JSON Lines", "large"),
    ("csv_cells", "CSV", "large"),
    ("iso", "CSV", "large"),
    ("fix_tags", "FIX", "large"),
    ("streaming", "CSV", "large"),
    ("streaming", "Parquet", "large"),
    ("process", "Parquet", "usual"),
)


def saving(part, *arguments):
    ours = median(lambda: monitor(*arguments)).cpu
    theirs = median(lambda: Process(sys.executable, "-m", "benchmarks.libraries", part, *arguments).finish()).cpu
    return f"{ours:.1f} s against {theirs:.1f}: {1 - ours / theirs:.0%}"


def rows():
    for part, title, market in PARTS:
        with inputs.scratch() as folder:
            given = cached(formats.written(title, market, folder)), "--format", formats.FORMATS[title][1]
            replay = "replay", *given, "--model", inputs.model(), "--out", folder / "out", "--no-report"
            # The drop copy lacks the quotes that the model reads.
            savings = saving(part, "check", *given), "" if title == "FIX" else saving(part, *replay)
            yield f"`{part}`", f"{title}, {inputs.count(market, 'fills'):,} fills", *savings


def main():
    table("CPU-seconds saved by hand-written parts", ["part", "input", "`check`", "`replay`"], rows())
