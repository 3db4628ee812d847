import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import torch

from monitor.behavior import EMBEDDING_SIZE, pooled
from monitor.behavior.encoders import Encoder, Inputs
from monitor.behavior.features import FEATURES
from monitor.behavior.networks import Lstm, Pooled
from monitor.errors import MonitorError
from monitor.events import DAY, SECOND
from offline.evaluation.failure_rate import failure_rates
from offline.training.devices import choose_device
from offline.training.encoder import train_encoder
from offline.training.learner import PATIENCE, Learner
from offline.training.selection import split_days
from tests.offline.training.support import START, fills, history_of, training


def train(history, checkpoints=None, **settings):
    config = training(**settings)
    return train_encoder(history, split_days(history, config.training), config, checkpoints)


def embed(encoder, history):
    return encoder.embed(history.orders, history.window_starts(50), 50)


def failure(encoder, history):
    starts = history.window_starts(50)
    times = history.orders["time"][starts]
    return failure_rates(embed(encoder, history), history.agent_of(starts), times, DAY).mean_over_agents


def quoted(table, seed=0):
    rng, price = np.random.default_rng(seed), pl.col("price")
    half_spread, buys = rng.choice([0.005, 0.01], len(table)), pl.col("side") == "buy"
    return table.with_columns(
        bid=price - pl.when(buys).then(2 * half_spread).otherwise(0),
        ask=price + pl.when(buys).then(0).otherwise(2 * half_spread),
        bid_size=rng.lognormal(5, 0.5, len(table)),
        ask_size=rng.lognormal(5, 0.5, len(table)),
        modified=rng.random(len(table)) < 0.3,
    )


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return history_of(fills(), tmp_path_factory.mktemp("history"))


@pytest.fixture(scope="module")
def trained(history):
    return train(history)


def test_it_tells_apart_agents_on_new_days_and_agents_that_it_never_saw(trained, tmp_path):
    encoder, record = trained
    assert failure(encoder, history_of(fills(agents=5, seed=1), tmp_path)) < 0.1
    assert record["curve"][-1]["train_loss"] < record["curve"][0]["train_loss"]
    assert (record["horizon"], record["horizon_picked"], len(record["agents"])) == ("2h", True, 4)


def test_the_lstm_is_the_papers_and_learns(tmp_path):
    history = history_of(quoted(fills()), tmp_path)
    encoder, _ = train(history, encoder="lstm", steps=40)
    assert encoder.inputs.names == ["gap", "size", "side", "modified", "bid_path", "ask_path", "bid_size", "ask_size"]
    shapes = {name: weights.shape for name, weights in encoder.weights.items() if "weight_ih" in name}
    assert shapes == {"first.weight_ih_l0": (4 * 100, 8), "second.weight_ih_l0": (4 * 40, 100)}
    assert failure(encoder, history) < 0.15


@pytest.mark.parametrize("kind", [Pooled, Lstm])
def test_serving_equals_the_trained_network_in_any_batch(history, kind):
    torch.manual_seed(0)
    inputs = Inputs(list(FEATURES), *np.full((2, len(FEATURES)), 5, np.float32))
    starts, network = history.window_starts(50, 20), kind(len(FEATURES))
    windows = torch.from_numpy(inputs.read(history.orders, starts, 50))
    for buffer in network.buffers():
        buffer.uniform_(0.1, 1)
    encoder = Encoder(kind.__name__.lower(), inputs, network.eval().export())
    served = encoder.embed(history.orders, starts, 50)
    np.testing.assert_allclose(served, network(windows).detach(), atol=1e-5)
    np.testing.assert_allclose(served[7:8], encoder.embed(history.orders, starts[7:8], 50), atol=1e-5)
    assert encoder.embed(history.orders, starts[:0], 50).shape == (0, EMBEDDING_SIZE)


def test_serving_the_pooled_encoder_needs_no_torch():
    check = "import sys, monitor.engine; assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_the_seed_decides_the_model(history, trained):
    np.testing.assert_array_equal(embed(train(history)[0], history), embed(trained[0], history))
    assert not np.allclose(embed(train(history, seed=1)[0], history), embed(trained[0], history), atol=0.01)


