"""Which tickers a text is about."""

import re
from collections import Counter
from pathlib import PurePosixPath

import pyarrow as pa

from storage.errors import DataError
from tasks.sources.files.reading import Table
from tasks.sources.files.sheet import Body, excerpt
from tasks.sources.files.tickers import (
    TICKER_LIKE,
    UNNAMED_SHEET,
    YEAR,
    TickerIndex,
    clean_ticker,
    name_subject,
    name_words,
)
from tasks.sources.files.vocabulary import header_key

MARKET = ""
SAMPLE_ROWS = 1000
# A name made of these words alone is about the whole market. Any other word may be a company's.
MARKET_WORDS = re.compile(
    r"markets?|macro|econom(y|ics?)|s&?p|(s&?p|snp)?500|\^?(gspc|spx|djia?|ixic|ks11|kq11|n225)|kospi(200)?|kosdaq"
    r"|nikkei(225)?|topix|fomc|usa?|kr|jp|cnbc|rss|q[1-4]|\d{1,3}|(19[89]|20[0-3])\d(\d\d)?"
    r"|(시장|증시|시황|경제|금융|주식|전체|종합|코스피|코스닥|뉴스|헤드라인|네이버)+"
    r"|(市場|市況|経済|株式|全体|日経|平均|マーケット|ニュース)+",
    re.I,
)
# These count unless they are in capitals, since TECH and NYT are tickers.
COMMON_WORDS = """general world global index indices financial business equity equities tech top wide wall street fed
    korea korean japan japanese tokyo seoul english with and to from for by the reuters bloomberg cnn bbc nyt guardian
    marketwatch yonhap reddit wire combined merged full clean cleaned processed labeled labelled scraped crawled latest
    today archive output result results sentiment stories texts title feeds part train dowjones"""
NO_TICKER = ("", "-", "NAN", "NONE", "NULL", "N/A", "#N/A", "MARKET")


def _is_general(word: str) -> bool:
    return bool(MARKET_WORDS.fullmatch(word)) or (not word.isupper() and word.lower() in COMMON_WORDS.split())


class Subjects:
    """Gives a member's own ticker, MARKET, or the spelling of a ticker that is no member."""

    def __init__(self, members: pa.Table) -> None:
        listed = dict(zip(members["ticker"].to_pylist(), members["name"].to_pylist(), strict=True))
        self.tickers = list(listed)
        self.index = TickerIndex(listed)
        # Tokyo's codes include some that look like years.
        self.has_short_codes = any(re.fullmatch(r"\d{4}(\.T)?", ticker) for ticker in listed)
        self.companies = {header_key(name): ticker for ticker, name in listed.items() if name and header_key(name)}

    def of_rows(self, name: str, table: Table, body: Body) -> list[list[str]]:
        """Each row's tickers, which follow from the row and the file's name, never from other rows."""
        is_named = table.sheet_name and not UNNAMED_SHEET.fullmatch(table.sheet_name)
        own = (is_named and self._of_name(table.sheet_name)) or self._of_name(name)
        roles, count = table.header.roles, len(body.columns[0])
        if own == MARKET and "ticker" not in roles:
            self._check_no_tickers(table, body)
        columns = [body.text(roles[role]).to_pylist() if role in roles else [""] * count for role in ("ticker", "name")]
        rows = list(zip(*columns, strict=True))
        found = {row: self._of_cell(row[0]) or [self._of_company(row[1], own)] for row in set(rows)}
        return [found[row] for row in rows]

    def _check_no_tickers(self, table: Table, body: Body) -> None:
        """Refuses tickers under an unknown header, which would make every company's text the market's."""
        for column in set(range(len(body.columns))) - set(table.header.roles.values()):
            cells = Counter(body.text(column).slice(0, SAMPLE_ROWS).to_pylist())
            # Grades and numbers may spell tickers by chance.
            members = [cell for cell in cells if cell in self.index.exact and not re.fullmatch(r".|[1-9]\d*", cell)]
            if sum(cells[cell] for cell in members) > cells.total() / 10:
                name = excerpt(table.header.cells[column])
                raise DataError(f"its column {name} seems to hold tickers: set columns.ticker to it, or remove it.")

    def _member(self, text: str) -> str | None:
        return (self.index.find(text) or self.companies.get(header_key(text))) if text else None

    def _of_name(self, name: str) -> str:
        subject = name_subject(name)
        if not _is_general(subject) and (member := self._member(subject)):
            return member
        if self.has_short_codes and YEAR.fullmatch(subject) and name_words(name) == [subject]:
            return self._of_folder(name) or self._member(subject) or subject
        words = re.split(r"[_-]", re.sub(r"(?i)dow[_-]jones", "dowjones", "_".join(name_words(name))))
        if own := "_".join(word for word in words if word and not _is_general(word)):
            return self._member(own) or clean_ticker(own)
        return self._of_folder(name)

    def _of_folder(self, name: str) -> str:
        folder = PurePosixPath(name).parent
        return self._of_name(str(folder)) if folder.name else MARKET

    def _of_company(self, cell: str, own: str) -> str:
        """A company's name may not be one that the prices give, so the file's name comes before a non-member's."""
        return self._member(cell) or own or ("" if cell.upper() in NO_TICKER else clean_ticker(cell))

    def _of_cell(self, cell: str) -> list[str]:
        """The tickers in a cell, which may list several, as `AAPL, MSFT` or `['AAPL', 'MSFT']`."""
        if member := self._member(cell):
            return [member]
        parts = [part.strip(" '\"") for part in re.split(r"[,;|、]", cell.strip("[]{}"))]
        if len(parts) == 1 and all(map(TICKER_LIKE.fullmatch, cell.replace("$", "").split())):
            parts = cell.split()
        return [self._member(part) or clean_ticker(part) for part in parts if part.upper() not in NO_TICKER]
