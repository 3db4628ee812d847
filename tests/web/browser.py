"""Headless Chromium, and a page that notes every error and every request."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


@contextmanager
def chromium(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[f"--disable-{name}" for name in QUIET])


class Reader:
    def __init__(self, browser, **options):
        self.page = browser.new_page(**{"viewport": {"width": 1440, "height": 900}} | options)
        self.page.set_default_timeout(60_000)
        self.errors, self.requests = [], []
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("request", lambda request: self.requests.append(request.url))

    def open(self, address):
        self.page.goto(address)
        return self.drawn()

    def go(self, view):
        self.page.evaluate("view => { location.hash = view }", view)
        return self.drawn()

    def drawn(self):
        """Waits until the view at the current address is complete, and gives its text."""
        self.page.wait_for_function("() => document.body.dataset.drawn === location.hash")
        return self.page.inner_text("main")

    def traces(self, chart):
        return self.page.eval_on_selector(f"[data-chart='{chart}']", "chart => chart.data")

    def sees(self, text, where="main"):
        self.page.locator(where).get_by_text(text).first.wait_for()

    def saves(self, label):
        """The path of what a click downloads."""
        with self.page.expect_download() as download:
            self.page.click(f"text={label}")
        return download.value.path()
