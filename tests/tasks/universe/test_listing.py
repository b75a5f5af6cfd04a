import pandas as pd
import pytest

from storage.errors import DataError
from tasks.universe.listing import read_listing

KRX = ",Code,Name,Market,MarketId\n0,5930,삼성전자,KOSPI,STK\n1,0126Z0,B,KOSDAQ GLOBAL,KSQ\n2,112190,C,KONEX,KNX\n"
KRX_OWN = "종목코드,종목명,시장구분\n005930,삼성전자,KOSPI\n0126Z0,에피스,KOSDAQ GLOBAL\n112190,산업,KONEX\n"


@pytest.mark.parametrize("content", [KRX.encode("utf-8-sig"), KRX_OWN.encode("cp949")])
@pytest.mark.parametrize(
    ("provider", "tickers"), [("fdr", ["005930", "0126Z0", "112190"]), ("yahoo", ["005930.KS", "0126Z0.KQ"])]
)
def test_korean_codes_are_spelled_for_the_provider(tmp_path, content, provider, tickers):
    (path := tmp_path / "krx.csv").write_bytes(content)
    listing = read_listing(path, provider)
    assert list(listing["ticker"]) == tickers
    assert listing["name"][0] == "삼성전자"


def test_jpxs_listing_gives_its_common_stocks(tmp_path):
    rows = [
        (20250430, 1301, "極洋", "プライム（内国株式）"),
        (20250430, 1305, "ＥＴＦ", "ETF・ETN"),
        (20250430, "130A", "Ｖｅｒｉｔａｓ", "グロース（内国株式）"),
        (20250430, "131A", "プロ", "PRO Market"),
        (20250430, 25935, "優先株式", "プライム（内国株式）"),
    ]
    path = tmp_path / "data_j.xlsx"
    pd.DataFrame(rows, columns=["日付", "コード", "銘柄名", "市場・商品区分"]).to_excel(path, index=False)
    assert read_listing(path, "yahoo").to_numpy().tolist() == [["1301.T", "極洋"], ["130A.T", "Veritas"]]


@pytest.mark.parametrize(
    "content",
    [
        "NA\nAAPL \n\naapl\nON\n",
        "NA, AAPL, ON",
        "Ticker\nNA\nAAPL\nON\n",
        "My list,\nName,Symbol\nNano,NA\nApple,AAPL\nOn,ON\n,\n",
    ],
)
def test_a_plain_list_is_read_with_or_without_a_header(tmp_path, content):
    (path := tmp_path / "list.txt").write_text(content)
    assert list(read_listing(path, "yahoo")["ticker"]) == ["AAPL", "NA", "ON"]


@pytest.mark.parametrize(
    ("content", "message"), [("", ""), ("Symbol,Name\n", "no tickers"), ("a,b\n1,2\n", "no column")]
)
def test_a_file_that_lists_nothing_is_an_error_that_names_it(tmp_path, content, message):
    (path := tmp_path / "list.csv").write_text(content)
    with pytest.raises(DataError, match=rf"list\.csv.*{message}"):
        read_listing(path, "yahoo")
