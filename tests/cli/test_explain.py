import json

import numpy as np
import polars as pl
import pytest

from monitor.analysis.export import orders_around, write_evidence
from monitor.cli.explain.source import Source
from monitor.errors import MonitorError
from monitor.events import SECOND
from monitor.settings.config import Config
from tests.support import monitor
from tests.web.results import alert as made_up
from tests.web.results import alerts


@pytest.fixture(scope="module")
def alert(replayed):
    return json.loads((replayed / "alerts.jsonl").read_text().splitlines()[-1])


def test_it_shows_an_agents_story(replayed, alert):
    shown = monitor("explain", alert["agent"], "--from", replayed).stdout
    windows = pl.read_parquet(replayed / "windows.parquet")
    means = {agent: own["embedding"].to_numpy().mean(0) for (agent,), own in windows.group_by("agent")}
    nearest = sorted(means, key=lambda agent: np.linalg.norm(means[agent] - means[alert["agent"]]))[1]
    assert f"{len(windows.filter(agent=alert['agent']))} windows" in shown and "orders a minute" in shown
    assert alert["id"] in shown and alert["summary"] in shown
    assert alert["kind"] in shown[shown.index("Regimes") : shown.index("Alerts")]
    assert nearest in shown[shown.index("Look-alikes") :].splitlines()[4]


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


def test_the_output_topics_tell_the_same_story(broker, market, model_folder, replayed, alert):
    kafka = "--topic", "explained", "--bootstrap-servers", broker.servers
    monitor("publish", market / "orders.parquet", *kafka)
    monitor("run", *kafka, "--model", model_folder, "--port", 0, "--stop-at-end")
    live = monitor("explain", alert["agent"], *kafka, "--model", model_folder).stdout
    assert live == monitor("explain", alert["agent"], "--from", replayed).stdout
