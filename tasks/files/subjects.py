"""Which tickers a text is about."""

import re

import pyarrow as pa

from tasks.files.reading import Table
from tasks.files.sheet import Body
from tasks.files.tickers import TICKER_LIKE, TickerIndex, clean_ticker, name_subject
from tasks.files.vocabulary import header_key

MARKET = ""
MARKET_WORDS = re.compile(
    r"(?<![a-z])(markets?|macro|economy|general|world|index|s&?p ?_?500|gspc|spx|djia|dow_?jones|kospi|kosdaq|ks11"
    r"|nikkei|n225|topix|fed|fomc|cnbc|cnn|bbc|wsj|nyt|rss|us|kr|jp)(?![a-z])|시장|증시|시황|코스피|코스닥|市場|市況|日経",
    re.I,
)
# A short word in a file's name is taken for a ticker even in lower case, as in aapl.csv.
SHORT_WORD = re.compile(r"[a-z]{1,5}([.-][a-z]{1,2})?|\d{4,6}\.[a-z]+", re.I)
UNNAMED_SHEET = re.compile(r"(sheet|시트|シート) ?\d*", re.I)
NO_TICKER = ("", "-", "NAN", "NONE", "NULL", "N/A", "#N/A", "MARKET")


class Subjects:
    """Gives a member's own ticker, MARKET, or the spelling of a ticker that is no member."""

    def __init__(self, members: pa.Table) -> None:
        listed = dict(zip(members["ticker"].to_pylist(), members["name"].to_pylist(), strict=True))
        self.tickers = list(listed)
        self.index = TickerIndex(listed)
        self.companies = {header_key(name): ticker for ticker, name in listed.items() if name and header_key(name)}

    def of_rows(self, name: str, table: Table, body: Body) -> list[list[str]]:
        is_named = table.sheet_name and not UNNAMED_SHEET.fullmatch(table.sheet_name)
        own = (is_named and self._of_name(table.sheet_name)) or self._of_name(name)
        roles = table.header.roles
        column = roles.get("ticker", roles.get("name"))
        if column is None:
            return [[own]] * len(body.columns[0])
        cells = body.text(column).to_pylist()
        found = {cell: self._of_cell(cell) for cell in set(cells)}
        has_member = any(self._member(ticker) for tickers in found.values() for ticker in tickers)
        # A bare "name" may be the author's, and a company's name may not be one that the prices give.
        if "ticker" not in roles and not has_member and (own or header_key(table.header.cells[column]) == "name"):
            return [[own]] * len(cells)
        is_mixed = sum(map(bool, found.values())) > 1 and not self._member(own)
        return [found[cell] or [MARKET if is_mixed else own] for cell in cells]

    def _member(self, text: str) -> str | None:
        return (self.index.find(text) or self.companies.get(header_key(text))) if text else None

    def _of_name(self, name: str) -> str:
        subject = name_subject(name)
        if member := self._member(subject):
            return member
        is_ticker = TICKER_LIKE.fullmatch(subject) or SHORT_WORD.fullmatch(subject)
        is_period = re.fullmatch(r"(19[89]|20[0-3])\d(-\d+)?|\d{1,3}", subject)
        return clean_ticker(subject) if is_ticker and not is_period and not MARKET_WORDS.search(subject) else MARKET

    def _of_cell(self, cell: str) -> list[str]:
        """A cell may list several, as `AAPL, MSFT` or `['AAPL', 'MSFT']`."""
        if member := self._member(cell):
            return [member]
        parts = [part.strip(" '\"") for part in re.split(r"[,;|、]", cell.strip("[]{}"))]
        if len(parts) == 1 and all(map(TICKER_LIKE.fullmatch, cell.replace("$", "").split())):
            parts = cell.split()
        return [self._member(part) or clean_ticker(part) for part in parts if part.upper() not in NO_TICKER]
