import pytest

from tests.kafka.rig import CLIENTS, read_events
from tests.support import monitor


@pytest.fixture
def rig(bare_rig, model_folder):
    bare_rig.model = model_folder
    return bare_rig


@pytest.fixture(params=CLIENTS)
def client_name(request):
    return request.param


@pytest.fixture(scope="session")
def fills(market):
    return read_events(market / "orders.parquet")


@pytest.fixture(scope="session")
def expected(made_once, market, model_folder):
    """The folder of one uninterrupted replay of the market's fills, without its books."""
    arguments = market / "orders.parquet", "--model", model_folder, "--no-report"
    return made_once("replayed-fills", lambda out: monitor("replay", *arguments, "--out", out))
