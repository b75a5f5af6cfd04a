"""Tickers as cells, headers and file names give them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath
from urllib.parse import unquote

from tasks.sources.files.listing import ENDINGS
from tasks.sources.files.vendors import usual_spelling

TICKER_LIKE = re.compile(r"\^?[A-Z\d][A-Z\d&]{0,11}([.\-=_/: ][A-Z\d]{1,10}){0,2}( Equity| Index)?")
EXCHANGE_CODE = re.compile(r"(\d{4}[\dA-Z]{2}|\d{3}[\dA-Z])(\.[A-Z]{1,2})?")
# On the US tapes a small letter marks a preferred share, a right or a when-issued share: BCpC is not BCPC.
CASED_TICKER = re.compile(r"[A-Z]+p[A-Z]w?|[A-Z]{2,}[prw]{1,2}")
TOKYO_CODE = re.compile(r"(\d{3}[\dA-Z])(0|\.T)?")
# Class shares, as in BRK.B, are not among these.
EXCHANGE = re.compile(
    r"\.(KS|KQ|T|JP|US|O|OQ|N|NS|BO)$| (US|KS|JP|JT)( EQUITY)?$|^(NASDAQ|NYSE|AMEX|KRX|KOSDAQ|TSE|TYO):"
)

# Words in a file's name that aren't its ticker. The short ones count in lower case only, since D and ALL are tickers.
LONG_WORDS = """yahoo yfinance stooq investing nasdaq nyse naver quandl kabuoji finance google download downloads export
    historical history historicaldata historicalprices historicalquotes data dataset price prices quote quotes stock
    stocks daily ohlc ohlcv bars adjusted copy final sample news headline headlines article articles titles
    주가 시세 일별 일봉 데이터 과거 뉴스 기사 복사본 株価 日足 時系列 過去データ ニュース コピー"""
SHORT_WORDS = "fdr wsj krx bse nse us kr jp en ko ja pl d 1d raw all old new my of adj eod csv feed text test"
FILLER = re.compile(
    rf"(?<![^\W_])(?<!\.)((?i:{'|'.join(LONG_WORDS.split())})|{'|'.join(SHORT_WORDS.split())}"
    r"|(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d|\d{13})(?![^\W_]|\.\w)|\(\d+\)"
)
UNNAMED_SHEET = re.compile(r"(sheet|시트|シート) ?\d*|(19[89]|20[0-3])\d[년年]?", re.I)
YEAR = re.compile(r"(19[89]|20[0-3])\d(-\d+)?")


def clean_ticker(cell: str) -> str:
    """The ticker without the marks that keep a spreadsheet from making a number or a formula of it."""
    text = usual_spelling(" ".join(unicodedata.normalize("NFKC", cell).split()))
    text = text if CASED_TICKER.fullmatch(text) else text.upper()
    text = re.sub(r'^="(.*)"$|^\'|^(\d+)\.0$', r"\1\2", text)
    if re.fullmatch(r"\d\.\d+E\+0?\d", text):
        return f"{float(text):.0f}"
    return text[:-4] + text[-3:] if re.fullmatch(r"[1-9]\d{0,2}[,. ]\d{3}", text) else text


def restore_zeros(tickers: list[str], is_korean: bool) -> list[str]:
    """Korean codes with their leading zeros back, since a spreadsheet makes 5930 of 005930."""
    codes = [ticker for ticker in tickers if ticker.isdigit()]
    is_stripped = 6 in map(len, codes) and not any(code.startswith("0") for code in codes)
    if is_korean or (is_stripped and all(ticker[:1].isdigit() for ticker in tickers if ticker)):
        return [ticker.zfill(6) if ticker.isdigit() else ticker for ticker in tickers]
    return tickers


def file_stem(name: str) -> str:
    stem = unicodedata.normalize("NFKC", unquote(PurePosixPath(name).name))
    while stem.lower().endswith(ENDINGS):
        stem = stem.rpartition(".")[0]
    return usual_spelling(stem)


def name_words(name: str) -> list[str]:
    words = (word.strip("-") for word in re.split(r"[_\s()\[\],]+", FILLER.sub(" ", file_stem(name))))
    return [word for word in words if word]


def name_subject(name: str) -> str:
    """What a file's relative name says it is about, in its own case: "" for `prices.csv`."""
    if partition := re.search(r"(?:^|/)(?:ticker|symbol|code)=([^/]+)(/|$)", name, re.I):
        return unquote(partition[1])
    words = name_words(name)
    if not words:
        folder = PurePosixPath(name).parent
        return name_subject(str(folder)) if folder.name else ""
    # Tokyo's codes include some that look like years.
    words = [word for word in words if not YEAR.fullmatch(word)] or words[:1]
    for pattern in (EXCHANGE_CODE, TICKER_LIKE):
        found = [word for word in words if pattern.fullmatch(word)]
        if len(found) == 1 and (pattern is EXCHANGE_CODE or not found[0].isdigit()):
            return found[0]
    return "_".join(words)


def ticker_of_file(name: str) -> str:
    return clean_ticker(name_subject(name) or file_stem(name))


class TickerIndex:
    """Finds a ticker however it is spelled: 005930, A005930, 5930 and 005930.ks are one."""

    def __init__(self, tickers: Iterable[str]) -> None:
        self.exact = {clean_ticker(ticker): ticker for ticker in tickers}
        self.loose: dict[str, list[str]] = defaultdict(list)
        for spelled in self.exact:
            self.loose[loose_key(spelled)].append(spelled)

    def find(self, text: str) -> str | None:
        spelled = clean_ticker(text)
        if spelled in self.exact:
            return self.exact[spelled]
        found = [other for other in self.loose.get(loose_key(spelled), []) if _may_be_one(spelled, other)]
        # Tokyo's exchange adds a fifth character to a code, which is 0 for a common share.
        if not found and (code := TOKYO_CODE.fullmatch(spelled)):
            found = [other for ending in ("", ".T", "0") if (other := code[1] + ending) in self.exact]
        return self.exact[found[0]] if len(found) == 1 else None


def loose_key(ticker: str) -> str:
    bare = re.sub(r"^[$^]|^A(?=\d{6}$)", "", EXCHANGE.sub("", clean_ticker(ticker)))
    return re.sub(r"[-_/ ]", ".", bare).lstrip("0")


def _may_be_one(first: str, second: str) -> bool:
    """Whether two loose matches can be one ticker: Tokyo's 5930.T is not Seoul's 005930."""
    return not any(one.endswith(".T") and other.startswith("0") for one, other in ((first, second), (second, first)))
