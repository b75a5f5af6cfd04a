import os

import pytest

from storage.errors import DataError
from tasks.sources.files.listing import scan_files
from tasks.sources.files.settings import ColumnSettings, FileSettings
from tasks.sources.files.task import read_prices as read_prices_stage
from tests.tasks.sources.files.reading import read_prices, rows, save, warnings, workbook

ONE_BAR = "Date,Close\n2024-01-02,1\n"


@pytest.mark.parametrize(
    ("name", "ticker"),
    [
        ("005930.csv", "005930"),
        ("NA.csv", "NA"),
        ("ALL.csv", "ALL"),
        ("BRK.B.csv", "BRK.B"),
        ("BF-B.csv", "BF-B"),
        ("%5EGSPC.csv", "^GSPC"),
        ("130A.T.CSV", "130A.T"),
        ("aapl_us_d.csv", "AAPL"),
        ("AAPL (1).csv", "AAPL"),
        ("TSLA Historical Data.csv", "TSLA"),
        ("005930_삼성전자_20240102.csv", "005930"),
        ("7203_2024.csv", "7203"),
        ("tokyo/2002.csv", "2002"),
        ("NASDAQ_AAPL, 1D.csv", "AAPL"),
        ("TSE_DLY_7203, 1D_3fa2b.csv", "7203"),
        ("AAPL US Equity.csv", "AAPL"),
        ("AAPL/2024.csv", "AAPL"),
        ("AAPL/prices.csv", "AAPL"),
        ("symbol=AAPL/part-0.csv", "AAPL"),
    ],
)
def test_a_file_is_named_for_its_ticker(tmp_path, name, ticker):
    assert rows(read_prices(save(tmp_path, {name: ONE_BAR}), [ticker])["bars"], "ticker") == [(ticker,)]


@pytest.mark.parametrize(
    ("header", "cells", "tickers"),
    [
        ("종목코드", ["5930", "660"], ["000660", "005930"]),
        ("code", ["5930", "348370"], ["005930", "348370"]),
        ("code", ["005930", "7203"], ["005930", "7203"]),
        ("code", ["7203.0", '"6,758"', "9.984E+03"], ["6758", "7203", "9984"]),
        ("code", ["'005930", '"=""000660"""'], ["000660", "005930"]),
        ("symbol", ["NA", "NULL", "../x"], ["../X", "NA", "NULL"]),
    ],
)
def test_a_ticker_survives_a_spreadsheet(tmp_path, header, cells, tickers):
    text = f"date,{header},close\n" + "".join(f"2024-01-02,{cell},1\n" for cell in cells)
    assert read_prices(save(tmp_path, {"all.csv": text}))["bars"]["ticker"].tolist() == tickers


def test_a_five_character_tokyo_code_is_its_usual_one(tmp_path):
    save(tmp_path, {"all.csv": "Date,Code,Close,AdjustmentFactor\n2024-01-04,130A0,1,1\n2024-01-04,25935,2,1\n"})
    assert read_prices(tmp_path)["bars"]["ticker"].tolist() == ["130A", "25935"]
    save(tmp_path, {"all.csv": "Date,Code,Close\n2024-01-04,72030,1\n2024-01-04,67580,2\n"})
    assert rows(read_prices(tmp_path, ["7203.T"])["bars"], "close") == [(1,)]


def long_table(header, *securities):
    """Each security is its cells, its close, and its days of January."""
    lines = sorted(f"2024-01-{day:02},{cells},{close}\n" for cells, close, days in securities for day in days)
    return f"date,{header},close\n" + "".join(lines)


@pytest.mark.parametrize(
    ("header", "first", "second", "tickers"),
    [
        ("ticker", "BCPC", "BCpC", ["BCPC", "BCpC"]),
        ("ticker,permno,share class", "B,11,A", "B,12,B", ["B.A", "B.B"]),
        ("ticker,permno", "B,11", "B,12", ["B.11", "B.12"]),
    ],
)
def test_two_securities_under_one_ticker_are_read_apart(tmp_path, header, first, second, tickers):
    text = long_table(header, (first, 10, range(2, 6)), (second, 20, range(2, 6)))
    bars = read_prices(save(tmp_path, {"all.csv": text}))["bars"]
    assert rows(bars.drop_duplicates(["ticker", "close"]), "ticker", "close") == [(tickers[0], 10), (tickers[1], 20)]


