"""The stages that read the user's price and news files."""

import pyarrow.compute as pc

from storage.cache import Outputs
from storage.tables import Ref
from tasks.sources.files.listing import UserFiles
from tasks.sources.files.news import read_news_files
from tasks.sources.files.prices import read_price_files
from tasks.sources.files.settings import ColumnSettings, FileSettings
from tasks.stage import stage

LIBRARIES = ("chardet", "python-calamine")


@stage("read prices", libraries=LIBRARIES)
def read_prices(files: UserFiles, tickers: list[str], columns: ColumnSettings, settings: FileSettings) -> Outputs:
    """The bars in the user's files, unrepaired, and how each file was read. No `tickers` means all."""
    return read_price_files(files, tickers, columns, settings)


@stage("read news", libraries=LIBRARIES)
def read_news(
    files: UserFiles, members: Ref, timezone: str, columns: ColumnSettings, settings: FileSettings
) -> Outputs:
    """The texts in the user's files that are about a member or the whole market, each once, timed in UTC."""
    return read_news_files(files, members.arrow(filters=pc.field("ticker").is_valid()), timezone, columns, settings)
