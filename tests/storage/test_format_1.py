"""A home that the release of format 1 wrote opens whole.

It has four live nights of ten random walks on the stand-in, with headlines, a corrected bar and a backtest. Never write
it again: add a home for each new format beside it.
"""

import io
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from rich.console import Console

from flows.cli.show import show
from storage.backtests import BacktestStore
from storage.errors import DataError
from storage.forecasts import ForecastStore
from storage.members import MemberStore
from storage.news import NewsStore
from storage.prices import PriceStore
from tests.flows.desk import Desk, output, rows_of

HOME = Path(__file__).parent / "homes" / "format-1"
TICKERS = [f"T{number}" for number in range(10)]
NIGHTS = pd.to_datetime(["2024-03-11", "2024-03-12", "2024-03-14", "2024-03-15"])


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(HOME, tmp_path / "home") / "us"


def shown(folder, now):
    console = Console(file=io.StringIO(), width=200)
    show(folder, [], console, pd.Timestamp(now, tz="UTC"))
    return " ".join(console.file.getvalue().split())


def test_every_store_gives_what_its_files_hold(folder):
    publications = ForecastStore(folder).publications()
    assert [found.as_of for found in publications] == list(NIGHTS)
    for found in publications:
        written = pd.read_parquet(found.path)
        pd.testing.assert_frame_equal(found.read().to_pandas()[written.columns], written)

    prices = PriceStore.of(folder, "yahoo")
    for ticker in TICKERS:
        assert prices.read(ticker).quoted["close"].tolist() == pd.read_parquet(prices.path(ticker))["close"].tolist()
    assert prices.corrections("T2")["date"].to_pylist() == [pd.Timestamp("2024-03-08")]
    assert MemberStore.of(folder, "yahoo", "sp500").read()["name"].tolist() == [f"Company {n}" for n in range(10)]

    news = NewsStore.of(folder)
    stories, problems = news.read(news.files(), ["text"])
    assert stories["text"].to_pylist() == pd.read_parquet(folder / "news/stories")["text"].tolist()
    assert (len(stories), problems) == (5, [])
    [backtest] = BacktestStore(folder).backtests()
    assert [backtest.read(name).num_rows for name in ("days", "recent")] == [3 * 70, 60 * 10]


def test_a_night_is_published_again_as_a_revision_with_the_columns_that_it_lacked(folder):
    store = ForecastStore(folder)
    rows, now = store.publications()[-1].read(), pd.Timestamp("2024-03-16", tz="UTC")
    assert store.publish(rows, "run", "method", now).revision == 1
    rows = rows.set_column(rows.column_names.index("expected_excess"), "expected_excess", rows["expected_return"])
    assert store.publish(rows, "run", "method", now).revision == 2


def test_show_gives_its_forecasts_record_and_verdict(folder):
    text = shown(folder, "2024-03-16")
    for part in (
        "T9 Company 9 105.87",
        "ensemble 1 0.107 0.6 0.192 0.0000 0.995 73.3% mlp",
        "Based on a backtest: 70 sessions from 2023-12-01 to 2024-03-13.",
        "Close to close: no detectable skill. Horizon 1: rank IC -0.046",
        "Warning: The backtest has only 70 sessions",
        "Missed nights (nothing was published): 2024-03-13.",
    ):
        assert part in text


def test_show_gives_its_reason_for_a_ticker_with_no_forecast(folder):
    path = folder / "record/skipped.parquet"
    rows = [{"ticker": "GONE", "reason": "did not trade; last bar on 2024-03-01"}]
    pq.write_table(pa.Table.from_pylist(rows, pq.read_schema(path)), path)
    with pytest.raises(DataError, match="GONE has no forecast: did not trade; last bar on 2024-03-01"):
        show(folder, ["GONE"], Console())


def test_the_next_night_goes_on_from_it_and_changes_nothing_that_was_published(folder, standin):
    for number, ticker in enumerate(TICKERS):
        bars = pd.read_parquet(folder / f"prices/yahoo/bars/{ticker}.parquet").set_index("date")
        bars = bars[["open", "high", "low", "close", "volume"]]
        bars.loc[pd.Timestamp("2024-03-18")] = bars.iloc[-1] * (1.001 + number / 1000)
        standin.add(ticker, bars, f"Company {number}")
    standin.day = "2024-03-18"
    before = {
        path: path.read_bytes() for store in ("forecasts", "backtests") for path in folder.glob(f"{store}/**/*.parquet")
    }

    desk = Desk(folder.parent, (folder / "afterbell.toml").read_text())
    run = desk.night(now=pd.Timestamp("2024-03-18 21:30", tz="UTC").to_pydatetime())
    assert set(rows_of(run)["ticker"]) == set(TICKERS)
    assert {path: path.read_bytes() for path in before} == before
    has_excess = pd.read_parquet(folder / "forecasts").groupby("as_of")["expected_excess"].count() > 0
    assert has_excess.tolist() == [False] * len(NIGHTS) + [True]
    daily = output(run, "track record", "daily").read().query("model == 'ensemble'").set_index("date")["rank_ic"]
    assert daily[NIGHTS[:3]].mean() == pytest.approx(0.107, abs=5e-4) and daily[NIGHTS].notna().all()
    # Other code made that backtest.
    assert "not yet tested" in shown(folder, "2024-03-19")
