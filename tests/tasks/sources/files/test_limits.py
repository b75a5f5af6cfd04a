import gzip
import io
import json

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from storage.errors import DataError
from tasks.sources.files import limits
from tasks.sources.files.listing import scan_files
from tests.tasks.sources.files.reading import archive, read_news, read_prices, save, saved_by, workbook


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


def repeated_text(rows=100):
    text = pa.DictionaryArray.from_arrays(np.zeros(rows, "i4"), ["x" * 30_000])
    return pa.table({"date": ["2024-01-02"] * rows, "headline": text})


ZEROS = pa.table({"date": np.zeros(200_000), "close": np.zeros(200_000)})
FILLER = b"date,close\n" + b"2024-01-02,1\n" * 200_000
EXPANDING = {
    "parquet's dictionary": lambda: saved_by(pq.write_table, repeated_text(), store_schema=False),
    "parquet's differences": lambda: saved_by(
        pq.write_table,
        repeated_text().cast(pa.schema({"date": pa.string(), "headline": pa.string()})),
        use_dictionary=False,
        column_encoding="DELTA_BYTE_ARRAY",
    ),
    "parquet's rows": lambda: saved_by(pq.write_table, ZEROS),
    "Feather's dictionary": lambda: saved_by(feather.write_feather, repeated_text()),
    "Feather's rows": lambda: saved_by(feather.write_feather, ZEROS, compression="zstd"),
    "a workbook's shared string": lambda: workbook(Sheet1=[["2024-01-02", "x" * 30_000]] * 100),
    "gzip": lambda: gzip.compress(FILLER),
    "zip": lambda: archive({"A.csv": FILLER}),
    "empty rows under a wide header": lambda: "date,close,headline" + "," * 1000 + "\n2024-01-02,1,Up" + "\n" * 1000,
    "JSON with new keys in each row": lambda: json.dumps([{f"key{row}": 1} for row in range(1000)]),
}


@pytest.mark.parametrize("kind", EXPANDING)
def test_a_small_file_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED_BYTES", 10**6)
    with pytest.raises(DataError, match=r"A\.csv: it unpacks to more than [\d,]+ bytes"):
        read_prices(save(tmp_path, {"A.csv": EXPANDING[kind]()}))


def test_a_path_with_nothing_to_read_is_named(tmp_path):
    with pytest.raises(DataError, match="no file or folder"):
        scan_files(tmp_path / "missing")
    with pytest.raises(DataError, match="unpack"):
        scan_files(save(tmp_path, {"prices.tar.gz": "x"}))
