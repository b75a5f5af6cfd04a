"""What settles a file that can't be read from its own content."""

import codecs
from typing import Literal
from zoneinfo import available_timezones

from pydantic import Field, field_validator

from tasks.settings import CommaList, Settings

RESERVED_COLUMNS = ("date", "ticker", "open", "high", "low", "close", "volume", "return", "industry")


class ColumnSettings(Settings):
    """Headers in your price and news files. Usual English, Korean and Japanese ones need no setting."""

    date: str = ""
    """The header of the bar's day, or of the text's time of publication."""
    ticker: str = ""
    """The header of the ticker, in a file that holds several."""
    open: str = ""
    """The header of the opening price."""
    high: str = ""
    """The header of the day's high."""
    low: str = ""
    """The header of the day's low."""
    close: str = ""
    """The header of the closing price."""
    adj_close: str = ""
    """The header of the close adjusted for splits and dividends."""
    volume: str = ""
    """The header of the number of shares traded."""
    text: str = ""
    """The header of the headline, in a news file."""
    extra: CommaList[str] = Field([])
    """Other columns of numbers in the price files that your own features may read. No other is ever read."""

    def __hash__(self) -> int:
        """The header reader remembers what it made of these settings, and a list has no hash."""
        return hash((*self.model_dump(exclude={"extra"}).values(), *self.extra))

    @field_validator("extra")
    @classmethod
    def _are_new_names(cls, names: list[str]) -> list[str]:
        if taken := set(names) & set(RESERVED_COLUMNS):
            raise ValueError(f"{min(taken)} is a name of afterbell's own; rename that column")
        return list(dict.fromkeys(names))


class FileSettings(Settings):
    """How to read a file whose own content leaves it open."""

    encodings: CommaList[str] = Field(["cp1252"])
    """What a text file may be in besides UTF-8 and UTF-16, such as cp949, cp932 or euc-jp. Put the likeliest first."""
    date_order: Literal["auto", "dmy", "mdy", "ymd"] = "auto"
    """The order of day, month and year in 01/02/03, where a file's other dates don't show it."""
    decimal_mark: Literal["auto", "point", "comma"] = "auto"
    """The decimal mark in 1.234 or 1,234, where a file's other numbers don't show it."""
    wide: bool = False
    """Read a table with no close column as a column of closes per ticker, even if its headers aren't like tickers."""
    news_timezone: str = ""
    """The zone of news times that state none, such as UTC or Asia/Seoul. Empty means the exchange's."""

    @field_validator("encodings")
    @classmethod
    def _are_known_encodings(cls, names: list[str]) -> list[str]:
        for name in names:
            try:
                codecs.lookup(name)
            except LookupError:
                raise ValueError(f"{name!r} is not an encoding; use a name such as cp949 or cp932") from None
        return names

    @field_validator("news_timezone")
    @classmethod
    def _is_known_zone(cls, name: str) -> str:
        if name and name not in available_timezones():
            raise ValueError(f"{name!r} is not a time zone; use a name such as UTC or Asia/Seoul")
        return name
