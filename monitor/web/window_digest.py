"""Any number of windows in bounded memory: exact totals for each agent, and samples to draw."""

import numpy as np
import polars as pl

from monitor.behavior.indicators import INDICATORS, MEASURES
from monitor.events import LATEST
from monitor.web.sampling import Days, counted, drawn, fair_shares, joined, lot

MOST_AGENTS = 100_000
TRACED_WINDOWS = 130_000
TRACED_WINDOWS_AN_AGENT = 3000
FAVOUR = 8  # How many times the usual share of those an agent with a leading alert gets.
NEAR_AN_ALERT = 20  # Windows.
SAMPLED_WINDOWS = 50_000
MAPPED_WINDOWS = 4000

_TIME = pl.Datetime("ns", "UTC")
WINDOWS = pl.Schema(
    {
        "agent": pl.String(),
        "instrument": pl.String(),
        "start_time": _TIME,
        "end_time": _TIME,
        "cluster": pl.Int32(),
        "neuron": pl.Int32(),
        "watched": pl.Boolean(),
        "unfamiliar": pl.Boolean(),
        **dict.fromkeys(("drift", *MEASURES), pl.Float32()),
    }
)
KEY = pl.col("agent").hash().alias("key")


class WindowDigest:
    def __init__(self, time_zone: str) -> None:
        self.total = 0
        self.days = Days(time_zone)
        self.first_end = LATEST
        """The earliest end of a window, in milliseconds."""
        self.measures: set[str] = set()
        """The indicators and other measures that the data gives."""
        self.agents = pl.DataFrame()
        """key, agent, windows, passive_fills, unfamiliar, peak; of the latest window, last, cluster, drift, watched."""
        self.sizes = pl.DataFrame()
        """cluster, count; also of agents that are forgotten."""
        self.mix = pl.DataFrame()
        """key, cluster, count."""
        self.states = pl.DataFrame()
        """instrument, neuron, cluster, count."""
        self.traces = pl.DataFrame()
        """Some of each agent's windows, in order, with their embeddings; `number` counts all of its windows."""
        self.sample = pl.DataFrame()
        """A random sample of all windows."""
        self.mapped = pl.DataFrame()
        """A smaller one, with their embeddings, and t-SNE's x and y if they came with those."""
        self._dimensions = 0
        self.add(
            WINDOWS.to_frame().with_columns(embedding=pl.lit(None, pl.Array(pl.Float32, 1))), pl.Series(dtype=pl.String)
        )

    def add(self, windows: pl.DataFrame, favoured: pl.Series) -> None:
        """Each agent's windows come in order. The `favoured` agents keep more of theirs."""
        table = joined(WINDOWS.to_frame(), windows.select(pl.selectors.by_name(WINDOWS.names(), require_all=False)))
        table = table.cast(WINDOWS).with_columns(KEY, drift=pl.when("watched").then("drift"))
        table = self._numbered(table).with_columns(lot("key", "number"))
        self.total += len(table)
        given = table.select(*MEASURES).with_columns(pl.col("passive_fills").replace(0, None))
        self.measures.update(column.name for column in given if column.count())
        self.add_times(table)
        self._count(table)
        self._keep_embeddings(table, windows)
        self.sample = drawn(self.sample, table.select("lot", "cluster", *INDICATORS), SAMPLED_WINDOWS)
        traced = table.select("key", "number", "lot", "start_time", "end_time", "cluster", "drift", *MEASURES)
        self.traces = joined(self.traces, traced.with_columns(windows["embedding"]))
        self._forget_quiet_agents()
        self._thin(favoured.hash())

    def add_times(self, windows: pl.DataFrame) -> None:
        """Widen the days to hold these, which may be message windows."""
        self.days.add(pl.concat([windows["start_time"], windows["end_time"]]))
        self.first_end = int(windows["end_time"].dt.epoch("ms").to_numpy().min(initial=self.first_end))

    def _numbered(self, table: pl.DataFrame) -> pl.DataFrame:
        earlier = pl.col("key").replace_strict(*self.agents["key", "windows"], default=0) if len(self.agents) else 0
        return table.with_columns(number=pl.int_range(pl.len()).over("key") + earlier)

    def _count(self, table: pl.DataFrame) -> None:
        sums, latest = ["passive_fills", "unfamiliar"], ["agent", "cluster", "drift", "watched"]
        rows = table.select("key", pl.col(sums).cast(pl.Int64), *latest, windows=1, peak="drift", last="end_time")
        totals = pl.sum("windows", *sums).cast(pl.Int64), pl.max("peak"), pl.last("last", *latest)
        self.agents = joined(self.agents, rows).group_by("key").agg(totals)
        self.sizes = counted(self.sizes, table, ["cluster"])
        self.mix = counted(self.mix, table, ["key", "cluster"])
        self.states = counted(self.states, table.drop_nulls("neuron"), ["instrument", "neuron", "cluster"])

    def _keep_embeddings(self, table: pl.DataFrame, windows: pl.DataFrame) -> None:
        dimensions = windows["embedding"].head(1).to_numpy().shape[1]
        if dimensions != self._dimensions:  # Another model's, which cannot be compared.
            self._dimensions, self.mapped = dimensions, pl.DataFrame()
            self.traces = self.traces.drop("embedding", strict=False)
        places = windows.select(pl.selectors.by_name("embedding", "x", "y", require_all=False))
        self.mapped = drawn(self.mapped, table["lot", "agent", "cluster"].hstack(places), MAPPED_WINDOWS)

    def _forget_quiet_agents(self) -> None:
        if len(self.agents) > MOST_AGENTS:
            self.agents = self.agents.top_k(MOST_AGENTS, by="last")
            self.mix, self.traces = (
                t.join(self.agents, "key", "semi", maintain_order="left") for t in (self.mix, self.traces)
            )

    def _thin(self, favoured: pl.Series) -> None:
        held = self.traces.group_by("key").len()
        weights = np.where(held["key"].is_in(favoured.implode()), FAVOUR, 1)
        shares = fair_shares(held["len"].to_numpy().clip(max=TRACED_WINDOWS_AN_AGENT), weights, TRACED_WINDOWS)
        if shares.sum() < len(self.traces):
            self.traces = _thinned(self.traces.with_columns(share=pl.col("key").replace_strict(held["key"], shares)))


def _thinned(traces: pl.DataFrame) -> pl.DataFrame:
    """Sampling keys, of which the lowest are kept: the latest windows, those over the threshold, and many nearby."""
    number, share, over = pl.col("number"), pl.col("share"), pl.col("drift") >= 1
    alerting = pl.when(over).then(number)
    near = (number - alerting.forward_fill() <= NEAR_AN_ALERT) | (alerting.backward_fill() - number <= NEAR_AN_ALERT)
    odds = (
        pl.when(number >= number.max() - share // 20)
        .then(2**40)
        .when(over)
        .then(2**20)
        .when(near)
        .then(FAVOUR)
        .otherwise(1)
    )
    return traces.filter((pl.col("lot") / odds).rank("ordinal").over("key") <= share).drop("share")
