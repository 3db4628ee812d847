"""`python -m benchmarks [SECTION...]`. Run nothing else on the machine meanwhile."""

import shutil
import subprocess
import sys

from benchmarks.inputs import FOLDER

SECTIONS = (
    "stream",
    "framed",
    "live",
    "files",
    "cores",
    "year",
    "books",
    "encoders",
    "breadth",
    "formats",
    "derive",
    "plumbing",
    "api",
    "look_alikes",
    "order_events",
    "memory",
    "report_size",
    "cases",
)

shutil.rmtree(FOLDER / "models", ignore_errors=True)
for section in sys.argv[1:] or SECTIONS:
    if section not in SECTIONS:
        sys.exit(f"{section} is not one of {', '.join(SECTIONS)}")
    subprocess.run([sys.executable, "-c", f"from benchmarks.{section} import main; main()"], check=True)
