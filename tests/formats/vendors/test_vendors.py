import json

import pytest

from monitor.errors import MonitorError
from monitor.formats import kind_of
from monitor.settings.config import Config
from tests.formats.support import FILL, T, columns, decode, json_lines, read, reasons, written

MS = T // 10**6
NODE = {"coin": "X", "px": "2.5", "sz": "4", "side": "B", "time": MS, "dir": "Open Long", "crossed": True}
NODE |= {"hash": "0x1", "oid": 5, "tid": 6}
TRADE = {"coin": "X", "px": "2.5", "sz": "4", "side": "A", "time": MS, "hash": "0x1", "tid": 6, "users": ["0xB", "0xs"]}
LEVELS = [[{"px": "2", "sz": "1", "n": 1}, {"px": "1", "sz": "3", "n": 1}], []]
L2 = {"channel": "l2Book", "data": {"coin": "X", "time": MS, "levels": LEVELS}}
WHO = ("agent", "side", "aggressor", "order_id", "trade_id")


def both_ways(tmp_path, messages, kind="fills", **settings):
    """The same records, as a file's lines and as a topic's messages."""
    lines = [m if isinstance(m, bytes) else json.dumps(m).encode() for m in messages]
    file, topic = read(written(tmp_path / "a", b"\n".join(lines)), kind, **settings), decode(lines, kind, **settings)
    assert file.events.equals(topic.events.drop("message"))
    assert (reasons(file), file.skipped) == (reasons(topic), topic.skipped)
    return file


def test_hyperliquid_fills_in_every_shape(tmp_path):
    sides = [{"user": "0xb", "oid": 1}, {"user": "0xs", "oid": 2}]
    old = TRADE | {"time": "2025-03-14T09:30:00.000", "trade_dir_override": "Na", "side_info": sides}
    messages = [
        {"block_number": 1, "events": [["0xa", NODE], ["0xm", NODE | {"crossed": False, "side": "A"}]]},
        {"block_number": 2, "events": []},
        ["0xa", NODE],
        b"1741944600123 " + json.dumps({"channel": "trades", "data": [TRADE]}).encode(),
        {"channel": "userFills", "data": {"user": "0xu", "fills": [NODE | {"tid": 0}]}},
        {key: value for key, value in old.items() if key not in ("users", "tid")},
        L2,
        {"channel": "pong"},
        b'{"channel":"trades","data":[{"coin"',
    ]
    batch = both_ways(tmp_path, messages, format="hyperliquid")
    assert columns(batch, *WHO) == [
        *[("0xa", 1, True, "5", "6"), ("0xm", -1, False, "5", "6"), ("0xa", 1, True, "5", "6")],
        *[("0xb", 1, False, "0x1", "6"), ("0xs", -1, True, "0x1", "6"), ("0xu", 1, True, "5", None)],
        *[("0xb", 1, False, "1", "1-2"), ("0xs", -1, True, "2", "1-2")],
    ]
    assert set(columns(batch, "time", "instrument", "quantity", "price")) == {(T, "X", 4, 2.5)}
    assert (batch.skipped, reasons(batch)) == ({"other_channel": 2}, ["malformed"])


def test_hyperliquid_counts_apart_what_the_agent_did_not_decide(tmp_path):
    market, backstop = ({"liquidation": {"liquidatedUser": "0xl", "method": way}} for way in ("market", "backstop"))
    events = [["0xl", NODE | market], ["0xm", NODE | market | {"crossed": False}], ["0xv", NODE | backstop]]
    events += [["0xl", NODE | {"dir": "Liquidated Cross Long", "crossed": False}], ["0xt", NODE | {"twapId": 3}]]
    events += [["0xa", NODE | {"dir": way}] for way in ("Auto-Deleveraging", "Spot Dust Conversion", "Settlement")]
    batch = both_ways(tmp_path, [{"events": events}], format="hyperliquid")
    assert columns(batch, "agent", "aggressor", "liquidation") == [
        *[("0xl", True, True), ("0xm", False, False), ("0xl", False, True), ("0xt", True, False)]
    ]
    assert batch.skipped == {"automatic": 4}


def test_hyperliquid_names_the_counterparty_and_the_profit(tmp_path):
    sold = NODE | {"side": "A", "crossed": False, "closedPnl": "-1.5"}
    block = {"events": [["0xa", NODE], ["0xB", sold], ["0xc", NODE | {"tid": 7}]]}
    messages = [block, ["0xd", sold | {"tid": 7}], {"channel": "trades", "data": [TRADE]}]
    assert columns(both_ways(tmp_path, messages, format="hyperliquid"), "agent", "counterparty", "realized_pnl") == [
        *[("0xa", "0xb", None), ("0xb", "0xa", -1.5), ("0xc", None, None), ("0xd", None, -1.5)],
        *[("0xb", "0xs", None), ("0xs", "0xb", None)],
    ]


