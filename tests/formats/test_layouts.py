"""Invented rows in the layouts of real brokers, warehouses and venues, read through `monitor check`."""

import base64
import json
from pathlib import Path

import pytest
import yaml

from monitor.formats import Decoder
from monitor.settings.config import load_config
from tests.formats.support import FILL, T, checked, columns, frame, read, written

LAYOUTS, EXAMPLES = Path(__file__).parent / "layouts", Path(__file__).parents[2] / "examples"
WAREHOUSE = """
    03-14T13:30:00 heron buy 10 21.4, 03-14T13:30:01 otter sell 20 21.5,
    03-14T13:30:02 heron buy 30 21.6, 03-14T13:30:03 otter sell 40 21.7"""
WALLET = "0xabcdef0000000000000000000000000000ab12cd"
# The command's arguments in each folder, the counts that are not zero, and the first events.
READINGS = {
    "signed-quantity-beside-side": (
        ["fills.csv", "--config", EXAMPLES / "interactive_brokers_flex.yaml"],
        {"used": 5},
        """03-03T14:31:05 U700101 buy 300 21.4, 03-03T14:44:10 U700101 sell 100 21.55,
        03-03T15:00:02 U700202 buy 50 88.1, 03-03T15:15:30 U700202 buy 25 88, 03-03T16:30:00 U700202 sell 75 88.6""",
    ),
    "signed-quantity-no-side": (
        ["statement.csv", "--config", EXAMPLES / "interactive_brokers.yaml"],
        {"used": 3, "skipped": 3},
        """03-03T14:31:05 U700101 buy 1300 21.4, 03-03T14:44:10 U700101 sell 100 21.55,
        03-04T15:00:02 U700202 sell 50 88.1""",
    ),
    "zone-name-dropped": (
        ["fills.csv"],
        {"used": 3},
        "03-07T14:31:05 heron buy 300 21.4, 03-10T13:31:05 heron sell 100 21.55, 03-10T19:59:00 otter buy 50 88.1",
    ),
    "int96-read-as-local": (["fills.parquet"], {"used": 4}, WAREHOUSE),
    "delta-stale-files": (["fills"], {"used": 4}, WAREHOUSE),
    "wide-decimal": (["fills.parquet"], {"used": 4}, WAREHOUSE),
    "null-price-marker": (
        ["quotes.csv", "--kind", "quotes"],
        {"used": 3},
        "03-14T13:30:00 2.14e+10 None, 03-14T13:30:01 2.14e+10 2.15e+10, 03-14T13:30:02 2.141e+10 2.15e+10",
    ),
    "same-id-different-fill": (
        ["fills.csv"],
        {"used": 4, "duplicates": 1},
        """03-14T13:30:00 heron buy 10 0.52, 03-14T13:30:00 heron buy 250 0.53,
        03-14T13:30:00 heron buy 40 0.55, 03-14T13:30:02 otter sell 5 0.51""",
    ),
    "address-in-two-cases": (
        ["fills.csv"],
        {"used": 2},
        f"03-14T13:30:00 {WALLET} buy 1.5 2000, 03-14T13:30:12 {WALLET} sell 0.5 2001",
    ),
    "null-marker-as-agent": (
        ["fills.tsv"],
        {"used": 2, "rejected": 1},
        "03-14T13:30:00 heron buy 10 21.4, 03-14T13:30:02 otter sell 20 21.5",
    ),
    "blank-side-means-unchanged": (
        ["ticks.csv", "--kind", "quotes"],
        {"used": 3},
        "03-14T13:30:00.1 100 100.5, 03-14T13:30:00.2 100.1 100.5, 03-14T13:30:00.3 100.1 100.4",
    ),
    "no-agent-column": (
        ["agent=heron", "--format", "hyperliquid"],
        {"used": 2, "passive": 1},
        "03-14T13:30:01 heron buy 3 21.4, 03-14T13:30:03 heron sell 4 21.6",
    ),
    "units-in-cells": (
        ["agent=heron", "--config", EXAMPLES / "binance.yaml"],
        {"used": 3},
        "03-14T13:30:00 heron buy 1040 0.25, 03-14T13:31:00 heron sell 0.05 11400.5, 03-14T13:32:00 heron buy 12 0.5",
    ),
    "swap-as-two-amounts": (
        ["swaps.csv", "--config", EXAMPLES / "dex_swaps.yaml"],
        {"used": 2},
        "03-14T13:30:00 0xaa01 buy 100 2.5, 03-14T13:30:12 0xbb02 sell 40 2.6",
    ),
    "recorder-prefix": (
        ["feed.txt", "--kind", "quotes"],
        {"used": 2},
        "03-14T13:30:00.25 21.4 21.5, 03-14T13:30:01.5 21.41 21.5",
    ),
    "message-blames-the-date": (
        ["fills.csv"],
        {"used": 2},
        "03-14T13:30:00.123456789 heron buy 10 21.4, 03-14T13:30:01 otter sell 20 21.5",
    ),
}


def counts(summary):
    return {name: summary[name] for name in ("used", "passive", "duplicates", "skipped", "rejected") if summary[name]}


def shown(event):
    cells = [event[name] for name in ("agent", "side", "quantity", "price", "bid", "ask") if name in event]
    time = event["time"].removeprefix("2025-").rstrip("Z0").removesuffix(".")
    return " ".join([time, *(f"{cell:g}" if isinstance(cell, float) else str(cell) for cell in cells)])


