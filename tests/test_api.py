"""The Python API, as a researcher in a notebook meets it."""

import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor
from tests.streams import in_batches
from tests.support import monitor as command

ROOT = Path(__file__).parents[1]
CLOSE = {"abs_tol": 1e-4, "rel_tol": 1e-3}


@pytest.fixture(scope="module")
def model(model_folder):
    return monitor.load(str(model_folder))


@pytest.fixture(scope="module")
def fills(market):
    """In microseconds, as most frames are."""
    return pl.read_parquet(market / "orders.parquet").with_columns(pl.col("time").dt.cast_time_unit("us"))


@pytest.fixture(scope="module")
def results(model, fills):
    return model.replay(fills)


def assert_same(got, expected):
    assert len(expected.windows) and len(expected.alerts)
    assert_frame_equal(got.windows, expected.windows, **CLOSE)
    assert_frame_equal(got.alerts, expected.alerts, **CLOSE)
    assert_frame_equal(got.agents.sort("agent"), expected.agents.sort("agent"))
    assert got.summary == expected.summary


def together(parts):
    tables = {name: pl.concat(getattr(part, name) for part in parts) for name in ("windows", "alerts", "books")}
    return monitor.Results.of(tables | {"agents": parts[-1].agents}, parts[-1].summary)


def test_the_examples_in_the_docs_do_what_they_say(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL):
        exec(example, made)
    assert len(made["results"].alerts) > 0
    assert made["mapped"].rejected["where", "reason"].rows() == [("frame 1, row 6", "bad_size")]
    assert (len(made["orders"]), made["orders"]["time"].max()) == (50, made["oddest"]["end_time"].item())
    assert made["alerts"]["id"].to_list() == made["results"].alerts["id"].to_list()
    assert "A03" in made["found"]["agent"]
    assert "times as large" in made["found"].filter(agent="A03")["summary"][-1]


def test_it_gives_what_the_command_gives(model, market, replayed):
    got, written = (
        model.replay(market / "orders.parquet", books=market / "books.parquet"),
        monitor.load_results(replayed),
    )
    assert_same(got, written)
    assert_frame_equal(got.books, written.books)
    names = dict(enumerate(model.behavior.clusters.names))
    assert got.windows["cluster_name"].to_list() == [names[number] for number in got.windows["cluster"]]


FORMS = {
    "pandas": pl.DataFrame.to_pandas,
    "pandas with the time as its index": lambda fills: fills.to_pandas().set_index("time"),
    "Arrow": pl.DataFrame.to_arrow,
    "lazy": pl.DataFrame.lazy,
    "nanoseconds as numbers": lambda fills: fills.with_columns(pl.col("time").dt.epoch("ns")),
    "another zone": lambda fills: fills.with_columns(pl.col("time").dt.convert_time_zone("Asia/Tokyo")),
    "pandas with an offset": lambda fills: fills.to_pandas().assign(time=lambda f: f["time"].dt.tz_convert("+05:30")),
    "no zone": lambda fills: fills.with_columns(pl.col("time").dt.replace_time_zone(None)),
    "text": lambda fills: fills.cast(pl.String),
    "days in reverse": lambda fills: fills.with_columns(day=pl.col("time").dt.date()).partition_by("day")[::-1],
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_a_frame_gives_the_same(model, fills, results, form):
    assert results.windows["start_time"].min().year == 2025
    assert_same(model.replay(FORMS[form](fills)), results)


def test_a_pandas_column_of_mixed_types_is_judged_row_by_row(model, fills):
    frame = fills.head(100).to_pandas().astype({"quantity": object}).assign(note=[{}, 1] * 50)
    frame.loc[7, "quantity"] = "lots"
    assert model.replay(frame).rejected["where", "reason"].rows() == [("frame 1, row 8", "bad_number")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fills: fills.rename({"agent": "account"}), "no column for agent.*account"),
        (lambda fills: fills.drop("bid_size"), "trained with bid_size"),
        (lambda fills: fills.with_columns(side=pl.lit("hold")), "were rejected.*hold"),
        (lambda fills: fills.to_pandas().rename(columns={"bid": "price"}), "several columns called price"),
    ],
)
def test_input_that_cannot_be_used_is_refused_and_leaves_a_stream_as_it_was(model, fills, results, change, message):
    stream = model.stream()
    for run in model.replay, stream.update:
        with pytest.raises(monitor.MonitorError, match=message):
            run(change(fills))
    assert_same(together([stream.update(fills), stream.flush()]), results)


