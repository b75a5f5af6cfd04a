import io

import pandas as pd
import pytest
from rich.console import Console

from flows.cli.check import check_files
from flows.config.layers import compose
from storage.errors import SettingsError
from tests.tasks.sources.files.reading import save

PRICES = "Date,Price\n01/19/2024,101\n01/18/2024,0\n01/17/2024,102\n01/16/2024,100\n"


def check(path, output=None, quality=None):
    console = Console(file=io.StringIO(), width=200)
    check_files(path, compose("us", {}, {}), output, quality, console)
    return console.file.getvalue()


def test_check_shows_how_files_were_read_and_writes_the_bars_unrepaired(tmp_path):
    folder = save(tmp_path / "prices", {"A.csv": PRICES, "B.csv": ""})
    shown = check(folder, tmp_path / "bars.csv", tmp_path / "quality.csv")
    for expected in ("4 bars of A, 2024-01-16 to 2024-01-19", "newest first; dates mdy", "close=Price", "B.csv"):
        assert expected in shown
    assert "3 of 4 bars are usable" in shown
    assert pd.read_csv(tmp_path / "bars.csv")["close"].tolist() == [100, 102, 0, 101]
    quality = pd.read_csv(tmp_path / "quality.csv").fillna("")
    assert {("B", ""), ("A", "2024-01-18")} <= set(zip(quality["ticker"], quality["date"], strict=True))


def test_check_names_the_columns_that_it_did_not_use(tmp_path):
    text = "Date,Close,Last,Turnover\n2024-01-16,1,2,3\n"
    assert "not used: Last, Turnover" in check(save(tmp_path, {"A.csv": text}))


def test_a_ticker_is_shown_as_text(tmp_path):
    text = "date,ticker,close\n2024-01-16,[/B]\x1b[2J,1\n"
    shown = check(save(tmp_path, {"all.csv": text}))
    assert "[/B]" in shown
    assert "\x1b" not in shown


def test_check_never_writes_over_a_file_that_it_reads(tmp_path):
    save(tmp_path, {"A.csv": PRICES})
    with pytest.raises(SettingsError, match="being checked"):
        check(tmp_path, tmp_path / "A.csv")
    assert (tmp_path / "A.csv").read_text() == PRICES
