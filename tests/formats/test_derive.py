import json
import random
from decimal import Decimal

import polars as pl
import pytest
from pydantic import ValidationError

from monitor.errors import MonitorError
from tests.formats.support import FILL, T, columns, decode, frame, json_lines, read, reasons, written

ROW = FILL | {"size": -3, "px": 21_400_000_000, "text": "1,040.5 KELP", "maker": True, "zero": 0, "nothing": None}
ROW |= {"unit": "KELP"}


@pytest.fixture(params=["CSV", "Parquet", "JSON Lines", "topic"])
def reading(request, tmp_path):
    def read_rows(rows, kind="fills", **mapping):
        if request.param == "topic":
            return decode(rows, kind, **{kind: mapping})
        write = {"CSV": "write_csv", "Parquet": "write_parquet", "JSON Lines": "write_ndjson"}[request.param]
        getattr(frame(rows), write)(tmp_path / "a")
        return read(tmp_path / "a", kind, **{kind: mapping})

    return read_rows


EXPRESSIONS = [
    ("side", "CASE WHEN size < 0 THEN 'sell' ELSE 'buy' END", -1),
    ("side", "CASE WHEN CAST(size AS DOUBLE) > 0 THEN 'B' ELSE 'S' END", -1),
    ("side", "IF(maker, 'sell', 'buy')", -1),
    ("side", "CASE WHEN agent IN ('a', 'b') AND size <> 0 THEN 'sell' END", -1),
    ("side", "CASE WHEN text LIKE '%KELP' THEN 'sell' ELSE 'buy' END", -1),
    ("side", "CASE WHEN size BETWEEN -5 AND 0 THEN 'sell' ELSE 'buy' END", -1),
    ("side", "CASE SIGN(size) WHEN -1 THEN 'sell' ELSE 'buy' END", -1),
    ("quantity", "ABS(size)", 3),
    ("quantity", "-size", 3),
    ("quantity", "quantity + quantity", 4),
    ("quantity", "quantity / 4", 0.5),
    ("quantity", "GREATEST(size, quantity)", 2),
    ("quantity", "COALESCE(nothing, quantity)", 2),
    ("quantity", "SPLIT_PART(text, ' ', 1)", 1040.5),
    ("quantity", "REPLACE(text, ' KELP', '')", 1040.5),
    ("quantity", "CAST(REPLACE(RTRIM(text, ' KELP'), ',', '') AS DOUBLE) * 2", 2081),
    ("quantity", "REGEXP_EXTRACT(text, '^([0-9,.]+)', 1)", 1040.5),
    ("quantity", "SUBSTRING(text FROM 1 FOR STRPOS(text, ' ') - 1)", 1040.5),
    ("quantity", "CASE WHEN size < 0 THEN 1 ELSE CAST(text AS DOUBLE) END", 1),
    ("quantity", "REPLACE(text, unit, '')", 1040.5),
    ("quantity", "7", 7),
    ("price", "px / 1e9", 21.4),
    ("price", "px / 1000000000", 21.4),
    ("price", "px / POW(10, 9)", 21.4),
    ("price", "px::float8 / 1e9", 21.4),
    ("price", "ROUND(price * 0.1, 2)", 1.05),
    ("agent", "UPPER(agent) || '/' || size", "A/-3"),
    ("agent", "CONCAT(agent, '-', side)", "a-buy"),
    ("aggressor", "NOT maker", False),
    ("aggressor", "maker = false", False),
    ("time", "CAST(time AS BIGINT) + 1", T + 1),
    ("time", "'2025-03-14 ' || '09:30:01'", T + 10**9),
]


def test_an_expression_gives_the_same_whatever_the_cells_types(reading):
    for name, sql, value in EXPRESSIONS:
        batch = reading([ROW, ROW], derive={name: sql})
        assert (sql, columns(batch, name), reasons(batch)) == (sql, [(value,)] * 2, [])


@pytest.mark.parametrize("sql", ["CAST(lots AS DOUBLE) * 2", "lots * 2", "CAST(lots AS INTEGER) * 2", "ABS(lots) * 2"])
def test_a_failing_row_is_rejected_alone_with_its_cells(reading, sql):
    rng = random.Random(1)
    lots = [rng.choice(["many", "4", "5", "6"]) for _ in range(200)]
    batch = reading([FILL | {"lots": lot} for lot in lots], derive={"quantity": sql})
    assert batch.events["quantity"].to_list() == [2 * int(lot) for lot in lots if lot != "many"]
    assert batch.rejected["why"].to_list() == ["input.fills.derive.quantity fails on lots 'many'"] * lots.count("many")


