import pandas as pd
import pytest

from storage.errors import DataError
from storage.schemas.market import MEMBERS, UNDATED_LISTING
from storage.tables import conform
from tasks.files.listing import scan_files
from tasks.universe.files_task import apply_listing


@pytest.fixture
def applied(cache, tmp_path):
    def apply(text, held, only_names=False):
        (tmp_path / "list.csv").write_text(text, "utf-8")
        frame = pd.DataFrame(held.items(), columns=["ticker", "name"]).assign(date=UNDATED_LISTING)
        members = cache.put("input", None, {"members": conform(frame, MEMBERS)})[0]["members"]
        refs, _ = apply_listing.execute(cache, members, scan_files(tmp_path / "list.csv"), "yahoo", only_names)
        return {row["ticker"]: row["name"] for row in refs["members"].arrow().to_pylist()}, refs["notes"].read()

    return apply


@pytest.mark.parametrize(
    ("text", "ticker"),
    [
        ("종목코드,종목명,시장구분\n5930,Sample,KOSPI\n", "005930"),
        ("コード,銘柄名,市場・商品区分\n130A,Sample,グロース（内国株式）\n", "130A"),
        ("Symbol,Security\nBRK.B,Sample\nGONE,Gone\n", "BRK-B"),
    ],
)
def test_a_listing_picks_and_names_the_files_tickers_however_it_spells_them(applied, text, ticker):
    members, notes = applied(text, {ticker: None, "OTHER": None})
    assert members == {ticker: "Sample"}
    assert notes["message"].tolist() == ["Left out, since list.csv doesn't list them: OTHER."]


def test_a_listing_without_names_leaves_those_in_the_prices(applied):
    assert applied("A\nB\n", {"A": "Alpha", "B": None})[0] == {"A": "Alpha", "B": None}


def test_tickers_that_were_asked_for_stay_though_none_is_listed(applied):
    assert applied("ticker,name\nC,Gamma\n", {"A": "Alpha", "B": None}, only_names=True)[0] == {"A": "Alpha", "B": None}


def test_another_markets_listing_is_refused(applied):
    with pytest.raises(DataError, match=r"list\.csv lists C, and the prices have none of them, but A"):
        applied("ticker,name\nC,Gamma\n", {"A": None})
