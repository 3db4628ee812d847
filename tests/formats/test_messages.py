import json
import random

import polars as pl
import pytest

from monitor.formats import encode
from monitor.formats.limits import MAX_DEPTH, MAX_ITEMS, MAX_RECORD_BYTES
from monitor.formats.sorting import joined
from tests.formats.support import FILL, T, columns, decode, reasons

BOOK = {"time": T, "bid_prices": [10, 9], "bid_sizes": [1, 2], "ask_prices": [11], "ask_sizes": [3]}
BROKEN = [
    (b"not json", "malformed"),
    (b"", "malformed"),
    (b'{"time": 1', "malformed"),
    (b"[1]", "malformed"),
    (b"\0\0\0\0\1\2", "malformed"),
    (b'{"agent": "\xff"}', "encoding"),
    (b'{"a":' + b"[" * MAX_DEPTH + b"]" * MAX_DEPTH + b"}", "too_large"),
    (b"[" + b"{}," * MAX_ITEMS + b"{}]", "too_large"),
    ({}, "missing_field"),
    (FILL | {"agent": None}, "missing_field"),
    (FILL | {"agent": " "}, "missing_field"),
    (FILL | {"agent": {"id": 1}}, "malformed"),
    (FILL | {"agent": "x" * 257}, "too_large"),
    (FILL | {"price": float("nan")}, "bad_number"),
    (FILL | {"price": 1e308}, "bad_number"),
    (FILL | {"price": True}, "bad_number"),
    (FILL | {"bid": "high"}, "bad_number"),
    (FILL | {"quantity": 0}, "bad_size"),
    (FILL | {"quantity": -1}, "bad_size"),
    (FILL | {"side": "hold"}, "bad_side"),
    (FILL | {"side": 1}, "bad_side"),
    (FILL | {"aggressor": "perhaps"}, "bad_flag"),
    *((FILL | {"time": t}, "bad_time") for t in (0, -T, 10**30, 20250314, "9999-12-31T00:00:00Z", "2025-02-30 10:00")),
]


@pytest.mark.parametrize(("message", "reason"), BROKEN, ids=range(len(BROKEN)))
def test_a_broken_message_is_set_aside_alone(message, reason):
    batch = decode([FILL, message, FILL])
    assert columns(batch, "message", "time", "price") == [(0, T, 10.5), (2, T, 10.5)]
    assert batch.rejected.select("where", "reason").rows() == [("message 1", reason)]
    if isinstance(message, dict):
        assert batch.rejected["input"][0] == json.dumps(message)


def test_a_message_over_the_size_limit_is_rejected_and_quoted_in_part():
    batch = decode([FILL | {"note": "x" * MAX_RECORD_BYTES}, FILL])
    assert (reasons(batch), len(batch.events), len(batch.rejected["input"][0])) == (["too_large"], 1, 65_536)


