"""Daily bars from Yahoo, through yfinance."""

import logging

import pandas as pd
import yfinance
from yfinance.exceptions import YFDataException, YFPricesMissingError, YFRateLimitError

from tasks.prices.replies import UNKNOWN_SYMBOL, NoBars, Outage, RateLimited, UnknownSymbol, check_symbol

# Otherwise every failure is an empty frame and a line on the terminal.
yfinance.config.debug.hide_exceptions = False
logging.getLogger("yfinance").setLevel(logging.CRITICAL)


def open_ticker(ticker: str) -> yfinance.Ticker:
    check_symbol(ticker)
    quote = yfinance.Ticker(ticker)
    # Spares a request for the time zone, whose failures yfinance remembers. Bars are dated by the reply's own zone.
    quote._tz = "UTC"
    return quote


def gives_ranges(ticker: str) -> bool:
    return True


def download(ticker: str, start: pd.Timestamp, timeout: float) -> pd.DataFrame:
    quote = open_ticker(ticker)
    try:
        # A day early, as Asian sessions open before midnight UTC. With an `end`, yfinance would cache failures too.
        reply = quote.history(start=start - pd.Timedelta(days=1), auto_adjust=False, actions=False, timeout=timeout)
    except YFRateLimitError:
        raise RateLimited("rate limited (HTTP 429)") from None
    except YFDataException:
        raise Outage("Yahoo's outage page") from None
    except YFPricesMissingError as error:
        if "delisted" in (error.yahoo_reason or ""):
            raise UnknownSymbol(UNKNOWN_SYMBOL) from None
        raise NoBars("an empty reply") from None
    # The calendar can't know of a late close, or that this ticker trades on another exchange.
    session = quote.history_metadata.get("currentTradingPeriod", {}).get("regular")
    if session and session["end"] > pd.Timestamp.now("UTC"):
        return reply[reply.index < session["start"].normalize()]
    return reply
