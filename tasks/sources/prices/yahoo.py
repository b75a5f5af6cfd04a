"""Daily bars from Yahoo, through yfinance."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import yfinance
from yfinance.exceptions import YFDataException, YFPricesMissingError

from tasks.sources.prices.replies import UNKNOWN_SYMBOL, NoBars, Outage, UnknownSymbol, check_symbol

# Otherwise every failure is an empty frame and a line on the terminal.
yfinance.config.debug.hide_exceptions = False
logging.getLogger("yfinance").setLevel(logging.CRITICAL)

# A quote is the closing price if its time is this near the close. The closing auction's print can be minutes late.
BEFORE_CLOSE, AFTER_CLOSE = pd.Timedelta(minutes=1), pd.Timedelta(minutes=30)
QUOTE_FIELDS = {
    "Close": "regularMarketPrice",
    "Adj Close": "regularMarketPrice",
    "High": "regularMarketDayHigh",
    "Low": "regularMarketDayLow",
    "Volume": "regularMarketVolume",
}


def open_ticker(ticker: str) -> yfinance.Ticker:
    check_symbol(ticker)
    quote = yfinance.Ticker(ticker)
    # Spares a request for the time zone, whose failures yfinance remembers. Bars are dated by the reply's own zone.
    quote._tz = "UTC"
    return quote


def gives_ranges(ticker: str) -> bool:
    return True


def download(ticker: str, start: pd.Timestamp, last_close: pd.Timestamp, timeout: float) -> pd.DataFrame:
    """The bars from `start` on. `last_close` is the time at which the latest finished session closed."""
    quote = open_ticker(ticker)
    try:
        # A day early, as Asian sessions open before midnight UTC. With an `end`, yfinance would cache failures too.
        reply = quote.history(
            start=start - pd.Timedelta(days=1), auto_adjust=False, actions=False, keepna=True, timeout=timeout
        )
    except YFDataException:
        raise Outage("Yahoo's outage page") from None
    except YFPricesMissingError as error:
        if "delisted" in (error.yahoo_reason or ""):
            raise UnknownSymbol(UNKNOWN_SYMBOL) from None
        raise NoBars("an empty reply") from None
    # The calendar can't know of a late close, or that this ticker trades on another exchange.
    session = quote.history_metadata.get("currentTradingPeriod", {}).get("regular")
    if session and session["end"] > pd.Timestamp.now("UTC"):
        reply = reply[reply.index < session["start"].normalize()]
    return _complete_last_bar(reply, quote.history_metadata, last_close)


def _complete_last_bar(reply: pd.DataFrame, quote: Mapping[str, Any], last_close: pd.Timestamp) -> pd.DataFrame:
    """Fills a finished bar from the quote, since Yahoo may leave its prices null for hours.

    Of the bars that stay without a close, only those with some sign of trading are kept.
    """
    # yfinance makes 0 of a null volume.
    reply = reply.replace({"Volume": {0: np.nan}})
    quoted_at = quote.get("regularMarketTime")
    is_quoted = reply.index.date == (quoted_at.date() if quoted_at else None)
    if quoted_at and last_close - BEFORE_CLOSE <= quoted_at <= last_close + AFTER_CLOSE:
        is_blank = is_quoted & reply["Close"].isna()
        quoted = {column: quote[field] for column, field in QUOTE_FIELDS.items() if quote.get(field)}
        reply = reply.mask(is_blank, reply.fillna(quoted), axis="index")
    return reply[is_quoted | reply.notna().any(axis="columns")].fillna({"Volume": 0})
