"""The broker that tests share."""

import pytest

from tests.kafka.broker import Broker
from tests.support import require


def require_java():
    require("java", "install a Java runtime, 17 or later")
    require("mvn", "install Maven")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A real Apache Kafka on a free port of loopback, at `broker.servers`. It creates no topic by itself."""
    require_java()
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running
