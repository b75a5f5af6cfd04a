"""The providers' reply formats."""

import io
import json
from email.utils import format_datetime
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd

from tests.standin.market import PRICES

TIMEZONES = {"T": "Asia/Tokyo", "KS": "Asia/Seoul", "KQ": "Asia/Seoul"}


def yahoo_chart(symbol, stock, bars, is_trading, blanks, quote_delay):
    timezone = TIMEZONES.get(symbol.rpartition(".")[2] if "." in symbol else "", "America/New_York")

    def opens(days):
        return (pd.DatetimeIndex(days) + pd.Timedelta("9h30min")).tz_localize(timezone).as_unit("s").asi8.tolist()

    def numbers(column):
        values = bars[column].round() if column == "volume" else bars[column].astype("float32")
        shown = [None if np.isnan(value) else value for value in values.tolist()]
        return [*shown[:-1], None] if column in blanks else shown

    def events(actions, describe):
        shown = [(opens([day])[0], size) for day, size, _ in actions if day in bars.index]
        return {str(time): {"date": time, **describe(size)} for time, size in shown}

    actions = {
        "splits": events(stock.splits, lambda ratio: {"numerator": ratio, "denominator": 1}),
        "dividends": events(stock.dividends, lambda share: {"amount": share * bars["close"].iloc[0]}),
    }
    result = {
        "meta": {"currency": "USD", "symbol": symbol, "instrumentType": "EQUITY", "exchangeTimezoneName": timezone},
        "indicators": {"quote": [{}], "adjclose": [{}]},
    }
    if len(bars):
        result["timestamp"] = opens(bars.index)
        start = result["timestamp"][-1]
        period = {"timezone": "", "gmtoffset": 0, "start": start, "end": 2**31 - 1 if is_trading else start}
        result["meta"]["currentTradingPeriod"] = {"regular": period}
        # 16:00 in New York, where a session lasts six and a half hours.
        quoted_at = start + int((pd.Timedelta("6h30min") + quote_delay).total_seconds())
        quote = {"Price": "close", "DayHigh": "high", "DayLow": "low", "Volume": "volume"}
        result["meta"] |= {
            f"regularMarket{name}": np.nan_to_num(bars[column].iloc[-1]) for name, column in quote.items()
        }
        result["meta"]["regularMarketTime"] = quoted_at
        result["events"] = {kind: found for kind, found in actions.items() if found}
        result["indicators"] = {
            "quote": [{column: numbers(column) for column in [*PRICES, "volume"]}],
            "adjclose": [{"adjclose": numbers("adj_close")}],
        }
    return json.dumps({"chart": {"result": [result], "error": None}})


def yahoo_error(code, description):
    return json.dumps({"chart": {"result": None, "error": {"code": code, "description": description}}})


def yahoo_news(stories):
    assets = [
        {
            "__typename": "Story",
            "id": str(number),
            "title": story.title,
            "contentAttributes": {"publishTime": f"{story.published_at:%Y-%m-%dT%H:%M:%SZ}"},
            "finance": {"stockTickers": [{"symbol": symbol} for symbol in story.about]},
        }
        for number, story in enumerate(stories)
    ]
    stream = {"edges": [{"node": {"asset": asset}} for asset in assets], "pageInfo": {"hasNextPage": False}}
    return json.dumps({"data": {"lightyearList": {"main": stream}}})


def naver_chart(stock, bars):
    """Whole won, rounded down, and a halt has only a close."""
    bars = bars[[*PRICES, "volume"]].dropna().astype("int64")
    bars.loc[bars.index.isin(stock.halts), ["open", "high", "low"]] = 0
    rows = bars.to_csv(sep="|", header=False, date_format="%Y%m%d").splitlines()
    items = "".join(f'<item data="{row}" />\n' for row in rows)
    page = f'<?xml version="1.0" encoding="EUC-KR" ?><protocol><chartdata name="{stock.name}">{items}</chartdata>'
    return f"{page}</protocol>".encode("euc-kr")


def index_year(bars):
    return bars[[*PRICES, "volume"]].rename(columns=str.title).rename_axis("Date").to_csv()


def sp500_table(names):
    symbols = [ticker.replace("-", ".") for ticker in names]
    return pd.DataFrame({"Symbol": symbols, "Security": names.values(), "GICS Sector": "", "GICS Sub-Industry": ""})


def krx_listing(names):
    markets = ["KSQ" if ticker.endswith(".KQ") else "STK" for ticker in names]
    codes = [ticker.partition(".")[0] for ticker in names]
    return pd.DataFrame({"Code": codes, "Name": names.values(), "MarketId": markets}).to_csv()


def jpx_listing(names):
    codes = [ticker.removesuffix(".T") for ticker in names]
    codes = [int(code) if code.isdigit() else code for code in codes]
    listing = pd.DataFrame({"コード": codes, "銘柄名": names.values(), "市場・商品区分": "プライム（内国株式）"})
    listing.to_excel(workbook := io.BytesIO(), index=False)
    return workbook.getvalue()


def naver_listing(names, page):
    stocks = [
        {"symbolCode": ticker.removesuffix(".T"), "stockNameEng": name, "industryCodeType": None}
        for ticker, name in names.items()
    ]
    return json.dumps({"totalCount": len(stocks), "stocks": stocks[60 * (page - 1) : 60 * page]})


def rss(stories):
    items = "".join(
        f"<item><title>{escape(story.title)} - Wire</title><source url='https://example.com'>Wire</source>"
        f"<pubDate>{format_datetime(story.published_at.to_pydatetime())}</pubDate></item>"
        for story in stories
    )
    return f'<?xml version="1.0" encoding="UTF-8"?><rss version="2.0"><channel>{items}</channel></rss>'
