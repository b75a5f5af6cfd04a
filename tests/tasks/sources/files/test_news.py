from datetime import datetime, timedelta

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from storage.errors import DataError
from tests.tasks.sources.files.reading import read_news, rows, save, warnings, workbook

ONE_TEXT = "date,headline\n2024-01-09,Up\n"
# The last instant of 2024-01-09 in New York.
DAY_END = "2024-01-10 04:59:59.999999"


@pytest.mark.parametrize(
    ("header", "cells", "utc"),
    [
        ("date", "2024-01-09", DAY_END),
        ("date", "2024-01-09 00:00:00", DAY_END),
        ("date", "2024-01-09T00:00:00Z", DAY_END),
        ("date", "2024-01-09T05:00:00Z", DAY_END),
        ("date", "2024-01-09 15:59", "2024-01-09 20:59"),
        ("date", "2024-07-09 15:59", "2024-07-09 19:59"),
        ("date", "2024-01-09 15:59:00+09:00", "2024-01-09 06:59"),
        ("date", "2024.01.09. 오후 4:05", "2024-01-09 21:05"),
        ("date", '"January 19, 2024 — 04:05 pm EST"', "2024-01-19 21:05"),
        ("date", "1/19/2024 4:05 PM", "2024-01-19 21:05"),
        ("pubDate", '"Tue, 09 Jan 2024 21:05:00 GMT"', "2024-01-09 21:05"),
        ("Date (UTC)", "2024-01-09 21:05", "2024-01-09 21:05"),
        ("datetime", "1704834300", "2024-01-09 21:05"),
        ("time_published", "20240109T160500", "2024-01-09 21:05"),
        ("date,time", "2024-01-09,16:05", "2024-01-09 21:05"),
        ("date,time", "2024-01-09,", DAY_END),
    ],
)
def test_a_text_is_timed_in_utc_and_never_early(tmp_path, header, cells, utc):
    news = read_news(save(tmp_path, {"AAPL.csv": f"{header},headline\n{cells},Up\n"}))["news"]
    assert rows(news, "ticker", "text", "published_at") == [("AAPL", "Up", pd.Timestamp(utc, tz="UTC"))]


def test_a_setting_gives_the_zone_of_times_that_state_none(tmp_path):
    save(tmp_path, {"AAPL.csv": "date,title\n2024-01-09 15:00,Up\n"})
    news = read_news(tmp_path, news_timezone="Asia/Seoul")["news"]
    assert news["published_at"].tolist() == [pd.Timestamp("2024-01-09 06:00Z")]


def test_only_a_repeat_within_three_days_is_a_duplicate(tmp_path):
    posts = [("01-09", "AAPL"), ("01-09", "AAPL"), ("01-11", "AAPL"), ("01-11", "MSFT"), ("04-09", "AAPL")]
    text = "date,ticker,headline\n" + "".join(f"2024-{day} 10:00,{ticker},Dividend set\n" for day, ticker in posts)
    news = read_news(save(tmp_path, {"news.csv": text}))["news"].rename(columns={"published_at": "date"})
    assert rows(news, "date", "ticker") == [("2024-01-09", "AAPL"), ("2024-01-11", "MSFT"), ("2024-04-09", "AAPL")]


POSTS = st.tuples(
    st.integers(0, 9), st.sampled_from([0, 9, 17]), st.sampled_from(["AAPL", "TSLA", ""]), st.integers(0, 1)
)


@given(st.lists(POSTS, min_size=1), st.lists(POSTS), st.sampled_from(["ticker", "name"]))
def test_later_rows_change_nothing_about_earlier_ones(tmp_path_factory, earlier, later, header):
    def read(posts):
        start = datetime(2024, 1, 1)
        lines = [f"{start + timedelta(day, hours=hour)},{ticker},Story {story}\n" for day, hour, ticker, story in posts]
        folder = save(tmp_path_factory.mktemp("news"), {"news.csv": f"date,{header},headline\n" + "".join(lines)})
        news = read_news(folder)["news"]
        return rows(news[news["published_at"] < "2024-01-11 05:00Z"], "published_at", "ticker", "text")

    assert read([(day + 10, *rest) for day, *rest in later] + earlier) == read(earlier)


@pytest.mark.parametrize(
    ("name", "subject"),
    [
        ("aapl.csv", "AAPL"),
        ("AAPL_market_news.csv", "AAPL"),
        ("aapl_reuters_2024.csv", "AAPL"),
        ("AAPL/2024.csv", "AAPL"),
        ("ticker=AAPL/part-0.csv", "AAPL"),
        ("005930_raw_naver_news.csv", "005930.KS"),
        ("삼성전자 뉴스.csv", "005930.KS"),
        ("TECH.csv", "TECH"),
        ("tech_news.csv", None),
        ("news.csv", None),
        ("headlines_2024.csv", None),
        ("sp500_headlines_2008_2024.csv", None),
        ("US market news.csv", None),
        ("Dow Jones.csv", None),
        ("증시뉴스.csv", None),
    ],
)
def test_a_file_without_tickers_is_about_what_its_name_says(tmp_path, name, subject):
    members = {"AAPL": None, "TECH": None, "005930.KS": "삼성전자"}
    assert rows(read_news(save(tmp_path, {name: ONE_TEXT}), members)["news"], "ticker") == [(subject,)]


