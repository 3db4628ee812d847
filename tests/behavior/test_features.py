import math
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from monitor.behavior.columnar import CHUNK_ORDERS
from monitor.behavior.features import FEATURES, features
from monitor.behavior.orders import ORDER
from monitor.events import SECOND
from tests.offline.training.support import START, history_of

LENGTH = 12
NAN = math.nan


def random_orders(seed, count=80):
    rng, orders = np.random.default_rng(seed), np.zeros(count, ORDER)
    orders["time"] = START + rng.choice([0, 10**6, 7 * 10**8, 3 * 10**9, 10**14], count).cumsum()
    orders["instrument"] = rng.integers(2**63, size=4)[rng.integers(4, size=count)]
    orders["quantity"] = rng.choice([100, 8400, 0.084, 1.941971, 5e7], count)
    orders["price"] = rng.choice([-2.5, 0, 0.38, 0.39, 46.25], count)
    orders["bid"] = orders["price"] - rng.choice([0, 0.01, NAN], count)
    orders["ask"] = orders["price"] + rng.choice([0.01, 0.02], count)
    orders["bid_size"], orders["ask_size"] = rng.choice([100, 250, NAN], (2, count))
    orders["order_quantity"] = orders["quantity"] * rng.choice([1, 2, NAN], count)
    orders["modified"], orders["fills"] = rng.choice([0, 1, NAN], count), rng.integers(1, 4, count)
    orders["side"], orders["passive_side"] = rng.choice([-1, 1], (2, count))
    orders["passive"], orders["passive_age"] = rng.integers(3, size=count), rng.choice([0, 0.7, 0.05], count)
    orders["passive_instrument"] = rng.choice([*orders["instrument"][:4], 1], count).astype(np.uint64)
    orders["passive_instrument"][::2] = orders["instrument"][::2]
    orders["follows"][1:] = rng.random(count - 1) < 0.8
    return orders


def gap(order, earlier):
    return min((order["time"] - earlier["time"]) / 1e6, 8 * 3600e3)


def change(value, before):
    return (value - before) / min(value, before)


def move(price, before):
    return 0.0 if price == before else 1e4 * (price - before) / ((abs(price) + abs(before)) / 2)


def path(price, window):
    return move(price, np.mean([order["price"] for order in window])) / 1000


def plain_flow(window, i, previous):
    order, size = window[i], window[i]["quantity"]
    pause = gap(order, previous[i])
    digits = int("".join(map(str, Decimal(str(size)).normalize().as_tuple().digits)))
    gap_change = change(pause + 1, gap(window[i - 1], previous[i - 1]) + 1) if i else NAN
    return {
        "gap": pause,
        "long_gap": pause / 1000,
        "short_gap": 2 * min(pause, 100),
        "same_instant": pause == 0,
        "gap_change": gap_change,
        "gap_irregularity": 300 * abs(gap_change),
        "in_second": order["time"] % SECOND / 5e6,
        "in_minute": order["time"] % (60 * SECOND) / 5e8,
        "off_second": min(pause % 1000, -pause % 1000) / 2 if pause > 500 else NAN,
        "size": size * 1e9,
        "notional": size * abs(order["price"]) * 1e9,
        "size_digits": digits,
        "lot": size * 1e9 / digits,
        "size_change": change(size, previous[i]["quantity"]),
        "size_irregularity": 300 * abs(change(size, previous[i]["quantity"])),
        "same_size": size == previous[i]["quantity"],
        "size_repeats": sum(other["quantity"] == size for other in window),
        "side": order["side"],
        "same_side": order["side"] == previous[i]["side"],
        "move": order["side"] * move(order["price"], previous[i]["price"]),
        "move_size": abs(move(order["price"], previous[i]["price"])),
        "price_path": path(order["price"], window),
        "fills": order["fills"],
        "several_fills": order["fills"] > 1,
        "unfilled": 100 * (order["order_quantity"] / size - 1),
        "modified": order["modified"],
    }


def plain_instrument(window, i, previous):
    order = window[i]
    there = [j for j, other in enumerate(window) if other["instrument"] == order["instrument"]]
    values = {
        "same_instrument": order["instrument"] == previous[i]["instrument"],
        "new_instrument": there[0] == i,
        "instrument_orders": len(there),
        "instrument_net": order["side"] * np.mean([window[j]["side"] for j in there]),
    }
    if there[0] == i:
        return values
    j = there[there.index(i) - 1]
    return values | {
        "return_lag": i - j,
        "return_gap": gap(order, window[j]),
        "return_side": order["side"] * window[j]["side"],
        "return_same_size": order["quantity"] == window[j]["quantity"],
        "return_size_change": change(order["quantity"], window[j]["quantity"]),
        "return_same_price": order["price"] == window[j]["price"],
        "return_move": order["side"] * move(order["price"], window[j]["price"]),
        "return_jump": abs(move(order["price"], window[j]["price"])),
    }


def plain_passive(window, i, previous):
    order = window[i]
    values = {"passive_fills": order["passive"], "any_passive": order["passive"] > 0}
    if not order["passive"]:
        return values
    age = round(order["passive_age"] * 1000)
    here, there = (other["instrument"] % 2**32 == order["passive_instrument"] for other in (order, previous[i]))
    return values | {
        "passive_age": age,
        "passive_short_age": 2 * min(age, 200),
        "passive_instant": age in (0, gap(order, previous[i])),
        "passive_side": order["side"] * order["passive_side"],
        "passive_same_instrument": here,
        "passive_previous_instrument": there,
        "passive_known_instrument": any(other["instrument"] % 2**32 == order["passive_instrument"] for other in window),
        "self_cross": (age == 0 and here) or (age == gap(order, previous[i]) and there),
    }


