import json
import re
import shutil

import numpy as np
import polars as pl
import pytest

from monitor.analysis.export import orders_around, write_evidence
from monitor.cases.notices import file_notices
from monitor.cases.store import Store
from monitor.cli.explain.leads import show_look_alikes
from monitor.cli.explain.source import Source, from_folder
from monitor.errors import MonitorError
from monitor.events import SECOND
from monitor.settings.config import Config
from offline.simulator import Incident, simulate
from tests.support import monitor
from tests.web.results import alert as made_up
from tests.web.results import alerts, links, notice, notices


@pytest.fixture(scope="module")
def alert(replayed):
    return json.loads((replayed / "alerts.jsonl").read_text().splitlines()[-1])


def test_it_shows_an_agents_story(replayed, alert):
    shown = monitor("explain", alert["agent"], "--from", replayed).stdout
    windows = pl.read_parquet(replayed / "windows.parquet")
    alike = pl.read_parquet(replayed / "look_alikes.parquet").filter(agent=alert["agent"])
    assert f"{len(windows.filter(agent=alert['agent']))} windows" in shown and "orders a minute" in shown
    assert alert["id"] in shown and alert["summary"] in shown
    assert alert["kind"] in shown[shown.index("Regimes") : shown.index("Alerts")]
    listed = re.findall(r"^  (\w+) +(\d\.\d{3}) ", shown[shown.index("Look-alikes") :], re.MULTILINE)
    assert listed == [(name, f"{strength:.3f}") for name, strength in alike["look_alike", "strength"].rows()] != []
    assert "No likely match" in shown and "a lead, not proof" in shown


def test_its_times_are_in_the_zone_of_the_replay_unless_another_is_named(replayed, tmp_path):
    summary = shutil.copytree(replayed, tmp_path / "replay") / "summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"time_zone": "Asia/Tokyo"}))
    zones = [from_folder(summary.parent, config).config.time_zone for config in (Config(), Config(time_zone="Etc/UTC"))]
    assert zones == ["Asia/Tokyo", "Etc/UTC"]


def test_it_exports_the_orders_around_an_onset(market, replayed, alert, tmp_path):
    monitor("explain", alert["id"][:8], market / "orders.parquet", "--from", replayed, "--orders", 100, cwd=tmp_path)
    evidence = pl.read_csv(tmp_path / f"alert-{alert['id']}.csv")
    before, after = evidence.filter(period="before"), evidence.filter(period="after")
    assert evidence["agent"].unique().to_list() == [alert["agent"]]
    assert before["time"].max() < alert["onset"] <= after["time"].min() and after["time"].max() >= alert["time"]
    assert before.n_unique(["time", "order_id"]) == 100 <= after.n_unique(["time", "order_id"])


def test_mistakes_get_one_line(market, replayed, tmp_path):
    for arguments, words in [
        (["nobody", "--from", replayed], "no agent or alert nobody"),
        (["nobody", market / "orders.parquet", "--from", replayed], "no alert has the id"),
        (["A00", "--from", tmp_path], "no results here"),
        (["A00"], "--from DIR or --topic"),
    ]:
        done = monitor("explain", *arguments, check=False)
        assert done.returncode and words in done.stderr and len(done.stderr.splitlines()) == 1


def test_the_start_of_a_name_is_enough():
    agents = pl.DataFrame({"agent": ["0xab12", "0xab34", "38", "386"]})
    results = Source(Config(), [], alerts(made_up("38", id="38f0")), None, agents)
    assert [results.completed(start) for start in ("0xab1", "38", "38f", "nobody")] == [
        "0xab12",
        "38",
        "38f0",
        "nobody",
    ]
    with pytest.raises(MonitorError, match=r"2 names begin with 0x \(0xab12, 0xab34\)"):
        results.completed("0x")


def test_evidence_does_not_depend_on_batches_and_holds_no_formula(tmp_path):
    fills = pl.DataFrame({"time": np.arange(100) * SECOND}).with_columns(
        agent=pl.lit("=cmd()"), instrument=pl.lit("@x"), side=pl.lit(-1, pl.Int8), quantity=1.0, price=-2.0
    )
    alert = {"agent": "=cmd()", "onset": "1970-01-01T00:00:50.000000000Z", "time": "1970-01-01T00:00:52.000000000Z"}
    evidence = orders_around(alert, fills.iter_slices(7), 10)
    assert evidence.equals(orders_around(alert, [fills], 10)) and len(evidence) == 20
    write_evidence(evidence, tmp_path / "out.csv", inputs=[])
    assert (tmp_path / "out.csv").read_text().splitlines()[1].endswith("'=cmd(),'@x,sell,1.0,-2.0")
    with pytest.raises(MonitorError, match="one of the input files"):
        write_evidence(evidence, tmp_path / "out.csv", inputs=[tmp_path / "out.csv"])
    with pytest.raises(MonitorError, match="give the files"):
        orders_around(alert, [fills[:40]], 10)


