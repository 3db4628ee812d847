from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monitor.books.market import Market
from monitor.events import QUOTES, SECOND, TOP_OF_BOOK
from monitor.settings.books import BookSettings
from offline.training.book_maps import train_maps
from tests.books.support import SMALL, random_books, table

MAX_AGE = 10 * SECOND
SETTINGS = BookSettings(max_age="10s")


@pytest.fixture(scope="module")
def maps():
    return train_maps(random_books(0, 100), SMALL, 0)


def quotes_at(times, bids, instruments="A"):
    columns = {"time": times, "instrument": instruments, "bid": bids, "ask": 200.0, "bid_size": 1.0, "ask_size": 2.0}
    return pl.DataFrame(columns).cast(QUOTES)


def fills_at(times, instruments="A"):
    return pl.DataFrame({"time": times, "instrument": instruments})


def cut(frame, rng):
    borders = [0, *sorted(rng.integers(len(frame), size=rng.integers(1, 40)).tolist()), len(frame)]
    return [frame[start:end] for start, end in pairwise(borders)]


def last_before(fill, rows):
    recent = [r for r in rows if r["instrument"] == fill["instrument"] and 0 < fill["time"] - r["time"] <= MAX_AGE]
    return max(reversed(recent), key=lambda row: row["time"], default=None)


@pytest.mark.parametrize("seed", range(8))
def test_the_join_equals_a_plain_loop_whatever_the_batches_and_their_disorder(maps, seed):
    rng = np.random.default_rng(seed)

    def keys(count):
        return pl.Series(rng.integers(200, size=count) * SECOND), pl.Series(rng.choice(["A", "B", ""], count))

    times, instruments = keys(150)
    quotes = quotes_at(times, rng.random(150), instruments)
    times, instruments = keys(100)
    books = random_books(seed, 100).with_columns(time=times, instrument=instruments)
    fills = fills_at(*keys(200))
    neurons = iter(Market(maps, SETTINGS).add_books(books).events["neuron"])
    tops = [
        book
        | {"bid": book["bid_prices"][0], "ask": book["ask_prices"][0]}
        | {"bid_size": book["bid_sizes"][0], "ask_size": book["ask_sizes"][0]}
        | {"neuron": next(neurons) if book["instrument"] == "A" else None}
        for book in books.to_dicts()
    ]
    expected = [
        fill
        | {name: (last_before(fill, tops + quotes.to_dicts()) or {}).get(name) for name in TOP_OF_BOOK}
        | {"neuron": (last_before(fill, tops) or {}).get("neuron")}
        for fill in fills.to_dicts()
    ]
    market = Market(maps, SETTINGS)
    for part in cut(books, rng):
        market.add_books(part)
    for part in cut(quotes, rng):
        market.add_quotes(part)
    assert pl.concat(market.join(part) for part in cut(fills, rng)).to_dicts() == expected


def test_neurons_do_not_depend_on_the_batches(maps):
    books, market = random_books(3, 300), Market(maps, SETTINGS)
    in_parts = pl.concat(market.add_books(part).events for part in cut(books, np.random.default_rng(0)))
    assert_frame_equal(in_parts, market.add_books(books).events, check_exact=True)


def test_a_quote_is_joined_if_strictly_earlier_and_not_too_old():
    market = Market({}, SETTINGS)
    market.add_quotes(quotes_at([100], [1.0]))
    joined = market.join(fills_at([99, 100, 101, 100 + MAX_AGE, 101 + MAX_AGE]))
    assert joined["bid"].to_list() == [None, None, 1, 1, None]


def test_a_fills_own_quotes_win():
    market = Market({}, SETTINGS)
    market.add_quotes(quotes_at([0], [1.0]))
    joined = market.join(fills_at([1, 2]).with_columns(bid=pl.Series([7.0, None]), ask=8.0))
    assert joined.select(TOP_OF_BOOK).rows() == [(7, 8, 1, 2), (1, 8, 1, 2)]


def test_a_crossed_book_leaves_the_last_good_one_in_force(maps):
    market = Market(maps, SETTINGS)
    books = table([(0, "A", [99.0], [1.0], [101.0], [2.0]), (1, "A", [102.0], [1.0], [101.0], [1.0])])
    neuron = market.add_books(books).events["neuron"].item()
    assert market.join(fills_at([2])).select(*TOP_OF_BOOK, "neuron").row(0) == (99, 101, 1, 2, neuron)


@pytest.mark.parametrize("absurd", [-(2**63), 0, 2**63 - 1])
def test_forgetting_bounds_memory_and_an_absurd_time_changes_nothing_else(absurd):
    rng, start = np.random.default_rng(0), 1_700_000_000 * SECOND
    times = start + np.arange(20_000) * SECOND // 10
    quotes = quotes_at(times, rng.random(len(times)), rng.choice(["A", "B", "C"], len(times), p=[0.9, 0.09, 0.01]))
    fills = fills_at(times, rng.choice(["A", "B", "C"], len(times)))
    whole, market = Market({}, SETTINGS), Market({}, SETTINGS)
    whole.add_quotes(quotes)
    market.add_quotes(quotes_at([absurd] * 3, [-1.0] * 3, ["A", "B", "C"]))
    market.forget(absurd)
    joined = []
    for quoted, filled in zip(quotes.iter_slices(200), fills.iter_slices(200), strict=True):
        market.add_quotes(quoted)
        market.forget(filled["time"][0])
        joined.append(market.join(filled))
        assert len(market) < 2000
    assert_frame_equal(pl.concat(joined), whole.join(fills))
