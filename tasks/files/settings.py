"""What settles a file that can't be read from its own content."""

from typing import Literal
from zoneinfo import available_timezones

from pydantic import field_validator

from tasks.settings import Settings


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


class FileSettings(Settings):
    """How to read a file whose own content leaves it open."""

    date_order: Literal["auto", "dmy", "mdy", "ymd"] = "auto"
    """The order of day, month and year in 01/02/03, where a file's other dates don't show it."""
    decimal_mark: Literal["auto", "point", "comma"] = "auto"
    """The decimal mark in 1.234 or 1,234, where a file's other numbers don't show it."""
    wide: bool = False
    """Read a table with no close column as a column of closes per ticker, even if its headers aren't like tickers."""
    news_timezone: str = ""
    """The zone of news times that state none, such as UTC or Asia/Seoul. Empty means the exchange's."""

    @field_validator("news_timezone")
    @classmethod
    def _is_known_zone(cls, name: str) -> str:
        if name and name not in available_timezones():
            raise ValueError(f"{name!r} is not a time zone; use a name such as UTC or Asia/Seoul")
        return name
