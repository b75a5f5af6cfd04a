import io

import openpyxl
import pytest

from storage.errors import DataError
from tasks.files.listing import scan_files
from tests.tasks.files.reading import read_news, read_prices, save


def test_an_oversized_file_is_refused_before_it_is_read(tmp_path):
    with (tmp_path / "A.csv").open("wb") as file:
        file.truncate(10**9 + 1)
    with pytest.raises(DataError, match=r"A\.csv has 1,000,000,001 bytes, and the limit is 1,000,000,000"):
        scan_files(tmp_path)


def test_too_many_tickers_are_refused(tmp_path):
    text = "date,ticker,close\n" + "".join(f"2024-01-02,T{number},1\n" for number in range(20_001))
    with pytest.raises(DataError, match="20,001 tickers, and the limit is 20,000"):
        read_prices(save(tmp_path, {"all.csv": text}))


def test_an_overlong_ticker_is_refused(tmp_path):
    with pytest.raises(DataError, match="65 characters, and the limit is 64"):
        read_prices(save(tmp_path, {"all.csv": f"date,ticker,close\n2024-01-02,{'X' * 65},1\n"}))


@pytest.mark.parametrize("length", [100_001, 1_000_000])
def test_an_overlong_text_is_refused(tmp_path, length):
    with pytest.raises(DataError, match="the limit is 100,000"):
        read_news(save(tmp_path, {"AAPL.csv": f"date,headline\n2024-01-02,{'x' * length}\n"}))


def test_a_cell_in_the_far_corner_of_a_sheet_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD4000"] = "Date", "stray"
    book.save(content := io.BytesIO())
    with pytest.raises(DataError, match="65,536,000 cells"):
        read_prices(save(tmp_path, {"A.xlsx": content.getvalue()}))


def test_a_path_with_nothing_to_read_is_named(tmp_path):
    with pytest.raises(DataError, match="no file or folder"):
        scan_files(tmp_path / "missing")
    with pytest.raises(DataError, match="unpack"):
        scan_files(save(tmp_path, {"prices.zip": "x"}))