def test_hyperliquid_books_and_quotes(tmp_path):
    bbo = {"channel": "bbo", "data": {"coin": "X", "time": MS, "bbo": [None, {"px": "3", "sz": "7", "n": 1}]}}
    messages = [L2, {"time": "2025-03-14T09:30:01", "ver_num": 1, "raw": L2}, bbo]
    books = both_ways(tmp_path, messages, "books", format="hyperliquid")
    assert columns(books, "time", "bid_prices", "bid_sizes", "ask_prices") == [(T, [2, 1], [1, 3], [])] * 2
    quotes = both_ways(tmp_path, messages, "quotes", format="hyperliquid")
    assert columns(quotes, "bid", "bid_size", "ask", "ask_size") == [(2, 1, None, None)] * 2 + [(None, None, 3, 7)]
    for config in Config(), Config(input={"fills": {"time_zone": "Asia/Tokyo"}}):
        assert kind_of([tmp_path / "a"], config) == "books"


def report(between="\x01", tail="", **changes):
    tags = {35: 8, 49: "VENUE", 56: "FIRM", 52: "20250314-09:30:05", 1: "007", 37: "O", 17: "E", 150: "F", 55: "X"}
    tags |= {54: 5, 38: 10, 32: 4, 31: 2.5, 60: "20250314-09:30:00.000", 1057: "Y"}
    tags |= {int(tag[1:]): value for tag, value in changes.items()}
    fields = ["8=FIX.4.4", "9=0", *(f"{tag}={value}" for tag, value in tags.items() if value is not None)]
    return (between.join([*fields, *tail.split(), "10=000"]) + between).encode()


def test_fix_skips_what_is_no_order_event(tmp_path):
    fills = [report(), b"20250314-09:30:05.1 : " + report("|", t150=1, t20=0), report("^A", t58="8=FIX is, 32=9")]
    others = [report(t35=0), report(t150="A"), report(t150="G"), report(t150=2, t20=2), report(t150="H")]
    others += [report(t150=2, t20=1), report(t150=2, t20=3), report()[:-20], report(t32=None)]
    batch = both_ways(tmp_path, fills + others, format="fix")
    assert columns(batch, "time", *WHO, "quantity", "order_quantity") == [(T, "007", -1, True, "O", "E", 4, 10)] * 3
    assert batch.skipped == {"not_execution_report": 1, "not_fill": 2, "correction": 2, "cancel": 2}
    assert reasons(batch) == ["malformed", "missing_field"]
    assert len(both_ways(tmp_path, [report() * 3], format="fix").events) == 3


def test_a_fix_multileg_order_counts_by_its_legs(tmp_path):
    batch = both_ways(tmp_path, [report(t442=3), report(t442=2, t55="A"), report(t442=2, t55="B")], format="fix")
    assert (columns(batch, "instrument"), batch.skipped) == ([("A",), ("B",)], {"multileg_summary": 1})


def test_a_fix_resend_keeps_its_first_time(tmp_path):
    resent = {"t60": None, "t43": "Y", "t52": "20250314-10:00:00"}
    messages = [report(t60=None, t52="20250314-09:30:00"), report(t122="20250314-09:30:00", **resent), report(**resent)]
    batch = both_ways(tmp_path, messages, format="fix")
    assert (columns(batch, "time", "trade_id"), reasons(batch)) == ([(T, "E")] * 2, ["missing_field"])


def test_the_fix_aggressor_is_never_guessed(tmp_path):
    messages = [report(t1057="N", t851=2), *(report(t1057=None, t851=code) for code in (1, 2, 3, 4, None))]
    batch = both_ways(tmp_path, messages, format="fix")
    assert batch.events["aggressor"].to_list() == [False, False, True, True, False]
    assert "input.fix.unmarked" in batch.rejected["why"].item()
    assert decode(messages, format="fix", fix={"unmarked": "aggressive"}).events["aggressor"][-1]


@pytest.mark.parametrize(
    ("agent", "name"), [("counterparty", "FIRM"), ("party:12", "T2"), ("party:1", "F"), (49, "VENUE")]
)
def test_the_fix_agent(agent, name):
    message = report(tail="453=3 448=F 452=1 448=T1 447=D 452=122 448=T2 447=D 452=12")
    assert columns(decode([message], format="fix", fix={"agent": agent}), "agent") == [(name,)]


