"""What every kind of evidence must do. A kind in `engine.EVIDENCE` is checked here."""

from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monitor import engine as engines
from monitor.engine import EVIDENCE, Engine
from monitor.events import FILLS, OPTIONAL_FILL_COLUMNS
from monitor.formats import read_files
from monitor.model import Model
from monitor.settings.config import Config
from monitor.state import State
from tests.evidence.kinds import LargeOrder, Streak
from tests.streams import in_batches

KINDS = [*EVIDENCE, Streak, LargeOrder]
SETS = [*([kind] for kind in KINDS), KINDS]
each_kind_and_all = pytest.mark.parametrize("kinds", SETS, ids=lambda kinds: "+".join(kind.name for kind in kinds))


@pytest.fixture(autouse=True)
def only_the_kinds_under_test(monkeypatch):
    monkeypatch.setattr(engines, "EVIDENCE", [])


@pytest.fixture(scope="module")
def model(model_folder):
    return Model.load(model_folder)


@pytest.fixture(scope="module")
def fills(market):
    """Four agents with some rejects. Two swap names halfway. Whole seconds, so that many fills share a time."""
    fills = pl.concat(batch.events for batch in read_files([market / "orders.parquet"], "fills", Config()))
    a, b, *others = fills["agent"].unique().sort().head(4)
    later = pl.int_range(pl.len()) > pl.len() // 2
    agent = pl.when(later).then(pl.col("agent").replace({a: b, b: a})).otherwise("agent")
    fills = fills.filter(pl.col("agent").is_in([a, b, *others])).with_columns(agent, pl.col("time") // 10**9 * 10**9)
    reject = pl.lit("reject", OPTIONAL_FILL_COLUMNS["order_event"])
    rejects = fills.sample(fraction=0.1, seed=0).select(*FILLS, order_event=reject)
    return pl.concat([fills, rejects], how="diagonal").sort("time", maintain_order=True)


class Run:
    """An engine whose kinds' scores are written down."""

    def __init__(self, model, kinds):
        self.scores, self.outputs, self.pieces = defaultdict(list), [], []
        self._model, self._kinds = model, [self._recorded(kind) for kind in kinds]
        self.restart()

    def _recorded(self, kind):
        scores = self.scores

        class Recorded(kind):
            def __init__(self, context):
                super().__init__(context)
                self.recorded_names = context.agent_names

            def observe(self, activity):
                given = super().observe(activity)
                agents = self.recorded_names(given.events["slot"])
                for agent, time, value in zip(agents, given.events["time"], given.values, strict=True):
                    scores[kind.name, agent].append((time, value))
                return given

        return Recorded

    def restart(self):
        self.engine = Engine(self._model, Config(), evidence=self._kinds)
        for piece in self.pieces:
            self.engine.restore(piece)

    def feed(self, *batches):
        self.outputs += map(self.engine.process, batches)
        return self

    def finish(self):
        self.outputs.append(self.engine.flush())
        return self

    def table(self, name):
        return pl.concat(getattr(output, name) for output in self.outputs).sort("agent", maintain_order=True)


def assert_same(got, expected, agents=True):
    assert got.scores
    for key, scores in got.scores.items():
        (times, values), (their_times, their_values) = (zip(*s, strict=True) for s in (scores, expected.scores[key]))
        assert times == their_times
        np.testing.assert_allclose(values, their_values, rtol=1e-3, atol=1e-4)
    for name, columns in (
        ("windows", ["agent", "end_time", "drift", "watched"]),
        ("alerts", ["id", "summary", "severity", "cluster_before", "cluster_after", "dormant_days"]),
    ):
        assert_frame_equal(got.table(name)[columns], expected.table(name).filter(agents)[columns], abs_tol=1e-3)


def check_restarts(model, fills, kinds, seed):
    rng, run = np.random.default_rng(seed), Run(model, kinds)
    for batch in in_batches(fills, rng, cuts=30):
        run.feed(batch)
        run.pieces = list(run.engine.snapshot()) if rng.random() < 0.3 else run.pieces + run.engine.changes()
        run.restart()
    whole = Run(model, kinds).feed(fills).finish()
    assert_same(run.finish(), whole)
    assert_frame_equal(run.engine.agents().sort("agent"), whole.engine.agents().sort("agent"))


def test_a_kind_is_given_each_order_of_either_role_once(model, fills):
    given = defaultdict(list)

    class Listener(Streak):
        def observe(self, activity):
            for name in ("orders", "passive_orders"):
                given[name] += getattr(activity, name)["quantity"].tolist()
            return super().observe(activity)

    Run(model, [Listener]).feed(*fills.iter_slices(5000)).finish()
    for name, aggressor in ("orders", True), ("passive_orders", False):
        orders = fills.filter(aggressor=aggressor).group_by("agent", "time", "order_id").agg(pl.sum("quantity"))
        assert len(orders) and sorted(given[name]) == pytest.approx(sorted(orders["quantity"]))


@each_kind_and_all
def test_it_scores_every_busy_agent_and_its_alerts_are_whole(model, fills, kinds):
    run = Run(model, kinds).feed(fills).finish()
    values = np.array([value for scores in run.scores.values() for _, value in scores])
    assert ((values >= 0) & np.isfinite(values) | np.isnan(values)).all()
    assert run.engine.agents()["status"].to_list() == ["watched"] * 4
    alerts = run.table("alerts")
    assert alerts["id"].is_unique().all() and (alerts["onset"] <= alerts["time"]).all()
    assert set(alerts["evidence"]) >= {kind.name for kind in kinds} & {"taking", "streak", "large_order"}


@each_kind_and_all
@pytest.mark.parametrize(("seed", "singly"), [(0, 300), (1, 0)])
def test_any_cut_into_batches_gives_the_same(model, fills, kinds, seed, singly):
    batches = in_batches(fills[singly:], np.random.default_rng(seed), cuts=150)
    run = Run(model, kinds).feed(fills[:0], *fills[:singly].iter_slices(1), *batches).finish()
    assert_same(run, Run(model, kinds).feed(fills).finish())


@each_kind_and_all
@pytest.mark.parametrize("seed", range(2))
def test_saving_and_restoring_at_any_point_changes_nothing(model, fills, kinds, seed):
    check_restarts(model, fills, kinds, seed)


@each_kind_and_all
def test_other_agents_change_nothing(model, fills, kinds):
    own = pl.col("agent") == fills["agent"].min()
    assert_same(Run(model, kinds).feed(fills.filter(own)).finish(), Run(model, kinds).feed(fills).finish(), own)


@each_kind_and_all
def test_its_state_is_bounded(model, fills, kinds):
    def size(repeats):
        span = fills["time"].max() - fills["time"].min() + 1
        run = Run(model, kinds).feed(*(fills.with_columns(pl.col("time") + n * span) for n in range(repeats)))
        return sum(map(len, run.engine.snapshot()))

    assert size(6) < 1.3 * size(2)


def test_a_kind_that_keeps_state_outside_its_tables_fails_these_checks(model, fills):
    class Forgetful(Streak):
        def __init__(self, context):
            super().__init__(context)
            self.streaks = State().registers("own", self.streaks.rows.dtype)
            self.streaks.grow(4)

    with pytest.raises(AssertionError):
        check_restarts(model, fills, [Forgetful], seed=0)
