"""What the page is given: each summary against a plain loop, and each limit."""

import gzip
import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monitor.settings.config import Config
from monitor.web import digest, notice_digest, parts, window_digest
from monitor.web.digest import Digest
from monitor.web.live import LivePage
from monitor.web.market_events import market_events
from monitor.web.sampling import fair_shares
from tests.support import answer
from tests.web.results import alert, alerts, links, notice, notices, random_windows

HOUR = 3_600_000


def part(page, name="core"):
    return json.loads(gzip.decompress(answer(page.routes, "/data", f"part={name}")))


def rows(columns):
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def fed(windows, size, page=None):
    """Looking after each batch makes the page digest it alone."""
    page = page or LivePage(None, Config())
    for batch in windows.iter_slices(size):
        page.add(windows=batch)
        part(page, "input")
    return page


@pytest.mark.parametrize("size", [97, 2000])
def test_totals_are_exact_however_few_windows_are_kept(size, monkeypatch):
    monkeypatch.setattr(window_digest, "TRACED_WINDOWS", 200)
    windows = random_windows(2000)
    core = part(fed(windows, size))
    assert core["totals"]["windows"] == 2000
    assert 150 < core["totals"]["kept_windows"] <= 200
    assert [indicator["name"] for indicator in core["indicators"]] == ["frequency"]
    assert len(core["agents"]["agent"]) == 6
    for agent in rows(core["agents"]):
        own = [window for window in windows.to_dicts() if window["agent"] == agent["agent"]]
        assert agent["mix"] == [sum(window["cluster"] == cluster for window in own) for cluster in range(4)]
        assert agent["cluster"] == own[-1]["cluster"]
        assert agent["status"] == ("watched" if own[-1]["watched"] else "warming_up")
        assert agent["drift"] == (pytest.approx(own[-1]["drift"], rel=0.01) if own[-1]["watched"] else None)
        assert agent["peak"] == pytest.approx(max(w["drift"] for w in own if w["watched"]), rel=0.01)
        assert agent["passive_ratio"] == pytest.approx(np.mean([w["passive_fills"] for w in own]) / 50, rel=0.01)


def test_a_thinned_history_keeps_its_alerts_and_its_end_and_favours_alerted_agents(monkeypatch):
    monkeypatch.setattr(window_digest, "TRACED_WINDOWS", 600)
    windows, page = random_windows(6000), LivePage(None, Config())
    page.add(alerts=alerts(alert("a3")))
    kept = {}
    for agent in rows(part(fed(windows, 500, page))["agents"]):
        shard = rows(part(page, f"agents-{agent['shard']}")["windows"])
        (trace,) = (row for row in shard if row["agent"] == agent["agent"])
        own, numbers = windows.filter(agent=agent["agent"]), np.cumsum(trace["number"]).tolist()
        assert np.cumsum(trace["start"]).tolist() == own["start_time"].dt.epoch("ms").gather(numbers).to_list()
        assert {len(own) - 1, *np.flatnonzero((own["drift"] >= 1) & own["watched"])} <= set(numbers)
        assert numbers[0] < len(own) / 4
        kept[agent["agent"]] = len(numbers)
    assert kept["a3"] > 4 * kept["a0"]


def test_samples_do_not_depend_on_batches(monkeypatch):
    monkeypatch.setattr(window_digest, "SAMPLED_WINDOWS", 100)
    windows, whole, pieces = random_windows(1000), Digest("UTC"), Digest("UTC")
    whole.add_windows(windows)
    for batch in windows.iter_slices(130):
        pieces.add_windows(batch)
    assert len(whole.windows.sample) == 100
    assert_frame_equal(whole.windows.sample, pieces.windows.sample, check_row_order=False)


def test_a_sample_does_not_hold_on_to_the_names_of_its_batches(monkeypatch):
    monkeypatch.setattr(window_digest, "MAPPED_WINDOWS", 100)
    summary = Digest("UTC")
    for batch in random_windows(20_000).iter_slices(2000):
        summary.add_windows(batch.with_columns(pl.col("agent") + "0" * 40))
    names = summary.windows.mapped["agent"].to_arrow(compat_level=pl.CompatLevel.newest())
    assert names.get_total_buffer_size() < 20_000


def test_the_longest_quiet_agents_are_forgotten_past_the_limit(monkeypatch):
    monkeypatch.setattr(window_digest, "MOST_AGENTS", 20)
    windows = random_windows(600, agents=200)
    page = fed(windows, 150)
    latest = windows["agent"].reverse().unique(maintain_order=True).head(20)
    assert set(part(page)["agents"]["agent"]) == set(latest)
    assert sum(size["windows"] for size in part(page, "clusters")["sizes"]) == 600


def test_past_the_limit_the_newest_and_the_most_severe_alerts_stay(monkeypatch):
    monkeypatch.setattr(digest, "MOST_ALERTS", 4)
    summary = Digest("UTC")
    for minute in range(10):
        summary.add_alerts(alerts(alert("a", minute, severity="high" if minute in (1, 4) else "low")))
    assert summary.alerts["id"].to_list() == ["a-4", "a-1", "a-9", "a-8"]
    assert summary.alert_total == 10


def test_another_models_windows_follow_on():
    page = LivePage(None, Config())
    page.add(windows=random_windows(50, dimensions=4))
    page.add(windows=random_windows(70, dimensions=9))
    assert part(page)["totals"]["windows"] == 120
    assert part(page, f"agents-{part(page)['agents']['shard'][0]}")["windows"]["agent"]


