import gzip
import io
import itertools
import random
import subprocess
import sys
import zipfile
from datetime import datetime

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.errors import MonitorError
from monitor.formats import kind_of, opening, read_files, sources, streaming_if_possible
from monitor.formats.sorting import OutOfOrderError, joined
from monitor.settings.config import Config
from tests.formats.support import FILL, T, columns, frame, json_lines, read, reasons, written

CLEAN = (
    "time,agent,side,quantity,price,order_id\n"
    "2025-03-14T09:30:00.123456789Z,007,buy,1500,10.25,1234567890123456789\n"
    "2025-03-14T09:30:01Z,Société,sell,2,-0.5,\n"
)
EXPECTED = [(T + 123456789, "007", 1, 1500, 10.25, "1234567890123456789"), (T + 10**9, "Société", -1, 2, -0.5, None)]
NAMES = ("time", "agent", "side", "quantity", "price", "order_id")
HEADER, FIRST, SECOND = CLEAN.splitlines(keepends=True)
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1500", "1.500"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars and padding": CLEAN.replace(",", " | "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Trades, by desk, March\nsep=,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,,\n\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "letter case": CLEAN.replace("order_id", "Order ID")
    .replace("time", "TIME")
    .replace("buy", "B")
    .replace("se", "Se"),
    "quotes and thousands": CLEAN.replace("007", '"007"').replace("1500", '"1,500"').replace("-0.5", "(0.5)"),
    "no last line break": CLEAN.strip(),
    "newest first": HEADER + SECOND + FIRST,
    "header repeated": HEADER + FIRST + HEADER + SECOND,
    "epoch": CLEAN.replace("2025-03-14T09:30:00", "1741944600")
    .replace("9Z", "9")
    .replace(SECOND[:20], "1741944601000"),
    "offsets": CLEAN.replace("T09:30:00.123456789Z", " 06:30:00.123456789-03:00").replace("01Z", "01"),
    "date and time": CLEAN.replace("time", "date,time").replace("2025-03-14T", "14/03/2025,").replace("Z", ""),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(tmp_path, name):
    batch = read(written(tmp_path / "fills.txt", SAVED[name]))
    assert (columns(batch, *NAMES), batch.rows) == (EXPECTED, 2)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("14 Mar 2025 09:30:00", {}),
        ("2025/3/14 9:30 AM", {}),
        ("20250314-09:30:00.000", {}),
        ("2025-03-14 09:30:00 UTC", {}),
        ("2025-03-14 05:30:00", {"time_zone": "America/New_York"}),
        ("03/14/2025 09:30:00 PM", {"time_zone": "Etc/GMT-12"}),
        ("140325 093000.000", {"time_format": "%d%m%y %H%M%S.%f"}),
        ("1741944600000", {"time_unit": "ms"}),
    ],
)
def test_spellings_of_a_time(tmp_path, text, settings):
    path = written(tmp_path / "a.csv", f"time,agent,side,quantity,price\n{text},a,buy,1,1\n")
    assert columns(read(path, fills=settings), "time") == [(T,)]


@pytest.mark.parametrize(
    ("row", "setting", "value", "expected"),
    [
        ("01/02/2025 00:00;a;buy;1;1", "date_order", "day_first", (1738368000 * 10**9, 1)),
        (f"{T};a;buy;1,500;1", "decimal", ",", (T, 1.5)),
        (f"{T};a;buy;1.500;1", "decimal", ",", (T, 1500)),
    ],
)
def test_an_ambiguous_file_names_its_setting(tmp_path, row, setting, value, expected):
    path = written(tmp_path / "a.csv", f"time;agent;side;quantity;price\n{row}\n")
    with pytest.raises(MonitorError, match=f"input.fills.{setting}"):
        read(path)
    assert columns(read(path, fills={setting: value}), "time", "quantity") == [expected]


def test_a_local_time_that_happens_twice_or_never_is_rejected(tmp_path):
    rows = [FILL | {"time": time} for time in ("2025-11-02 01:30:00", "2025-03-09 02:30:00")]
    assert reasons(read(json_lines(tmp_path / "a", rows), fills={"time_zone": "America/New_York"})) == ["bad_time"] * 2


