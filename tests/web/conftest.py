import pytest

from tests.kafka.rig import Process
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


@pytest.fixture
def cut_off(browser):
    """A reader whose requests may fail, as they do without a server. Any other error fails its test."""
    reader = Reader(browser)
    yield reader
    reader.page.close()
    assert [error for error in reader.errors if not error.startswith("Failed to load resource")] == []


@pytest.fixture
def serve(tmp_path):
    started = []

    def start(*arguments, **environment):
        started.append(Process(["serve", "--port", 0, *arguments], environment, tmp_path / f"serve-{len(started)}"))
        return started[-1]

    yield start
    for process in started:
        process.kill()