def test_the_timeline_shows_the_commonest_cluster_of_each_bin():
    windows = random_windows(900, agents=2)
    core = part(fed(windows, 900))
    width, days = core["timeline"]["bin"], core["days"]

    def bin_of(moment):
        position = sum(min(max(int(moment.timestamp() * 1000), first), last) - first for first, last in days)
        return min(int(position // width), 239)

    assert len(days) == 3
    for agent, cells in zip(core["timeline"]["agents"], core["timeline"]["cells"], strict=True):
        votes = [Counter() for _ in cells]
        for start, end, cluster in windows.filter(agent=agent)["start_time", "end_time", "cluster"].rows():
            for at in range(bin_of(start), bin_of(end) + 1):
                votes[at][cluster] += 1
        assert cells == [max(sorted(vote), key=vote.get, default=None) for vote in votes]


def test_a_window_across_a_long_silence_leaves_it_blank():
    windows = random_windows(3000, agents=2)
    own = windows.filter(agent="a1")
    back = own.tail(200).with_columns(start_time=pl.concat([own["end_time"][99:100], own["start_time"].tail(199)]))
    cells = part(fed(pl.concat([windows.filter(agent="a0"), own.head(100), back]), 3000))["timeline"]["cells"][1]
    assert set(cells[50:170]) == {None}
    assert None not in cells[5:15]


@pytest.mark.parametrize("seed", range(5))
def test_fair_shares_fill_the_budget_evenly(seed):
    rng = np.random.default_rng(seed)
    wanted, weights = rng.integers(1, 100, 20), rng.choice([1, 8], 20)
    shares = [np.minimum(wanted, level * weights) for level in range(100)]
    assert fair_shares(wanted, weights, 700).tolist() == [s for s in shares if s.sum() <= 700][-1].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_the_newest_notices_of_each_kind_stay_whatever_the_batches(seed, monkeypatch):
    monkeypatch.setattr(notice_digest, "MOST_OF_A_KIND", 5)
    rng, page = np.random.default_rng(seed), LivePage(None, Config())
    kinds = rng.choice(["liquidation", "loss", "silence"], 60, p=[0.8, 0.15, 0.05]).tolist()
    given = [
        notice(f"a{n % 9}", kind, int(minutes))
        for n, (kind, minutes) in enumerate(zip(kinds, rng.permutation(60), strict=True))
    ]
    for batch in notices(*given).iter_slices(int(rng.integers(1, 30))):
        page.add(notices=batch)
        core = part(page)
    newest = sorted(given, key=lambda each: each["time"], reverse=True)
    kept = [each for at, each in enumerate(newest) if sum(other["kind"] == each["kind"] for other in newest[:at]) < 5]
    assert core["notices"]["id"] == [each["id"] for each in kept] and core["notices_cut"]
    assert core["totals"]["notices"] == Counter(kinds)


def test_what_came_from_the_state_outlasts_forgetting_the_results():
    page, told = LivePage(None, Config()), notices(notice("a0"), notice("a1", "silence"), notice("a2", "successor"))
    page.add(windows=random_windows(50), notices=told, look_alikes=links(("a1", "a2", 0.99), ("a2", "a1", 0.99)))
    page.forget_results()
    core = part(page)
    assert core["totals"]["windows"] == 0 and core["totals"]["notices"] == {"silence": 1, "successor": 1}
    assert sorted(core["notices"]["agent"]) == ["a1", "a2"] and core["linked"]["pairs"] == 1


def test_an_agent_with_a_notice_is_listed_before_the_busiest_and_not_counted_unless_it_traded(monkeypatch):
    monkeypatch.setattr(parts, "LISTED_AGENTS", 3)
    page = LivePage(None, Config())
    page.add(windows=random_windows(600), notices=notices(notice("a5"), notice("gone", "silence")))
    page.add(look_alikes=links(*((f"a{n}", "a3", 0.5) for n in range(6))))
    core = part(page)
    assert core["agents"]["agent"] == ["a5", "gone", "a0"] and core["totals"]["agents"] == 6
    shards = (part(page, name) for name in core["parts"] if name.startswith("agents-"))
    assert sorted(agent for shard in shards for agent in shard["look_alikes"]["agent"]) == ["a0", "a5"]


def test_only_many_agents_together_make_an_event():
    together = [alert(f"a{n}", 300 + n) for n in range(8)]
    apart = [alert(f"b{n}", 1000 + 200 * n) for n in range(8)]
    one_agent = [alert("c", n) for n in range(12)]
    events = market_events(alerts(*together, *apart, *one_agent), agents=30, market_time=80 * HOUR)
    assert events[:8].null_count() == 0
    assert events[:8].n_unique() == 1
    assert events[8:].null_count() == 20


def test_a_crowds_usual_alerts_are_no_event():
    usual = [alert(f"a{n}", 2 * n) for n in range(1200)]
    burst = [alert(f"b{n}", 900) for n in range(300)]
    assert market_events(alerts(*usual), 5000, 40 * HOUR).null_count() == 1200
    events = market_events(alerts(*burst, *usual), 5000, 40 * HOUR)
    assert events[:300].null_count() == 0
    assert events.drop_nulls().n_unique() == 1
