"""What a user would write instead of the monitor. None of it imports the monitor."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin, which would count against the peers.
