"""With whom, and in what: an alert's tables and gatherings, against a plain group-by of the fills."""

import json

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from polars.testing import assert_frame_equal

from monitor.alerts.breakdown import ANCHORED, Breakdown, gathering, table
from monitor.alerts.periods import PERIOD
from monitor.alerts.recent import FILLS, KEPT
from monitor.engine import Engine
from monitor.settings.config import Config
from offline.simulator import simulate, time_of
from tests.alerts.raw import assert_true_of_the_fills
from tests.kafka.rig import read_events
from tests.streams import in_batches

LATER, ROW = pl.col("time") >= time_of(1.5), pl.int_range(pl.len())
AGENT = "A04"


@pytest.fixture(scope="module")
def fills(tmp_path_factory):
    """One agent, whose aggressive orders grow thirtyfold."""
    folder = tmp_path_factory.mktemp("dealings")
    simulate(folder, agents=6, days=2, seed=7, changes=[], routines=[], levels=1)
    times = pl.when(LATER & pl.col("aggressor")).then(30).otherwise(1)
    return read_events(folder / "orders.parquet").filter(agent=AGENT).with_columns(pl.col("^.*quantity$") * times)


def put(fills, when=LATER, **names):
    return fills.with_columns(pl.when(when).then(pl.lit(v, pl.String)).otherwise(c).alias(c) for c, v in names.items())


def alerts_of(model, fills):
    engine = Engine(model, Config())
    alerts = pl.concat([engine.process(fills).alerts, engine.flush().alerts])
    assert_true_of_the_fills(alerts, fills)
    return alerts


@pytest.mark.parametrize(
    ("names", "told", "words"),
    [
        ({}, [], "compared with"),
        ({"counterparty": "X03"}, [("counterparty", "X03")], "aggressive flow has gathered on counterparty X03 ("),
        ({"counterparty": AGENT}, [("self", AGENT)], "has gathered on itself ("),
        ({"instrument": "SIM3"}, [("instrument", "SIM3")], "has gathered on instrument SIM3 ("),
        ({"counterparty": "B", "instrument": "C"}, [("counterparty", "B"), ("instrument", "C")], "%) and on instr"),
    ],
)
def test_a_gathering_is_told(model, fills, names, told, words):
    (alert,) = alerts_of(model, put(fills, **names)).to_dicts()
    assert [(each["on"], each["name"]) for each in alert["gathered"]] == told
    assert words in alert["summary"] and ("gathered" in alert["summary"]) == bool(told)
    assert all(None not in (row["before"], row["after"]) for row in alert["by_instrument"] + alert["by_counterparty"])


def test_what_was_always_so_or_was_not_named_before_is_no_gathering(model, fills):
    always, unnamed = put(fills, True, counterparty="B"), put(put(fills, counterparty="B"), ~LATER, counterparty=None)
    for each in always, unnamed, fills.drop("counterparty"):
        assert alerts_of(model, each)["gathered"].to_list() == [[]]


def test_a_move_from_one_instrument_to_another_is_no_gathering(model, fills):
    (summary,) = alerts_of(model, put(put(fills, True, instrument="B"), instrument="C"))["summary"]
    assert "has moved to other instruments" in summary and "gathered" not in summary


def test_a_share_of_only_some_fills_says_so(model, fills):
    patchy = put(put(fills, counterparty="B"), ROW % 7 == 0, counterparty=None)
    assert "fills that name one, was 0%" in alerts_of(model, patchy)["summary"].item()


def test_a_gathering_on_a_counterparty_ranks_a_small_change_higher(model, fills):
    small = fills.with_columns(pl.col("^.*quantity$") / pl.when(LATER & pl.col("aggressor")).then(6).otherwise(1))
    plain, gathered = (alerts_of(model, each)["priority"][0] for each in (small, put(small, counterparty="B")))
    assert gathered > 1.2 * plain


def test_a_period_with_more_fills_than_are_kept_has_no_figures(model, fills):
    split = put(fills, counterparty="B").select(pl.all().gather(pl.int_range(8 * pl.len()) // 8)).drop("trade_id")
    (alert,) = alerts_of(model, split).to_dicts()
    assert [(row["name"], row["before"]) for row in alert["by_counterparty"]] == [("B", None), (None, None)]
    assert alert["gathered"] == [] and alert["by_instrument"][0]["before"] > 0


@pytest.mark.parametrize("seed", range(3))
def test_batches_flushes_restarts_and_warm_starts_change_nothing(model, fills, seed):
    rng = np.random.default_rng(seed)
    fills = put(put(fills, counterparty="B"), pl.Series(rng.random(len(fills)) < 0.1), counterparty=None)
    engine, pieces, found = Engine(model, Config()), [], []
    for batch in in_batches(fills.with_row_index(), rng, 12):
        batch, following = batch.drop("index"), fills["time"].shift(-1)[batch["index"][-1]]
        found.append(engine.process(batch).alerts)
        if following != batch["time"][-1]:
            found.append(engine.flush().alerts)
        pieces = list(engine.snapshot()) if rng.random() < 0.3 else pieces + engine.changes()
        if rng.random() < 0.5:
            engine = Engine(model, Config())
            for piece in pieces:
                engine.restore(piece)
    assert_frame_equal(pl.concat(found), whole := alerts_of(model, fills))

    (earlier := Engine(model, Config())).process(fills.remove(LATER))
    assert_frame_equal(Engine(model, Config(), warm=earlier).process(fills.filter(LATER)).alerts, whole)


def test_state_is_bounded_however_many_counterparties_and_has_none_without_them(model, fills):
    def stored(fills):
        (engine := Engine(model, Config())).process(fills)
        (piece,) = map(safetensors.numpy.load, engine.snapshot())
        rows = sum(len(piece[f"recent:{name}/time"]) for name in FILLS.values())
        return rows, len(json.loads(piece["header"].tobytes())["counterparties"])

    taking = fills.filter("aggressor")
    rows, names = stored(taking.with_columns(counterparty=ROW.cast(pl.String)))
    assert rows == KEPT[FILLS["taking"]] <= names <= rows + ANCHORED < len(taking) / 2
    assert stored(fills.drop("counterparty")) == (0, 0)


@pytest.mark.parametrize("seed", range(20))
def test_an_anchor_gives_the_same_figures_or_none(seed):
    def names(hashes):
        return pl.Series(hashes).cast(pl.String)

    def breakdown(hashes):
        values = rng.lognormal(0, 2, len(hashes)).astype(np.float32)
        return Breakdown.of(hashes.astype(np.uint64), values, values.sum(dtype=float))

    rng, anchor = np.random.default_rng(seed), np.zeros(1, PERIOD)[0]
    kinds = 8 if seed % 2 else 60
    before = breakdown(rng.integers(1, kinds, 300))
    after = breakdown(np.append(rng.integers(1, kinds, 20), np.full(80, rng.integers(1, kinds))))
    before.store(anchor, "instrument")
    kept = Breakdown.load(anchor, "instrument")
    for row, exact in zip(table(names, kept, after), table(names, before, after), strict=True):
        assert row == exact or (kinds > ANCHORED and row == exact | {"before": None, "count_before": None})
    found, exact = (gathering("instrument", names, each, after) for each in (kept, before))
    assert found == exact or (found == exact._replace(before=None) and exact.before < 2 / ANCHORED)
