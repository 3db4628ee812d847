import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monitor.engine import Engine
from monitor.evidence import Scores
from monitor.formats import read_files
from monitor.model import Model
from monitor.settings.config import Config
from offline.history import read_history
from tests.order_events.support import disorderly_events, events_of
from tests.streams import in_batches
from tests.test_engine import restored, run


@pytest.fixture(scope="module")
def model(model_folder):
    return Model.load(model_folder)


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