def test_a_row_on_which_polars_itself_fails_is_rejected_alone(reading):
    rows = [FILL | {"text": "2X", "unit": unit} for unit in ("X", None, "X")]
    batch = reading(rows, derive={"quantity": "REPLACE(text, unit, '')"})
    assert (columns(batch, "quantity"), len(batch.rejected)) == ([(2,)] * 2, 1)


def test_a_division_by_zero_rejects_its_row(reading):
    batch = reading([FILL | {"n": 0}, FILL | {"n": 2}], derive={"price": "price / n"})
    assert (columns(batch, "price"), reasons(batch)) == ([(5.25,)], ["bad_number"])
    assert "input.fills.derive.price" in batch.rejected["why"].item()


def test_the_largest_integer_is_no_price_even_when_scaled(reading):
    quote = {"time": T, "bid": 21_400_000_000, "ask": 2**63 - 1}
    assert columns(reading([quote], "quotes"), "bid", "ask") == [(21.4e9, None)]
    scaled = reading([quote], "quotes", derive={"bid": "bid / 1e9", "ask": "ask / 1e9"})
    assert columns(scaled, "bid", "ask") == [(21.4, None)]
    assert reasons(reading([FILL | {"price": 2**63 - 1}])) == ["bad_number"]


def test_expressions_read_nested_fields_decimals_and_decimal_commas(tmp_path):
    nested = FILL | {"trade": {"lots": Decimal("1.50")}}
    frame([nested]).write_parquet(tmp_path / "a")
    assert columns(read(tmp_path / "a", fills={"derive": {"quantity": "trade.lots * 100"}}), "quantity") == [(150,)]
    path = written(tmp_path / "b", f"time;agent;size;px\n{T};a;-1.234;10,5\n")
    derive = {"side": "IF(size < 0, 's', 'b')", "quantity": "ABS(size)", "price": "px * 2"}
    assert columns(read(path, fills={"derive": derive}), "side", "quantity", "price") == [(-1, 1234, 21)]


def test_faults_of_the_expression_itself_stop_reading(tmp_path):
    path = json_lines(tmp_path / "a", [FILL])
    for sql, message in {"price +": "not an SQL expression", "SUM(price)": "one row's cells only"}.items():
        with pytest.raises(ValidationError, match=message):
            read(path, fills={"derive": {"price": sql}})
    with pytest.raises(MonitorError, match="no column for cost"):
        read(path, fills={"derive": {"price": "cost / 2"}})


@pytest.mark.parametrize(("file", "agent"), [("heron.csv", "heron"), ("j.smith.jsonl.txt", "j.smith"), ("7.1", "7.1")])
def test_the_agent_of_rows_that_name_none(tmp_path, file, agent):
    path = json_lines(tmp_path / file, [FILL, FILL | {"agent": None}])
    assert columns(read(path, fills={"agent": "desk/{file}"}), "agent") == [("a",), (f"desk/{agent}",)]


def test_what_is_no_file_needs_a_name_for_its_agent():
    fill = {name: value for name, value in FILL.items() if name != "agent"}
    assert columns(decode([fill], fills={"agent": 386}), "agent") == [("386",)]
    with pytest.raises(MonitorError, match="is not a file"):
        read(pl.DataFrame([fill]), fills={"agent": "{file}"})


def test_a_recorders_stamp_is_the_time_of_rows_that_have_none(tmp_path):
    untimed = json.dumps(FILL | {"time": None})
    lines = [f"1741944601.25: {untimed}", f"2025-03-14T09:30:02Z\t[{untimed},{untimed}]"]
    lines += [f"2025-03-14 09:30:03,5 INFO {json.dumps(FILL)}", '12345678,"a":1}' + json.dumps(FILL)]
    path, stamps = written(tmp_path / "a", "\n".join(lines)), [T + 1_250_000_000, T + 2 * 10**9, T + 2 * 10**9]
    for batch in read(path), decode([line.encode() for line in lines]):
        assert (sorted(batch.events["time"]), reasons(batch)) == ([T, *stamps], ["malformed"])
    assert read(path, fills={"columns": {"time": "stamp"}}).events["time"].to_list() == [*stamps, T + 3_500_000_000]


