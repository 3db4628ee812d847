"""Every command on a usual input and on one ten times its size, then replay and run on awkward inputs."""

import time
import uuid

import polars as pl
from confluent_kafka import Producer

from benchmarks import formats, inputs
from benchmarks.files import replay
from benchmarks.measure import MONITOR, Process, monitor, table
from benchmarks.stream import create_topic, drain, worker
from monitor.engine import Engine
from monitor.formats import read_files
from monitor.model import Model
from monitor.settings.config import Config
from tests.kafka.broker import free_port

SIZES = "usual", "large"


def commands(servers, folder, name):
    """(command, usage) for one market."""
    fills, books, out = inputs.fills(name), inputs.market(name) / "books.parquet", folder / name
    yield "`check`", monitor("check", fills)
    yield "`train`", monitor("train", fills, "--books", books, "--before", "2025-01-16", "--model", out / "model")
    yield "`evaluate`", monitor("evaluate", fills, "--books", books, "--model", out / "model")
    yield "`replay`, with books and its report", replay(fills, out / "replay", "--books", books)
    agent = pl.read_parquet(out / "replay" / "agents.parquet")["agent"][0]
    yield "`explain`", monitor("explain", agent, "--from", out / "replay")
    port = free_port()
    serving = Process(*MONITOR, "serve", "--from", out / "replay", "--port", port)
    serving.wait_for(f"http://127.0.0.1:{port}/data?part=core")
    yield "`serve`, until its first page", serving.stop()
    yield "`publish`", monitor("publish", fills, "--topic", name, "--bootstrap-servers", servers)
    yield "`run`", drain(servers, name, name=name)
    yield "`run`, only restoring its state", drain(servers, name, name=name)
    monitor("publish", books, "--topic", f"{name}-books", "--bootstrap-servers", servers)
    yield "`run`, with books", worker(servers, name, "--books-topic", f"{name}-books", "--stop-at-end").finish()


def scrape_seconds(servers, name):
    port = free_port()
    running, url = worker(servers, name, "--port", port), f"http://127.0.0.1:{port}/metrics"
    while _orders_total(running.wait_for(url)) < inputs.count(name):
        time.sleep(0.5)
    began = time.perf_counter()
    for _ in range(20):
        running.wait_for(url)
    seconds = (time.perf_counter() - began) / 20
    running.stop()
    return seconds


def _orders_total(metrics):
    return next(float(line.split()[1]) for line in metrics.splitlines() if line.startswith(b"monitor_orders_total"))


def command_rows(servers, folder):
    for (command, small), (_, large) in zip(*(commands(servers, folder, name) for name in SIZES), strict=True):
        yield command, small.cell(), large.cell()
    yield "A `/metrics` scrape", *(f"{1000 * scrape_seconds(servers, name):.0f} ms" for name in SIZES)


def publish_lines(servers, topic, path):
    """As they are, since `monitor publish` would set the broken ones aside."""
    producer = Producer({"bootstrap.servers": servers, "compression.type": "lz4"})
    with path.open("rb") as lines:
        for number, (line, agent) in enumerate(
            zip(lines, pl.read_parquet(inputs.fills("large"))["agent"], strict=True)
        ):
            producer.produce(topic, line, agent)
            if number % 50_000 == 0:
                producer.flush()
    producer.flush()


def shape_rows(servers, folder):
    def row(title, name, path=None, topic=None, **settings):
        usages = (
            replay(path or inputs.fills(name), folder / "out", "--no-report", **settings),
            drain(servers, topic or name, **settings),
        )
        cells = (f"{inputs.count(name) / usage.cpu:,.0f}; {usage.megabytes:,.0f} MB" for usage in usages)
        return title, f"{inputs.count(name):,}", *cells

    yield row("300 agents", "large")
    shapes = {"crowd": "100,000 agents", "skewed": "30 agents, one with 90%", "instruments": "3,000 instruments"}
    for name, title in shapes.items():
        monitor("publish", inputs.fills(name), "--topic", name, "--bootstrap-servers", servers)
        yield row(title, name)
    yield row("Stride 1: a window an order", "usual", windows__stride=1)
    for title in ("JSON Lines", "JSON Lines, 1% broken"):
        path, topic = formats.written(title, "large", folder), uuid.uuid4().hex
        create_topic(servers, topic)
        inputs.apart(publish_lines, servers, topic, path)
        yield row(title, "large", path, topic)


def batch_rows():
    """The engine and its state changes, as a live worker calls them."""
    model = Model.load(inputs.model())
    fills = pl.concat(batch.events for batch in read_files([inputs.fills("usual")], "fills", Config()))
    Engine(model, Config()).process(fills)
    for size in (1, 100, 10_000):
        engine, batches, began = (
            Engine(model, Config()),
            list(fills[: 2000 * size].iter_slices(size)),
            time.process_time(),
        )
        for batch in batches:
            engine.process(batch)
            engine.changes()
        seconds = (time.process_time() - began) / len(batches)
        yield f"{size:,}", f"{1000 * seconds:.2f}", f"{size / seconds:,.0f}"


def main():
    with inputs.kafka("tiny") as servers, inputs.scratch() as folder:
        replay(inputs.fills("tiny"), folder / "out")  # Compiles.
        sizes = (f"{inputs.count(name):,} orders" for name in SIZES)
        table("Commands: CPU-seconds and peak memory", ["", *sizes], command_rows(servers, folder))
        header = "", "orders", "`replay`", "`run`"
        table("Awkward inputs: orders a CPU-second, start-up included", header, shape_rows(servers, folder))
    table("Tiny batches", ["fills a batch", "CPU-ms a batch", "fills a CPU-second"], batch_rows())
