import csv
from datetime import datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from storage.errors import SettingsError
from storage.export import export_table
from storage.schemas.common import DAY
from storage.schemas.market import BARS
from storage.schemas.text import NEWS
from storage.tables import conform
from tests.tasks.sources.files.reading import read_news, read_prices

TICKERS = sorted(["005930", "7203", "NA", "^GSPC", "=CMD", "삼성전자", "トヨタ"])
TEXTS = ["=1+1", "+5% on the day", "-3%", "@SUM(A1)", "＝1", "'=quoted", "'Tis up", 'a, "b"', "코스피 상승"]


def bars():
    values = dict.fromkeys(BARS.names, 0.1 + 0.2) | {"low": -1.0, "adj_close": float("nan")}
    return conform(pd.DataFrame(values | {"date": pd.Timestamp("2024-01-02"), "ticker": TICKERS}), BARS)


def cells(path):
    with path.open(encoding="utf_8_sig", newline="") as file:
        return list(csv.DictReader(file))


def test_csv_is_written_for_a_spreadsheet(tmp_path):
    export_table(iter([bars()[:3], bars()[3:]]), path := tmp_path / "new" / "bars.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert [row["ticker"] for row in cells(path)] == ["005930", "7203", "'=CMD", "NA", "^GSPC", "トヨタ", "삼성전자"]
    assert {(row["date"], row["low"], row["adj_close"]) for row in cells(path)} == {("2024-01-02", "-1", "")}


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_exported_bars_read_back_equal(tmp_path, name):
    export_table(iter([bars()]), tmp_path / name)
    pd.testing.assert_frame_equal(read_prices(tmp_path)["bars"][BARS.names], bars().to_pandas(), check_exact=True)


def test_text_is_never_a_formula_and_reads_back_equal(tmp_path):
    times = pd.date_range("2024-01-02 15:00Z", periods=len(TEXTS))
    news = conform(pd.DataFrame({"ticker": "NA", "text": TEXTS, "published_at": times, "first_seen": None}), NEWS)
    export_table(iter([news]), path := tmp_path / "news.csv")
    assert [row["text"] for row in cells(path)] == ["'" + text for text in TEXTS[:6]] + TEXTS[6:]
    pd.testing.assert_frame_equal(read_news(path, ["NA"])["news"], news.to_pandas())


def test_xlsx_keeps_text_as_text_and_days_and_numbers_as_such(tmp_path):
    texts = [*TICKERS, *TEXTS, "{=1+1}", "https://example.com", "#N/A"]
    table = pa.table({"text": texts, "date": pa.array([datetime(2024, 1, 2)] * len(texts), DAY)})
    table = table.append_column("value", pa.array([None, *[0.25] * (len(texts) - 1)]))
    export_table(iter([table[:3], table[3:]]), path := tmp_path / "out.xlsx")
    header, *rows = openpyxl.load_workbook(path).active.rows
    assert [cell.value for cell in header] == table.column_names
    assert [(row[0].value, row[0].data_type, row[0].hyperlink) for row in rows] == [(text, "s", None) for text in texts]
    assert [[cell.value for cell in row[1:]] for row in rows[:2]] == [[datetime(2024, 1, 2), v] for v in (None, 0.25)]


def test_more_rows_than_a_sheet_holds_are_refused(tmp_path):
    half = pa.table({"a": pa.nulls(2**19)})
    with pytest.raises(SettingsError, match="more than a sheet's 1,048,575 rows"):
        export_table(iter([half, half]), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_failed_export_keeps_the_earlier_file(tmp_path):
    def until_the_disk_fills():
        yield bars()
        raise OSError(28, "No space left on device")

    (path := tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(SettingsError, match="No space left"):
        export_table(until_the_disk_fills(), path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "earlier")]


@pytest.mark.parametrize(("name", "cause"), [("", "is a folder"), ("a.json", "ending"), ("file/a.csv", "is a file")])
def test_a_path_that_cannot_be_written_is_refused(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(SettingsError, match=cause):
        export_table(iter([pa.table({"a": [1]})]), tmp_path / name)