def test_encoding_is_a_setting(tmp_path):
    for encoding in ("cp1252", "utf-16"):
        assert (
            columns(read(written(tmp_path / encoding, CLEAN.encode(encoding)), encoding=encoding), *NAMES) == EXPECTED
        )
    assert "input.encoding" in read(tmp_path / "cp1252").rejected["why"].item()
    with pytest.raises(MonitorError, match=r"input\.encoding"):
        read(tmp_path / "utf-16")


def test_broken_rows_are_set_aside_with_their_line(tmp_path):
    broken = [f'{T},"a,buy,1,1,', f"{T},a,buy,1,234.5,1,1", f"{T},a,buy", f"{T},a,buy,NaN,1,"]
    batch = read(path := written(tmp_path / "a.csv", HEADER + "\n" + "\n".join(broken) + "\n" + FIRST + SECOND))
    assert columns(batch, *NAMES) == EXPECTED
    assert batch.rejected.select("where", "input").rows() == [(f"{path}, line {n}", r) for n, r in enumerate(broken, 3)]


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("in/fills", data)
        archive.writestr("__MACOSX/._fills", b"\0")
    return buffer.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, zipped, "zstd", "lz4"])
def test_compressed_files_whole_and_cut_short(tmp_path, pack):
    packed = pack if callable(pack) else lambda data: pa.compress(data, pack, asbytes=True)
    frame([FILL]).write_parquet(parquet := io.BytesIO())
    assert columns(read(written(tmp_path / "a", packed(CLEAN.encode()))), *NAMES) == EXPECTED
    assert columns(read(written(tmp_path / "b", packed(parquet.getvalue()))), "time") == [(T,)]
    with pytest.raises(MonitorError, match="c: cannot be read"):
        read(written(tmp_path / "c", packed(CLEAN.encode())[:-30]))


def test_limits_on_expansion_and_on_a_line(tmp_path, monkeypatch):
    long = written(tmp_path / "long.csv", HEADER + "x" * (45 << 20) + "\n" + FIRST + SECOND)
    assert (reasons(batch := read(long)), columns(batch, *NAMES)) == (["too_large"], EXPECTED)
    monkeypatch.setattr(sources, "FREE_BYTES", 1 << 20)
    with pytest.raises(MonitorError, match="expands over"):
        read(written(tmp_path / "a.zst", pa.compress(long.read_bytes(), "zstd", asbytes=True)))


def test_folders_globs_and_json_documents(tmp_path):
    json_lines(tmp_path / "d" / "2" / "b.jsonl", [FILL | {"agent": "b"}])
    frame([FILL | {"agent": "c"}] * 2).write_json(tmp_path / "d" / "3.json")
    written(
        tmp_path / "d" / "4.json",
        '[\n {\n "time": 1741944600, "agent": "d",\n "side": "b", "quantity": 1, "price": 1}\n]',
    )
    frame([FILL]).write_parquet(tmp_path / "d" / "1[x].parquet")
    for name in ("_SUCCESS", "README.md", "0.csv"):
        written(tmp_path / "d" / name, "" if name == "0.csv" else "notes")
    assert read(tmp_path / "d").events["agent"].to_list() == list("abccd")
    assert read(tmp_path / "**" / "*.jsonl").events["agent"].to_list() == ["b"]
    with pytest.raises(MonitorError, match="no such file"):
        read(tmp_path / "*.csv")