def test_a_blank_side_of_a_quote_can_stand_for_the_previous_one(reading):
    sides = [("A", 1, 2), ("B", 5, None), ("A", None, 3), ("A", None, None), ("B", None, 6), ("A", 2, None)]
    quotes = [{"time": T + i, "instrument": name, "bid": bid, "ask": ask} for i, (name, bid, ask) in enumerate(sides)]
    batch = reading(quotes, "quotes", blank_is_unchanged=True)
    assert (columns(batch, "bid", "ask"), batch.skipped) == (
        [(1, 2), (5, None), (1, 3), (5, 6), (2, 3)],
        {"unchanged": 1},
    )
    assert columns(reading(quotes, "quotes"), "ask")[-1] == (None,)


def test_integers_of_any_width_never_wrap_around():
    narrow = {"lots": pl.lit(50_000, pl.Int32), "bought": pl.lit(0, pl.UInt32), "sold": pl.lit(5, pl.UInt32)}
    fills = frame([FILL | {"px": 5 * 10**12}, FILL | {"px": 5}]).with_columns(**narrow)
    derive = {"quantity": "lots * lots", "side": "IF(bought - sold < 0, 'sell', 'buy')", "price": "px * px"}
    batch = read(fills, fills={"derive": derive})
    assert (columns(batch, "quantity", "side", "price"), reasons(batch)) == ([(2.5e9, -1, 25)], ["bad_expression"])


def test_a_ratio_of_decimals_keeps_its_digits():
    fills = frame([FILL | {"paid": Decimal(1), "got": Decimal(3 * 10**9)}])
    assert columns(read(fills, fills={"derive": {"price": "paid / got"}}), "price") == [(1 / 3e9,)]


@pytest.mark.parametrize(
    ("unit", "sql"),
    [(" BTC", "SPLIT_PART(q, ' ', 1)"), ("", "REPLACE(q, ',', '.')"), ("", "CAST(REPLACE(q,',','.') AS DOUBLE)")],
)
def test_a_decimal_comma_beside_a_unit_or_replaced_by_the_expression(tmp_path, unit, sql):
    path = written(tmp_path / "a", f"time;agent;side;price;q\n{T};a;b;1;1,500{unit}\n{T};a;b;1;0,25{unit}")
    assert columns(read(path, fills={"derive": {"quantity": sql}}), "quantity") == [(1.5,), (0.25,)]


def test_a_databases_null_is_missing_in_expressions_and_joined_names(reading):
    rows = [FILL | {"agent": "\\N", "desk": desk} for desk in ("d", "\\N")]
    for mapping, agent in [
        ({"derive": {"agent": "LOWER(COALESCE(agent, desk))"}}, "d"),
        ({"columns": {"agent": ["desk", "agent"]}}, "d/"),
    ]:
        batch = reading(rows, **mapping)
        assert (columns(batch, "agent"), reasons(batch)) == ([(agent,)], ["missing_field"])


def test_an_expression_reads_no_file_and_names_its_columns(tmp_path):
    refused = {f"(SELECT x FROM read_csv('{tmp_path}/absent'))": "read no file", "COLUMNS('^p.*$')": "name each"}
    for sql, message in refused.items():
        with pytest.raises(ValidationError, match=message):
            decode([FILL], fills={"derive": {"price": sql}})


def test_the_largest_integer_is_no_price_when_written_as_a_float(reading):
    quotes = [{"time": T, "bid": 1, "ask": ask} for ask in ("9.223372036854776e+18", "9223372036854775807.0", "2e9")]
    assert columns(reading(quotes, "quotes", derive={"ask": "ask / 1e9"}), "ask") == [(None,), (None,), (2,)]


def test_an_integer_may_be_grouped_and_a_name_padded(reading):
    derive = {"quantity": "CAST(lots AS INT)", "agent": "desk || '/' || agent"}
    batch = reading([FILL | {"lots": "1,300", "desk": "d\0\0"}], derive=derive)
    assert columns(batch, "quantity", "agent") == [(1300, "d/a")]
