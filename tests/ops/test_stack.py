"""A real Prometheus, with deploy/'s configuration and rules, scrapes two `monitor run` on the real broker."""

import json
import os
import re
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from urllib.parse import urlencode

import polars as pl
import pytest
import yaml
from confluent_kafka import Producer

from monitor.kafka.clients import connect
from monitor.kafka.topics import ensure_topic
from monitor.settings.kafka import KafkaSettings
from tests.kafka.broker import free_port
from tests.kafka.rig import replay_alerts, until
from tests.ops.support import DEPLOY, get, promtool, values
from tests.support import COMMAND, monitor, require

TOKEN = "a-token-for-the-stack"
FILLS, BOOKS = "stack-orders", "stack-books"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/monitor.json").read_text())
VARIABLES = {"$job": "monitor", "$agent": ".*", "$instrument": ".*", "$__rate_interval": "10m", "$__range": "10m"}


def answers(port, path):
    try:
        return get(port, path).status == 200
    except ConnectionError:
        return False


@contextmanager
def running(command, log, **options):
    with (
        log.open("w") as file,
        subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


@dataclass
class Prometheus:
    port: int

    def api(self, path, **parameters):
        response = get(self.port, f"/api/v1/{path}?{urlencode(parameters)}")
        assert response.status == 200, response.text
        return json.loads(response.text)["data"]

    def by(self, label, query):
        return {row["metric"].get(label): float(row["value"][1]) for row in self.api("query", query=query)["result"]}

    def total(self, query):
        return sum(self.by(None, f"sum({query})").values())


@contextmanager
def prometheus_scraping(ports, folder):
    """Only the targets, the token's path and the pace differ from deploy/."""
    settings = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in settings["rule_files"]]
    (job,) = settings["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    job["authorization"]["credentials_file"] = str(folder / "token")
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    port = free_port()
    command = [
        require("prometheus", "install Debian's prometheus package"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with running(command, folder / "prometheus.log"):
        until(lambda: answers(port, "/-/ready"), "Prometheus")
        yield Prometheus(port)


class Stack:
    """The first worker takes the whole market alone. `start_worker(1)` adds the second."""

    def __init__(self, broker, model, folder, exits):
        self.broker, self.model, self.folder, self.exits = broker, model, folder, exits
        self.ports = [free_port(), free_port()]
        (folder / "token").write_text(TOKEN + "\n")
        with connect(KafkaSettings(bootstrap_servers=broker.servers)) as client:
            for topic in (FILLS, BOOKS):
                ensure_topic(client, topic, 4)
        self.prometheus = exits.enter_context(prometheus_scraping(self.ports, folder))

    def start_worker(self, number):
        command = [*COMMAND, "run", "--topic", FILLS, "--books-topic", BOOKS, "--model", self.model]
        settings = {
            "MONITOR_KAFKA__BOOTSTRAP_SERVERS": self.broker.servers,
            "MONITOR_SERVICE__PORT": str(self.ports[number]),
            "MONITOR_SERVICE__TOKEN_FILE": str(self.folder / "token"),
            "MONITOR_SERVICE__LOG_FORMAT": "json",
        }
        log = self.folder / f"worker-{number}.log"
        worker = self.exits.enter_context(running(command, log, env=os.environ | settings))
        until(lambda: worker.poll() is not None or answers(self.ports[number], "/readyz"), "the worker")
        assert worker.poll() is None, log.read_text()

    def break_messages(self, count):
        producer, before = Producer({"bootstrap.servers": self.broker.servers}), self.rejected()
        for _ in range(count):
            producer.produce(FILLS, b"{not json", b"nobody")
        assert producer.flush(60) == 0
        until(lambda: self.rejected() == before + count, "the rejects")

    def rejected(self):
        return self.prometheus.total("monitor_rejected_total")


@pytest.fixture(scope="module")
def stack(broker, market, model_folder, replayed, tmp_path_factory):
    summary = json.loads((replayed / "summary.json").read_text())
    with ExitStack() as exits:
        stack = Stack(broker, model_folder, tmp_path_factory.mktemp("stack"), exits)
        total = stack.prometheus.total
        stack.start_worker(0)
        until(lambda: total("monitor_ready") == 1, "the first scrape")
        files = market / "orders.parquet", "--books", market / "books.parquet"
        topics = "--topic", FILLS, "--books-topic", BOOKS
        monitor("publish", *files, *topics, "--bootstrap-servers", broker.servers, fresh=True)
        until(lambda: total("monitor_windows_total") >= summary["windows"], "all windows")
        for count in (1, 2):  # A rate needs a reason in two scrapes.
            stack.break_messages(count)
        until(
            lambda: total("monitor_agents") == len(pl.read_parquet(replayed / "agents.parquet")), "the count of agents"
        )
        yield stack


def test_prometheus_holds_what_the_replay_found(stack, replayed):
    prometheus, windows = stack.prometheus, pl.read_parquet(replayed / "windows.parquet")
    alerts = Counter(replay_alerts(replayed)["kind"])
    assert prometheus.total("monitor_orders_total") == json.loads((replayed / "summary.json").read_text())["orders"]
    assert prometheus.total("monitor_windows_total") == len(windows)
    assert prometheus.total("monitor_partition_fills_total") == prometheus.total("monitor_fills_total")
    assert prometheus.by("kind", "monitor_alerts_total > 0") == alerts
    assert set(prometheus.by("agent", "monitor_agent_cluster")) == set(windows["agent"])
    instruments = set(pl.read_parquet(replayed / "books.parquet")["instrument"])
    assert set(prometheus.by("instrument", "monitor_book_neuron")) == instruments
    until(lambda: prometheus.by("partition", "monitor_consumer_lag") == dict.fromkeys("0123", 0), "no lag")


def test_the_worker_keeps_its_token_and_its_metrics_pass_promtool(stack):
    assert get(stack.ports[0], "/metrics").status == 401
    assert get(stack.ports[0], "/healthz").status == 200
    text = get(stack.ports[0], "/metrics", Authorization=f"Bearer {TOKEN}").text
    assert values(text, "monitor_latency_seconds_count") > 0
    promtool("check", "metrics", text=text)
    log = (stack.folder / "worker-0.log").read_text()
    assert TOKEN not in log
    assert any("listening" in json.loads(line).get("message", "") for line in log.splitlines())


def filled_in(query):
    return re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], query)


def test_every_query_of_the_dashboard_returns_data(stack):
    targets, now = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())], time.time()
    assert targets
    for target in targets:
        path = "query" if target.get("instant") else "query_range"
        series = stack.prometheus.api(path, query=filled_in(target["expr"]), start=now - 60, end=now, step=1)["result"]
        points = [value for row in series for _, value in row.get("values") or [row["value"]]]
        assert set(points) - {"NaN"}, target["expr"]
        in_legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        assert all(in_legend <= set(row["metric"]) for row in series), target["expr"]
    for variable in DASHBOARD["templating"]["list"]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", filled_in(variable["query"])).groups()
        assert stack.prometheus.api(f"label/{label}/values", **{"match[]": selector}), variable["query"]


