"""Whatever happens to a message or a file, every format answers with events, rejections or one clear line."""

import contextlib
import gzip
import io
import json
import random
from itertools import pairwise

import pytest

from monitor.errors import MonitorError
from monitor.formats.sorting import joined
from tests.formats.support import FILL, decode, frame, read, written
from tests.formats.test_files import CLEAN, zipped
from tests.formats.test_messages import BOOK
from tests.formats.vendors.test_vendors import L2, NODE, TRADE, report

TICKER = {"type": "book_ticker", "symbol": "X", "timestamp": "2025-03-14T09:30:00Z", "localTimestamp": 1, "bidPrice": 2}
ODD = [None, "", " ", "x", "\\", "\ud800", -1, 0, 1e400, 2**64, "1.5e", "٣", True, [], [[]], [None], {}, {"px": {}}]
SAMPLES = {
    ("table", "fills"): [FILL | {"date": "2025-03-14", "order_quantity": 3, "modified": "no", "bid_size": 1}],
    ("table", "books"): [BOOK],
    ("hyperliquid", "fills"): [{"events": [["0xa", NODE]] * 2}, ["0xa", NODE], {"channel": "trades", "data": [TRADE]}],
    ("hyperliquid", "books"): [L2],
    ("hyperliquid", "quotes"): [L2],
    ("tardis", "quotes"): [TICKER, TICKER | {"asks": [{"price": 3, "amount": 1}]}],
    ("fix", "fills"): [report(), report("|")],
}


def with_odd_value(rng, thing):
    if not isinstance(thing, dict | list) or not thing or rng.random() < 0.1:
        return rng.choice(ODD)
    thing = thing.copy()
    key = rng.choice(list(thing) if isinstance(thing, dict) else range(len(thing)))
    thing[key] = with_odd_value(rng, thing[key])
    return thing


def with_odd_bytes(rng, data):
    at = rng.randrange(len(data))
    return (
        data[:at]
        + rng.choice([b"", b'"', b",", b"\x01", b"\x02", b"\xff", b"9" * 12, b"["])
        + data[at + rng.choice([0, 1, 9]) :]
    )


@pytest.mark.parametrize(("name", "kind"), SAMPLES)
def test_damaged_messages_are_judged_alike_in_any_batch(name, kind):
    rng, messages = random.Random(2), []
    for sample in rng.choices(SAMPLES[name, kind], k=400):
        if isinstance(sample, bytes) or rng.random() < 0.4:
            messages.append(with_odd_bytes(rng, sample if isinstance(sample, bytes) else json.dumps(sample).encode()))
        else:
            messages.append(json.dumps(with_odd_value(rng, sample)).encode())
    cuts = [0, 0, *range(1, 30), *sorted(rng.sample(range(30, 400), 15)), 400]
    parts = joined([decode(messages[a:b], kind, format=name) for a, b in pairwise(cuts)])
    whole = decode(messages, kind, format=name)
    assert min(len(whole.events), len(whole.rejected)) > 10
    assert whole.events.drop("message").equals(parts.events.select(whole.events.drop("message").columns))
    assert (whole.rejected["input"].to_list(), whole.skipped) == (parts.rejected["input"].to_list(), parts.skipped)


def test_damaged_files(tmp_path):
    rng, outcomes = random.Random(2), 0
    frame([FILL] * 3).write_parquet(parquet := io.BytesIO())
    clean = CLEAN.encode()
    samples = [clean, gzip.compress(clean), zipped(clean), parquet.getvalue(), (json.dumps(FILL) + "\n").encode() * 2]
    for sample in samples * 25:
        with contextlib.suppress(MonitorError):
            batch = read(written(tmp_path / "a", with_odd_bytes(rng, sample)))
            outcomes += 1
            assert not batch.events.select(*FILL).null_count().sum_horizontal().item()
    assert outcomes > 20
