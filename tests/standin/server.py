"""Yahoo, Naver, the listings and a news search, on loopback.

    with StandIn() as standin:                        # or the `standin` fixture
        stock = standin.add("AAA", random_bars(dates))
        stock.split("2024-03-12", 10)
        standin.day = "2024-03-13"                    # the last day it shows; by default, all
        standin.fail("AAA", 429, times=2)

yfinance asks for nothing past the real clock, so keep the bars in the past.
"""

import json
import os
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np
import pandas as pd

from tasks.background import THREAD_NAME
from tests.standin import wire
from tests.standin.market import Stock
from tests.standin.routing import ADDRESS_VARIABLE

NOT_FOUND = 404, "<html>Not found</html>"
JPX_FOLDER = "www.jpx.co.jp/markets/statistics-equities/misc/tvdivq0000001vg2-att"
KRX_CACHE = "raw.githubusercontent.com/FinanceData/fdr_krx_data_cache/refs/heads/master/data"
SP500_CSV = "raw.githubusercontent.com/datasets/s-and-p-500-companies/main/data/constituents.csv"
SP500_PAGE = "en.wikipedia.org/wiki/List_of_S&P_500_companies"
YAHOO_NEWS = "nexus-finance-prod.media.yahoo.com"
NAVER_TOKYO = "api.stock.naver.com/stock/exchange/TOKYO/marketValue"


@dataclass
class Story:
    ticker: str | None
    title: str
    published_at: pd.Timestamp
    about: list


@dataclass
class Request:
    kind: str  # prices, listing, news or other
    subject: str  # a ticker, a listing's host or a search
    query: dict


