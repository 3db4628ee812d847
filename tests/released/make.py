"""`python -m tests.released.make FOLDER` stores a small simulated market in today's formats, when they are released.

`replay` is a history of two runs, with its model and cases. `state-topic.parquet` and `group-offset.json` are what a
worker left after the same rows. `appended` has the results of the history once `later.parquet` was added to it.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import polars as pl

from monitor import load_results
from tests.kafka.broker import Broker
from tests.kafka.rig import Rig, read_events
from tests.support import monitor

MARKET = "--agents", 14, "--days", 10, "--orders-per-day", 100, "--instruments", 2, "--incidents", "--order-events"
TOPIC = "released"
RESULTS = "windows", "message_windows", "alerts", "notices", "activity", "agents", "look_alikes"


def lay_out_market():
    monitor("simulate", "--out", "market", *MARKET)
    rows, books = (pl.read_parquet(f"market/{name}.parquet") for name in ("orders", "books"))
    days = rows["time"].dt.truncate("1d").unique().sort()
    # Two pairs of agents swap names, one before the history ends and one after.
    for day, pair in (days[6], ["A01", "A02"]), (days[8], ["A03", "A04"]):
        swapped = pl.col("agent").replace(pair, pair[::-1])
        rows = rows.with_columns(agent=pl.when(pl.col("time") >= day).then(swapped).otherwise("agent"))
    for name, since, until in ("first", 0, 4), ("second", 4, 8):
        rows.filter(pl.col("time").is_between(days[since], days[until], "left")).write_parquet(f"{name}.parquet")
    rows.filter(pl.col("time") >= days[8]).write_parquet("later.parquet", compression_level=19)
    books.filter(pl.col("time") < days[1]).head(500).write_parquet("books.parquet")


def store_history(out):
    monitor("train", "first.parquet", "--books", "books.parquet", "--model", "model", "--no-report")
    replay = "replay", "--model", "model", "--append", "--no-report", "--out"
    monitor(*replay, "replay", "first.parquet", "--books", "books.parquet")
    monitor(*replay, "replay", "second.parquet")

    def cases(*arguments):
        return monitor("cases", *arguments, "--from", "replay", env=os.environ | {"LOGNAME": "analyst-1"}).stdout

    first, second, *_ = ids = [case["id"] for case in json.loads(cases("list", "--json"))]
    cases("take", first)
    cases("note", first, "Asked the desk.")
    cases("close", first, "--verdict", "explained", "--note", "Two accounts were exchanged.")
    cases("assign", second, "analyst-2")
    cases("mute", second, "--until", "2099-01-01")
    cases("watch", "A05")
    (out / "cases.json").write_text(json.dumps({each: json.loads(cases("show", each, "--json")) for each in ids}))
    shutil.copytree("replay", out / "replay")
    shutil.copy("later.parquet", out)
    monitor(*replay, "replay", "later.parquet")
    (out / "appended").mkdir()
    for name in RESULTS:
        getattr(load_results("replay"), name).write_parquet(out / "appended" / f"{name}.parquet")


def store_topic(out):
    with Broker(Path.cwd()) as broker, Rig(broker, Path.cwd(), "model") as rig:
        rig.topic = TOPIC
        for name in "first", "second":
            rig.publish(read_events(Path(f"{name}.parquet")), partitions=1)
            rig.run_to_end()
        runs = rig.messages(rig.state().topic)
        records = {name: pl.concat(pl.Series(getattr(run, f"{name}s")) for run in runs) for name in ("key", "value")}
        pl.DataFrame(records).write_parquet(out / "state-topic.parquet", compression_level=19)
        (committed,) = rig.committed().values()
        (out / "group-offset.json").write_text(json.dumps(committed._asdict()))


if __name__ == "__main__":
    (folder := Path(sys.argv[1]).absolute()).mkdir()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        lay_out_market()
        store_history(folder)
        store_topic(folder)
