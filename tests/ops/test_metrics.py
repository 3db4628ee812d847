import random
import threading
from collections import Counter
from datetime import UTC, date, datetime

import polars as pl
import pytest

from monitor.alerts.schema import ALERTS
from monitor.engine import Engine, Output
from monitor.events import REJECTED, Batch
from monitor.formats import read_files
from monitor.model import Model
from monitor.ops.health import Health
from monitor.ops.metrics import COUNTERS, GAUGES, Metrics
from monitor.settings.config import Config
from tests.ops.support import DEPLOY, promtool, values
from tests.support import answer

HOUR = 3600


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


def make(clock=None, health=None, muted=None, **service):
    config = Config(service=service, alerts={"muted": muted or {}})
    return Metrics(Model("America/Sao_Paulo", config.windows, None, {}), config, health, clock or Clock())


def scrape(metrics):
    return answer(metrics.routes, "/metrics").decode()


def results(drifts, alerts=(), end=datetime(2026, 3, 2, 15, tzinfo=UTC)):
    """A window for each (agent, drift; None if it is not watched yet), and an alert for each (agent, muted)."""
    windows = pl.DataFrame(list(drifts), schema={"agent": pl.String, "drift": pl.Float32}, orient="row")
    rows = [{"agent": agent, "muted": muted, "kind": "change", "severity": "high"} for agent, muted in alerts]
    windows = windows.with_columns(pl.col("drift").fill_null(0), watched=pl.col("drift").is_not_null())
    windows = windows.with_columns(cluster=1, unfamiliar=False, end_time=pl.lit(end, pl.Datetime("ns", "UTC")))
    return Output(windows, pl.DataFrame(rows, schema=ALERTS), Counter())


def neurons(instruments):
    rows = [
        {"instrument": name, "neuron": i, "distance": 0.5, "unfamiliar": False} for i, name in enumerate(instruments)
    ]
    return Batch(pl.DataFrame(rows))


def drifts(metrics):
    return values(scrape(metrics), "monitor_agent_drift", "agent")


def test_the_metrics_agree_with_the_engine(market, model_folder):
    model, config = Model.load(model_folder), Config(clusters={"names": {0: 'my "name"'}})
    engine, metrics, parts = Engine(model, config), Metrics(model, config), []
    for batch in read_files([market / "orders.parquet"], "fills", config):
        metrics.observe_input(batch, "fills")
        parts += [engine.process(fills) for fills in batch.events.iter_slices(20_000)]
    for part in parts:
        metrics.observe_results(part)
    metrics.set_coverage(engine.coverage())
    text = scrape(metrics)
    windows, alerts = pl.concat(part.windows for part in parts), pl.concat(part.alerts for part in parts)
    last = {row["agent"]: row for row in windows.iter_rows(named=True)}

    def counted(name, label):
        return +Counter(values(text, name, label))

    assert values(text, "monitor_orders_total") == engine.agents()["orders"].sum() > 0
    assert values(text, "monitor_rows_total") == values(text, "monitor_fills_total") > 0
    assert counted("monitor_windows_total", "cluster") == Counter(map(str, windows["cluster"]))
    assert values(text, "monitor_unfamiliar_windows_total") == windows["unfamiliar"].sum()
    assert counted("monitor_alerts_total", "kind") == Counter(alerts["kind"])
    assert values(text, "monitor_agents", "status") == engine.coverage()
    assert values(text, "monitor_agent_cluster", "agent") == {agent: row["cluster"] for agent, row in last.items()}
    judged = {agent: row["drift"] for agent, row in last.items() if row["watched"]}
    assert values(text, "monitor_agent_drift", "agent") == judged != {}
    assert values(text, "monitor_cluster_info", "name")['my "name"'] == 1
    promtool("check", "metrics", text=text)


@pytest.mark.parametrize("seed", range(3))
def test_series_follow_a_plain_loop_through_caps_quiet_spells_and_moves(seed):
    rng, clock, latest = random.Random(seed), Clock(), {}
    metrics = make(clock, max_agents=10, series_lifetime="1h")
    for step in range(1, 1201):
        clock.now += rng.expovariate(1 / 150)
        partition = rng.randrange(3)
        if rng.random() < 0.003:
            metrics.drop_partition(partition)
            latest = {agent: seen for agent, seen in latest.items() if seen[1] != partition}
        rows = [(f"{partition}-{rng.randrange(20)}", rng.randrange(2**20) / 2**20) for _ in range(rng.randrange(4))]
        metrics.observe_results(results(rows), partition)
        latest |= {agent: (drift, partition, clock.now) for agent, drift in rows}
        if step > 1150 or step == 600:
            active = sorted((drift, agent) for agent, (drift, _, seen) in latest.items() if clock.now - seen < HOUR)
            assert drifts(metrics) == {agent: drift for drift, agent in active[-10:]}
            assert values(scrape(metrics), "monitor_omitted", "of")["agents"] == max(len(active) - 10, 0)


def test_the_cap_keeps_alerted_agents_before_drifting_ones_and_muted_ones_last():
    agents = [("alerted", 0.0), ("drifting", 0.9), ("steady", 0.1), ("new", None), ("muted", 5.0)]
    for cap in range(6):
        metrics = make(max_agents=cap, muted={"muted": date(2030, 1, 1)})
        metrics.observe_results(results(agents, [("alerted", False), ("muted", True)]))
        assert set(values(scrape(metrics), "monitor_agent_cluster", "agent")) == set(dict(agents[:cap]))
        assert "new" not in drifts(metrics)


