"""The stages that read the user's files of prices, news and other figures."""

import pyarrow as pa
import pyarrow.compute as pc

from storage.cache import Outputs
from storage.schemas.common import DAY
from storage.tables import Ref, Refs, conform
from tasks.sources.calendar import exchange_timezone
from tasks.sources.files.extra import read_extra_files
from tasks.sources.files.listing import UserFiles
from tasks.sources.files.news import read_news_files
from tasks.sources.files.prices import read_price_files
from tasks.sources.files.settings import ColumnSettings, FileSettings
from tasks.stage import stage

LIBRARIES = ("chardet", "python-calamine")


@stage("read prices", libraries=LIBRARIES, growing=("files",))
def read_prices(
    files: UserFiles, tickers: list[str], columns: ColumnSettings, settings: FileSettings, earlier: Refs | None = None
) -> Outputs:
    """The bars in the user's files, unrepaired, and how each file was read. No `tickers` means all."""
    return read_price_files(files, tickers, columns, settings, earlier)


@stage("read news", libraries=LIBRARIES)
def read_news(
    files: UserFiles, members: Ref, timezone: str, columns: ColumnSettings, settings: FileSettings
) -> Outputs:
    """The texts in the user's files that are about a member or the whole market, each once, timed in UTC."""
    return read_news_files(files, members.arrow(filters=pc.field("ticker").is_valid()), timezone, columns, settings)


@stage("read extra", libraries=LIBRARIES)
def read_extra(files: UserFiles, members: Ref, sessions: Ref, settings: FileSettings) -> Outputs:
    """The figures in the user's other tables, by the first day on whose close each was known."""
    tickers, closes = (
        members.read(["ticker"])["ticker"].dropna().unique().tolist(),
        sessions.read().set_index("date")["close"],
    )
    rows = read_extra_files(files, tickers, closes, exchange_timezone(sessions), settings)
    figures = [(name, pa.float64()) for name in rows.columns.drop(["date", "ticker"])]
    return {"extra": conform(rows, pa.schema([("date", DAY), ("ticker", pa.string()), *figures]))}
