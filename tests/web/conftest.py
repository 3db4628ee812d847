import pytest

from tests.support import require
from tests.web.browser import Reader, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium(require("chromium", "install Debian's chromium package")) as running:
        yield running


@pytest.fixture
def reader(browser):
    """Fails its test on any console error, or any request but to the page's own file or server."""
    reader = Reader(browser, timezone_id="Asia/Tokyo")
    yield reader
    home = reader.requests[0].removesuffix("/")
    reader.page.close()
    assert reader.errors == []
    assert [url for url in reader.requests if not url.startswith((home.partition("#")[0], "blob:", "data:"))] == []