@pytest.mark.parametrize("seed", range(8))
def test_any_files_give_the_stable_sort(tmp_path, monkeypatch, seed):
    monkeypatch.setitem(opening.BATCH_ROWS, "fills", 300)
    rng, rows, paths = random.Random(seed), [], []
    for number in range(rng.randint(1, 4)):
        start, span = rng.choice([0, 1000 * number]), rng.choice([1, 20, 1000])
        times = [T + start + rng.randrange(span) for _ in range(rng.choice([1, 400, 1700]))]
        times = rng.choice([times, sorted(times), sorted(times), sorted(times, reverse=True)])
        part = [FILL | {"time": t, "price": len(rows) + i, "quantity": int(i % 50 != 7)} for i, t in enumerate(times)]
        paths.append(path := tmp_path / str(number))
        groups = rng.choice([100, 10_000])
        frame(part).write_parquet(path, row_group_size=groups) if rng.random() < 0.6 else frame(part).write_csv(path)
        rows += part[::-1] if times == sorted(times, reverse=True) != sorted(times) else part
    batches = list(read_files(paths, "fills", Config(), (shares := []).append))
    expected = [row["price"] for row in sorted(rows, key=lambda row: row["time"]) if row["quantity"]]
    assert [price for batch in batches for price in batch.events["price"]] == expected
    assert sum(batch.rows for batch in batches) == len(rows)
    assert (shares, shares[-1]) == (sorted(shares), 1)
    batches = streaming_if_possible(lambda tidy: list(read_files(paths, "fills", Config(), presume_order=tidy)))
    assert [price for batch in batches for price in batch.events["price"]] == expected
    assert sum(batch.rows for batch in batches) == len(rows)


