"""`python -m benchmarks [SECTION...]`. Run nothing else on the machine meanwhile."""

import subprocess
import sys

SECTIONS = ("stream", "live", "files", "books", "breadth", "formats", "memory", "report_size")

for section in sys.argv[1:] or SECTIONS:
    if section not in SECTIONS:
        sys.exit(f"{section} is not one of {', '.join(SECTIONS)}")
    subprocess.run([sys.executable, "-c", f"from benchmarks.{section} import main; main()"], check=True)
