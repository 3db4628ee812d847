"""Input that could be read wrongly without a word."""

import json
import random

import pytest

from monitor.books.market import Market
from monitor.formats import opening, read_files, streaming_if_possible
from monitor.formats.sorting import joined
from monitor.settings.config import Config
from tests.formats.support import FILL, T, checked, columns, decode, frame, json_lines, read, reasons, written

HOUR = 3600 * 10**9


def test_a_negative_quantity_is_a_sell_only_beside_sell():
    sold = FILL | {"side": "sell", "quantity": -2, "order_quantity": -5}
    batch = decode([sold, sold | {"side": "buy"}, sold | {"quantity": 0}])
    assert (columns(batch, "side", "quantity", "order_quantity"), reasons(batch)) == ([(-1, 2, 5)], ["bad_size"] * 2)


@pytest.mark.parametrize("pattern", [None, "%Y-%m-%d %H:%M:%S %Z"])
def test_a_zones_name_is_honoured_or_refused(pattern):
    offsets = {"EST": 5, "PDT": 7, "CET": -1, "JST": -9, "UTC": 0, "America/New_York": 4, "GMT+2": -2}
    fills = [FILL | {"time": f"2025-03-14 09:30:00 {zone}"} for zone in [*offsets, "XYZ", "IST", "CST"]]
    batch = decode(fills, fills={"time_format": pattern})
    assert batch.events["time"].to_list() == [T + hours * HOUR for hours in offsets.values()]
    assert batch.rejected["why"].str.contains("unknown or ambiguous").to_list() == [True] * 3
    for home, hours in {"America/Chicago": 6, "Asia/Shanghai": -8}.items():
        assert columns(decode(fills[-1:], fills={"time_format": pattern, "time_zone": home}), "time") == [
            (T + hours * HOUR,)
        ]


def test_digits_in_full_width_are_a_number_and_superscripts_are_not():
    batch = decode([FILL | {"price": price} for price in ("\uff11\uff12\uff0e\uff15", "10\u00b2")])
    assert (columns(batch, "price"), reasons(batch)) == ([(12.5,)], ["bad_number"])


def test_a_bad_clock_is_quoted():
    fill = FILL | {"date": "2025-03-14", "time": "half past"}
    assert (
        "2025-03-14 half past"
        in decode([fill], fills={"columns": {"date": "date", "clock": "time"}}).rejected["why"][0]
    )


def test_spellings_that_make_no_new_agent(tmp_path):
    names = {"ab\0\0": "ab", "\u00a0ab\u200b": "ab", "a\u00a0b": "a b", "0XaBc1": "0xabc1", "0xAB/Desk": "0xab/Desk"}
    names |= {
        "AB" * 20: "ab" * 20,
        "ABC": "ABC",
        "0xLabs": "0xLabs",
        "e\u0301": "\u00e9",
        "So1anaBase58KeepsItsCase" * 2: None,
    }
    frame([FILL | {"agent": name, "counterparty": name} for name in [*names, "\\N"]]).write_parquet(tmp_path / "a")
    batch = read(tmp_path / "a")
    assert columns(batch, "agent", "counterparty") == [(new or old,) * 2 for old, new in names.items()]
    assert reasons(batch) == ["missing_field"]


def test_fills_with_one_id_are_copies_only_with_one_size_and_price(tmp_path):
    fills = [FILL | {"trade_id": 1} | change for change in ({}, {"quantity": 3}, {"price": 11}, {"quantity": 3}, {})]
    summary, _ = checked(tmp_path, json_lines(tmp_path / "a", fills))
    assert (summary["used"], summary["duplicates"]) == (3, 2)


@pytest.mark.parametrize("seed", range(6))
def test_a_file_that_is_newest_first_reads_as_the_clean_one(tmp_path, monkeypatch, seed):
    monkeypatch.setitem(opening.BATCH_ROWS, "fills", 100)
    rng = random.Random(seed)
    times = sorted(rng.randrange(200) for _ in range(700))
    rows = frame([FILL | {"time": T + t, "price": i, "trade_id": i, "quantity": i % 50} for i, t in enumerate(times)])
    # ORDER BY time DESC may leave each instant's rows oldest first.
    turned = rows.sort("time", descending=True, maintain_order=True) if seed % 2 else rows.reverse()
    [turned.write_csv, turned.write_parquet, turned.write_json][seed % 3](tmp_path / "a")
    batch = joined(
        streaming_if_possible(lambda tidy: list(read_files([tmp_path], "fills", Config(), presume_order=tidy)))
    )
    assert (batch.events["price"].to_list(), batch.rows) == ([i for i in range(700) if i % 50], 700)