def plain_book(window, i, previous):
    order, before = window[i], previous[i]
    own, other = ("ask", "bid") if order["side"] == 1 else ("bid", "ask")
    queue, opposite = order[f"{own}_size"], order[f"{other}_size"]
    mid_move = move(order["bid"] + order["ask"], before["bid"] + before["ask"])
    mid_move = mid_move if order["instrument"] == before["instrument"] else NAN
    return {
        "bid_path": path(order["bid"], window),
        "ask_path": path(order["ask"], window),
        "spread": 100 * move(order["ask"], order["bid"]),
        "slippage": order["side"] * move(order["price"], order[own]),
        "mid_move": order["side"] * mid_move,
        "same_mid": NAN if math.isnan(mid_move) else mid_move == 0,
        "bid_size": order["bid_size"] * 1e9,
        "ask_size": order["ask_size"] * 1e9,
        "queue": queue * 1e9,
        "opposite_queue": opposite * 1e9,
        "imbalance": (queue - opposite) / (queue + opposite),
        "share_of_queue": 1000 * order["quantity"] / queue,
        "takes_queue": NAN if math.isnan(queue) else order["quantity"] == queue,
    }


@pytest.mark.parametrize(
    ("seed", "length"), [*((seed, LENGTH) for seed in range(5)), (5, CHUNK_ORDERS), (6, 2 * CHUNK_ORDERS + 1)]
)
def test_features_equal_a_plain_loop(seed, length):
    orders = random_orders(seed, 68 + length)
    rows = [dict(zip(ORDER.names, row, strict=True)) for row in orders.tolist()]
    starts = np.arange(0, 68, length // 3)
    for start, found in zip(starts, features(orders, starts, length, FEATURES), strict=True):
        window = rows[start : start + length]
        previous = [rows[start - 1] if window[0]["follows"] else window[0], *window]
        for i in range(length):
            plain = dict.fromkeys(FEATURES, NAN)
            for part in (plain_flow, plain_instrument, plain_passive, plain_book):
                plain |= part(window, i, previous)
            expected = {name: math.copysign(math.log2(1 + abs(value)), value) for name, value in plain.items()}
            assert dict(zip(FEATURES, found[i].tolist(), strict=True)) == pytest.approx(expected, abs=0.01, nan_ok=True)


def test_standardising_equals_numpy():
    orders, starts, rng = random_orders(0), np.arange(0, 68, 4), np.random.default_rng(0)
    mean, deviation = rng.uniform(0.5, 2, (2, len(FEATURES))).astype(np.float32)
    values = features(orders, starts, LENGTH, FEATURES)
    expected = np.nan_to_num(((values - mean) / deviation).clip(-8, 8))
    assert np.isnan(values).any() and (abs(expected) == 8).any()
    np.testing.assert_allclose(features(orders, starts, LENGTH, FEATURES, (mean, deviation)), expected, rtol=1e-5)


@pytest.mark.parametrize("price", [0, -37.6, 1e-300, 1e308])
@pytest.mark.parametrize("size", [1, 1e-300, 1e308])
@pytest.mark.parametrize("book", [NAN, 0])
def test_fifty_identical_orders_are_finite(price, size, book):
    orders = np.zeros(50, ORDER)
    orders["side"], orders["fills"], orders["price"], orders["quantity"] = 1, 1, price, size
    for name in ("bid", "ask", "bid_size", "ask_size", "order_quantity", "modified"):
        orders[name] = book
    values = features(orders, np.array([0]), 50, FEATURES)
    assert not np.isinf(values).any()
    assert np.isfinite(values[..., [FEATURES.index(name) for name in ("gap", "size", "move", "price_path")]]).all()
    assert np.isfinite(
        features(orders, np.array([0]), 50, FEATURES, tuple(np.ones((2, len(FEATURES)), np.float32)))
    ).all()


def test_a_window_reads_nothing_beyond_the_order_before_it():
    orders, other = random_orders(1), random_orders(2)
    other[29 : 30 + LENGTH] = orders[29 : 30 + LENGTH]
    np.testing.assert_array_equal(*(features(rows, np.array([30]), LENGTH, FEATURES) for rows in (orders, other)))


def test_renaming_instruments_changes_nothing():
    orders, starts = random_orders(3), np.arange(60)
    renamed = orders.copy()
    renamed["instrument"] ^= 0x5A5A5A5A
    renamed["passive_instrument"] ^= 0x5A5A5A5A
    np.testing.assert_array_equal(*(features(rows, starts, LENGTH, FEATURES) for rows in (orders, renamed)))


def test_an_order_carries_the_latest_passive_fill_since_the_last_order(tmp_path):
    table = pl.DataFrame(
        {
            "time": START + SECOND * np.array([0, 1, 2, 5, 6]),
            "agent": "a",
            "instrument": ["X", "X", "Y", "Y", "Y"],
            "side": ["buy", "buy", "sell", "buy", "buy"],
            "quantity": 1.0,
            "price": 1.0,
            "aggressor": [True, False, False, True, True],
        }
    )
    orders = history_of(table, tmp_path).orders
    assert orders[["passive", "passive_age", "passive_side"]].tolist() == [(0, 0, 0), (2, 3, -1), (0, 0, 0)]
    assert orders["passive_instrument"].tolist() == [0, orders["instrument"][1] % 2**32, 0]
