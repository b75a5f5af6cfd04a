"""What is known of each vendor's files. Words that anyone might use for a column are in vocabulary.py."""

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Vendor:
    name: str
    # A table is the vendor's if it has all the headers of one of these groups.
    signatures: tuple[str, ...] = ()
    max_columns: int | None = None
    # Its headers for each role, best first, in lower case and without punctuation.
    headers: dict[str, str] = field(default_factory=dict)
    # Its spelling of a ticker, where nobody else writes the like. The first group is the usual spelling.
    spelling: str = ""
    # The same, for a spelling that holds only in its own tables.
    code_spelling: str = ""
    # A price's sign says something else than that it is below zero.
    has_signed_prices: bool = False
    # Its closes already allow for what its columns of splits, dividends or factors say.
    is_adjusted: bool = False
    # They allow for its dividends, unless they are in whole cents as quoted prices are.
    may_be_adjusted: bool = False
    # Its prices are the quoted ones times its factor.
    is_scaled: bool = False
    # A split's factor stands on the last day before the split.
    is_factor_early: bool = False


ONE_LETTER = {"date": "t d", "open": "o", "high": "h", "low": "l", "close": "c", "volume": "v"}

UNKNOWN = Vendor("")
# The first that fits is taken.
VENDORS = (
    Vendor(
        "CRSP",
        ("prc", "dlyprc", "dlyclose"),
        headers={
            "date": "dlycaldt",
            "open": "openprc dlyopen",
            "high": "askhi dlyhigh",
            "low": "bidlo dlylow",
            "close": "prc dlyprc dlyclose",
            "volume": "dlyvol",
            "name": "comnam issuernm",
            "share_class": "shrcls",
            "change": "ret dlyret",
            "factor": "cfacpr dlycumfacpr",
            "dividend": "divamt dlyorddivamt",
        },
        has_signed_prices=True,  # the middle of the bid and the ask, on a day with no trade
    ),
    Vendor(
        "Compustat",
        ("prccd",),
        headers={
            "open": "prcod",
            "high": "prchd",
            "low": "prcld",
            "close": "prccd",
            "volume": "cshtrd",
            "name": "conm",
            "factor": "ajexdi",
            "dividend": "divd div",
        },
    ),
    Vendor(
        "Bloomberg",
        ("pxlast", "pxopen", "pxvolume"),
        headers={"open": "pxopen", "high": "pxhigh", "low": "pxlow", "close": "pxlast", "volume": "pxvolume"},
        spelling=r"(?i)(\S+?)[ _](?:U[SNWQAPR]|K[SPQ]|J[PT])[ _]Equity\b.*",
    ),
    Vendor("TradingView", spelling=r"[A-Z]+(?:_DLY)?_(.+), ?(?:\d+[DWM]?|[DWM])(?:_\w+)?(?: \(\d+\))?"),
    Vendor(
        "Kaggle's JPX set",
        ("securitiescode adjustmentfactor",),
        is_factor_early=True,
    ),
    Vendor(
        "J-Quants",
        ("code adjustmentfactor", "code adjustmentclose", "code turnovervalue", "code adjc", "code c vo"),
        headers=ONE_LETTER | {"volume": "vo", "adj_close": "adjc"},
        code_spelling=r"(\d{3}[\dA-Z])0",
    ),
    Vendor(
        "Kiwoom",
        ("curprc",),
        headers={"open": "openpric", "high": "highpric", "low": "lowpric", "close": "curprc", "volume": "trdeqty"},
        has_signed_prices=True,  # the day's direction
    ),
    Vendor("Polygon's flat files", ("windowstart",), headers={"date": "windowstart"}),
    # It tells the ticker from the time by the case alone.
    Vendor("Polygon", ("o c vw t",), headers=ONE_LETTER | {"ticker": "T"}),
    Vendor("Nixtla", ("ds y",), headers={"date": "ds", "ticker": "uniqueid", "close": "y"}),
    Vendor("Qlib", ("close factor",), is_scaled=True),
    Vendor("yfinance", ("dividends stocksplits",), is_adjusted=True),
    Vendor("yfinance, with columns removed", ("dividends",), may_be_adjusted=True),
    # These letters are also tickers, which would stand among many more in a wide table.
    Vendor("one-letter headers", ("o h l c",), max_columns=12, headers=ONE_LETTER),
)
SIGNATURES = [(set(signature.split()), vendor) for vendor in VENDORS for signature in vendor.signatures]
SPELLINGS = [re.compile(vendor.spelling) for vendor in VENDORS if vendor.spelling]


def find_vendor(keys: list[str]) -> Vendor:
    """The vendor of a table with these headers, in lower case and without punctuation."""
    present = set(keys)
    for signature, vendor in SIGNATURES:
        if signature <= present and len(keys) <= (vendor.max_columns or len(keys)):
            return vendor
    return UNKNOWN


def usual_spelling(text: str) -> str:
    """AAPL, for `AAPL US Equity` or `NASDAQ_AAPL, 1D`."""
    return next((found[1] for pattern in SPELLINGS if (found := pattern.fullmatch(text))), text)
