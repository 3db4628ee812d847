"""What databases, data frames and spreadsheets do to a table on its way out."""

import json
from datetime import date, timedelta
from decimal import Decimal

import polars as pl
import pytest

from monitor.errors import MonitorError
from monitor.formats import read_files
from monitor.formats.tally import Tally
from monitor.replay.feeds import Files, Listener, joined_fills
from monitor.replay.summary import summary_lines
from monitor.settings.config import Config
from tests.formats.support import FILL, T, columns, decode, frame, json_lines, read, reasons, written

HEADER, ROW = "time,agent,side,quantity,price", f"{T},a,buy,2,10.5"


def parquet(path, **changed):
    pl.DataFrame({name: [value] for name, value in FILL.items()} | changed).write_parquet(path)
    return path


@pytest.mark.parametrize("word", ["NULL", "nan", "N/A", "\\N", "<NA>", "-"])
def test_a_word_for_no_id_is_no_id_but_may_be_a_name(tmp_path, word):
    path = written(tmp_path / "f.csv", f"{HEADER},instrument,order_id,trade_id\n{ROW},{word},{word},{word}\n")
    assert columns(read(path), "instrument", "order_id", "trade_id") == [(word, None, None)]


def test_a_rounded_id_is_rejected_rather_than_taken_for_a_duplicate(tmp_path):
    batch = read(written(tmp_path / "f.csv", f"{HEADER},trade_id\n{ROW},1.23457E+18\n{ROW},1e5\n{ROW},a+b\n"))
    assert (reasons(batch), columns(batch, "trade_id")) == (["bad_number"], [("1e5",), ("a+b",)])
    assert reasons(read(parquet(tmp_path / "f.parquet", order_id=[1.2345e18]))) == ["bad_number"]


def test_a_bare_nan_names_no_agent():
    batch = decode([FILL | {"agent": float("nan")}, FILL | {"agent": "Nan"}])
    assert (reasons(batch), columns(batch, "agent")) == (["missing_field"], [("Nan",)])


def test_files_joined_end_to_end_must_agree_on_their_columns(tmp_path):
    same = read(written(tmp_path / "same.csv", f"\ufeff{HEADER}\n{ROW}\n" * 2))
    assert (len(same.events), reasons(same)) == (2, [])
    swapped = written(tmp_path / "swapped.csv", f"{HEADER}\n{ROW}\ntime,agent,side,price,quantity\n{ROW}\n")
    with pytest.raises(MonitorError, match="line 3: a second header"):
        read(swapped)


@pytest.mark.parametrize("write", ["write_parquet", "write_csv", "write_ndjson"])
def test_a_partitioned_dataset_has_the_columns_of_its_folders(tmp_path, write):
    for instrument in ("BTC%2FUSD", "ES"):
        folder = tmp_path / "date=2025-03-14" / "agent=007" / f"Symbol={instrument}"
        folder.mkdir(parents=True)
        getattr(frame([FILL]).drop("agent"), write)(folder / "part-0")
    batch = read(tmp_path, fills={"columns": {"instrument": "symbol"}})
    assert columns(batch, "time", "agent", "instrument") == [(T, "007", "BTC/USD"), (T, "007", "ES")]


@pytest.mark.parametrize(
    "changed",
    [
        {"time": [float(T)]},
        {"time": [T / 1e9]},
        {"date": [date(2025, 3, 14)], "time": [timedelta(hours=9, minutes=30)]},
        {"date": [date(2025, 3, 14)], "time": pl.Series(["09:30:00"], dtype=pl.Categorical)},
    ],
)
def test_parquet_of_other_types(tmp_path, changed):
    path = parquet(tmp_path / "f.parquet", agent=[Decimal("70.00")], **changed)
    assert columns(read(path), "time", "agent") == [(T, "70")]


def test_rows_inside_a_list_are_not_offered_as_its_first_item(tmp_path):
    path = json_lines(tmp_path / "f.json", [{"data": [FILL, FILL]}])
    with pytest.raises(MonitorError, match=r"set input\.fills\.rows to 'data'"):
        read(path)
    assert len(read(path, fills={"rows": "data"}).events) == 2


def test_an_empty_array_is_no_row(tmp_path):
    assert read(written(tmp_path / "empty.json", "[]")).rows == 0
    assert len(read(json_lines(tmp_path / "f.jsonl", [[], [FILL]])).events) == 1


def test_hyperliquid_as_pairs_or_indented_needs_no_format(tmp_path):
    fill = {"coin": "BTC", "px": "3", "sz": "2", "side": "A", "time": T, "dir": "Sell", "crossed": True}
    indented = json.dumps({"channel": "userFills", "data": {"user": "0xA", "fills": [fill]}}, indent=2)
    for path in (json_lines(tmp_path / "pairs", [["0xA", fill]]), written(tmp_path / "indented", indented)):
        assert columns(read(path), "agent", "side", "quantity", "price") == [("0xa", -1, 2.0, 3.0)]


def test_heartbeats_do_not_hide_that_every_fill_is_rejected(tmp_path):
    fill = "8=FIX.4.2|35=8|1=a|150=2|54=1|32=1|31=2|60=20250314-09:30:00|10=000|\n"
    tally = Tally()
    tally.read(read(written(tmp_path / "f.log", "8=FIX.4.2|35=0|10=000|\n" * 5 + fill)))
    with pytest.raises(MonitorError, match=r"1 of 1 rows .* no aggressor"):
        tally.stop_if_mostly_rejected(at_end=True)


def test_each_file_tells_its_own_columns(tmp_path):
    paths = [parquet(tmp_path / "a.parquet", bid=[1.0]), written(tmp_path / "b.csv", f"{HEADER}\n{ROW}\n")]
    told = {}
    list(read_files(paths, "fills", Config(), on_columns=told.__setitem__))
    assert ["bid" in told[str(path)] for path in paths] == [True, False]


def test_fills_that_find_no_quote_are_counted(tmp_path):
    fills = json_lines(tmp_path / "fills", [FILL | {"instrument": name} for name in ("ES", "NQ", "NQ")])
    quotes = json_lines(tmp_path / "quotes", [{"time": T - 1, "instrument": "ES", "bid": 1, "ask": 2}])
    list(joined_fills(Files([fills], [quotes]), Config(), {}, tally := Tally(), Listener()))
    assert any(line.startswith("2 fills found no") for line in summary_lines(tally.summary() | {"agents": {}}))
