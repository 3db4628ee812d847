"""`monitor serve --topic`, on a real broker and in Chromium."""

import json
import re
import signal

import polars as pl
import pytest
from confluent_kafka import TopicPartition as ClientPartition
from polars.testing import assert_frame_equal

import monitor
from monitor.events import side_as_word
from monitor.kafka.results import OutputReader
from monitor.kafka.roster import follow_workers
from tests.kafka.broker import free_port
from tests.kafka.rig import Rig, read_events, slices, until
from tests.web.results import alert


@pytest.fixture
def rig(broker, tmp_path, model_folder):
    with Rig(broker, tmp_path, model_folder) as made:
        yield made


@pytest.fixture(scope="module")
def fills(market):
    """With an agent that is too quiet for a window, and one that is only ever passive."""
    events = read_events(market / "orders.parquet")
    quiet = events.filter("aggressor").tail(3).with_columns(agent=pl.lit("quiet"))
    maker = events.filter(~pl.col("aggressor"), agent=events["agent"].mode().min()).with_columns(agent=pl.lit("maker"))
    return pl.concat([events, quiet, maker]).sort("time", maintain_order=True)


def serve(rig, *arguments, port=0, timeout="60s", **environment):
    variables = {f"MONITOR_{name.upper()}": value for name, value in environment.items() if value}
    return rig.command(
        "serve", "--topic", rig.topic, "--port", port, *arguments, environment=variables, timeout=timeout
    )


def test_the_views_and_the_cases_of_two_workers(reader, rig, fills, market, model_folder):
    early, late = slices(fills, 2)
    rig.publish(early)
    workers = [rig.worker(worker_id=name).says("serving") for name in "ab"]
    server = serve(rig, "--model", model_folder)
    reader.open(server.url + "/#overview")
    reader.sees(re.compile("^Live"), "header")
    strays = [b"not JSON", b"{}", None, json.dumps(alert("a", severity="dire")).encode(), b'{"cluster": "x"}']
    for suffix in ("alerts", "windows"):
        rig.send([None] * 5, strays, f"{rig.topic}.{suffix}", 0)
    rig.publish(late)
    rig.await_consumed(*workers)
    for worker in workers:
        worker.stop()
    rig.publish(read_events(market / "books.parquet", "books").head(500), f"{rig.topic}-books", "books")
    rig.run_to_end("--books-topic", f"{rig.topic}-books")

    results, expected = (
        rig.results(),
        monitor.load(model_folder).replay(fills.with_columns(side_as_word())).agents.drop("windows").sort("agent"),
    )
    assert results.alerts["time"].str.to_datetime("%+", time_unit="ns").to_physical().max() > late["time"][0]
    for sentence in results.alerts["summary"]:
        reader.page.wait_for_selector(f"text={json.dumps(sentence, ensure_ascii=False)}", state="attached")
    reader.page.wait_for_selector(f".figures >> text='{len(results.windows):,}'")
    for suffix in ("alerts", "windows"):
        reader.sees(f"Skipped 5 messages in {rig.topic}.{suffix}")
    reader.sees(f"No worker named {rig.topic} is running", "#warnings")
    assert reader.page.inner_text("#source").startswith("Warning")
    assert "Click one to open its agent" in reader.go("#clusters")
    reader.go("#books")
    reader.sees("Depth and state over time")
    reader.go("#agents")
    for text in ("14 agents", "Too quiet 1", "Watched 13"):
        reader.sees(text)
    assert_frame_equal(next(follow_workers(rig.client, rig.topic)).agents().sort("agent"), expected)

    reader.go("#cases")
    reader.sees(f"{results.alerts['agent'].n_unique()} open cases")
    reader.page.click(".cases a")
    reader.sees(f"workers named {rig.topic}")
    assert reader.saves("Export case").stat().st_size
    assert server.get("/readyz")[0] == 200
    reader.page.goto("about:blank")
    server.stop()


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)  # The other tests here use SQLite.
def test_cases_fill_once_each_through_a_kill_and_outlast_retention(rig, database, receiver):
    topic, notify = f"{rig.topic}.alerts", {"notify__urls": json.dumps([receiver.url]), "notify__gather": "0s"}
    tps = rig.create(topic, 2)

    def raise_alerts(*agents):
        rig.send([agent.encode() for agent in agents], [json.dumps(alert(agent)).encode() for agent in agents], topic)

    def cases(*arguments):
        environment = {"MONITOR_CASES__DATABASE": database} if database else {}
        return rig.command("cases", *arguments, "--topic", rig.topic, environment=environment).succeeded().output

    raise_alerts("a", "b", "a")
    server = serve(rig, cases__database=database, **notify).becomes_healthy()
    (digest,) = until(receiver.take, "the digest", [server])
    assert digest["title"].startswith("2 cases") and f"{server.url}/#cases" in digest["message"]
    raise_alerts("c")
    assert "agent c " in until(receiver.take, "a message", [server])[0]["message"]
    server.stop()

    receiver.down = True
    raise_alerts("d")
    server = serve(rig, cases__database=database, **notify).says("did not take a notification")
    first = json.loads(cases("list", "--json"))[0]["id"]
    cases("close", first, "--verdict", "noise", "--note", "Nothing.")
    server.stop()
    assert "s3cret" not in server.log

    ends = rig.client.offsets(tps, "end")
    for deletion in rig.admin.delete_records([ClientPartition(*tp, end) for tp, end in ends.items()]).values():
        deletion.result()
    receiver.down = False
    server = serve(rig, cases__database=database).becomes_healthy()
    raise_alerts("a", "e")
    until(lambda: len(json.loads(cases("list", "--json"))) == 5, "the last case", [server])
    server.kill()
    server = serve(rig, cases__database=database, **notify).becomes_healthy()
    until(lambda: any("agent e " in message["message"] for message in receiver.messages), "what is due", [server])
    server.stop()
    found = json.loads(cases("list", "--json"))
    assert sorted((case["agent"], case["alert_count"]) for case in found) == [(agent, 1) for agent in "abcde"]
    assert [case["id"] for case in found if case["status"] == "closed"] == [first]
    due = {case["agent"] for case in found if case["status"] == "open"} & {"d", "e"}
    assert sorted(message["message"].split()[3] for message in receiver.take()) == sorted(due)


