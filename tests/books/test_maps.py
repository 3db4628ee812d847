import numpy as np
import polars as pl
import pytest
from minisom import MiniSom

from monitor.books.market import NEURONS, Market
from monitor.settings.books import BookSettings
from offline.evaluation.book_maps import evaluate_maps
from offline.training import book_sample
from offline.training.book_maps import describe, equal_volume_edges, train_maps
from tests.books.support import SMALL, plain_volumes, random_books, table


@pytest.fixture(scope="module")
def books():
    return random_books(0, 400)


@pytest.fixture(scope="module")
def maps(books):
    return train_maps(books, SMALL, 0)


def placed(maps, books):
    return Market(maps, SMALL).add_books(books)


def scaled(books, factor):
    return books.with_columns(pl.col("bid_sizes", "ask_sizes") * factor)


def as_minisom(book_map):
    som = MiniSom(SMALL.columns, SMALL.rows, 2 * SMALL.buckets, topology="hexagonal")
    som.get_weights()[:] = book_map.weights.reshape(som.get_weights().shape)
    return som


def test_edges_share_out_the_volume_equally():
    book = (0, "A", [99.0, 98.0, 97.0, 96.0], [1.0, 1.0, 1.0, 1.0], [101.0, 102.0, 110.0], [5.0, 2.0, 1.0])
    edges, relative = equal_volume_edges(table([book]), 4)
    assert relative
    np.testing.assert_allclose(edges, [[0.01, 0.02, 0.03], [0.01, 0.01, 0.02]])


@pytest.mark.parametrize(
    "kind",
    [
        {"levels": (5, 5)},
        {"levels": (1, 1000)},
        {"price": 60_000, "tick": 0.5, "size": 1e-4},
        {"price": 1e-6, "tick": 1e-10, "size": 1e12},
        {"price": 0},
        {"price": -30},
    ],
    ids=str,
)
def test_neurons_equal_a_plain_loop_with_minisom(kind):
    book_map = train_maps(random_books(1, 60, **kind), SMALL, 0)["A"]
    fresh, som = random_books(2, 30, **kind), as_minisom(book_map)
    events = placed({"A": book_map}, fresh).events
    assert events.schema == NEURONS
    assert events["neuron"].n_unique() > 3
    for book, event in zip(fresh.iter_rows(named=True), events.iter_rows(named=True), strict=True):
        volumes = plain_volumes(book, book_map)
        bids, asks = sum(book["bid_sizes"]), sum(book["ask_sizes"])
        assert divmod(event["neuron"], SMALL.rows) == som.winner(volumes)
        assert event["distance"] == pytest.approx(np.linalg.norm(volumes - book_map.weights[event["neuron"]]))
        assert (event["depth"], event["imbalance"]) == pytest.approx((bids + asks, (bids - asks) / (bids + asks)))


def test_the_order_of_deeper_levels_does_not_matter(books, maps):
    shuffled = books.with_columns(
        pl.concat_list(pl.col(name).list.head(1), pl.col(name).list.slice(1).list.reverse())
        for name in books.columns[2:]
    )
    np.testing.assert_allclose(placed(maps, shuffled).events["distance"], placed(maps, books).events["distance"])


def test_instruments_of_very_different_size_keep_to_their_own_maps(books):
    mixed = pl.concat([books, scaled(books, 2**30).with_columns(instrument=pl.lit("B"))]).sort("time")
    events = placed(train_maps(mixed, SMALL, 0), mixed).events
    small, large = (events.filter(instrument=name) for name in "AB")
    assert small["neuron"].equals(large["neuron"])
    np.testing.assert_allclose(large["distance"], small["distance"] * 2**30)


def test_books_that_get_no_neuron_are_counted_with_the_reason(maps):
    bids, asks, nothing = ([99.0], [1.0]), ([101.0], [1.0]), ([], [])
    odd = table(
        [
            (0, "A", *nothing, *nothing),
            (1, "A", *bids, *nothing),
            (2, "A", *nothing, *asks),
            (3, "A", *asks, *bids),
            (4, "B", *bids, *asks),
            (5, "A", [99.0, 98.0], [1.0], *asks),
            (6, "A", [99.0, 98.0], [1.0, float("nan")], *asks),
            (7, "A", *bids, *bids),
            (8, "A", [-1.0], [1.0], [1.0], [1.0]),
        ]
    )
    batch = placed(maps, odd)
    assert batch.skipped == {"empty": 1, "one_sided": 2, "crossed": 1, "no_map": 1, "malformed": 2}
    assert batch.events["time"].cast(pl.Int64).to_list() == [7, 8]
    assert evaluate_maps(maps, odd)["skipped"] == batch.skipped
    assert placed({}, odd[4:5]).skipped == {"no_map": 1}
    assert placed(maps, odd.clear()).events.schema == NEURONS


def test_a_book_far_from_every_neuron_is_unfamiliar(maps):
    fresh = random_books(5, 200)
    assert placed(maps, fresh).events["unfamiliar"].mean() < 0.03
    assert placed(maps, scaled(fresh, 20)).events["unfamiliar"].all()


