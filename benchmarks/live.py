"""A live worker: the time from a fill to its window, its alert and its notification."""

import json
import time
import uuid
from contextlib import contextmanager, nullcontext
from itertools import product

import numpy as np
import polars as pl
from confluent_kafka import Consumer, Producer

from benchmarks import inputs
from benchmarks.measure import MONITOR, Process, monitor, table
from benchmarks.stream import create_topic, drain, worker
from monitor.events import TIME
from monitor.formats import encode, read_files
from monitor.settings.config import Config
from tests.cases.servers import Receiver
from tests.kafka.broker import free_port

TICK, IDLE_SECONDS = 0.01, 5
CALM_SECONDS = 5  # With nothing new for this long, all has come.


def feed(servers, name, fills, rate, receiver):
    """Produces the fills. Gives when each was sent, and the windows, alerts and notifications with when each `came`."""
    values, keys = encode(fills, "fills").cast(pl.Binary), fills["agent"].cast(pl.Binary)
    producer = Producer({"bootstrap.servers": servers, "compression.type": "lz4", "queue.buffering.max.messages": 0})
    settings = {"group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 10}
    reader = Consumer({"bootstrap.servers": servers, "isolation.level": "read_committed", **settings})
    reader.subscribe([f"{name}.windows", f"{name}.alerts"])
    while not reader.assignment():
        reader.poll(0.1)
    sent, done, read, told = np.empty(len(fills)), 0, [], []
    began = last_news = time.perf_counter()
    while (now := time.perf_counter()) < last_news + CALM_SECONDS * (1 if told else 5) or done < len(fills):
        due = min(int((now - began) * rate), len(fills))
        sent[done:due] = began + np.arange(done, due) / rate  # When it was due, so that a late producer hides nothing.
        for value, key in zip(values[done:due].to_list(), keys[done:due].to_list(), strict=True):
            producer.produce(name, value, key)
        producer.poll(0)
        done, results, notifications = due, reader.consume(10_000, TICK), receiver.take()
        if results or notifications:
            last_news = time.perf_counter()
            read += [(result.topic(), result.value(), last_news) for result in results]
            told += [notification | {"came": last_news} for notification in notifications]
    reader.close()

    def of(suffix):
        return [json.loads(value) | {"came": came} for topic, value, came in read if topic == f"{name}.{suffix}"]

    return sent, of("windows"), of("alerts"), told


def waits(fills, results, moment):
    """Seconds to each result from the agent's last fill up to the result's `moment`."""
    frame = pl.DataFrame(results, schema={"agent": pl.String, moment: pl.String, "came": pl.Float64})
    frame = frame.with_columns(time=pl.col(moment).str.to_datetime(time_unit="ns", time_zone="UTC")).sort("time")
    joined = frame.join_asof(fills.cast({"time": TIME}), on="time", by="agent", check_sortedness=False)
    return (joined["came"] - joined["sent"]).to_numpy()


def first_alerts(alerts, notifications):
    """For each new case that was told of, its agent's first alert, as having come when the notification did."""
    firsts = {alert["agent"]: alert for alert in reversed(alerts)}
    agents = {alert["summary"]: alert["agent"] for alert in alerts}
    told = {}
    for notification in notifications:
        sentence = notification["message"].partition(". ")[2].partition("\n")[0]
        if notification["title"].startswith("New case") and sentence in agents:
            told.setdefault(agents[sentence], notification["came"])
    return [firsts[agent] | {"came": came} for agent, came in told.items()]


@contextmanager
def serving(servers, name, receiver, most):
    """Every case is told of, and in a message of its own, so that each can be timed."""
    notify = {"urls": [receiver.url], "severity": "low", "digest_above": most, "gather": "0s"}
    place = "--topic", name, "--bootstrap-servers", servers, "--port", (port := free_port())
    with inputs.scratch() as folder:
        database = f"sqlite:///{folder}/cases.sqlite"
        process = Process(*MONITOR, "serve", *place, notify=json.dumps(notify), cases__database=database)
        try:
            process.wait_for(f"http://127.0.0.1:{port}/readyz")
            time.sleep(CALM_SECONDS)  # What a new receiver is first told is always one digest.
            yield
        finally:
            process.stop()


def latency_rows(servers, market, rate, served):
    fills = pl.concat(batch.events for batch in read_files([inputs.fills(market)], "fills", Config()))
    create_topic(servers, name := uuid.uuid4().hex)
    running = worker(servers, name, "--port", port := free_port(), name=name)
    try:
        running.wait_for(f"http://127.0.0.1:{port}/readyz")
        with Receiver() as receiver, serving(servers, name, receiver, len(fills)) if served else nullcontext():
            sent, windows, alerts, notifications = feed(servers, name, fills, rate, receiver)
            before = running.cpu_so_far()
            time.sleep(IDLE_SECONDS)
            idle = (running.cpu_so_far() - before) / IDLE_SECONDS
    finally:
        running.stop()
    fills, rows = fills.select("agent", "time", sent=sent), []
    for title, results, moment in (
        ("From its last fill to a committed window", windows, "end_time"),
        ("From the deciding fill to a committed alert", alerts, "time"),
        ("From the deciding fill to a new case's notification", first_alerts(alerts, notifications), "time"),
    )[: 2 + served]:
        median, p99 = 1000 * np.percentile(waits(fills, results, moment), [50, 99])
        rows.append((title, f"median {median:,.0f} ms, p99 {p99:,.0f} ms, of {len(results):,}"))
    return [*rows, ("An idle worker", f"{idle:.1%} of a core")]


def rows(servers, market):
    start_up, alone, name = drain(servers, "tiny"), drain(servers, market), uuid.uuid4().hex
    top_rate = inputs.count(market, "fills") / (alone.wall - start_up.wall)
    pair = [worker(servers, market, "--stop-at-end", name=name) for _ in range(2)]
    together = [process.finish() for process in pair]
    yield "One worker drains the topic", f"{alone.wall:.1f} s, {alone.cpu:.1f} CPU-s"
    yield "Two workers", f"{max(u.wall for u in together):.1f} s, {sum(u.cpu for u in together):.1f} CPU-s"
    yield "Top rate of one worker", f"{top_rate:,.0f} messages a second"
    for parts, served in product((2, 4), (True, False)):
        yield f"**At 1/{parts} of that rate, {'with' if served else 'without'} `monitor serve`**", ""
        yield from inputs.apart(latency_rows, servers, market, top_rate / parts, served)


def main(market="changing"):
    monitor("compile")
    with inputs.kafka("tiny", market) as servers:
        title = f"A live worker: {inputs.count(market, 'fills'):,} simulated fills"
        table(title, ["", "measured"], rows(servers, market))
