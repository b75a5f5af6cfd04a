"""Times gathering a large price store, first and again. Usage: python -m benchmarks.price_store [TICKERS] [BARS]"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from storage.cache import StageCache
from storage.prices import PriceHistory, PriceStore
from storage.schemas.market import BAR_VALUES, MEMBERS
from storage.tables import conform
from tasks.sources.prices.task import gather_prices, survey_prices


def main(ticker_count: int = 3500, bar_count: int = 2000) -> None:
    tickers, days = [f"T{number}" for number in range(ticker_count)], pd.bdate_range("2016-01-04", periods=bar_count)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        folder, cache = Path(name), StageCache(Path(name, "cache"))
        store = PriceStore.of(folder, "yahoo")
        for ticker in tickers:
            walk = 100 * np.exp(rng.normal(0, 0.02, (bar_count, len(BAR_VALUES))).cumsum(axis=0))
            bars = pd.DataFrame(walk.astype("float32"), days, BAR_VALUES, float)
            store.write(ticker, PriceHistory(bars, bars, days[0], days[-1]))
        print(f"store: {sum(path.stat().st_size for path in store.folder.glob('*/*')) / 1e6:.0f} MB")
        listing = conform(pd.DataFrame({"date": days[-1], "ticker": tickers, "name": "", "industry": ""}), MEMBERS)
        members = cache.put("members", None, {"members": listing})[0]["members"]
        for label in ("first", "unchanged"):
            started = time.perf_counter()
            holdings = survey_prices.execute(cache, folder, "yahoo", members, [])[0]["holdings"]
            surveyed = time.perf_counter()
            gather_prices.execute(cache, folder, "yahoo", holdings)
            print(f"{label}: survey {surveyed - started:.2f} s, gather {time.perf_counter() - surveyed:.2f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