def test_the_rules_run_on_real_series_and_pass_on_an_alert(stack):
    rules = [rule for group in stack.prometheus.api("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    selectors = {match for rule in rules for match in re.findall(r"monitor_\w+(?:{.*?})?", rule["query"])}
    assert {selector for selector in selectors if not stack.prometheus.by(None, selector)} == {"monitor_agent_muted"}
    alerted = stack.prometheus.by("agent", 'monitor_agent_last_alert_timestamp_seconds{severity!="low"}')
    assert set(stack.prometheus.by("agent", 'ALERTS{alertname="MonitorAgentChanged"}')) == set(alerted)


def test_agents_that_move_to_a_second_worker_leave_the_first(stack):
    prometheus, first = stack.prometheus, f'{{instance="127.0.0.1:{stack.ports[0]}"}}'
    agents, everyone = prometheus.total("monitor_agents"), set(prometheus.by("agent", "monitor_agent_cluster"))
    stack.start_worker(1)
    partitions = "count by (instance) (monitor_consumer_lag)"
    until(lambda: list(prometheus.by("instance", partitions).values()) == [2, 2], "the rebalance")
    kept = set(prometheus.by("agent", f"monitor_agent_cluster{first}"))
    assert set() < kept < everyone
    until(
        lambda: prometheus.total(f"monitor_agents{first}") < agents == prometheus.total("monitor_agents"),
        "both workers' agents",
    )