@pytest.mark.parametrize("folder", READINGS)
def test_an_export_reads_right(folder):
    arguments, expected, events = READINGS[folder]
    summary, error = checked(LAYOUTS / folder, *arguments)
    assert (counts(summary), error) == (expected, None)
    assert list(map(shown, summary["first"])) == [event.strip() for event in events.split(",")]


def test_the_hint_names_the_best_level(tmp_path):
    folder = LAYOUTS / "hint-names-deepest-level"
    hint = checked(folder, "quotes.csv", "--kind", "quotes")[1].partition("perhaps to ")[2]
    config = written(tmp_path / "config.yaml", f"input: {{quotes: {{columns: {hint}}}}}")
    summary, _ = checked(folder, "quotes.csv", "--kind", "quotes", "--config", config)
    assert list(map(shown, summary["first"])) == ["03-14T13:30:00 21.4 21.5", "03-14T13:30:01 21.41 21.5"]


@pytest.mark.parametrize(
    ("file", "settings", "expected", "orders"),
    [
        ("cme_spread", {}, {"used": 3, "skipped": 15}, [("ESH5-ESM5", 1)] * 3),
        ("cme_months", {}, {"used": 4, "skipped": 4}, [("ESM5", 1), ("ESH5", 1)] * 2),
        ("cme_months", {"instrument": 55}, {"used": 4, "skipped": 4}, [("ES", 1)] * 4),
        (
            "nasdaq_9882",
            {"liquidity": {"tag": 9882, "aggressive": ["R"], "passive": ["A"]}},
            {"used": 2, "passive": 2},
            [("XYZ", 1)] * 2,
        ),
        ("liq_5_to_9", {}, {"used": 5, "passive": 3}, [("XYZ", 1)] * 5),
        ("sides", {}, {"used": 2, "rejected": 3}, [("XYZ", 1)] * 2),
        ("tcr", {}, {"used": 4}, [("XYZ", 1)] * 4),
        ("fills_grp", {}, {"used": 2}, [("XYZ", 2)]),
        ("eurex_party", {"agent": "party:12"}, {"used": 3}, [("FDAX", 1)] * 3),
    ],
)
def test_a_venues_fix(tmp_path, file, settings, expected, orders):
    config = written(tmp_path / "config.yaml", yaml.dump({"input": {"fix": settings}}))
    summary, _ = checked(LAYOUTS / "fix-venues", f"{file}.fix", "--config", config)
    assert (counts(summary), [(order["instrument"], order["fills"]) for order in summary["first"]]) == (
        expected,
        orders,
    )


def test_a_mapping_applies_to_fix_and_a_file_of_which_nothing_is_used_fails():
    _, error = checked(LAYOUTS / "fix-venues", "sides.fix", "--config", "fix_mapping.yaml")
    assert error == "sides.fix: none of its rows is used as fills (5 filtered)"


def test_hyperliquids_fast_books_and_twap_slices():
    files = "hl_twap_ws.jsonl", "hl_fastbook.jsonl"
    first = [shown(checked(LAYOUTS / "hyperliquid-and-tardis", file)[0]["first"][0]) for file in files]
    assert first == ["03-14T14:30:01 0xaa buy 2 10.5", "03-14T14:30:00 9.9 10.1"]


def test_a_statement_whose_trades_are_far_down_and_among_other_tables(tmp_path):
    title, other, *trades, _, _ = (LAYOUTS / "signed-quantity-no-side/statement.csv").read_text().splitlines()
    transfers = ["Transfers,Header,Asset Category,Currency,Account,Symbol,Date,Type,Quantity", "Transfers,Data,1,2"]
    written(tmp_path / "a.csv", "\n".join([title, *[other] * 300, *trades, *trades, *transfers, *[other] * 300]))
    summary, error = checked(tmp_path, "a.csv", "--config", EXAMPLES / "interactive_brokers.yaml")
    assert (summary["used"], summary["skipped_by_rule"], error) == (6, {"other_section": 302, "filtered": 2}, None)


def test_debezium():
    def change(op, price):
        decimals = {"quantity": 25_000, "price": price}
        row = {name: base64.b64encode(value.to_bytes(5, signed=True)).decode() for name, value in decimals.items()}
        row |= {"id": 1, "account": "a", "symbol": "X", "side": "buy", "executed_at": T // 1000 + 1}
        return json.dumps(
            {"before": None if op in "cr" else row, "after": None if op == "d" else row, "op": op}
        ).encode()

    messages = [change("r", 2_140_000_000), change("c", -50_000_000), change("u", 1), change("d", 1), None]
    batch = Decoder("fills", load_config(EXAMPLES / "debezium.yaml", {})).decode(messages, str)
    in_new_york = T + 1000 + 4 * 3600 * 10**9
    assert columns(batch, "time", "quantity", "price") == [(in_new_york, 2.5, 21.4), (in_new_york, 2.5, -0.5)]
    assert (batch.skipped.total(), len(batch.rejected)) == (3, 0)


def test_one_mapping_reads_a_csv_file_by_its_separator_and_a_parquet_file_without(tmp_path):
    frame([FILL]).write_csv(tmp_path / "a.csv", separator="~")
    frame([FILL | {"agent": "b"}]).write_parquet(tmp_path / "b.parquet")
    assert sorted(read(tmp_path, fills={"separator": "~"}).events["agent"]) == ["a", "b"]
