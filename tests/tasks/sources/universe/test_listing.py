import pandas as pd
import pytest

from storage.errors import DataError
from tasks.sources.files.settings import FileSettings
from tasks.sources.universe.listing import is_dated, read_listing

KRX = ",Code,Name,Market,MarketId\n0,5930,삼성전자,KOSPI,STK\n1,0126Z0,B,KOSDAQ GLOBAL,KSQ\n2,112190,C,KONEX,KNX\n"
KRX_OWN = "종목코드,종목명,시장구분\n005930,삼성전자,KOSPI\n0126Z0,에피스,KOSDAQ GLOBAL\n112190,산업,KONEX\n"


@pytest.mark.parametrize("content", [KRX.encode("utf-8-sig"), KRX_OWN.encode("cp949")])
@pytest.mark.parametrize(
    ("provider", "tickers"), [("fdr", ["005930", "0126Z0", "112190"]), ("yahoo", ["005930.KS", "0126Z0.KQ"])]
)
def test_korean_codes_are_spelled_for_the_provider(tmp_path, content, provider, tickers):
    (path := tmp_path / "krx.csv").write_bytes(content)
    listing = read_listing(path, provider, FileSettings(encodings=["cp949"]))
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
    table = pd.DataFrame(rows, columns=["日付", "コード", "銘柄名", "市場・商品区分"])
    table.assign(**{"33業種コード": 50, "33業種区分": "水産・農林業"}).to_excel(path, index=False)
    assert read_listing(path, "yahoo", FileSettings()).to_numpy().tolist() == [
        ["1301.T", "極洋", "水産・農林業"],
        ["130A.T", "Veritas", "水産・農林業"],
    ]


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
    assert list(read_listing(path, "yahoo", FileSettings())["ticker"]) == ["AAPL", "NA", "ON"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", ""),
        ("Symbol,Name\n", "no tickers"),
        ("a,b\n1,2\n", "no column"),
        ("ticker,start,end\nA,2020-01-02,\nB,2020-01-02,soon\n", "B has .?soon.? for a date"),
        ("ticker,start,end\nA,2020-01-02,2019-01-02\n", "A ends on 2019-01-02, before it begins"),
        ("ticker,start,end\nA,01/02/2020,03/04/2021\n", "files.date_order"),
    ],
)
def test_a_file_that_cant_be_understood_is_an_error_that_names_it(tmp_path, content, message):
    (path := tmp_path / "list.csv").write_text(content)
    with pytest.raises(DataError, match=rf"list\.csv.*{message}"):
        read_listing(path, "yahoo", FileSettings())


@pytest.mark.parametrize(
    "content",
    [
        "ticker,start_date,end_date\nA,2019-03-04,2020-06-19\nA,2021-01-04,\n",
        "Symbol,Date added,Date removed\nA,3/4/2019,6/19/2020\nA,1/4/2021,present\n",
        "tic;from;thru\nA;04.03.2019;19.06.2020\nA;04.01.2021;31.12.9999\n",
        'Code,First,Last\nA,"March 4, 2019",19-Jun-2020\nA,2021-01-04 00:00:00,NaT\n',
        "종목코드,편입일,편출일\nA,20190304,20200619\nA,20210104,99991231\n",
        "コード,上場日,上場廃止日\nA,2019年3月4日,令和2年6月19日\nA,2021/1/4,-\n",
        "A\t2019-03-04\t2020-06-19\nA\t2021-01-04\t9999-12-31\n",
    ],
)
def test_spans_are_read_however_they_are_headed_and_written(tmp_path, content):
    (path := tmp_path / "list.csv").write_text(content, "utf-8")
    spans = read_listing(path, "yahoo", FileSettings())
    assert list(spans["first_date"]) == [pd.Timestamp(2019, 3, 4), pd.Timestamp(2021, 1, 4)]
    assert list(spans["last_date"]) == [pd.Timestamp(2020, 6, 19), pd.NaT]


@pytest.mark.parametrize(
    "content", ["Symbol,Date added\nA,1983-11-30 (1957-03-04)\n", "Symbol,Last,Entry,Stop\nA,21.5,20,18\n"]
)
def test_a_list_of_todays_members_is_undated_whatever_else_it_says_of_them(tmp_path, content):
    (path := tmp_path / "list.csv").write_text(content)
    assert not is_dated(read_listing(path, "yahoo", FileSettings()))
