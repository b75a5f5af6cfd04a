import pandas as pd
import pytest

from storage.errors import DataError
from storage.members import listing_on
from storage.schemas.market import BARS, MEMBERS, UNDATED_LISTING
from tasks.history.membership import is_member
from tasks.sources.files.listing import scan_files
from tasks.sources.files.settings import FileSettings
from tasks.sources.universe.task import apply_listing
from tests.notes import worded
from tests.standin.market import random_bars

DAYS = pd.bdate_range("2024-01-02", "2024-03-28")


def trading(*tickers, days=DAYS):
    return {ticker: random_bars(days) for ticker in tickers}


@pytest.fixture
def apply(cache, as_ref, tmp_path):
    def run(text, prices, saved_on="2024-03-29", names=None, only_names=False):
        (path := tmp_path / "list.csv").write_text(text, "utf-8")
        held = as_ref(
            pd.DataFrame({"date": UNDATED_LISTING, "ticker": list(prices), "name": names, "industry": None}), MEMBERS
        )
        bars = as_ref(pd.concat(prices, names=["ticker"]).reset_index().assign(adj_close=None), BARS)
        arguments = scan_files(path), pd.Timestamp(saved_on), "yahoo", FileSettings(), only_names
        return apply_listing.execute(cache, held, bars, *arguments)[0]

    return run


def members_on(refs, day):
    return list(listing_on(refs["members"].read(), pd.Timestamp(day))["ticker"])


def names_of(refs):
    return {row["ticker"]: row["name"] for row in refs["members"].arrow().to_pylist()}


def findings_of(refs):
    return dict(refs["quality"].read()[["ticker", "kind"]].to_numpy())


@pytest.mark.parametrize(
    ("text", "ticker"),
    [
        ("종목코드,종목명,시장구분\n5930,Sample,KOSPI\n", "005930"),
        ("コード,銘柄名,市場・商品区分\n130A,Sample,グロース（内国株式）\n", "130A"),
        ("Symbol,Security\nBRK.B,Sample\nGONE,Gone\n", "BRK-B"),
        ("Symbol,Security,From,To\nBRK/B US Equity,Sample,2010-02-16,\n", "BRK-B"),
    ],
)
def test_a_listing_picks_and_names_the_files_tickers_however_it_spells_them(apply, text, ticker):
    refs = apply(text, trading(ticker, "OTHER"))
    assert names_of(refs) == {ticker: "Sample"}
    assert findings_of(refs) == {"OTHER": "not listed"}
    assert worded(refs["notes"])["message"].tolist() == ["Left out, since list.csv doesn't list them: OTHER."]


def test_a_listing_without_names_leaves_those_in_the_prices(apply):
    assert names_of(apply("A\nB\n", trading("A", "B"), names=["Alpha", None])) == {"A": "Alpha", "B": None}


def test_tickers_that_were_asked_for_stay_though_none_is_listed(apply):
    refs = apply("ticker,name\nC,Gamma\n", trading("A", "B"), names=["Alpha", None], only_names=True)
    assert names_of(refs) == {"A": "Alpha", "B": None}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ticker,name\nC,Gamma\n", r"list\.csv lists C, and the prices have none of them, but A"),
        ("ticker,start,end\nA,2001-01-02,2002-01-02\n", "as a member from 2024-01-02 to 2024-03-28"),
    ],
)
def test_a_listing_of_another_market_or_time_is_refused(apply, text, message):
    with pytest.raises(DataError, match=message):
        apply(text, trading("A"))


def test_a_ticker_is_a_member_within_its_spans_and_on_no_other_day(apply):
    spans = [
        ("A", "2024-01-10", "2024-01-19"),
        ("A", "2024-03-01", "2024-03-20"),
        ("B", "2024-01-15", "2024-01-31"),
        ("B", "2024-01-25", "2024-02-09"),
        ("OLD", "2001-01-02", "2002-01-02"),
        ("ABSENT", "2024-02-12", "2024-02-13"),
    ]
    refs = apply("ticker,start,end\n" + "\n".join(map(",".join, spans)), trading("A", "B", "OLD"))
    tickers = pd.Index(["A", "B", "OLD"])
    expected = [
        [any(one == ticker and first <= day <= last for one, first, last in spans) for ticker in tickers]
        for day in DAYS.strftime("%Y-%m-%d")
    ]
    assert is_member(refs["members"], DAYS, tickers).tolist() == expected
    assert members_on(refs, "2024-01-09") == members_on(refs, "2024-02-12") == []
    assert refs["members"].read()["date"].nunique() == 7
    assert findings_of(refs) == {"OLD": "not listed", "ABSENT": "member without prices"}
    assert "no member on 2024-03-28" in worded(refs["notes"]).query("is_warning")["message"].item()


@pytest.mark.parametrize("text", ["ticker\nA\n", "ticker,start\nA,2020-01-02\n"])
def test_a_list_of_survivors_keeps_those_that_stopped_trading(apply, text):
    prices = trading("A", "OTHER", "FILLED") | trading("FAILED", days=DAYS[:-1])
    prices["FILLED"].loc["2024-03-01":, ["close", "volume"]] = 5.0, 0.0
    refs = apply(text, prices)
    assert members_on(refs, "2024-02-01") == ["A", "FAILED", "FILLED"]
    assert findings_of(refs) == {"OTHER": "not listed"}


def test_files_that_are_a_day_ahead_do_not_make_the_rest_look_delisted(apply):
    refs = apply("A\n", trading("A") | trading("B", "C", days=DAYS[:-1]))
    assert members_on(refs, "2024-02-01") == ["A"]


def test_a_list_newer_than_the_prices_narrows_only_the_last_day(apply):
    refs = apply("A\n", trading("A", "FAILED_SINCE"), saved_on="2026-03-22")
    assert members_on(refs, "2024-03-27") == ["A", "FAILED_SINCE"]
    assert members_on(refs, "2024-03-28") == ["A"]
    assert findings_of(refs) == {"FAILED_SINCE": "not listed"}