def test_the_fix_counterparty_is_the_contra_broker_or_firm():
    messages = [report(tail="382=1 375=B"), report(tail="453=2 448=F 452=1 448=C 452=17"), report()]
    assert decode(messages, format="fix").events["counterparty"].to_list() == ["B", "C", None]


def test_tardis_files(tmp_path):
    start, row = "exchange,symbol,timestamp,local_timestamp,", f"\nvenue,X,{T // 1000},{T // 1000 + 9},"
    quotes = written(
        tmp_path / "q", start + "ask_amount,ask_price,bid_price,bid_amount" + row + "1,3,2,4" + row + ",,2,4"
    )
    names = [f"{side}s[{n}].{part}" for n in (0, 1) for side in ("ask", "bid") for part in ("price", "amount")]
    books = written(tmp_path / "b", start + ",".join(names) + row + "3,1,2,4,,,1,5")
    top = ("time", "instrument", "bid", "ask", "bid_size", "ask_size")
    assert columns(read([books, quotes], "quotes", format="tardis"), *top) == [(T, "X", 2, 3, 4, 1)] * 2 + [
        (T, "X", 2, None, 4, None)
    ]
    assert columns(read(books, "books", format="tardis"), "bid_sizes", "ask_prices") == [([4, 5], [3])]
    with pytest.raises(MonitorError, match="names no agent"):
        read(written(tmp_path / "t", start + "id,side,price,amount" + row + "1,buy,1,1"), format="tardis")
    assert len(read(json_lines(tmp_path / "fills", [FILL]), format="tardis").events) == 1


def test_tardis_messages(tmp_path):
    common = {"symbol": "X", "timestamp": "2025-03-14T09:30:00.000Z", "localTimestamp": "2025-03-14T09:30:01.000Z"}
    book = common | {"type": "book_snapshot", "bids": [{"price": 2, "amount": 4}], "asks": [{"price": 3, "amount": 1}]}
    ticker = common | {"type": "book_ticker", "askPrice": 3, "askAmount": 1, "bidPrice": 2, "bidAmount": 4}
    messages = [book, ticker, {"type": "disconnect"}]
    assert (
        columns(both_ways(tmp_path, messages, "quotes", format="tardis"), "time", "ask", "bid_size") == [(T, 3, 4)] * 2
    )
    assert columns(both_ways(tmp_path, messages, "books", format="tardis"), "bid_prices") == [([2],)]


def test_lobster(tmp_path):
    name = "ABC_2025-03-14_34200000_57600000_{}_2.csv"
    clocks = written(tmp_path / name.format("message"), "34200.000000001,1,1,1,1,1\n34201.5,3,1,1,1,1\n")
    rows = "100100,1,100000,2,9999999999,0,99900,3\n9999999999,0,100000,2,9999999999,0,-9999999999,0\n"
    written(books := tmp_path / name.format("orderbook"), rows)
    opens = T + 4 * 3600 * 10**9
    for path in (tmp_path, clocks, books):
        assert read(path, "books", format="lobster").events.rows() == [
            (opens + 1, "ABC", [10, 9.99], [2, 3], [10.01], [1]),
            (opens + 1_500_000_000, "ABC", [10], [2], [], []),
        ]
    assert columns(read(books, "quotes", format="lobster"), "bid", "ask") == [(10, 10.01), (10, None)]
    with pytest.raises(MonitorError, match="more rows than"):
        read(written(books, rows * 2), "books", format="lobster")
    with pytest.raises(MonitorError, match="date is in the file's name"):
        read(written(tmp_path / "books.csv", rows), "books", format="lobster")


@pytest.mark.parametrize("party", ["448=F 447=D 452=1 448=T 2376=24 452=12", "452=1 448=F 452=12 447=D 448=T"])
def test_a_fix_partys_tags_come_in_any_order(party):
    assert columns(decode([report(tail=f"453=2 {party}")], format="fix", fix={"agent": "party:12"}), "agent") == [
        ("T",)
    ]


def test_each_side_of_a_trade_capture_report_is_a_fill(tmp_path):
    def capture(sides, **changes):
        return report(tail=sides, t35="AE", t1=None, t37=None, t54=None, t1057=None, t150=None, **changes)

    both = "552=2 54=1 37=P 1=A 1057=Y 54=2 37=Q 1=B"
    messages = [capture(both), capture("552=2 54=1 54=2 1=C 1444=2 1009=3", t17=None, t1003="T")]
    messages += [capture(both, t487=1), capture(both, t487=2), capture(both, t856=1)]
    batch = both_ways(tmp_path, messages, format="fix")
    assert columns(batch, *WHO, "quantity", "counterparty") == [
        *[("A", 1, True, "P", "E", 4, "B"), ("B", -1, False, "Q", "E", 4, "A"), ("C", -1, True, None, "T", 3, None)]
    ]
    assert batch.skipped == {"other_side": 1, "cancel": 1, "correction": 1, "not_fill": 1}