def test_a_column_that_never_has_a_value_stops_a_replay_and_a_stream_at_their_ends(model, fills):
    (stream := model.stream()).update(fills := fills.with_columns(bid_size=None))
    for end in stream.flush, lambda: model.replay(fills):
        with pytest.raises(monitor.MonitorError, match="trained with bid_size"):
            end()


def test_a_stream_takes_a_run_of_bad_rows_or_empty_cells_as_a_replay_does(model, fills):
    row = pl.int_range(pl.len())
    odd = fills.with_columns(pl.when(row > 300).then("bid"), pl.when(~row.is_between(2000, 3999)).then("side"))
    stream = model.stream()
    parts = [*map(stream.update, odd[:1000].iter_slices(100)), *map(stream.update, odd[1000:].iter_slices(1000))]
    assert_same(together([*parts, stream.flush()]), model.replay(odd))
    assert pl.concat(part.rejected for part in parts)["where"].n_unique() == 2000


def test_what_is_no_table_is_named(model):
    with pytest.raises(TypeError, match="not dict"):
        model.replay({"time": [1]})


def test_settings_come_as_for_a_command(model, fills, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.yaml").write_text("input: {fills: {columns: {agent: who}}}\nclusters: {names: {0: mine}}")
    windows = model.replay(fills.rename({"agent": "who"}), config={"clusters": {"names": {0: "ours"}}}).windows
    assert set(windows.filter(cluster=0)["cluster_name"]) == {"ours"}
    with pytest.raises(monitor.MonitorError, match=r"did you mean alerts\.budget"):
        model.stream(config={"alerts": {"budgets": 1}})


@pytest.mark.parametrize("seed", range(2))
def test_a_stream_gives_what_a_replay_gives(model, fills, results, seed):
    stream, batches = model.stream(), in_batches(fills, np.random.default_rng(seed))
    parts = [stream.update(batch.to_pandas() if seed else batch) for batch in [fills[:0], *batches]]
    assert_same(together([*parts, stream.flush()]), results)


def test_a_stream_joins_quotes_and_books_as_a_replay_does(model, fills, market):
    feeds = {"fills": fills.drop("bid", "ask", "bid_size", "ask_size")}
    feeds |= {kind: pl.read_parquet(market / f"{kind}.parquet") for kind in ("quotes", "books")}
    stream, parts, start = model.stream(), [], min(table["time"].min() for table in feeds.values())
    for hours in range(0, 24 * 9, 5):
        period = pl.col("time").is_between(*(start + timedelta(hours=h) for h in (hours, hours + 5)), closed="left")
        parts.append(stream.update(**{kind: table.filter(period) for kind, table in feeds.items()}))
    got, expected = together([*parts, stream.flush()]), model.replay(**feeds)
    assert_same(got, expected)
    assert_frame_equal(got.books, expected.books)
    assert got.windows["neuron"].count() > 0


def test_a_stream_carries_on_from_a_replay(model, fills, results, tmp_path):
    later = pl.col("time").dt.date() == pl.col("time").dt.date().max()
    model.replay_to(tmp_path, fills.filter(~later), report=False)
    stream = model.stream(warm_start=tmp_path)
    got = together([monitor.load_results(tmp_path), stream.update(fills.filter(later)), stream.flush()])
    assert_frame_equal(got.windows, results.windows, **CLOSE)


@pytest.mark.parametrize("stride", [None, 20])
def test_a_window_has_its_own_orders_even_where_many_share_a_time(model, fills, stride):
    coarse = fills.filter("aggressor").drop("order_id", "trade_id").with_columns(pl.col("time").dt.truncate("10m"))
    coarse = coarse.with_columns(order_id=pl.int_range(pl.len()))
    stream = model.stream(config={"windows.stride": stride}, with_orders=True)
    parts = [*map(stream.update, in_batches(coarse, np.random.default_rng(0))), stream.flush()]
    columns = ["time", "instrument", "side", "quantity", "price"]
    for (agent,), windows in pl.concat(part.windows for part in parts).group_by("agent"):
        own = coarse.filter(agent=agent)[columns].rows()
        expected = [own[start : start + 50] for start in range(0, len(own) - 49, stride or 50)]
        assert [orders.struct.unnest()[columns].rows() for orders in windows["orders"]] == expected


def test_importing_it_loads_no_library_and_the_version_is_the_commands():
    script = "import sys, monitor; print(monitor.__version__, *{'numpy', 'polars', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{monitor.__version__}\n"
    assert command("--version").stdout == f"monitor {monitor.__version__}\n"
    assert f"## {monitor.__version__}" in (ROOT / "CHANGELOG.md").read_text()