def test_serial_ids_show_the_order_of_a_single_tie(tmp_path):
    rows = [
        FILL | {"time": T + t, "trade_id": i, "price": i}
        for t, i in zip((4, 3, 2, 2, 1, 0), (5, 4, 2, 3, 1, 0), strict=True)
    ]
    assert read(json_lines(tmp_path / "a", rows)).events["price"].to_list() == list(range(6))


def test_messages_that_are_newest_first_keep_their_own_order(tmp_path):
    lines = [[FILL | {"time": T + second, "price": 2 * second + i} for i in (0, 1)] for second in (2, 1, 0)]
    assert read(json_lines(tmp_path / "a", lines)).events["price"].to_list() == list(range(6))


def market_day(rng, is_lost):
    rows = [
        FILL | {"time": T + i * HOUR // 10, "agent": f"a{rng.randrange(30)}", "side": rng.choice(["buy", "sell"])}
        for i in range(2000)
    ]
    return [row | {"price": "?"} if is_lost(row) else row for row in rows]


@pytest.mark.parametrize(
    ("is_lost", "said"),
    [
        (lambda row: row["side"] == "sell" and row["time"] % 7 < 3, "sells were rejected"),
        (lambda row: row["agent"] == "a7", "fills of agent 'a7' were rejected, about 100% of them against 0%"),
        (lambda row: row["time"] // (24 * HOUR) == T // (24 * HOUR) + 5, "240 fills of 2025-03-19 were rejected"),
    ],
)
def test_rejects_that_fall_on_one_group_are_told(tmp_path, monkeypatch, caplog, is_lost, said):
    monkeypatch.setitem(opening.BATCH_ROWS, "fills", 100)
    path = json_lines(tmp_path / "a", market_day(random.Random(0), is_lost))
    [warning] = checked(tmp_path, path)[0]["warnings"]
    caplog.clear()
    read(path)
    assert (said in warning, caplog.messages) == (True, [warning])


@pytest.mark.parametrize("share", [0.002, 0.02, 0.3])
def test_rejects_that_fall_by_chance_are_not(tmp_path, caplog, share):
    for seed in range(5):
        rng = random.Random(seed)
        assert len(read(json_lines(tmp_path / "a", market_day(rng, lambda _, rng=rng: rng.random() < share))).events)
    assert not caplog.messages


def test_fills_join_quotes_whose_vendor_writes_names_in_upper_case():
    quotes = [{"time": T - 1, "instrument": name, "bid": i, "ask": 9} for i, name in enumerate(["KA", "TPC", "TpC"])]
    market = Market({}, Config().books)
    market.add_quotes(decode(quotes, "quotes").events)
    fills = decode([FILL | {"instrument": name} for name in ("kA", "TPC", "TpC", "other")]).events
    assert market.join(fills)["bid"].to_list() == [0, 1, 2, None]


def test_a_csv_file_with_json_in_a_cell_is_no_recording(tmp_path):
    row = "\t".join(["2025-03-14 09:30:00", "a", "buy", "2", "10.5", json.dumps({"note": 1})])
    assert len(read(written(tmp_path / "a", "\t".join([*FILL, "extra"]) + f"\n{row}\n{row}")).events) == 2


def test_json_in_the_cell_after_the_time_makes_no_recording_either(tmp_path):
    row = "\t".join(["2025-03-14 09:30:00", json.dumps({"note": 1}), "a", "buy", "2", "10.5"])
    path = written(tmp_path / "a", f"time\textra\tagent\tside\tquantity\tprice\n{row}")
    assert columns(read(path), "time", "price") == [(T, 10.5)]


def test_sells_that_are_lost_to_an_unknown_word_are_told(tmp_path):
    def warnings(sides):
        return checked(tmp_path, json_lines(tmp_path / "a", [FILL | {"side": side} for side in sides]))[0]["warnings"]

    [warning] = warnings(["buy", "buy", "Verkauf"] * 10)
    assert "10 rejected rows have no known side, and 100% of the others are buys" in warning
    assert not warnings(["buy", "sell", "?"] * 10)