def test_the_outcome_does_not_depend_on_the_batch():
    rng = random.Random(0)
    spellings = [FILL | {"time": t} for t in (T // 10**9, T // 10**3, "2025-03-14 09:30:00", "14.03.2025 09:30")]
    messages = [*(m for m, _ in BROKEN), *spellings, [FILL, FILL], None, FILL | {"Side": "S", "bid": "N/A"}]
    rng.shuffle(messages)
    whole, single = decode(messages), joined([decode([message]) for message in messages])
    assert whole.events.drop("message").equals(single.events.select(whole.events.drop("message").columns))
    assert whole.rejected.drop("where").equals(single.rejected.drop("where"))
    assert set(whole.events["time"]) == {T}


def test_arrays_tombstones_and_odd_values():
    odd = {"TIME": T + 1, "agent": 1234567890123456789012, "side": " Sell", "quantity": "2", "price": -0.5, "ask": None}
    batch = decode([None, [FILL, FILL | {"price": 0}, {}], odd, []])
    assert columns(batch, "message", "time", "agent", "side", "price", "ask") == [
        (1, T, "a", 1, 10.5, None),
        (1, T, "a", 1, 0, None),
        (2, T + 1, "1234567890123456789012", -1, -0.5, None),
    ]
    assert (batch.skipped, batch.rejected["where"].to_list(), batch.rows) == ({"tombstone": 1}, ["message 1"], 5)
    assert "bid" not in batch.events.columns
    assert decode([]).rows == 0


@pytest.mark.parametrize("settings", [{}, {"format": "fix"}, {"format": "avro"}, {"format": "hyperliquid"}])
def test_what_is_encoded_is_read_back_exactly_under_any_format(settings):
    rng = random.Random(0)
    fills = [FILL | {"time": T + i, "agent": f'é"{i}\\\n{{', "price": rng.gauss(0, 1) ** 9} for i in range(200)]
    fills += [FILL | {"aggressor": False, "order_id": "007", "modified": True, "bid": 1 / 3, "side": "sell"}]
    for kind, messages in {"fills": fills, "books": [BOOK], "quotes": [{"time": T, "bid": 0.1}]}.items():
        events = decode(messages, kind).events
        again = decode(encode(events, kind).cast(pl.Binary).to_list(), kind, books={"cumulative": True}, **settings)
        assert len(events) == len(messages)
        assert again.events.equals(events)


def test_a_mapping_reaches_into_nested_messages():
    mapping = {
        "rows": "data",
        "columns": {
            **{"time": "T", "trade_id": "t", "instrument": "topic", "agent": ["who.firm", "who.desks[1]"]},
            **{"side": "s", "quantity": "fill[0]", "price": "fill.px"},
        },
        "buy": [1],
        "sell": [2],
        "keep": {"type": "trade"},
    }
    row = {"t": 7, "T": T // 10**6, "who": {"firm": "F", "desks": [1, 2]}, "s": 2, "fill": [3], "fill.px": 4}
    ours = encode(decode([FILL]).events, "fills")[0].encode()
    messages = [{"topic": "X", "data": [row | {"type": "Trade"}, row | {"type": "quote"}]}, {"ping": 1}, ours, b"{"]
    batch = decode(messages, fills=mapping)
    assert columns(batch, "message", "time", "trade_id", "instrument", "agent", "side", "quantity", "price") == [
        (0, T, "7", "X", "F/2", -1, 3, 4),
        (2, T, None, "", "a", 1, 2, 10.5),
    ]
    assert (batch.skipped, batch.rejected["where"].to_list()) == ({"filtered": 1, "empty": 1}, ["message 3"])


def test_arrays_can_be_mapped_by_position():
    mapping = {"columns": {"time": 0, "agent": 1, "side": 2, "quantity": 3, "price": 4}}
    batch = decode([list(FILL.values()), b"[1,", [T]], fills=mapping)
    assert (columns(batch, "agent", "price"), reasons(batch)) == ([("a", 10.5)], ["malformed", "missing_field"])


@pytest.mark.parametrize(
    ("message", "pattern"),
    [
        ({"bid": [["10", "1"], ["9", "2"]], "ask": [["11", "3"]]}, ("{}[{{level}}][0]", "{}[{{level}}][1]")),
        (
            {"bid": [{"p": 10, "q": 1}, {"p": 9, "q": 2}], "ask": [{"p": 11, "q": 3}]},
            ("{}[{{level}}].p", "{}[{{level}}].q"),
        ),
        (
            {"bid1": 10, "bidq1": 1, "bid2": 9, "bidq2": 2, "ask1": 11, "askq1": 3, "ask2": None, "askq2": None},
            ("{}{{level}}", "{}q{{level}}"),
        ),
    ],
)
def test_book_layouts(message, pattern):
    named = {
        f"{s}_{part}": p.format(s) for s in ("bid", "ask") for part, p in zip(("prices", "sizes"), pattern, strict=True)
    }
    batch = decode([message | {"time": T}], "books", books={"columns": named})
    assert batch.events.equals(decode([BOOK], "books").events)
    assert columns(batch, "bid_prices", "ask_sizes") == [([10, 9], [3])]


def test_broken_books():
    faults = [{"bid_sizes": [1]}, {"bid_prices": [9, 10]}, {"ask_sizes": [-1]}, {"ask_prices": ["x"]}, {"ask_sizes": 3}]
    batch = decode([*(BOOK | fault for fault in faults), BOOK | {"ask_prices": [], "ask_sizes": []}], "books")
    assert reasons(batch) == ["bad_book", "bad_book", "bad_size", "bad_number", "missing_field"]
    assert columns(batch, "bid_sizes", "ask_sizes") == [([1, 2], [])]
