"""A live worker: its latency at half its top rate, its cost when idle, and what a second worker adds."""

import json
import time
import uuid

import numpy as np
import polars as pl
from confluent_kafka import Consumer, Producer

from benchmarks import inputs
from benchmarks.measure import table
from benchmarks.stream import create_topic, drain, worker
from monitor.formats import encode, read_files
from monitor.settings.config import Config
from tests.kafka.broker import free_port

SECONDS, TICK, IDLE_SECONDS = 12, 0.01, 20


def latencies(servers, rate):
    """Seconds from producing each window's last fill to reading the window as committed; and the idle CPU share."""
    fills = pl.concat(b.events for b in read_files([inputs.fills("large")], "fills", Config()))[: int(rate * SECONDS)]
    messages = list(zip(encode(fills, "fills").cast(pl.Binary), fills["agent"].cast(pl.Binary), strict=True))
    create_topic(servers, "live")
    port = free_port()
    running = worker(servers, "live", "--port", port, name="live")
    running.wait_for(f"http://127.0.0.1:{port}/readyz")
    producer = Producer({"bootstrap.servers": servers, "compression.type": "lz4", "queue.buffering.max.messages": 0})
    settings = {"group.id": "reader", "auto.offset.reset": "earliest", "fetch.wait.max.ms": 10}
    reader = Consumer({"bootstrap.servers": servers, "isolation.level": "read_committed", **settings})
    reader.subscribe(["live.windows"])
    while not reader.assignment():
        reader.poll(0.1)

    sent, read, done, began = np.empty(len(messages)), [], 0, time.perf_counter()
    while (now := time.perf_counter()) < began + SECONDS + 3:
        due = min(int((now - began) * rate), len(messages))
        sent[done:due] = now
        for value, key in messages[done:due]:
            producer.produce("live", value, key)
        producer.poll(0)
        done, windows = due, reader.consume(10_000, TICK)
        read += [(window.value(), time.perf_counter()) for window in windows]
    reader.close()
    before = running.cpu_so_far()
    time.sleep(IDLE_SECONDS)
    idle = (running.cpu_so_far() - before) / IDLE_SECONDS
    running.stop()

    windows = pl.DataFrame([{**json.loads(value), "read": moment} for value, moment in read])
    ends = windows.select("agent", "read", time=pl.col("end_time").str.to_datetime(time_unit="ns", time_zone="UTC"))
    last_fills = fills.with_columns(sent=sent).group_by("agent", "time").agg(pl.max("sent"))
    matched = ends.cast({"time": pl.Int64}).join(last_fills, on=["agent", "time"])
    return (matched["read"] - matched["sent"]).to_numpy(), idle


def rows(servers):
    drain(servers, "tiny")
    start_up, alone = drain(servers, "tiny"), drain(servers, "large")
    top_rate = inputs.count("large", "fills") / (alone.wall - start_up.wall)
    name = uuid.uuid4().hex
    pair = [worker(servers, "large", "--stop-at-end", name=name) for _ in range(2)]
    together = [process.finish() for process in pair]
    yield "One worker drains the topic", f"{alone.wall:.1f} s, {alone.cpu:.1f} CPU-s"
    yield "Two workers", f"{max(u.wall for u in together):.1f} s, {sum(u.cpu for u in together):.1f} CPU-s"
    yield "Top rate of one worker", f"{top_rate:,.0f} messages a second"
    seconds, idle = inputs.apart(latencies, servers, top_rate / 2)
    median, p99 = 1000 * np.percentile(seconds, [50, 99])
    yield "Latency at half that rate", f"median {median:.0f} ms, p99 {p99:.0f} ms, over {len(seconds):,} windows"
    yield "An idle worker", f"{idle:.1%} of a core"


def main():
    with inputs.kafka("tiny", "large") as servers:
        table("A live worker", ["", "measured"], rows(servers))
