"""The simulator's incidents, from fills to cases: in one replay, in a daily job, and on topics."""

import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor
from monitor.cases.folder import store_of
from monitor.cases.notices import CRASH
from monitor.cases.store import Store
from monitor.kafka.watch import survey_once
from monitor.settings.cases import CaseSettings
from offline.simulator import simulate
from offline.simulator.scenario import GATHERINGS
from tests.cases.support import case_of, close, listed
from tests.kafka.rig import Rig, read_events, slices, until
from tests.support import monitor as command


class Market:
    def __init__(self, folder, model_folder):
        command("simulate", "--out", folder, "--agents", 36, "--days", 12, "--orders-per-day", 200, "--incidents")
        self.path, self.model = folder / "orders.parquet", monitor.load(model_folder)
        self.truth = json.loads((folder / "truth.json").read_text())
        self.incidents = {each["kind"]: each for each in self.truth["incidents"]}
        self.fills, self.results = pl.read_parquet(self.path), self.model.replay(self.path)

    def days(self, fills=None):
        dated = (self.fills if fills is None else fills).with_columns(date=pl.col("time").dt.date())
        return dated.partition_by("date", include_key=False)


@pytest.fixture(scope="module")
def eventful(tmp_path_factory, model_folder):
    return Market(tmp_path_factory.mktemp("eventful"), model_folder)


def told(notices):
    """But for a successor's time and reasons, which are those of the run that found it."""
    return notices.with_columns(pl.when(pl.col("kind") != "successor").then(pl.col("time", "summary"))).sort("id")


def test_a_replay_tells_of_each_incident_and_of_nothing_else(eventful):
    planted, found = eventful.incidents, eventful.results.notices
    old, new = planted["successor"]["agent"], planted["successor"]["other"]
    liquidated = [planted["liquidation"]["agent"], *planted["crash"]["liquidated"]]
    expected = [
        *(("liquidation", agent, None) for agent in liquidated),
        ("loss", planted["loss"]["agent"], None),
        ("silence", planted["silence"]["agent"], None),
        ("silence", old, None),
        *(("silence", change["agent"], None) for change in eventful.truth["changes"] if change["silent_from"]),
        ("successor", new, old),
    ]
    # Agents whose orders have grown many times over also lose that much more.
    grown = [planted[kind][who] for kind in GATHERINGS for who in ("agent", "other")]
    unplanned = found.filter(pl.col("agent").is_in(grown), kind="loss")
    assert sorted(found.join(unplanned, "id", how="anti")["kind", "agent", "related"].rows()) == sorted(expected)
    assert eventful.results.summary["notices"] == len(found)


def test_an_owners_two_accounts_find_each_other(eventful):
    links = eventful.results.look_alikes
    assert set(eventful.results.windows["agent"]) <= set(links["agent"])
    assert links.group_by("agent").agg("rank")["rank"].unique().to_list() == [[1, 2, 3, 4, 5]]
    for kind in ("successor", "second_account"):
        one, other = eventful.incidents[kind]["agent"], eventful.incidents[kind]["other"]
        for agent, expected in ((one, other), (other, one)):
            (best,) = links.filter(agent=agent, rank=1).to_dicts()
            assert (best["look_alike"], len(best["reasons"])) == (expected, 3)
    # Simulated agents of one kind are near copies, so only links across kinds are plainly false.
    likely, kinds = links.filter("likely"), eventful.truth["agents"]
    assert all(kinds[one] == kinds[other] for one, other in likely["agent", "look_alike"].rows())
    assert 4 <= likely["agent"].n_unique() <= len(kinds) / 3


def test_a_calm_market_gives_no_notice(eventful, tmp_path):
    simulate(tmp_path, 24, 8, orders_per_day=100)
    assert eventful.model.replay(tmp_path / "orders.parquet").notices.is_empty()