@pytest.mark.parametrize(
    "name",
    [
        "TSLA.csv",
        "DOW.csv",
        "tsla_market.csv",
        "Tesla US news.csv",
        "TSLA/2024.csv",
        "현대차.csv",
        "6758.csv",
        "2002.csv",
    ],
)
def test_a_file_about_another_company_is_left_out_and_named(tmp_path, name):
    read = read_news(save(tmp_path, {name: ONE_TEXT}), ["7203.T"])
    assert read["news"].empty
    assert name in warnings(read)


@pytest.mark.parametrize(
    ("header", "cells", "subjects"),
    [
        ("ticker", "TSLA", []),
        ("name", "Tesla", []),
        ("stock_ticker", "TSLA", []),
        ("ticker,company", ",Tesla", []),
        ("ticker", "", [None]),
        ("ticker", "NA", ["NA"]),
        ("ticker", "5930", ["005930"]),
        ("company", "Apple Inc.", ["AAPL"]),
        ("tickers", "\"['AAPL', 'TSLA', 'NA']\"", ["AAPL", "NA"]),
    ],
)
def test_a_row_is_about_the_members_that_it_names(tmp_path, header, cells, subjects):
    save(tmp_path, {"news.csv": f"date,{header},headline\n2024-01-09,{cells},Up\n"})
    news = read_news(tmp_path, {"AAPL": "Apple Inc", "NA": None, "005930": None})["news"]
    assert rows(news, "ticker") == [(subject,) for subject in subjects]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("삼성전자, 4분기 영업이익 증가", "cp949"),
        ("똠얌꿍 체인점, 코스닥 상장 추진", "cp949"),
        ("トヨタ、最高益を更新", "cp932"),
        ("Nestlé’s profit rises by €5 million", "cp1252"),
        ("Shares of 껨잽뛸 섀떵 rise", "utf_8"),
        ("トヨタ、最高益を更新", "utf_16"),
    ],
)
def test_text_survives_the_encoding_that_saved_it(tmp_path, text, encoding):
    save(tmp_path, {"AAPL.csv": f'date,headline\n2024-01-09,"{text}"\n'.encode(encoding)})
    assert read_news(tmp_path, encodings=[encoding])["news"]["text"].tolist() == [text]


@pytest.mark.parametrize("title", ["Article_title", "story_headline"])
def test_a_title_under_a_longer_header_wins_over_the_body(tmp_path, title):
    save(tmp_path, {"AAPL.csv": f"Date,Article,{title},Summary\n2024-01-09,A long body,Up,In short\n"})
    assert read_news(tmp_path)["news"]["text"].tolist() == ["Up"]


def test_tickers_under_an_unknown_header_do_not_become_market_news(tmp_path):
    save(tmp_path, {"news.csv": "date,about,title\n2024-01-09,TSLA,Down\n2024-01-09,AAPL,Up\n"})
    with pytest.raises(DataError, match=r"'about'.*columns\.ticker"):
        read_news(tmp_path)
    assert rows(read_news(tmp_path, columns={"ticker": "about"})["news"], "ticker", "text") == [("AAPL", "Up")]


def test_markup_goes_and_the_words_stay(tmp_path):
    save(tmp_path, {"AAPL.csv": 'date,title\n2024-01-09,"<b>AT&T</b> &quot;up&quot;,\n\x1b[32mP/E < 9\x1b[0m\x00"\n'})
    assert read_news(tmp_path)["news"]["text"].tolist() == ['AT&T "up", P/E < 9']


def test_a_workbook_is_read_and_a_broken_file_beside_it_is_named(tmp_path):
    book = workbook(Sheet1=[["수집 결과"], ["날짜", "본문", "제목"], [datetime(2024, 1, 9, 10), "긴 글", "상승"]])
    read = read_news(save(tmp_path, {"AAPL.xlsx": book, "MSFT.csv": "a,b\n1,2\n"}))
    assert rows(read["news"], "text", "published_at") == [("상승", pd.Timestamp("2024-01-09 15:00Z"))]
    assert "MSFT.csv" in warnings(read)


def test_unknown_headers_name_the_setting(tmp_path):
    save(tmp_path, {"AAPL.csv": "date,blurb\n2024-01-09,Up\n"})
    with pytest.raises(DataError, match=r"columns\.text"):
        read_news(tmp_path)
    assert read_news(tmp_path, columns={"text": "blurb"})["news"]["text"].tolist() == ["Up"]
