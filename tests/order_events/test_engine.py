import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor
from monitor.engine import Engine
from monitor.errors import MonitorError
from monitor.events import side_as_word
from monitor.evidence import Scores
from monitor.formats import read_files
from monitor.settings.config import Config
from offline.history import read_history
from tests.order_events.support import disorderly_events, events_of
from tests.streams import in_batches
from tests.test_engine import restored, run


@pytest.fixture(scope="module")
def model(model_folder):
    return monitor.load(model_folder)


def test_messages_make_no_order_and_change_no_window(model, market):
    fills = next(read_files([market / "orders.parquet"], "fills", Config())).events[:20_000]
    rejects = fills.drop("trade_id").with_columns(pl.col("time") + 1, order_event=pl.lit("reject"))
    both = pl.concat([fills, rejects], how="diagonal").sort("time", maintain_order=True)
    both = both.cast({"order_event": events_of((0, "new", "", 1))["order_event"].dtype})
    (windows, _, counts), (alone, _, plain) = (run(Engine(model, Config()), [each]) for each in (both, fills))
    assert_frame_equal(windows.drop("drift", "watched"), alone.drop("drift", "watched"), abs_tol=1e-4)
    assert (counts["orders"], counts["used"] + counts["passive"]) == (plain["orders"], len(both))


def test_an_agent_with_only_messages_is_known_and_saved(model):
    engine = Engine(model, Config())
    engine.process(events_of((0, "reject", None, None, {"side": None, "price": None})))
    engine.drop_idle()
    assert restored(model, engine.snapshot()).agents()["agent", "orders"].rows() == [("a", 0)]


def test_a_warm_start_skips_the_messages_that_it_has_read(model):
    events = events_of(
        (0, "new", "A", 5), (1, "cancel", "A", None, {"price": None}), (1, "new", "B", 5), (2, "new", "C", 5)
    )
    run(earlier := Engine(model, Config()), [events[:3]])
    counts = run(Engine(model, Config(), warm=earlier), [events])[2]
    assert (counts["already_replayed"], counts["messages"]) == (3, 1)


def test_training_sees_the_messages_that_evidence_sees(model, tmp_path):
    seen = []

    class Spy:
        name = "spy"

        def __init__(self, context):
            pass

        def observe(self, activity):
            seen.append(activity.messages)
            return Scores(activity.messages, np.zeros(len(activity.messages)), None)

    events = disorderly_events(0)
    run(Engine(model, Config(), evidence=[Spy]), in_batches(events, np.random.default_rng(0)))
    live = pl.from_numpy(np.concatenate(seen)).sort("slot", maintain_order=True)
    history = read_history([events.with_columns(side=pl.lit("buy"))], Config())
    assert len(live) > 2000
    assert_frame_equal(pl.from_numpy(history.messages).drop("sequence"), live.drop("sequence"))


def test_messages_need_no_column_of_the_model_and_give_fills_their_size_and_flag(model):
    pairs = [row for n in range(50) for row in ((n, "amend" if n % 5 else "new", str(n), 4), (n, "fill", str(n), 1))]
    events = events_of(*pairs).with_columns(side_as_word())
    messages, fills = events.gather_every(2), events.gather_every(2, 1).drop("order_event")
    fills = fills.with_columns(aggressor=True, bid=1, ask=2, bid_size=1, ask_size=1)
    assert {"order_quantity", "modified"} <= set(model.behavior.encoder.columns)
    assert model.replay(messages).summary["used"] == 50
    with pytest.raises(MonitorError, match="trained with order_quantity, modified"):
        model.replay(fills)
    marked = fills.with_columns(order_event=pl.lit("fill"))
    (stream := model.stream()).update(marked)
    for ending in (stream.flush, lambda: model.replay(marked)):
        with pytest.raises(MonitorError, match=r"trained with order_quantity, modified.*give the orders' messages"):
            ending()
    (stream := model.stream()).update(messages)
    assert stream.flush().summary["used"] == 50
    stream.update(fills)
    for results in (model.replay([messages, fills]), stream.flush()):
        assert results.windows["order_size", "fill_rate", "modification"].row(0) == pytest.approx((4, 0.25, 0.8))
