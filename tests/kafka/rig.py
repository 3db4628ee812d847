"""Topics and worker processes for one test, and the comparison of their results with a replay's."""

import json
import os
import re
import signal
import time
import urllib.error
import urllib.request
import uuid
from contextlib import ExitStack, closing

import numpy as np
import polars as pl
from confluent_kafka.admin import AdminClient
from polars.testing import assert_frame_equal
from prometheus_client.parser import text_string_to_metric_families

from monitor.alerts.schema import ALERTS
from monitor.formats import read_files
from monitor.kafka.clients import connect
from monitor.kafka.clients.protocol import Committed
from monitor.kafka.messages import TopicPartition
from monitor.kafka.publish import send_events
from monitor.kafka.results import OutputReader, Outputs
from monitor.kafka.stream import Stream
from monitor.kafka.topics import ensure_topic, partitions_of, patiently
from monitor.settings.config import load_config
from tests.support import fork

CLIENTS = ["confluent-kafka", "kafka-python"]  # A test that names none runs on the default, which uses both.
CLOSE = {"rel_tol": 1e-3, "abs_tol": 1e-3}
PATIENCE = 240  # Seconds. Only a failing test waits this long.

IMPATIENT = {"MONITOR_SERVICE__STALL_LIMIT": "2s"}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # Each new one would load all certificates.


def until(condition, what, watching=()):
    """The first true result of `condition`. It fails at once if a process that is being watched ends."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        for process in watching:
            assert process.running or condition(), f"ended while waiting for {what}:\n{process.log}"
        assert time.monotonic() < deadline, f"gave up waiting for {what}\n" + "\n".join(p.log for p in watching)
        time.sleep(0.05)
    return result


def done(futures):
    """Wait for a request of the admin client."""
    return [future.result(PATIENCE) for future in futures.values()]


class Process:
    """A `monitor` command. `setup` runs in it first."""

    def __init__(self, arguments, environment, stem, setup=None):
        self._stem = stem
        self._process = fork(arguments, os.environ | environment, stem.parent, stem, setup)

    @property
    def running(self):
        return self._process.is_alive()

    @property
    def log(self):
        return self._stem.with_suffix(".err").read_text()

    @property
    def output(self):
        return self._stem.with_suffix(".out").read_text()

    @property
    def partitions(self):
        """What it last said that it serves."""
        return re.findall(r"\S+\[\d+\]", ["", *re.findall(r"serving (.*)", self.log)][-1])

    def send_signal(self, number):
        if self.running:
            os.kill(self._process.pid, number)

    def wait(self):
        self._process.join(PATIENCE)
        assert not self.running, f"it did not end:\n{self.log}"
        return self._process.exitcode

    def kill(self):
        self.send_signal(signal.SIGKILL)
        self.wait()

    def stop(self, number=signal.SIGTERM):
        self.send_signal(number)
        return self.succeeded()

    def succeeded(self):
        assert self.wait() == 0, self.log
        assert "Traceback" not in self.log
        return self

    def error(self):
        """The one line with which it failed."""
        assert self.wait() == 1, self.log
        assert "Traceback" not in self.log, self.log
        assert self.log.splitlines()[-1].startswith("error: "), self.log
        return self.log.splitlines()[-1]

    def says(self, text):
        until(lambda: text in self.log, f"{text!r} in the log", [self])
        return self

    @property
    def url(self):
        return re.search(r"listening on (\S+)", self.says("listening on").log)[1]

    def get(self, path):
        try:
            with _DIRECT.open(self.url + path) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def stalls(self, cause):
        until(lambda: cause in self.get("/healthz")[1], f"{cause!r} in /healthz", [self])
        return self

    def becomes_healthy(self):
        until(lambda: self.get("/healthz")[0] == self.get("/readyz")[0] == 200, "both checks to pass", [self])
        return self

    def metric(self, name, **labels):
        samples = [s for family in text_string_to_metric_families(self.get("/metrics")[1]) for s in family.samples]
        return [s for s in samples if s.name == name and labels.items() <= s.labels.items()]

    def total(self, name, **labels):
        return sum(sample.value for sample in self.metric(name, **labels))


class Rig(ExitStack):
    """`topic` is a fresh name, which is also the workers'. Keyword settings are those of the `kafka` section."""

    def __init__(self, broker, folder, model=None):
        super().__init__()
        self.broker, self.folder, self.model = broker, folder, model
        self.topic = f"orders-{uuid.uuid4().hex[:8]}"
        self.settings = {"bootstrap_servers": broker.servers, "timeout": "60s"}
        self.config = load_config(None, {"kafka": self.settings})
        self.client = self.enter_context(connect(self.config.kafka))
        self.admin = AdminClient({"bootstrap.servers": broker.servers, "log_level": 0})
        self._started = 0

    def command(self, *arguments, setup=None, environment=None, **settings):
        self._started += 1
        variables = {f"MONITOR_KAFKA__{name.upper()}": str(v) for name, v in (self.settings | settings).items()}
        process = Process(arguments, variables | (environment or {}), self.folder / f"process-{self._started}", setup)
        self.callback(process.kill)
        return process

    def worker(self, *arguments, model=None, worker_id="a", **settings):
        arguments = "run", "--topic", self.topic, "--model", model or self.model, "--port", 0, *arguments
        return self.command(*arguments, worker_id=worker_id, **settings)

    def run_to_end(self, *arguments, **settings):
        return self.worker("--stop-at-end", *arguments, **settings).succeeded()

    def create(self, topic=None, partitions=4, options=None):
        """A topic whose partitions are ready for use."""
        ensure_topic(self.client, topic or self.topic, partitions, options)
        return partitions_of(self.client, topic or self.topic)

    def delete(self, topic):
        done(self.admin.delete_topics([topic]))
        until(lambda: not self.client.partitions(topic), "the deletion")

    def publish(self, events, topic=None, kind="fills", partitions=4):
        """In one transaction, so that a slow machine cannot make a live worker see half of an order."""
        self.create(topic, partitions)
        with closing(self.client.writer(f"{self.topic}-publisher")) as writer:
            writer.begin()
            send_events(writer, topic or self.topic, events, kind)
            self.commit(writer)

    def commit(self, writer, name=None, offsets=None):
        offsets = offsets or {self.create(f"{self.topic}-unread", 1)[0]: Committed(0)}
        with closing(self.client.group(name or f"{self.topic}-publisher")) as group:
            # As a worker does. A commit that is a new cluster's first use of a group can wait for ever.
            patiently(lambda: group.committed(offsets))
            writer.commit(offsets, group.outsider())

    def send(self, keys, values, topic=None, partition=None):
        with closing(self.client.writer()) as writer:
            writer.send(topic or self.topic, keys, values, partition)
            writer.flush()

    def messages(self, topic):
        """All committed messages, as a list of `Messages`."""
        starts = self.client.offsets(partitions_of(self.client, topic), "earliest")
        with closing(Stream(self.client, starts, self.client.offsets(starts, "high_watermark"))) as stream:
            return list(stream.drain())

    def committed(self, topic=None):
        with closing(self.client.group(self.topic)) as group:
            return group.committed(partitions_of(self.client, topic or self.topic))

    def await_consumed(self, *workers, topic=None):
        ends = self.client.offsets(partitions_of(self.client, topic or self.topic), "end")
        with closing(self.client.group(self.topic)) as group:

            def consumed():
                offsets = group.committed(ends)
                return all(tp in offsets and offsets[tp].offset >= end for tp, end in ends.items())

            until(consumed, "all input to be committed", workers)

    def results(self, name=None):
        polls = []
        with OutputReader(name or self.topic, self.config) as reader:
            while not (polls and reader.caught_up):
                polls.append(reader.poll(0.1))
        parts = [[getattr(poll, name) for poll in polls] for name in Outputs.__annotations__]
        return Outputs(*(pl.concat(frames, how="diagonal") for frames in parts))

    def state(self, partition=0):
        return TopicPartition(f"{self.topic}.state", partition)