def test_evidence_from_a_file_that_begins_after_the_onset_says_so(market, replayed, alert, tmp_path):
    onset = pl.lit(alert["onset"]).str.to_datetime(time_unit="ns", time_zone="UTC")
    pl.read_parquet(market / "orders.parquet").filter(pl.col("time") > onset).write_parquet(tmp_path / "later.parquet")
    said = monitor("explain", alert["id"], "later.parquet", "--from", replayed, cwd=tmp_path).stdout
    assert "Wrote 0 fills from before the onset" in said and "add the earlier files" in said


@pytest.fixture(scope="module")
def eventful(tmp_path_factory, model_folder):
    """A00 gathers on A01 as A02 does on itself, A03 falls silent, and `ruined` has only forced fills."""
    folder = tmp_path_factory.mktemp("eventful")
    planted = [Incident("counterparty", 6, 0, 1), Incident("self", 6, 2), Incident("silence", 5, 3)]
    planted.append(Incident("liquidation", 6, 4))
    simulate(folder, 9, 8, orders_per_day=300, changes=[], routines=[], levels=1, incidents=planted)
    agent = pl.when("liquidation").then(pl.lit("ruined")).otherwise("agent")
    pl.read_parquet(folder / "orders.parquet").with_columns(agent=agent).write_parquet(folder / "orders.parquet")
    monitor("replay", "orders.parquet", "--model", model_folder, "--out", "out", "--no-report", cwd=folder)
    return folder


def test_the_evidence_and_the_tables_name_the_counterparty(eventful):
    (alert,) = pl.read_ndjson(eventful / "out" / "alerts.jsonl").filter(agent="A00").to_dicts()
    shown = monitor("explain", alert["id"], "orders.parquet", "--from", "out", "--out", "e.csv", cwd=eventful).stdout
    after = pl.read_csv(eventful / "e.csv").filter(pl.col("time") <= alert["time"], period="after")
    fills = len(after.filter(counterparty="A01"))
    assert f"gathered on counterparty A01 ({fills} of {len(after)} fills" in shown
    assert re.search(rf"^  A01 .* {fills} *$", shown, re.MULTILINE)
    assert "A02" in shown[shown.index("Who else changed") :]


def test_a_folder_and_the_output_topics_tell_the_same_stories(broker, eventful, model_folder):
    kafka = "--topic", "explained", "--bootstrap-servers", broker.servers
    monitor("publish", eventful / "orders.parquet", *kafka)
    monitor("run", *kafka, "--model", model_folder, "--port", 0, "--stop-at-end")
    forced = pl.read_ndjson(eventful / "out" / "notices.jsonl").filter(agent="ruined")["id"].item()
    for subject, words in ("A00", "gathered on counterparty A01"), ("A03", "did not trade"), (forced, "was liquidated"):
        live = monitor("explain", subject, *kafka, "--model", model_folder).stdout
        assert live == monitor("explain", subject, "--from", eventful / "out").stdout
        assert words in live and "No alerts" not in live
    with Store.in_file(eventful / "explained.cases.sqlite") as store:
        heir = notice("A05", "successor", related="A06", summary="The state no longer shows this.")
        silence = pl.read_ndjson(eventful / "out" / "notices.jsonl").filter(agent="A03").to_dicts()
        file_notices(store, [*notices(heir).to_dicts(), *silence], {"name": "explained"}, "UTC")
    assert heir["summary"] in monitor("explain", "A06", *kafka, "--model", model_folder, cwd=eventful).stdout
    assert monitor("explain", "A03", *kafka, "--model", model_folder, cwd=eventful).stdout.count("did not trade") == 1


@pytest.mark.parametrize(("in_succession", "said"), [(False, "No likely match."), (True, "by behaviour alone")])
def test_a_successors_weak_link_is_not_denied(capsys, in_succession, said):
    show_look_alikes("new", links(("new", "old", 0.6)), in_succession)
    assert said in capsys.readouterr().out
