"""The stage that reads the user's price files."""

from storage.cache import Outputs
from tasks.files.listing import UserFiles
from tasks.files.prices import read_price_files
from tasks.files.settings import ColumnSettings, FileSettings
from tasks.stage import stage


@stage("read prices", libraries=("charset-normalizer", "python-calamine"))
def read_prices(files: UserFiles, tickers: list[str], columns: ColumnSettings, settings: FileSettings) -> Outputs:
    """The bars in the user's files, unrepaired, and how each file was read. No `tickers` means all."""
    return read_price_files(files, tickers, columns, settings)
