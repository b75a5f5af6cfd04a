import pandas as pd
import pytest

from storage.errors import DataError
from tasks.sources.files.extra import read_extra_files
from tasks.sources.files.listing import scan_files
from tasks.sources.files.settings import FileSettings

DAYS = pd.bdate_range("2023-05-01", "2023-05-31")
CLOSES = pd.Series(DAYS.tz_localize("UTC") + pd.Timedelta(hours=6.5), DAYS)


def read(tmp_path, text):
    (tmp_path / "figures.csv").write_text(text, encoding="utf-8")
    return read_extra_files(scan_files(tmp_path), ["005930"], CLOSES, "Asia/Seoul", FileSettings())


@pytest.mark.parametrize(
    "text",
    [
        "date,ticker,eps\n2023-05-15,005930,1234.5\n",
        "date,ticker,eps\n-,-,KRW\n2023-05-15,005930,1234.5\n",
        'Earnings\n\n결산일,공시일,종목코드,eps\n2023.03.31,2023.05.15,A005930,"1,234.5"\n',
    ],
)
def test_a_table_of_figures_reads_as_people_save_it(tmp_path, text):
    expected = {"eps": 1234.5, "date": pd.Timestamp("2023-05-15"), "ticker": "005930"}
    assert read(tmp_path, text).to_dict("records") == [expected]


def test_a_figure_with_no_date_is_refused(tmp_path):
    with pytest.raises(DataError, match="give every row the day on which it was known"):
        read(tmp_path, "date,ticker,eps\n2023-05-15,005930,1\nsoon,005930,2\n2023-05-17,005930,3\n")
