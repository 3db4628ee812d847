"""The broker that tests share."""

import pytest

from tests.kafka.broker import Broker
from tests.kafka.rig import Rig
from tests.support import require


def require_java():
    require("java", "install a JDK, 25 or later")
    require("mvn", "install Maven, 3.10 or later")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A real Apache Kafka on a free port of loopback, at `broker.servers`. It creates no topic by itself."""
    require_java()
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def bare_rig(broker, tmp_path):
    """For tests that need no model."""
    with Rig(broker, tmp_path) as rig:
        yield rig
