import json
import subprocess
import sys
import uuid

import pytest
import yaml
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from monitor.formats.mapping.columns import likely
from tests.formats.support import FILL, T, checked, json_lines, read, written
from tests.support import monitor

THEIRS = "Timestamp,Account,Symbol,BuySell,Qty,Px\n1741944600,007,\x1b[2JX,B,5,2\n"


def test_counts_from_standard_input_without_heavy_libraries(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    fills = [FILL | {"time": T + i // 2, "order_id": "o", "trade_id": i} for i in range(210)]
    fills += [fills[-1], FILL | {"agent": "b"}, FILL | {"aggressor": False}, FILL | {"price": "?"}]
    command = [sys.executable, "-X", "importtime", "-m", "monitor", "check", "-", "--json"]
    done = subprocess.run(command, input="\n".join(map(json.dumps, fills)), capture_output=True, text=True, check=True)
    summary = json.loads(done.stdout)
    expected = {"rows": 214, "used": 211, "passive": 1, "duplicates": 1, "rejected": 1, "orders": 106, "windows": 2}
    expected |= {"agents": 2, "agents_with_a_window": 1, "first_time": "2025-03-14T09:30:00.000000000Z"}
    assert {name: summary[name] for name in expected} == expected
    assert [summary["first"][0][name] for name in ("agent", "quantity", "fills")] == ["a", 4, 2]
    assert not {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & {"torch", "sklearn", "river"}
    assert not list(tmp_path.iterdir())


def test_the_suggested_lines_make_the_file_readable(tmp_path):
    path = written(tmp_path / "theirs.csv", THEIRS)
    done = monitor("check", path, check=False, cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    lines = written(tmp_path / "config.yaml", done.stdout[done.stdout.index("input:") :])
    assert read(path, **yaml.safe_load(lines.read_text())["input"]).events.row(0) == (T, "007", "\x1b[2JX", 1, 5, 2)
    shown = monitor("check", path, cwd=tmp_path).stdout
    assert "007" in shown
    assert "\x1b" not in shown


def test_mostly_rejected_input_fails_with_the_cause(tmp_path):
    done = monitor("check", json_lines(tmp_path / "a", [FILL | {"side": "hold"}] * 2 + [FILL]), "--json", check=False)
    assert (done.returncode, json.loads(done.stdout)["rejected"]) == (1, 2)
    assert "'hold' is neither buy nor sell" in done.stderr


def test_a_topic(broker):
    topic = f"theirs-{uuid.uuid4().hex}"
    admin = AdminClient({"bootstrap.servers": broker.servers})
    admin.create_topics([NewTopic(topic, 1)])[topic].result()
    producer = Producer({"bootstrap.servers": broker.servers})
    producer.produce(topic, json.dumps({"ts": T, "trade": {"account": "a", "side": "B", "qty": 1, "px": 2}}))
    producer.flush()
    done = monitor("check", "--topic", topic, "--bootstrap-servers", broker.servers, check=False)
    assert yaml.safe_load(done.stdout[done.stdout.index("input:") :])["input"]["fills"]["columns"] == {
        "time": "ts",
        "agent": "trade.account",
        "side": "trade.side",
        "quantity": "trade.qty",
        "price": "trade.px",
    }


def test_every_column_is_listed_and_no_hash_or_deep_level_is_suggested(tmp_path):
    names = [*(f"note_{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"), "transaction_hash", "maker_wallet"]
    path = written(tmp_path / "a", ",".join(["time", "size", "price", *names]) + "\n")
    _, error = checked(tmp_path, path)
    assert ", ".join(names) in error
    assert "perhaps to {agent: 'maker_wallet', quantity: 'size'}" in error
    levels = [f"{side}{part}{level}" for level in (10, 2, 1) for side in ("Bid", "Ask") for part in ("Price", "Size")]
    assert likely(["bid", "ask_size"], levels) == {"bid": "BidPrice1", "ask_size": "AskSize1"}
    assert likely(["bid", "ask_size"], levels[:8]) == likely(["ask_size"], levels, {"asksize1"}) == {}


def test_fills_and_quotes_that_share_no_instrument(tmp_path):
    fills = json_lines(tmp_path / "fills", [FILL | {"instrument": "kACME"}])
    for name, count in {"ACME-USD": 1, "kACME": 0, "KACME": 0}.items():
        quotes = json_lines(tmp_path / "quotes", [{"time": T, "instrument": name, "bid": 1, "ask": 2}])
        summary, error = checked(tmp_path, fills, "--quotes", quotes)
        assert (["share no instrument" in warning for warning in summary["warnings"]], error) == ([True] * count, None)


def test_a_named_file_of_which_nothing_is_used_fails(tmp_path):
    fills, log = json_lines(tmp_path / "a", [FILL]), written(tmp_path / "b", "8=FIX.4.4|35=0|10=000|\n")
    assert checked(tmp_path, log)[1] == f"{log}: none of its rows is used as fills (1 not_execution_report)"
    assert checked(tmp_path, fills, log)[1].startswith(f"{log}: none of its rows is used")
    assert checked(tmp_path, tmp_path)[1] is None


@pytest.mark.parametrize("column", ["agent", "instrument"])
def test_names_that_may_be_one_are_told(tmp_path, column):
    fills = [FILL | {column: name} for name in ("Kelp", "Kelp.", "KELP", "\uff2belp", "Kelp2")]
    [warning] = checked(tmp_path, json_lines(tmp_path / "a", fills))[0]["warnings"]
    assert warning.startswith(f"4 {column}s differ only in")
