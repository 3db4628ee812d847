"""The databases and the receivers that tests of cases share."""

from contextlib import ExitStack

import pytest

from monitor.cases.store import Store
from monitor.settings.cases import CaseSettings
from tests.cases.servers import PostgreSQL, Receiver


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The value of `cases.database`, which is None for the default file."""
    return request.getfixturevalue("postgresql").new_database() if request.param == "postgresql" else None


@pytest.fixture
def open_store(database, tmp_path):
    """Each call is another connection to the same database, as another process would have."""
    settings, opened = CaseSettings(database=database or f"sqlite:///{tmp_path}/cases.sqlite"), []

    def connect(queue="orders", **options):
        opened.append(Store.of_name(queue, settings, **options))
        return opened[-1]

    yield connect
    for store in opened:
        store.__exit__()


@pytest.fixture
def store(open_store):
    return open_store()


@pytest.fixture
def new_receiver():
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Receiver())


@pytest.fixture
def receiver(new_receiver):
    return new_receiver()