def test_validation_days_are_not_learned_from(history, tmp_path):
    day = split_days(history, training().training).validation[0]
    altered = fills().with_columns(pl.col("quantity") * pl.when(pl.col("time") // DAY == day).then(7).otherwise(1))
    # The last order of the day stays, as it is the one before the next day's first window.
    last = pl.col("time") == pl.col("time").max().over("agent", pl.col("time") // DAY)
    altered = altered.with_columns(quantity=pl.when(last).then(fills()["quantity"]).otherwise("quantity"))
    first, second = (train(h, steps=20)[0] for h in (history, history_of(altered, tmp_path)))
    np.testing.assert_array_equal(embed(first, history), embed(second, history))


def test_an_interrupted_run_resumes_to_the_same_model(history, trained, tmp_path, monkeypatch):
    def interrupt(learner, steps, whole=Learner.train_round):
        if learner.step:
            raise KeyboardInterrupt
        whole(learner, steps)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "train_round", interrupt)
        train(history, tmp_path)
    encoder, record = train(history, tmp_path)
    assert (record["resumed_from"], record["curve"]) == (50, trained[1]["curve"])
    np.testing.assert_array_equal(embed(encoder, history), embed(trained[0], history))


def test_a_checkpoint_of_another_run_or_a_damaged_one_is_not_resumed(history, tmp_path):
    def resumed(history, **settings):
        return train(history, tmp_path, steps=5, **settings)[1]["resumed_from"]

    assert [resumed(history), resumed(history), resumed(history, seed=1)] == [0, 5, 0]
    other = history_of(fills(seed=1), tmp_path)
    assert resumed(other, seed=1) == 0
    checkpoint = tmp_path / "checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    assert resumed(other, seed=1) == 0


@pytest.mark.parametrize(("early_stopping", "steps", "best"), [(True, 50 * (2 + PATIENCE), 100), (False, 550, 550)])
def test_early_stopping_keeps_the_best_round(history, monkeypatch, early_stopping, steps, best):
    exported = {}

    def validate(learner):
        exported[learner.step + 50] = learner.latest.export()
        return 1.0, {0: 0.1, 50: 0.105}.get(learner.step, 0.2)

    monkeypatch.setattr(Learner, "_validate", validate)
    encoder, record = train(history, steps=550, early_stopping=early_stopping)
    assert (record["steps"], record["best_step"]) == (steps, best)
    np.testing.assert_equal(encoder.weights, exported[best])


def test_an_epoch_is_a_triplet_a_window(history):
    record = train(history, steps=None, epochs=4)[1]
    assert (record["windows"], record["steps"]) == (96, 6)


@pytest.mark.parametrize(("factor", "message"), [(np.nan, "not a number"), (0, "collapsed")])
def test_a_broken_run_stops_with_the_cause(history, monkeypatch, factor, message):
    monkeypatch.setattr(pooled, "unit", lambda rows: rows * factor)
    with pytest.raises(MonitorError, match=f"at step 50: .*{message}"):
        train(history, steps=1000)


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (fills(agents=1), {}, "too little to train on"),
        (fills(days=1, daily=70), {}, "too little to train on"),
        (fills(), {"horizon": "1s"}, "give a longer --horizon"),
        (fills().with_columns(aggressor=False), {}, "no aggressive order"),
    ],
)
def test_data_that_cannot_teach_is_refused(tmp_path, table, settings, message):
    with pytest.raises(MonitorError, match=message):
        train(history_of(table, tmp_path), **settings)


def test_identical_orders_at_a_price_of_zero_give_finite_embeddings(tmp_path):
    times = pl.DataFrame({"time": START + np.arange(1000) * 60 * SECOND})
    table = times.join(pl.DataFrame({"agent": ["a", "b"]}), how="cross")
    table = table.with_columns(side=pl.lit("buy"), quantity=1.0, price=0.0)
    history = history_of(table, tmp_path)
    assert np.isfinite(embed(train(history, steps=20)[0], history)).all()


def test_quiet_agents_get_a_longer_horizon_and_train_without_validation(tmp_path):
    _, record = train(history_of(fills(days=6, daily=40), tmp_path), steps=10)
    assert (record["horizon"], record["curve"][-1]["validation_failure"]) == ("3d", None)


@pytest.mark.parametrize("encoder", ["pooled", "lstm"])
def test_input_sets_decide_the_columns_needed(tmp_path, encoder):
    history = history_of(quoted(fills()), tmp_path)
    columns = [train(history, steps=1, encoder=encoder, inputs=name)[0].columns for name in ("basic", "basic+m")]
    assert columns == [["bid", "ask"], ["modified", "bid", "ask"]]
    assert train(history, steps=1, encoder=encoder)[0].columns == ["modified", "bid", "ask", "bid_size", "ask_size"]


def test_a_market_with_doubled_spreads_and_queues_moves_embeddings_little(tmp_path):
    table = quoted(fills())
    history = history_of(table, tmp_path)
    encoder, _ = train(history, steps=200)
    price = pl.col("price")
    shocked = table.with_columns(pl.col("bid", "ask") * 2 - price, pl.col("bid_size", "ask_size") * 2)
    before, after = embed(encoder, history), embed(encoder, history_of(shocked, tmp_path))
    assert np.median(np.square(after - before).sum(1)) < np.median(np.square(np.diff(before, axis=0)).sum(1)) / 2


def test_asking_for_an_absent_gpu_is_refused(history, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(MonitorError, match="no GPU"):
        train(history, device="cuda")


def test_a_card_for_which_torch_has_no_kernel_is_left_alone(monkeypatch, caplog):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert choose_device("auto") == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(MonitorError, match=r"cannot use this GPU .*no kernel image"):
        choose_device("cuda")
