"""What the process that commands are forked from does once. polars must not run here: its threads would be lost."""

import gc
import importlib
import pkgutil

from apprise import Apprise

import monitor
from monitor.compiling import Loop

LIBRARIES = "river.drift", "alembic.command", "psycopg"

ours = (each.name for each in pkgutil.walk_packages(monitor.__path__, "monitor."))
names = [name for name in ours if not name.endswith(("__main__", ".env", ".networks"))]  # The last imports torch.
modules = list(map(importlib.import_module, [*names, *LIBRARIES]))
for loop in {each for module in modules for each in vars(module).values() if isinstance(each, Loop)}:
    for key, *_, release in loop._cache._cache_file._load_index():  # What is compiled already.
        if release == monitor.__version__:
            loop.compile(key[0])
Apprise("json://127.0.0.1")  # It loads all its services at its first address.
gc.freeze()
