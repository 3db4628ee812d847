import polars as pl
import pytest

import monitor
from tests.replay.support import DAY, Nightly


@pytest.fixture(scope="module")
def model(model_folder):
    return monitor.load(model_folder)


@pytest.fixture(scope="module")
def days(market):
    return pl.read_parquet(market / "orders.parquet").with_columns(day=DAY).partition_by("day", include_key=False)


@pytest.fixture
def job(model, tmp_path):
    return Nightly(model, tmp_path)
