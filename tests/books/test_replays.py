"""The join, from files to windows."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor
from monitor.events import TOP_OF_BOOK


def windows_of(model, fills, max_age="5m", **feeds):
    windows = model.replay(fills, config={"books.max_age": max_age}, **feeds).windows
    return windows.sort("agent", "end_time", maintain_order=True)


def assert_same_windows(left, right):
    assert_frame_equal(left.drop("embedding"), right.drop("embedding"), rel_tol=1e-4, abs_tol=1e-4)
    np.testing.assert_allclose(left["embedding"], right["embedding"], atol=1e-4)


def test_hyperevm_gives_the_same_windows_from_its_quote_files(real_data):
    paths = [real_data / f"hyperevm/{part}.parquet" for part in ("train", "test")]
    quotes = [path.with_name(f"quotes-{path.name}") for path in paths]
    model = monitor.train(paths[0], config={"training.steps": 20})
    fills = pl.read_parquet(paths)
    own = windows_of(model, fills)
    assert len(own) == 1475
    assert_same_windows(windows_of(model, fills.drop(TOP_OF_BOOK), quotes=quotes), own)

    quoted = pl.read_parquet(quotes).select("time", quoted="time")
    aged = fills.join_asof(quoted, on="time", allow_exact_matches=False)
    recent = pl.col("time") - pl.col("quoted") <= pl.duration(seconds=10)
    blanked = aged.with_columns(pl.when(recent).then(pl.col(TOP_OF_BOOK))).drop("quoted")
    limited = windows_of(model, fills.drop(TOP_OF_BOOK), "10s", quotes=quotes)
    assert_same_windows(limited, windows_of(model, blanked))
    assert 0 < (limited["spread"] != own["spread"]).sum() <= blanked["bid"].null_count()


@pytest.mark.parametrize("absurd", ["2001-01-01", "2200-01-01"])
def test_a_quote_with_an_absurd_time_changes_no_window(market, model_folder, tmp_path, absurd):
    model, fills = monitor.load(model_folder), pl.read_parquet(market / "orders.parquet", n_rows=20_000)
    quotes = pl.read_parquet(market / "quotes.parquet")
    odd = quotes[:1].with_columns(time=pl.lit(absurd).str.to_datetime(time_unit="ns", time_zone="UTC"))
    pl.concat([quotes[:100], odd, quotes[100:]]).write_parquet(tmp_path / "quotes.parquet")
    joined = windows_of(model, fills.drop(TOP_OF_BOOK), quotes=[tmp_path / "quotes.parquet"])
    assert_same_windows(joined, windows_of(model, fills))
