import gzip
import random
import zipfile

import pandas as pd
import pytest

from storage.cache import StageCache
from storage.errors import DataError
from tasks.sources.files import prices
from tasks.sources.files.listing import scan_files
from tasks.sources.files.settings import ColumnSettings, FileSettings
from tasks.sources.files.task import read_prices
from tests.tasks.sources.files.reading import archive, rows, save

DAYS = pd.bdate_range("2022-01-03", periods=500).strftime("%Y-%m-%d").tolist()
YAHOO = "Date,Open,Close,Adj Close,Volume\n", "{day},{price}.25,{price}.5,{price}.5,1200\n"
PLAIN = {
    "yahoo": YAHOO,
    "three rows of headers": ("Price,Close,Volume\nTicker,{ticker},{ticker}\nDate,,\n", "{day},{price}.0,1200\n"),
    "whole numbers": ("날짜,시가,종가,거래량\r\n", "{day},{price},{price},1200\r\n"),
    "names": ("Name;Ticker;Date;Close;Note\n", "Acme;{ticker};{day};{price}.5;n {price}\n"),
    "closes only": ("Date,{ticker}\n", "{day},{price}.123456\n"),
}
OTHER = {
    "thousands": ("Date,Close,Volume (000s)\n", "{day},{price}.5,12\n"),
    "adjusted only": ("Date,Adj Close\n", "{day},{price}.123456\n"),
    "dividends": ("Date,Close,Dividends\n", "{day},{price}.5,0.0\n"),
    "decimal comma": ("Date;Close;Volume\n", "{day};{price},5;1200\n"),
    "doubtful mark": ("Date,Close,Volume\n", "{day},{price}.120,1200\n"),
    "quotes": ("Date,Close,Note\n", '{day},{price}.5,"a, b"\n'),
    "signs": ("Date,Close,Volume\n", "{day},-{price}.5,1200\n"),
    "times": ("Date,Close\n", "{day} 00:00:00-05:00,{price}.5\n"),
}
CELLS = ["", "null", "-7", "+7", "1.020", "980", "1,5", "7.5", "1e3", '"', "B", "0", " 7", "2022-02-30", *DAYS[-12::4]]


def text(style, days, ticker="A"):
    header, line = style
    lines = (line.format(day=day, price=100 + number % 7, ticker=ticker) for number, day in enumerate(days))
    return header.format(ticker=ticker) + "".join(lines)


def read(folder, cache, tickers=(), **settings):
    files = scan_files(folder)
    return read_prices.execute(StageCache(cache), files, list(tickers), ColumnSettings(), FileSettings(**settings))[0]


def outcome(*args, **settings):
    try:
        return {name: ref.digest for name, ref in read(*args, **settings).items()}
    except DataError as error:
        return str(error)


@pytest.fixture
def read_whole(monkeypatch):
    names, read_bars = [], prices.read_bars
    monkeypatch.setattr(prices, "read_bars", lambda name, *rest: names.append(name) or read_bars(name, *rest))
    return names


@pytest.mark.parametrize("style", PLAIN)
def test_night_after_night_only_a_plain_file_s_new_lines_are_read(tmp_path, read_whole, style):
    for count in (490, 491, 500):
        save(tmp_path / "prices", {"A.csv": text(PLAIN[style], DAYS[:count])})
        bars = read(tmp_path / "prices", tmp_path / "warm")["bars"].read()
        assert rows(bars, "date") == [(day,) for day in DAYS[:count]]
        assert int(bars["close"].iloc[-1]) == 100 + (count - 1) % 7
    assert read_whole == ["A.csv"]
    assert outcome(tmp_path / "prices", tmp_path / "warm") == outcome(tmp_path / "prices", tmp_path / "cold")


def test_only_the_files_that_are_new_or_rewritten_are_read_whole(tmp_path, read_whole):
    def files(days):
        content = text(YAHOO, days).encode()
        return {
            "A.csv": content,
            "B.csv": content,
            "C.gz": gzip.compress(content),
            "D.zip": archive({"D.csv": content}),
        }

    folder = save(tmp_path / "prices", files(DAYS[:-1]) | dict.fromkeys(["gone.csv", "halted.csv"], text(YAHOO, DAYS)))
    read(folder, tmp_path / "warm")
    read_whole.clear()
    (folder / "gone.csv").unlink()
    save(folder, files(DAYS) | {"B.csv": text(YAHOO, DAYS).replace("100.5", "100.6", 1), "AA.csv": text(YAHOO, DAYS)})
    warm = outcome(folder, tmp_path / "warm")
    assert sorted(read_whole) == ["AA.csv", "B.csv"]
    assert warm == outcome(folder, tmp_path / "cold")


def test_other_settings_or_a_damaged_entry_mean_a_whole_reading(tmp_path, read_whole):
    folder, cache = tmp_path / "prices", tmp_path / "cache"
    read(save(folder, {"A.csv": text(YAHOO, DAYS[:-2])}), cache)
    read(save(folder, {"A.csv": text(YAHOO, DAYS[:-1])}), cache, date_order="dmy")["bars"].path.write_bytes(b"")
    assert read(save(folder, {"A.csv": text(YAHOO, DAYS)}), cache, date_order="dmy")["bars"].rows == len(DAYS)
    assert read_whole == ["A.csv"] * 3


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_two_files_of_one_name_in_an_archive_are_not_confused(tmp_path):
    for days in (DAYS[:-1], DAYS):
        with zipfile.ZipFile(path := tmp_path / "all.zip", "w") as packed:
            packed.writestr("daily.csv", text(PLAIN["names"], days, "A"))
            packed.writestr("daily.csv", text(PLAIN["names"], days[-9:], "B"))
        assert read(path, tmp_path / "cache")["bars"].read()["ticker"].value_counts()["A"] == len(days)


def test_a_file_named_for_a_year_becomes_a_ticker_when_it_outgrows_that_year(tmp_path):
    for days, ticker in ((DAYS[:260], "A"), (DAYS[:262], "2022")):
        folder = save(tmp_path / "prices", {"A/2022.csv": text(YAHOO, days)})
        assert set(read(folder, tmp_path / "cache")["bars"].read()["ticker"]) == {ticker}


@pytest.mark.parametrize("seed", range(6))
def test_whatever_is_added_to_any_file_it_reads_as_it_would_from_nothing(tmp_path, seed):
    rng, styles = random.Random(seed), [*PLAIN.values()] * 6 + [*OTHER.values()]

    def altered(line):
        separator = ";" if ";" in line else ","
        cells = line.rstrip("\r\n").split(separator)
        cells[rng.randrange(len(cells))] = rng.choice(CELLS)
        return rng.choice([*[separator.join(cells) + "\n"] * 8, line * 2, line[:-3], line[:-1], "\n" + line])

    files = {}
    for number, style in enumerate(styles):
        # Some tickers have two files.
        ticker = f"T{number if rng.random() < 0.9 else 0}"
        lines = text(style, DAYS, ticker).splitlines(keepends=True)
        for row in rng.sample(range(-6, 0), rng.choice([0, 1, 1, 2])):
            lines[row] = altered(lines[row])
        files[f"{number}/{ticker}.csv"] = lines
    for end in (-5, -4, -2, None):
        folder = save(tmp_path / "prices", {name: "".join(lines[:end]) for name, lines in files.items()})
        assert outcome(folder, tmp_path / "warm") == outcome(folder, tmp_path / f"cold {end}")