def test_each_entry_of_the_fills_group_is_a_fill(tmp_path):
    entries = "1362=3 1364=1 1365=2 1443=2 1364=1 1365=2 1443=1 1364=3 1365=5 58=done"
    batch = both_ways(tmp_path, [report(), report(tail=entries, t32=9, t1057=None, t851=2), report()], format="fix")
    assert columns(batch, "trade_id", "quantity", "price", "aggressor")[1:4] == [
        *[("E/0", 2, 1, True), ("E/1", 2, 1, False), ("E/2", 5, 3, True)]
    ]
    assert set(columns(batch, "time", "agent", "side", "order_id")) == {(T, "007", -1, "O")}


def test_the_fix_instrument_is_the_contract():
    contracts = [{"t55": "ES", "t107": "ESM5"}, {"t55": "6E", "t49": "CME", "t48": 7}, {"t55": "FGBL", "t200": 202503}]
    others = [{"t55": "ESM5", "t167": "FUT", "t48": 7}, {"t55": "MMM", "t107": "3M CO", "t48": "US88579Y1010"}]
    batch = decode([report(**tags) for tags in contracts + others], format="fix")
    assert batch.events["instrument"].to_list() == ["ESM5", "7", "FGBL 202503", "ESM5", "MMM"]


def test_fix_contracts_of_one_product_stay_apart():
    future, option = {"t55": "ES", "t167": "FUT", "t107": "E-mini S&P 500"}, {"t55": "SPY", "t167": "OPT", "t202": 500}
    contracts = [future | {"t200": 202506}, future | {"t48": 7}]
    contracts += [option | {"t200": 202503, "t541": 20250314}, option | {"t200": 202503, "t205": 7}]
    batch = decode([report(**tags) for tags in contracts], format="fix")
    assert batch.events["instrument"].to_list() == ["ES 202506", "7", "SPY 20250314 500", "SPY 20250307 500"]


def test_a_venues_liquidity_tag_wins_and_its_unknown_values_are_named():
    messages = [report(t9730="A"), report(t9730="R", t1057=None), report(t9730="r", t1057=None)]
    batch = decode(messages, format="fix", fix={"liquidity": {"tag": 9730, "aggressive": "R", "passive": "A"}})
    assert batch.events["aggressor"].to_list() == [False, True]
    assert batch.rejected["why"].item().startswith("tag 9730 is 'r'")


def test_a_mapping_applies_to_a_vendors_format(tmp_path):
    mapping = {"buy": ["8"], "drop": {"agent": "house", 207: "DARK"}, "derive": {"price": "price / 100"}, "agent": "x"}
    messages = [report(t54=8), report(t1=None), report(t1="house"), report(t207="DARK", t1057=None), report(t54="B")]
    batch = both_ways(tmp_path, messages, format="fix", fills=mapping)
    assert columns(batch, "agent", "side", "price") == [("007", 1, 0.025), ("x", -1, 0.025)]
    assert (batch.skipped, reasons(batch)) == ({"filtered": 2}, ["bad_side"])
    mapping = {"agent": "x", "keep": {"instrument": "X"}}
    batch = both_ways(tmp_path, [[NODE, NODE | {"coin": "Y"}]], format="hyperliquid", fills=mapping)
    assert (columns(batch, "agent"), batch.skipped) == ([("x",)], {"filtered": 1})


@pytest.mark.parametrize(
    ("vendor", "message"), [("fix", report()), ("hyperliquid", json.dumps(["0xa", NODE]).encode())]
)
def test_a_setting_that_a_format_ignores_is_an_error(tmp_path, vendor, message):
    settings = {"columns": {"agent": "who"}, "time_zone": "Asia/Tokyo", "decimal": ",", "rows": "data"}
    errors = {f"input.fills.{name} has no effect": {name: value} for name, value in settings.items()}
    for error, mapping in (errors | {"uses a column 'Status'": {"keep": {"Status": "done"}}}).items():
        with pytest.raises(MonitorError, match=error):
            read(written(tmp_path / "a", message), format=vendor, fills=mapping)
        with pytest.raises(MonitorError, match=error):
            decode([message], format=vendor, fills=mapping)