def read_events(path, kind="fills"):
    return pl.concat([batch.events for batch in read_files([path], kind, load_config())])


def slices(fills, count):
    """Consecutive parts of about one size, none of which ends within an order."""
    cuts = [fills["time"].search_sorted(fills["time"][len(fills) * i // count], "left") for i in range(count)]
    return [fills[start:end] for start, end in zip(cuts, [*cuts[1:], len(fills)], strict=True)]


def assert_same_windows(live, expected):
    """Nothing lost, nothing repeated, and each agent's windows in the replay's order."""
    assert len(expected) > 0
    live, expected = (frame.sort("agent", maintain_order=True) for frame in (live, expected))
    assert_frame_equal(live.drop("embedding"), expected.drop("embedding"), check_dtypes=False, **CLOSE)
    np.testing.assert_allclose(live["embedding"].to_numpy(), expected["embedding"].to_numpy(), atol=1e-4)


def replay_alerts(folder):
    lines = (folder / "alerts.jsonl").read_text().splitlines()
    return pl.DataFrame([json.loads(line) for line in lines], schema=ALERTS)


def assert_same_as_replay(results, folder):
    assert_same_windows(results.windows, pl.read_parquet(folder / "windows.parquet"))
    live, expected = (alerts.drop("indicators").sort("id") for alerts in (results.alerts, replay_alerts(folder)))
    assert_frame_equal(live, expected, **CLOSE)


def assert_same_neurons(live, folder):
    frames = [
        frame.sort("instrument", maintain_order=True) for frame in (live, pl.read_parquet(folder / "books.parquet"))
    ]
    assert len(live) > 0
    assert_frame_equal(*frames)
