import pytest

from tests.formats.registry.support import serving


@pytest.fixture
def registry():
    with serving() as server:
        yield server