def test_a_reused_ticker_stays_with_its_latest_security(tmp_path):
    text = long_table("ticker,permno", ("B,11", 10, [2]), ("B,12", 20, [3]))
    assert rows(read_prices(save(tmp_path, {"all.csv": text}))["bars"], "ticker", "close") == [("B", 20), ("B.11", 10)]


@pytest.mark.parametrize("shape", ["one file", "a short overlap", "a file for each day"])
def test_two_securities_that_nothing_tells_apart_cost_only_their_ticker(tmp_path, shape):
    def text(days, shared):
        return long_table("ticker", ("A", 5, days), ("B", 10, days), ("B", 20, shared))

    files = {
        "one file": {"all.csv": text(range(2, 8), range(2, 8))},
        "a short overlap": {"all.csv": text(range(2, 30), range(2, 8))},
        "a file for each day": {f"2024-01-0{day}.csv": text([day], [day]) for day in range(2, 8)},
    }
    read = read_prices(save(tmp_path, files[shape]))
    assert set(read["bars"]["ticker"]) == {"A"}
    assert rows(read["quality"], "ticker", "action") == [("B", "excluded")]


def test_each_sheet_may_be_a_ticker(tmp_path):
    book = workbook(A=[["Date", "Close"], ["2024-01-02", 1]], B=[["Date", "Close"], ["2024-01-02", 2]])
    assert rows(read_prices(save(tmp_path, {"all.xlsx": book}))["bars"], "ticker", "close") == [("A", 1), ("B", 2)]


def test_a_lost_file_costs_only_its_ticker_which_stays_a_member(tmp_path):
    save(tmp_path, {"A.csv": ONE_BAR, "B.csv": "", "C.xlsx": b"PK\x03\x04", "D.csv": "Date,Close\n", "~$A.xlsx": "x"})
    (tmp_path / "E.csv").symlink_to(tmp_path / "gone")
    read = read_prices(tmp_path)
    assert rows(read["bars"], "ticker") == [("A",)]
    assert read["members"]["ticker"].tolist() == ["A", "B", "C", "D", "E"]
    assert sorted(rows(read["quality"], "ticker", "action")) == [(ticker, "excluded") for ticker in "BCDE"]
    assert all(name in warnings(read) for name in ("B.csv", "C.xlsx", "E.csv"))


def test_tickers_that_were_asked_for_are_the_members_however_they_are_spelled(tmp_path):
    read = read_prices(save(tmp_path, {"7203.T.csv": ONE_BAR, "B.csv": ONE_BAR}), ["7203", "zzz"])
    assert rows(read["bars"], "ticker") == [("7203.T",)]
    assert read["members"]["ticker"].tolist() == ["7203.T", "ZZZ"]
    assert "No price file has ZZZ" in warnings(read)


def test_a_name_that_is_not_text_does_not_stop_the_run(tmp_path):
    mangled = os.fsdecode("삼성".encode("cp949"))
    read = read_prices(save(tmp_path, {f"005930_{mangled}.csv": ONE_BAR, f"{mangled}.pdf": "x"}))
    assert rows(read["bars"], "ticker") == [("005930",)]


def test_files_of_one_ticker_are_joined_unless_they_disagree(tmp_path):
    first = "Date,Close\n2024-01-02,1\n2024-01-03,2\n"
    save(tmp_path, {"A_old.csv": first, "A_new.csv": "Date,Close\n2024-01-04,3\n"})
    assert rows(read_prices(tmp_path)["bars"], "ticker", "close") == [("A", 1), ("A", 2), ("A", 3)]
    save(tmp_path, {"A_new.csv": "Date,Close\n2024-01-02,10\n2024-01-03,20\n"})
    with pytest.raises(DataError, match="different closes for A"):
        read_prices(tmp_path)


def test_the_stage_reruns_when_a_file_changes_and_only_then(tmp_path, cache):
    def is_new(text):
        files = scan_files(save(tmp_path / "prices", {"A.csv": text}))
        return read_prices_stage.execute(cache, files, [], ColumnSettings(), FileSettings())[1]

    assert [is_new(ONE_BAR), is_new(ONE_BAR), is_new(ONE_BAR.replace(",1", ",2"))] == [True, False, True]
