"""A nightly job and `monitor cases`, as people run them."""

import csv
import json
import re
import shutil
from dataclasses import replace

import polars as pl
import pytest

import monitor
from tests.kafka.broker import free_port
from tests.kafka.rig import Process, replay_alerts


class Desk:
    """Runs commands in a folder of its own."""

    def __init__(self, folder, **settings):
        self.folder, self.history, self._count = folder, folder / "history", 0
        self.environment = {"LOGNAME": "analyst-1"} | {f"MONITOR_{n.upper()}": v for n, v in settings.items() if v}

    def start(self, *arguments, **environment):
        self._count += 1
        return Process(arguments, self.environment | environment, self.folder / f"command-{self._count}")

    def run(self, *arguments, **environment):
        return self.start(*arguments, **environment).succeeded()

    def cases(self, *arguments):
        return self.run("cases", *arguments, "--from", self.history).output

    def listed(self, *arguments):
        return json.loads(self.cases("list", "--json", *arguments))


def nights(market, replayed, folder):
    """Two files, each of which raises alerts."""
    fills, times = pl.read_parquet(market / "orders.parquet"), replay_alerts(replayed)["time"].sort()
    cut = times.str.to_datetime(time_unit="ns", time_zone="UTC")[len(times) // 2]
    for name, rows in (("first", pl.col("time") <= cut), ("second", pl.col("time") > cut)):
        fills.filter(rows).write_parquet(folder / f"{name}.parquet")
    return folder / "first.parquet", folder / "second.parquet"


def test_nights_retries_a_rebuild_and_a_new_model(database, receiver, market, model_folder, replayed, tmp_path):
    desk = Desk(tmp_path, cases__database=database, notify__urls=json.dumps([receiver.url]), notify__severity="low")
    first, second = nights(market, replayed, tmp_path)

    def replay(*arguments, model=model_folder):
        return desk.run("replay", *arguments, "--model", model, "--out", desk.history, "--no-report")

    replay(first, "--append")
    (digest,), cases = receiver.take(), desk.listed()
    assert digest["title"].startswith(f"{len(cases)} cases") and cases[0]["summary"] in digest["message"]
    assert {case["agent"] for case in cases} == set(replay_alerts(desk.history)["agent"])
    for case in cases:
        assert "closed as explained" in desk.cases(
            "close", case["id"], "--verdict", "explained", "--note", "A new desk."
        )

    receiver.down = True
    assert "did not take a notification" in (log := replay(second, "--append").log) and "s3cret" not in log
    receiver.down = False
    replay(second, "--append")
    assert receiver.take()
    replay(second, "--append")
    raised, before = replay_alerts(desk.history), desk.listed()
    assert sum(case["alert_count"] for case in before) == len(raised)
    closed = desk.listed("--status", "closed")[0]
    assert [(note["who"], note["text"]) for note in closed["notes"]] == [("analyst-1", "A new desk.")]
    whole = json.loads(desk.cases("show", closed["id"], "--json"))
    assert [[file["name"] for file in run["files"]] for run in whole["runs"].values()] == [[str(first)]]

    # The same model with its clusters named otherwise has another id, and so have its alerts.
    model = monitor.load(model_folder)
    clusters = replace(model.behavior.clusters, names=[f"{name}!" for name in model.behavior.clusters.names])
    type(model)(
        model.time_zone, model.windows, replace(model.behavior, clusters=clusters), model.maps, model.record
    ).save(tmp_path / "new")
    replay(first, second)
    assert desk.listed() == before
    replay(first, second, model=tmp_path / "new")
    assert set(replay_alerts(desk.history)["id"]).isdisjoint(raised["id"])
    desk.history = desk.history.rename(tmp_path / "moved")
    assert [(c["id"], c["status"], c["alert_count"]) for c in desk.listed()] == [
        (c["id"], c["status"], 2 * c["alert_count"]) for c in before
    ]
    kept = json.loads(desk.cases("show", closed["id"], "--json"))["alerts"]
    assert all(alert in kept for alert in whole["alerts"])
    assert receiver.take() == []
    assert not any(b"s3cret" in path.read_bytes() for path in desk.history.rglob("*") if path.is_file())


def test_every_command_on_a_plain_replay(replayed, tmp_path):
    desk = Desk(tmp_path)
    shutil.copytree(replayed, desk.history)
    case, agent = (desk.listed()[0][name] for name in ("id", "agent"))
    assert "with analyst-1" in desk.cases("take", case)
    assert "with analyst-2" in desk.cases("assign", case, "analyst-2")
    desk.cases("note", case, "Two lines,\nand \x1b[31m.")
    assert "muted until 2030-01-31" in desk.cases("mute", case, "--until", "2030-01-31")
    desk.cases("watch", agent)
    assert [found["id"] for found in desk.listed("--watched", "--owner", "analyst-2", "--since", "2025-01-01")] == [
        case
    ]
    desk.cases("close", case, "--verdict", "noise", "--note", "Nothing.")
    assert re.search(r"all +1 +0 +0 +1 +100%", desk.cases("decisions", "--out", "decisions.csv"))
    with (tmp_path / "decisions.csv").open(encoding="utf-8-sig") as file:
        assert [(row["case"], row["reason"]) for row in csv.DictReader(file)] == [(case, "Nothing.")]
    desk.cases("reopen", case)
    shown = desk.cases("show", case)
    assert "> and \\x1b[31m." in shown and "analyst-1: closed, verdict noise" in shown
    (desk.history / "alerts.jsonl").write_text("{damaged")
    (desk.history / "summary.json").touch()
    assert f"{case}  agent {agent}: open" in desk.cases("list")

    for arguments, cause in [
        (["list"], "either --from DIR or --topic"),
        (["list", "--from", tmp_path], "no finished replay"),
        (["list", "--topic", "orders"], "orders.cases.sqlite holds no such cases"),
        (["take", "nope", "--from", desk.history], "no case nope"),
        (["decisions", "--from", desk.history, "--out", desk.history / "cases.sqlite"], "would be replaced"),
    ]:
        assert cause in desk.start("cases", *arguments).error()


def test_a_database_that_is_down_costs_no_result_and_the_retry_files_them(postgresql, market, model_folder, tmp_path):
    desk = Desk(tmp_path, cases__database=postgresql.new_database())
    night = (
        "replay",
        market / "orders.parquet",
        "--model",
        model_folder,
        "--out",
        desk.history,
        "--append",
        "--no-report",
    )
    down = f"postgresql://monitor:s3cret@127.0.0.1:{free_port()}/cases"
    error = desk.start(*night, MONITOR_CASES__DATABASE=down).error()
    assert "are complete: run this again" in error and "s3cret" not in error
    assert "all read before" in desk.run(*night).output
    assert sum(case["alert_count"] for case in desk.listed()) == len(replay_alerts(desk.history)) > 0
    assert "set cases.database" in Desk(tmp_path).start("cases", "list", "--from", desk.history).error()


def test_a_wrong_address_stops_the_job_before_any_work(market, model_folder, tmp_path):
    with pytest.raises(monitor.MonitorError, match="address 1 of notify"):
        settings = {"notify": {"urls": ["nonsense"]}}
        monitor.load(model_folder).replay_to(tmp_path / "out", market / "orders.parquet", append=True, config=settings)
    assert not (tmp_path / "out").exists()