class StandIn:
    def __init__(self):
        self.stocks, self.stories, self.requests, self.faults = {}, [], [], []
        self.pages = {}  # "HOST/PATH" to a body, served as it is
        self.day = None
        self.is_trading = False  # whether Yahoo says that the last bar's session is still open
        self.jitter = 0.0  # relative noise in Yahoo's adjusted close
        self.blanks = []  # the columns that Yahoo leaves null in the last bar
        self.quote_delay = pd.Timedelta(seconds=1)  # from the last bar's close to the time of Yahoo's quote
        self.after_market = 1.0  # how far trading after the close has moved Naver's last close
        self.jpx_file = "data_j.xlsx"  # data_j.xls until autumn 2026
        self.krx_cache_lag = 0  # for how many days KRX's listing has not been written
        self.window = 6000  # the most bars in a reply
        self._rng, self._lock, self._closing = np.random.default_rng(0), threading.Lock(), threading.Event()

    def add(self, ticker, bars, name=None):
        """`bars` has open, high, low, close and volume as they traded, and a date column or index."""
        bars = bars.set_index("date") if "date" in bars else bars
        bars = bars[["open", "high", "low", "close", "volume"]].astype(float)
        self.stocks[ticker] = Stock(bars, name or f"{ticker} Inc")
        return self.stocks[ticker]

    def publish(self, ticker, title, published_at, about=None):
        """A story in the ticker's news, or in the market's if it is None. The time is UTC."""
        self.stories.append(Story(ticker, title, pd.Timestamp(published_at, tz="UTC"), about or [ticker]))

    def fail(self, target, fault, times=np.inf):
        """Spoil replies about a subject or of a kind (see Request). yfinance resends once after an HTTP error.

        A fault is an HTTP status, "hang", "empty", "stale" (three weeks old), "short" (two bars or tickers) or
        "long" (a listing with a hundred strangers).
        """
        self.faults.append([target, fault, times])

    def recover(self):
        self.faults.clear()

    def asked(self, kind="prices"):
        return [request.subject for request in self.requests if request.kind == kind]

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.standin = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.address = f"http://127.0.0.1:{self._server.server_port}"
        self._outer_address = os.environ.get(ADDRESS_VARIABLE, "")
        os.environ[ADDRESS_VARIABLE] = self.address
        return self

    def __exit__(self, *error):
        self._closing.set()
        # A call that was left hanging would otherwise resend to the next test's stand-in.
        for thread in threading.enumerate():
            if thread.name == THREAD_NAME:
                thread.join(5)
        os.environ[ADDRESS_VARIABLE] = self._outer_address
        self._server.shutdown()
        self._server.server_close()

    def answer(self, url, body):
        parts = urlsplit(url)
        path, query = unquote(parts.path).strip("/"), dict(parse_qsl(parts.query))
        request, reply = self._dispatch(path, query, body)
        with self._lock:
            self.requests.append(request)
            fault = self._next_fault(request)
        if fault == "hang":
            self._closing.wait()
            return NOT_FOUND
        if isinstance(fault, int):
            return fault, "Too Many Requests" if fault == 429 else "<html>Something went wrong</html>"
        return reply(fault)

    def _next_fault(self, request):
        for entry in self.faults:
            if entry[0] in (request.kind, request.subject) and entry[2] > 0:
                entry[2] -= 1
                return entry[1]
        return None

    def _dispatch(self, path, query, body):
        host, last = path.partition("/")[0], path.rpartition("/")[2]
        if path in self.pages:
            return Request("other", path, query), lambda fault: (200, self.pages[path])
        if re.fullmatch(r"query[12]\.finance\.yahoo\.com/v8/finance/chart/[^/]+", path):
            return Request("prices", last, query), lambda fault: self._yahoo(last, query, fault)
        if path == "fchart.stock.naver.com/sise.nhn":
            return Request("prices", query["symbol"], query), lambda fault: self._naver(query["symbol"], fault)
        if re.fullmatch(rf"{KRX_CACHE}/index/year_(ks11|kq11|ks200)/\d{{4}}\.csv", path):
            index = path.split("/")[-2].removeprefix("year_").upper()
            return Request("prices", index, query), lambda fault: self._index(index, int(last[:4]), fault)
        if path == YAHOO_NEWS:
            (symbol,) = json.loads(body)["variables"]["listInput"]["queryVariables"]["tickerSymbol"]
            return Request("news", symbol, query), lambda fault: (200, wire.yahoo_news(self._stories(symbol)))
        if path == "news.google.com/rss/search":
            return Request("news", query["q"], query), lambda fault: (200, wire.rss(self._search(query["q"])))
        if host.endswith("yahoo.com"):
            is_crumb = re.fullmatch(r"query[12]\.finance\.yahoo\.com/v1/test/getcrumb", path)
            return Request("other", path, query), lambda fault: (200, "crumb") if is_crumb else NOT_FOUND
        return Request("listing", host, query), lambda fault: self._listing(path, query, fault)

    @property
    def _today(self):
        return pd.Timestamp(self.day or "2200-01-01")

    def _listed(self):
        return {ticker: stock for ticker, stock in self.stocks.items() if self._today < stock.delisted_on}

    def _bars(self, ticker, fault, restates_volume=True):
        stock = self.stocks[ticker]
        day = min(self._today, stock.bars.index.max()) - pd.Timedelta(weeks=3) if fault == "stale" else self._today
        return stock.quoted_on(day, restates_volume).tail({"short": 2, "empty": 0}.get(fault, self.window))

    def _yahoo(self, symbol, query, fault):
        if symbol not in self._listed():
            return 404, wire.yahoo_error("Not Found", "No data found, symbol may be delisted")
        bars = self._bars(symbol, fault)
        bars = bars.loc[pd.Timestamp(int(query.get("period1", 0)), unit="s") :].copy()
        bars["adj_close"] *= 1 + self.jitter * self._rng.uniform(-1, 1, len(bars))
        return 200, wire.yahoo_chart(symbol, self.stocks[symbol], bars, self.is_trading, self.blanks, self.quote_delay)

    def _naver(self, code, fault):
        if code not in self._listed():
            return 200, "<protocol />"
        bars = self._bars(code, fault, restates_volume=False).copy()
        bars.loc[bars.index == self._today, "close"] *= self.after_market
        return 200, wire.naver_chart(self.stocks[code], bars)

    def _index(self, index, year, fault):
        bars = self._bars(index, fault)
        return (200, wire.index_year(bars[bars.index.year == year])) if year in bars.index.year else NOT_FOUND

    def _listing(self, path, query, fault):
        names = [(ticker, stock.name) for ticker, stock in self._listed().items()]
        names += [(f"9{number:05}", "A fund") for number in range(100)] if fault == "long" else []
        names = dict(names[: {"short": 2, "empty": 0}.get(fault)])
        if dated := re.fullmatch(rf"{KRX_CACHE}/listing/krx/(\d{{4}}-\d\d-\d\d)\.csv", path):
            is_written = (self._today - pd.Timestamp(dated[1])).days >= self.krx_cache_lag
            return (200, wire.krx_listing(names)) if is_written else NOT_FOUND
        pages = {
            SP500_CSV: lambda: wire.sp500_table(names).to_csv(index=False),
            SP500_PAGE: lambda: wire.sp500_table(names).to_html(index=False),
            NAVER_TOKYO: lambda: wire.naver_listing(names, int(query["page"])),
            f"{JPX_FOLDER}/{self.jpx_file}": lambda: wire.jpx_listing(names),
        }
        return (200, pages[path]()) if path in pages else NOT_FOUND

    def _stories(self, ticker, days=None):
        end = self._today.tz_localize("UTC") + pd.Timedelta(days=1)
        stories = [story for story in self.stories if story.ticker == ticker and story.published_at < end]
        return [story for story in stories if not days or story.published_at >= end - pd.Timedelta(days=days)]

    def _search(self, words):
        """`when:7d` keeps to the last seven days."""
        days = int(window[1]) if (window := re.search(r"when:(\d+)d", words)) else None
        for ticker, stock in self.stocks.items():
            if stock.name in words or ticker.partition(".")[0] in words.split():
                return self._stories(ticker, days)
        return self._stories(None, days)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = self.server.standin.answer(self.path, self.rfile.read(int(self.headers["Content-Length"] or 0)))
        body = body.encode() if isinstance(body, str) else body
        try:
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # The client gave up on a hang.

    do_POST = do_GET

    def log_message(self, *args):
        pass