def test_topics_that_are_made_again_are_read_from_their_start(rig):
    topic = f"{rig.topic}.alerts"

    def raise_alerts(*agents):
        rig.create(topic, 1)
        rig.send([None] * len(agents), [json.dumps(alert(agent)).encode() for agent in agents], topic)

    raise_alerts("a")
    with OutputReader(rig.topic, rig.config) as first:
        until(lambda: len(first.poll(0.1).alerts), "the first alert")
    rig.delete(topic)
    raise_alerts("b", "c")
    with OutputReader(rig.topic, rig.config, position=first.position) as second:
        assert until(lambda: second.poll(0.1).alerts["agent"].to_list(), "the others")[0] == "b"


def test_a_stale_page_names_the_cause(cut_off, rig, fills, broker):
    early, late = slices(fills.head(4000), 2)
    rig.publish(early)
    worker = rig.worker(session_timeout="5m").says("serving")
    port = free_port()
    server = serve(rig, port=port, service__stall_limit="3s", timeout="4s")
    cut_off.open(server.url + "/#overview")

    def warns(cause, ready):
        cut_off.sees(re.compile(cause), "#warnings")
        assert cut_off.page.locator("#source.lost").count() == 1
        until(lambda: (server.get("/readyz")[0] == 200) == ready, f"/readyz to be {ready}", [server])

    warns(f"No input has come on {rig.topic}", ready=True)
    worker.send_signal(signal.SIGSTOP)
    rig.publish(late)
    warns(r"workers are at least \d+ s behind: about [\d,]+ messages", ready=False)
    worker.send_signal(signal.SIGCONT)
    rig.await_consumed(worker)
    worker.stop()
    warns("No worker named .* is running", ready=False)
    broker.freeze()
    try:
        warns("No results can be read from Kafka", ready=False)
    finally:
        broker.thaw()
    server.send_signal(signal.SIGSTOP)
    cut_off.sees("The server is not answering", "#warnings")
    server.kill()

    serve(rig, port=port)
    cut_off.page.wait_for_function("() => !document.getElementById('warnings').textContent.includes('not answering')")
    cut_off.page.wait_for_selector(f".figures >> text='{len(rig.results().windows):,}'")
