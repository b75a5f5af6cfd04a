import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from tests.tasks.report.runs import finish, market_returns

TICKERS = [f"T{number:02}" for number in range(30)]
NAMES = {
    "T03": "삼성전자",
    "T04": "トヨタ自動車",
    "T05": "Acme Corp",
    "T27": "한국조선해양홀딩스우선주",
    "GONE": "Gone Holdings",
    "T28": "A very long name " * 9,
}
HEADLINES = [
    ("2024-03-07", "T03", "반도체 수출 증가", 0.9),
    ("2024-03-08", "T03", "실적 악화 우려", -0.75),
    ("2024-03-08", None, "Markets drift", 0.0),
]


@pytest.fixture(scope="session")
def sessions(sessions_of):
    return sessions_of()


@pytest.fixture(scope="session")
def returns(sessions):
    return market_returns(sessions, TICKERS)


@pytest.fixture(scope="session")
def usual_report(tmp_path_factory, sessions, returns):
    """A night with names, headlines, a live record and a skipped ticker."""
    finished = finish(
        tmp_path_factory.mktemp("usual"),
        sessions,
        returns,
        NAMES,
        market="kr",
        description="SIMULATED",
        watchlist="t03,T20,GONE",
    )
    finished.scored(returns, "live").with_headlines(HEADLINES).with_skipped(
        [("GONE", "did not trade", pd.Timestamp("2024-03-01"))]
    )
    return finished.report()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a report. Any script error, breach of its policy or request for another file fails the test."""
    faults, pages = [], []

    def open_page(path, width=1300, now=None, **options):
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
        pages.append(page)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url.partition("?")[0] == path.as_uri() or faults.append(request.url))
        if now:
            page.clock.set_fixed_time(now)
        page.goto(path.as_uri())
        page.locator("#cluster-cards > *").first.wait_for()
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults
