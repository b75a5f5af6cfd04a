"""The stage that reads the user's news files."""

import pyarrow.compute as pc

from storage.cache import Outputs
from storage.tables import Ref
from tasks.files.listing import UserFiles
from tasks.files.news import read_news_files
from tasks.files.settings import ColumnSettings, FileSettings
from tasks.stage import stage


@stage("read news", libraries=("charset-normalizer", "python-calamine"))
def read_news(
    files: UserFiles, members: Ref, timezone: str, columns: ColumnSettings, settings: FileSettings
) -> Outputs:
    """The texts in the user's files that are about a member or the whole market, each once, timed in UTC."""
    return read_news_files(files, members.arrow(filters=pc.field("ticker").is_valid()), timezone, columns, settings)