def test_a_daily_job_gives_the_same_and_a_crash_is_one_case(eventful, tmp_path):
    for day in eventful.days():
        eventful.model.replay_to(tmp_path, day, append=True, report=False)
    daily, whole = monitor.load_results(tmp_path), eventful.results
    assert_frame_equal(told(daily.notices), told(whole.notices))
    assert_frame_equal(daily.look_alikes.drop("reasons"), whole.look_alikes.drop("reasons"), abs_tol=2e-3)
    with store_of(tmp_path, CaseSettings()) as store:
        assert case_of(store, CRASH)["alert_count"] >= len(eventful.incidents["crash"]["liquidated"]) >= 10
        assert case_of(store, eventful.incidents["silence"]["agent"])["lead"]["kind"] == "silence"
        assert [case["lead"]["kind"] for case in listed(store)].count("liquidation") <= 2


def test_a_warm_start_keeps_the_profiles_and_repeats_no_notice(eventful, tmp_path):
    days = eventful.days()
    eventful.model.replay_to(tmp_path, pl.concat(days[:-1]), report=False)
    last = eventful.model.replay(days[-1], warm_start=tmp_path)
    both = pl.concat([monitor.load_results(tmp_path).notices, last.notices])
    assert_frame_equal(told(both), told(eventful.results.notices))
    assert last.look_alikes["look_alike"].equals(eventful.results.look_alikes["look_alike"])


def test_a_new_account_like_one_whose_case_was_escalated_is_a_successor(eventful, tmp_path):
    """The old account goes on trading, so nothing else would tell of it."""
    owner, second = (eventful.incidents["second_account"][who] for who in ("agent", "other"))
    days = eventful.days()
    forced = days[0].filter(agent=owner).head(1).with_columns(liquidation=True, trade_id=None)
    early = pl.concat([forced, *days[:3]], how="vertical_relaxed").remove(agent=second)
    eventful.model.replay_to(tmp_path, early, append=True, report=False)
    later = pl.concat(days[3:])
    assert eventful.model.replay(later, warm_start=tmp_path).notices.filter(agent=second).is_empty()
    with store_of(tmp_path, CaseSettings()) as store:
        close(store, owner, "escalated")
        eventful.model.replay_to(tmp_path, later, append=True, report=False)
        lead = case_of(store, second)["lead"]
    assert (lead["kind"], lead["related"], lead["severity"]) == ("successor", owner, "high")
    assert "whose case was escalated" in lead["summary"]


def test_topics_give_the_same_through_a_restart(eventful, broker, tmp_path, model_folder):
    expected, database = eventful.results.notices, f"sqlite:///{tmp_path}/cases.sqlite"
    early, late = slices(read_events(eventful.path), 2)
    with Rig(broker, tmp_path, model_folder) as rig:
        rig.publish(early)
        rig.run_to_end()
        assert rig.results().notices.is_empty()
        rig.publish(late)
        worker = rig.worker().says("serving")
        arguments = "serve", "--topic", rig.topic, "--port", 0, "--model", model_folder
        server = rig.command(*arguments, environment={"MONITOR_CASES__DATABASE": database})
        rig.await_consumed(worker)
        for process, kinds in ((worker, ("liquidation", "loss")), (server, ("silence", "successor"))):
            for kind in kinds:
                count = len(expected.filter(kind=kind))
                until(lambda: process.total("monitor_notices_total", kind=kind) == count, kind, [process])  # noqa: B023
        look_alikes, surveyed = survey_once(rig.topic, eventful.model, rig.config)
        assert_frame_equal(told(pl.concat([rig.results().notices, surveyed])), told(expected))
        assert look_alikes.filter("likely")[:, :2].equals(eventful.results.look_alikes.filter("likely")[:, :2])
        with Store.of_name(rig.topic, CaseSettings(database=database)) as store:
            until(lambda: all(listed(store, alert=each) for each in expected["id"]), "their filing", [server])
            assert case_of(store, CRASH)["status"] == "open"