@pytest.mark.parametrize("presume_order", [False, True])
def test_files_that_overlap_give_each_row_once_and_keep_true_twins(tmp_path, monkeypatch, presume_order):
    monkeypatch.setitem(opening.BATCH_ROWS, "fills", 300)
    rows = frame([FILL | {"time": T + row // 7, "price": row // 2} for row in range(2000)])
    for name, part in {"a": rows[:1200], "b": rows[700:1603], "c": rows[1596:], "d": rows[700:1603]}.items():
        part.write_csv(tmp_path / name)
    batches = streaming_if_possible(
        lambda tidy: list(read_files([tmp_path], "fills", Config(), presume_order=tidy and presume_order))
    )
    batch = joined(batches)
    assert (columns(batch, "time", "price"), batch.skipped) == (rows["time", "price"].rows(), {"duplicates": 1410})


def test_equal_rows_in_files_that_share_a_period_but_not_their_rows_are_separate_trades(tmp_path):
    rows = frame([FILL | {"time": T + row // 2, "price": row if row % 50 > 1 else 0} for row in range(1000)])
    for part in 0, 1:
        rows.gather_every(2, part).write_csv(tmp_path / str(part))
    assert len(read(tmp_path).events) == 1000
    rows[:51].write_csv(tmp_path / "0")
    pl.concat([rows[51], rows[51].with_columns(price=7), rows[52:]], how="vertical_relaxed").write_csv(tmp_path / "1")
    assert len(read(tmp_path).events) == 1001


def test_exports_that_overlap_may_differ_in_their_optional_columns(tmp_path):
    rows = frame([FILL | {"time": T + row, "trade_id": row, "bid": 1} for row in range(100)])
    rows[:70].write_csv(tmp_path / "a")
    rows[50:].drop("trade_id").with_columns(bid=2).write_csv(tmp_path / "b")
    assert (len((batch := read(tmp_path)).events), batch.skipped) == (100, {"duplicates": 20})


@pytest.mark.parametrize("column", ["agent", "side", "time", "who.id"])
@pytest.mark.parametrize("batch_rows", [250_000, 10_000])
def test_a_long_text_that_parquet_stores_once_takes_little_memory(tmp_path, column, batch_rows):
    long = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 50_000])
    table = pl.concat([frame([FILL])] * 100).sample(100_000, with_replacement=True).to_arrow()
    if column == "who.id":
        table = table.append_column("who", pa.StructArray.from_arrays([long], ["id"]))
    else:
        table = table.set_column(table.column_names.index(column), column, long)
    pq.write_table(table, tmp_path / "a", store_schema=False)
    script = f"""
import pathlib
from monitor.formats import opening
from tests.formats.support import read
opening.BATCH_ROWS["fills"] = {batch_rows}
mapping = {{"columns": {{"agent": {column if "." in column else "agent"!r}}}}}
batch = read(pathlib.Path({str(tmp_path / "a")!r}), fills=mapping)
print(len(batch.rejected), next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""
    rejected, kilobytes = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert (rejected, kilobytes < 1_000_000) == (100_000, True)


def numbered_fills(path, times):
    frame([FILL | {"time": T + time, "price": row} for row, time in enumerate(times)]).write_csv(path)
    return path


@pytest.mark.parametrize("seed", range(4))
def test_a_log_with_some_jitter_is_sorted_as_it_streams(tmp_path, monkeypatch, seed):
    monkeypatch.setitem(opening.BATCH_ROWS, "fills", 300)
    rng = random.Random(seed)
    times = [row // 3 + rng.randrange(8) for row in range(2000)]
    batches = read_files([numbered_fills(tmp_path / "a", times)], "fills", Config(), presume_order=True)
    assert [price for batch in batches for price in batch.events["price"]] == sorted(range(2000), key=times.__getitem__)


def test_waiting_for_stragglers_does_not_raise_the_share_of_rejected_rows(tmp_path, monkeypatch):
    monkeypatch.setitem(opening.BATCH_ROWS, "fills", 300)
    rows = [FILL | {"time": T + (row ^ 1), "quantity": int(row % 20 >= 9)} for row in range(2000)]
    frame(rows).write_csv(tmp_path / "a")
    batches = list(read_files([tmp_path / "a"], "fills", Config(), presume_order=True))
    assert len(batches) > 4
    assert all(0.43 < len(batch.rejected) / batch.rows < 0.47 for batch in batches)


def test_disorder_in_parquet_is_found_before_anything_goes_out(tmp_path, monkeypatch):
    monkeypatch.setitem(opening.BATCH_ROWS, "fills", 300)
    frame([FILL | {"time": T + time} for time in [*range(1, 3000), 0]]).write_parquet(tmp_path / "a")
    with pytest.raises(OutOfOrderError):
        next(read_files([tmp_path / "a"], "fills", Config(), presume_order=True))


def test_files_that_overlap_are_found_out_at_their_start(tmp_path, monkeypatch):
    monkeypatch.setitem(opening.BATCH_ROWS, "fills", 300)
    paths = [numbered_fills(tmp_path / name, range(3000)) for name in "ab"]
    batches = read_files(paths, "fills", Config(), presume_order=True)
    with pytest.raises(OutOfOrderError):
        list(itertools.islice(batches, 2))


def test_a_shuffled_file_comes_out_in_bounded_batches(tmp_path, monkeypatch):
    monkeypatch.setitem(opening.BATCH_ROWS, "fills", 2000)
    frame([FILL] * 20_000).with_columns(time=T + pl.int_range(20_000).shuffle(1)).write_csv(tmp_path / "a")
    assert max(len(batch.events) for batch in read_files([tmp_path / "a"], "fills", Config())) < 3000


def test_parquet_types(tmp_path):
    table = pl.DataFrame(
        {
            "Time": pl.Series([datetime(2025, 3, 14, 6, 30), datetime(9999, 1, 1), None], dtype=pl.Datetime("ms")),
            "who": [{"id": 114.0}] * 3,
            "order_id": [7.0, None, None],
            "side": pl.Series(["SELL"] * 3, dtype=pl.Categorical),
            "quantity": pl.Series([2] * 3, dtype=pl.Decimal(10, 2)),
            "price": [1, 2, 3],
            "bid": [float("nan")] * 3,
        }
    )
    table.write_parquet(path := tmp_path / "a.parquet")
    batch = read(path, fills={"time_zone": "America/Sao_Paulo", "columns": {"agent": "who.id"}})
    assert columns(batch, *NAMES, "bid") == [(T, "114", -1, 2, 1, "7", None)]
    assert batch.rejected.select("where", "reason").rows() == [
        (f"{path}, row 2", "bad_time"),
        (f"{path}, row 3", "missing_field"),
    ]
    with pytest.raises(MonitorError, match="no column for agent"):
        read(path)


@pytest.mark.parametrize(
    ("header", "cells"), [("aggressor", ["seller", "B", ""]), ("seller_aggressor", ["true", "false", ""])]
)
def test_one_row_a_trade(tmp_path, header, cells):
    rows = [f"{T},b,s,{cell},{size},1,o" for size, cell in enumerate(cells, 1)] + [f"{T},b,s,,0,1,o"]
    batch = read(
        written(tmp_path / "a", "\n".join([f"time,buyer,seller,{header},quantity,price,buyer_order_id", *rows]))
    )
    assert columns(batch, "agent", "side", "order_id") == [("b", 1, "o"), ("s", -1, None)] * 3
    assert batch.events["aggressor"].to_list() == [False, True, True, False, False, False]
    assert reasons(batch) == ["bad_size"]


def test_positions_and_a_clock_counted_from_midnight(tmp_path):
    path = written(tmp_path / "a", "HEAD;1;2\n20250314;34200000;0042;1;5;2;\n20250314;34200000;0042;1;5;2;X\nTAIL 2")
    named = dict(zip(("date", "clock", "agent", "side", "quantity", "price"), range(6), strict=True))
    mapping = {"header": False, "comments": ["HEAD", "TAIL"], "time_unit": "ms", "strip_zeros": "agent", "buy": 1}
    batch = read(path, fills=mapping | {"columns": named, "drop": {6: "x"}})
    assert (columns(batch, "time", "agent", "side"), batch.skipped, batch.rows) == ([(T, "42", 1)], {"filtered": 1}, 2)


@pytest.mark.parametrize("write", ["write_csv", "write_parquet", "write_ndjson"])
def test_wide_books_with_cumulative_sizes_sampled_each_minute(tmp_path, monkeypatch, write):
    monkeypatch.setitem(opening.BATCH_ROWS, "books", 5)
    levels = {f"{s}_{n}_px": 100 + n * step for s, step in (("Bid", -1), ("Ask", 1)) for n in range(20, 0, -1)}
    levels |= {f"{s}_{n}_sz": 2.5 * n for s in ("Bid", "Ask") for n in range(1, 21)} | {"Ask_20_px": None}
    books = [levels | {"time": T + 20 * 10**9 * i, "instrument": name} for i in range(7) for name in "AB"]
    getattr(frame(books), write)(tmp_path / "a")
    named = {
        f"{s}_{ours}": f"{s}_{{level}}_{x}" for s in ("bid", "ask") for ours, x in (("prices", "px"), ("sizes", "sz"))
    }
    batch = read(tmp_path / "a", "books", books={"columns": named, "cumulative": True, "every": "1m"})
    assert columns(batch, "time", "instrument") == [(T + 60 * 10**9 * i, name) for i in range(3) for name in "AB"]
    assert columns(batch, "bid_prices", "ask_sizes")[0] == (list(range(99, 79, -1)), [2.5] * 19)
    assert batch.skipped == {"sampled_out": 8}


def test_what_a_file_holds_is_told_by_its_columns(tmp_path):
    headers = {"time,bid,ask": "quotes", "ts,bid_px_1,bid_sz_1,ask_px_1,ask_sz_1,bid_px_2": "books", "a,b,c": "fills"}
    for header, kind in (headers | {"time,side,quantity,price,bid,ask": "fills"}).items():
        assert kind_of([written(tmp_path / "a", header + "\n")], Config()) == kind


def test_a_large_input_that_is_mostly_rejected_stops_before_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.formats.files._ROWS_TO_GIVE_UP", 1000)
    monkeypatch.setitem(opening.BATCH_ROWS, "fills", 600)
    with pytest.raises(MonitorError, match=r"1,200 of 1,200 rows .* neither buy nor sell"):
        read(json_lines(tmp_path / "a", [FILL | {"side": "?"}] * 5000))


def test_a_notional_column_is_a_value_where_it_holds_one_and_never_rejects_a_row(tmp_path):
    rows = (f"2025-03-03T10:00:0{at}Z,7,buy,2,3,{cell}" for at, cell in enumerate(["600", "-50", "USD", "", "0"]))
    (path := tmp_path / "fills.csv").write_text("\n".join(["time,agent,side,quantity,price,notional", *rows]))
    assert read(path).events["notional"].to_list() == [600, 50, None, None, None]