def test_a_muted_agent_is_counted_but_not_announced_until_its_last_market_day_ends():
    metrics = make(muted={"386": date(2026, 3, 2)})
    metrics.observe_results(results([("386", 1.0)], [("386", True)], end=datetime(2026, 3, 3, 2, tzinfo=UTC)))
    text = scrape(metrics)
    assert (values(text, "monitor_alerts_total"), values(text, "monitor_muted_alerts_total")) == (0, 1)
    assert values(text, "monitor_agent_last_alert_timestamp_seconds", "agent") == {}
    assert values(text, "monitor_agent_muted", "agent") == {"386": 1}
    metrics.observe_results(results([("386", 1.0)], [("386", False)], end=datetime(2026, 3, 3, 4, tzinfo=UTC)))
    text = scrape(metrics)
    assert values(text, "monitor_agent_last_alert_timestamp_seconds", "agent") == {"386": Clock.now}
    assert values(text, "monitor_agent_muted", "agent") == {}


def test_a_partition_takes_its_series_with_it_and_leaves_the_counters():
    metrics = make()
    for partition, name in enumerate("ab"):
        metrics.observe_results(results([(name, 0.5)], [(name, False)]), partition)
        metrics.observe_neurons(neurons([name.upper()]), partition)
        metrics.set_lag(partition, 7)
    metrics.drop_partition(0)
    metrics.drop_book_partition(1)
    text = scrape(metrics)
    assert 'agent="a"' not in text
    assert drifts(metrics) == {"b": 0.5}
    assert values(text, "monitor_book_neuron", "instrument") == {"A": 0}
    assert values(text, "monitor_consumer_lag", "partition") == {"1": 7}
    assert values(text, "monitor_windows_total") == values(text, "monitor_alerts_total") == 2


def test_the_busiest_instruments_are_kept_until_they_go_quiet():
    clock = Clock()
    metrics = make(clock, max_instruments=2, series_lifetime="1h")
    metrics.observe_neurons(neurons("AAABC"))
    scrape(metrics)
    metrics.observe_neurons(neurons("DC"))
    assert values(scrape(metrics), "monitor_book_neuron", "instrument") == {"A": 2, "C": 1}
    clock.now += HOUR
    assert values(scrape(metrics), "monitor_book_neuron", "instrument") == {}


def test_any_name_is_one_distinct_short_label():
    plain = ['a"} 1', "back\\slash", "a\\nb", "交易员", " "]
    odd = ["a\nb", "a\rb", "\x00", "\x1b[2J", "\u2028", "x" * 10**6, "x" * 10**6 + "y", "\n" * 200]
    metrics = make()
    metrics.observe_results(results((name, 0.5) for name in plain + odd))
    metrics.observe_neurons(neurons(["", *plain, *odd]))
    labels = drifts(metrics)
    assert len(labels) == len(plain + odd)
    assert set(plain) < set(labels)
    assert all(len(name) < 120 and name.isprintable() for name in labels)
    promtool("check", "metrics", text=scrape(metrics))


def test_a_feed_that_delivers_nothing_usable_shows_as_silent():
    clock = Clock()
    metrics = make(clock)
    for kind in ("fills", "quotes", "books"):
        metrics.expect(kind)
    clock.now += 60
    metrics.observe_input(Batch(pl.DataFrame({"time": [1, 2]}), skipped=Counter(auction=4)), "fills")
    metrics.observe_input(Batch(pl.DataFrame(), pl.DataFrame([{"reason": "not_json"}] * 3, REJECTED)), "quotes")
    metrics.count("join_timeouts", 2)
    text = scrape(metrics)
    last = values(text, "monitor_last_input_timestamp_seconds", "input")
    assert last == {"fills": 1060, "quotes": 1000, "books": 1000}
    assert values(text, "monitor_rejected_total", "reason")["not_json"] == 3
    assert values(text, "monitor_skipped_total", "reason") == {"auction": 4}
    assert values(text, "monitor_rows_total") == 9
    assert values(text, "monitor_exceptions_total", "kind") == {"late": 0, "after_flush": 0, "join_timeouts": 2}


def test_latency_buckets_follow_a_plain_loop():
    metrics, latencies = make(), [-1, 0.005, 0.3, 0.5, 0.51, 1e6]
    metrics.observe_latency(latencies[0])
    metrics.observe_latency(latencies[1:])
    for bound, count in values(scrape(metrics), "monitor_latency_seconds_bucket", "le").items():
        assert count == sum(latency <= float(bound) for latency in latencies)
    assert values(scrape(metrics), "monitor_latency_seconds_sum") == pytest.approx(sum(latencies[1:]), abs=1e-6)


def test_readiness_is_a_metric():
    health = Health()
    metrics = make(health=health)
    assert "\nmonitor_ready 0" in scrape(metrics)
    health.set_ready(True)
    assert "\nmonitor_ready 1" in scrape(metrics)


def test_scrapes_beside_the_work_loop_lose_nothing():
    metrics = make(max_agents=1000)
    worker = threading.Thread(target=lambda: [metrics.observe_results(results([(str(i), 0.5)])) for i in range(300)])
    worker.start()
    while worker.is_alive():
        scrape(metrics)
    assert len(drifts(metrics)) == values(scrape(metrics), "monitor_windows_total") == 300


def test_every_metric_is_in_the_manual():
    manual = (DEPLOY.parent / "docs/metrics.md").read_text()
    names = [f"{name}_total" for name in COUNTERS] + [*GAUGES, "latency_seconds"]
    assert [name for name in names if f"`monitor_{name}`" not in manual] == []