def test_each_neuron_holds_its_hits_mean_and_samples(books, maps):
    book_map, neurons = maps["A"], placed(maps, books).events["neuron"].to_numpy()
    volumes = np.array([plain_volumes(book, book_map) for book in books.iter_rows(named=True)])
    assert book_map.hits.sum() == len(books)
    for neuron in np.unique(neurons):
        own, samples = volumes[neurons == neuron], book_map.samples_of(neuron)
        assert book_map.hits[neuron] == len(own)
        np.testing.assert_allclose(book_map.mean_books[neuron], own.mean(0))
        assert len(samples) == min(6, len(own))
        assert all(np.isclose(own, sample).all(1).any() for sample in samples)


def test_descriptions_give_depth_and_imbalance():
    assert describe(np.array([[4.0, 1, 1, 2], [5, 1, 1, 5], [5, 1, 1, 15]]), usual_depth=10) == [
        "thin and bid-heavy: 0.6 times the usual depth, 67% of it bids",
        "average and balanced: 1.0 times the usual depth, 50% of it bids",
        "deep and ask-heavy: 2.0 times the usual depth, 25% of it bids",
    ]


def test_neighbours_are_the_hexagons_that_touch(maps):
    book_map = maps["A"]
    assert np.flatnonzero(book_map.neighbours[5]).tolist() == [0, 1, 2, 4, 6, 9]
    distances = [np.linalg.norm(book_map.weights[5] - book_map.weights[other]) for other in (0, 1, 2, 4, 6, 9)]
    assert book_map.neighbour_distances[5] == pytest.approx(np.mean(distances))


def test_scores_equal_their_definitions(maps):
    fresh, som = random_books(6, 300), as_minisom(maps["A"])
    volumes = np.array([plain_volumes(book, maps["A"]) for book in fresh.iter_rows(named=True)])
    errors = ((volumes - som.quantization(volumes)) ** 2).sum(1)
    scores = evaluate_maps(maps, fresh.iter_slices(70))["instruments"]["A"]
    assert scores["books"] == 300
    assert scores["unexplained_variance"] == pytest.approx(errors.mean() / volumes.var(0).sum())
    assert 0 < scores["topographic_error"] == pytest.approx(som.topographic_error(volumes))


def test_training_repeats_from_its_seed_whatever_the_batches(books, maps):
    assert np.array_equal(train_maps(books.iter_slices(33), SMALL, 0)["A"].weights, maps["A"].weights)
    assert not np.array_equal(train_maps(books, SMALL, 1)["A"].weights, maps["A"].weights)


def test_only_the_busiest_instruments_with_enough_books_get_a_map():
    books = pl.concat([random_books(0, count, name) for name, count in {"A": 19, "B": 20, "C": 30}.items()])
    assert list(train_maps(books, SMALL, 0)) == ["C", "B"]
    assert list(train_maps(books, SMALL.model_copy(update={"max_maps": 1}), 0)) == ["C"]
    assert train_maps(iter(()), SMALL, 0) == {}


def test_too_many_books_are_sampled_evenly_and_spare_small_instruments(monkeypatch):
    monkeypatch.setattr(book_sample, "MAX_LEVELS", 2000)
    books = pl.concat([random_books(0, 30, "B", (5, 5)), random_books(0, 1000, "A", (5, 5))])
    sample = book_sample.training_books(books.iter_slices(50), SMALL, np.random.default_rng(0))
    assert (len(sample["A"]), len(sample["B"])) == (170, 30)
    assert sample["A"]["time"].is_sorted()
    assert sample["A"]["time"].mean() == pytest.approx(500, abs=70)


def test_one_mistyped_size_does_not_spoil_a_map(books, maps):
    spoiled = train_maps(pl.concat([books, scaled(books[:1], 1e9)]), SMALL, 0)
    np.testing.assert_allclose(spoiled["A"].weights, maps["A"].weights)


def test_books_that_never_vary_give_finite_results(books):
    same = books[[0] * 30]
    maps = train_maps(same, SMALL, 0)
    assert np.isfinite(maps["A"].weights).all()
    scores = evaluate_maps(maps, same)["instruments"]["A"]
    assert (scores["unexplained_variance"], scores["unfamiliar_share"]) == (None, 0)


def test_the_default_beats_the_published_recipe_on_coinbase(real_data):
    train, test = (
        pl.read_parquet(real_data / f"coinbase/books-{part}.parquet").cast({"time": pl.Int64})
        for part in ("train", "test")
    )
    default, published = (
        evaluate_maps(train_maps(train, BookSettings(recipe=recipe), 0), test)["instruments"]["BTC-USD"]
        for recipe in ("default", "published")
    )
    assert default["unexplained_variance"] <= 0.31 < published["unexplained_variance"]
    assert default["topographic_error"] <= 0.10 < published["topographic_error"]
