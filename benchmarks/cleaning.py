"""Plants faults in real prices and counts those caught. Usage: python -m benchmarks.cleaning PRICES CALENDAR"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.cache import StageCache
from storage.schemas.market import STEADY_BARS
from storage.tables import conform
from tasks.panel.bars import PRICES, Bars
from tasks.panel.moves import JUMP
from tasks.panel.quality import Findings
from tasks.panel.task import build_panel, clean_bars
from tasks.sources.calendar import list_sessions
from tasks.sources.files.listing import scan_files
from tasks.sources.files.settings import ColumnSettings, FileSettings
from tasks.sources.files.task import read_prices

KEY = ["ticker", "date"]
TICKERS = 200
BARS_APART = 300
LARGE_MOVE = np.log(1.5)
# The factor on the price, and the bars for which it lasts.
FAULTS = {
    "100x for a day": (100, 1),
    "1/100 for a day": (0.01, 1),
    "100x for 3 days": (100, 3),
    "2x for a day": (2, 1),
    "unit change": (0.01, np.inf),
    "3:2 missed": (2 / 3, np.inf),
    "2:1 missed": (1 / 2, np.inf),
    "3:1 missed": (1 / 3, np.inf),
    "10:1 missed": (1 / 10, np.inf),
    "3:2 twice": (3 / 2, np.inf),
    "2:1 twice, or 1:2 missed": (2, np.inf),
    "3:1 twice, or 1:3 missed": (3, np.inf),
    "10:1 twice, or 1:10 missed": (10, np.inf),
}

Cleaner = Callable[[pd.DataFrame], pd.DataFrame]


def main(prices: str, calendar: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        cache = StageCache(Path(folder))
        sessions = list_sessions.execute(cache, calendar, [], pd.Timestamp.now().year)[0]["sessions"]
        bars = read_prices.execute(cache, scan_files(Path(prices)), [], ColumnSettings(), FileSettings())[0]["bars"]
        started = time.perf_counter()
        built = build_panel.execute(cache, bars, sessions, [])[0]
        print(f"built and saved in {time.perf_counter() - started:.1f} s")
        panel = built["panel"].read([*KEY, "is_suspect", "settled_return", "doubtful_return"])
        print(f"{len(panel):,} rows, {panel['is_suspect'].sum()} suspect")
        print(built["quality"].read()["kind"].value_counts().to_string(), end="\n\n")
        clean = partial(clean_frame, pd.DatetimeIndex(sessions.read(["date"])["date"]), calendar == "XKRX")
        report_falls(bars.read([*KEY, "close", "adj_close"]), panel)
        report(bars.read(), panel, clean)


def report_falls(bars: pd.DataFrame, panel: pd.DataFrame) -> None:
    rows = bars.drop_duplicates(KEY, keep="last").merge(panel).sort_values(KEY)
    moves = log_prices(rows).groupby(rows["ticker"], observed=True).diff()
    falls = rows[moves < -JUMP]
    kept, doubtful = (falls["settled_return"] < -JUMP).sum(), (falls["doubtful_return"] < -JUMP).sum()
    print(f"Of {len(falls)} falls of over 31% in the source, {kept} are kept and {doubtful} are doubtful.")


def log_prices(bars: pd.DataFrame) -> pd.Series:
    return np.log(bars["adj_close"].where(bars["adj_close"] > 0, bars["close"]))


def report(bars: pd.DataFrame, panel: pd.DataFrame, clean: Cleaner) -> None:
    large = panel[panel["settled_return"].abs() > LARGE_MOVE].set_index(KEY)["settled_return"]
    if len(large):
        bare = clean(closes_only(bars[bars["ticker"].isin(large.index.unique("ticker"))]))
        kept = bare["settled_return"].reindex(large.index).notna().sum()
        print(f"Of {len(large)} moves beyond a factor of 1.5 that are kept, closes alone keep {kept}.\n")

    tickers = panel["ticker"].drop_duplicates().sample(frac=1, random_state=0).head(TICKERS)
    sample = bars.merge(panel.loc[panel["ticker"].isin(tickers), KEY]).drop_duplicates(KEY, keep="last")
    sample = sample.sort_values(KEY, ignore_index=True)
    by_ticker = sample.groupby("ticker", observed=True)
    # Bars since the latest fault, which falls on other days for each ticker.
    offset = by_ticker.cumcount() - 30 - by_ticker.ngroup() * 37 % BARS_APART
    shares = {
        name: {
            "volume as it was": share_caught(sample, offset, factor, length, 1, clean),
            "volume restated": share_caught(sample, offset, factor, length, 1 / factor, clean),
            "closes only": share_caught(closes_only(sample), offset, factor, length, 1, clean),
        }
        for name, (factor, length) in FAULTS.items()
    }
    print(f"Caught, of {((offset >= 0) & (offset % BARS_APART == 0)).sum()} planted:")
    print(pd.DataFrame(shares).T.to_string(float_format="{:.1%}".format))


def share_caught(
    bars: pd.DataFrame, offset: pd.Series, factor: float, length: float, volume_factor: float, clean: Cleaner
) -> float:
    """A fault is caught if no return on or just after its bars, at the time or in hindsight, holds half of it."""
    number, age = np.divmod(offset, BARS_APART)
    power = np.where(offset < 0, 0, number + 1 if length == np.inf else age < length)
    faulty = bars.assign(volume=bars["volume"] * float(volume_factor) ** power)
    faulty[list(PRICES)] = bars[list(PRICES)].mul(float(factor) ** power, axis=0)

    is_near = (offset >= 0) & (age <= (1 if length == np.inf else length + 1))
    near = bars[is_near]
    returns = clean(faulty).reindex(pd.MultiIndex.from_frame(near[KEY]))[["log_return", "settled_return"]]
    truth = log_prices(bars).diff()[is_near]
    has_leaked = (np.abs(returns.to_numpy() - truth.to_numpy()[:, None]) > abs(np.log(factor)) / 2).any(axis=1)
    return 1 - float(pd.Series(has_leaked, near.index).groupby([near["ticker"], number[is_near]]).any().mean())


def closes_only(bars: pd.DataFrame) -> pd.DataFrame:
    return bars.assign(open=np.nan, high=np.nan, low=np.nan, volume=np.nan)


def clean_frame(calendar: pd.DatetimeIndex, has_price_limit: bool, bars: pd.DataFrame) -> pd.DataFrame:
    panel: pa.Table = clean_bars(Bars.of(conform(bars, STEADY_BARS).select), calendar, has_price_limit, Findings())
    return panel.select([*KEY, "log_return", "settled_return"]).to_pandas(date_as_object=False).set_index(KEY)


if __name__ == "__main__":
    main(*sys.argv[1:])
