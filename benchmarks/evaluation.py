"""Time and memory of scoring simulated forecasts from 10 models at 2 horizons.

python -m benchmarks.evaluation backtest --sessions 480 --tickers 2500
python -m benchmarks.evaluation live --sessions 250 --tickers 3500
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from storage.cache import StageCache
from storage.forecasts import ForecastStore
from storage.schemas.forecasts import BASELINES, ENSEMBLE, FORECASTS
from storage.schemas.market import PANEL
from storage.tables import Ref, conform
from tasks.account.settings import AccountSettings
from tasks.account.task import run_account
from tasks.evaluate.settings import EvaluateSettings
from tasks.evaluate.task import evaluate, keep_outcomes, published_signals, summarise_days, track_record
from tasks.sources.calendar import list_sessions
from tests.tasks.evaluate.markets import forecasts_of, noisy_view, panel_of, random_returns

MODELS = (ENSEMBLE, "mlp", "lstm", *BASELINES)


def every_model(view: pd.DataFrame) -> Iterator[pa.Table]:
    """Each fills every column, which is more work than real baselines make."""
    rows = pa.concat_tables(conform(forecasts_of(view, horizon=horizon), FORECASTS) for horizon in (1, 5))
    for model in MODELS:
        yield rows.set_column(FORECASTS.get_field_index("model"), "model", pa.repeat(model, rows.num_rows))


def time_backtest(cache: StageCache, view: pd.DataFrame, panel: Ref) -> None:
    months = view.groupby(view.index.to_period("M"))
    periods = [cache.put("input", None, {"rows": every_model(month)})[0]["rows"] for _, month in months]
    start = time.perf_counter()
    scored, _ = evaluate.execute(cache, periods, panel, EvaluateSettings().portfolio_share)
    summarise_days.execute(cache, scored["days"], EvaluateSettings().cost_bps)
    print(f"{sum(period.rows for period in periods):,} rows in {time.perf_counter() - start:.1f} s")
    start = time.perf_counter()
    run_account.execute(cache, scored["signals"], scored["realised"], AccountSettings())
    print(f"The account: {time.perf_counter() - start:.1f} s")


def time_live(cache: StageCache, view: pd.DataFrame, panel: Ref, sessions: Ref) -> None:
    store, closes = ForecastStore(cache.root.parent), sessions.read().set_index("date")["close"]
    for night in view.index:
        store.publish(pa.concat_tables(every_model(view.loc[[night]])), "run", "settings", closes[night])
    for label, night in {"With an empty cache": view.index[-2], "The next night": view.index[-1]}.items():
        start = time.perf_counter()
        outcomes, _ = keep_outcomes.execute(cache, store, panel, night, False)
        signals, _ = published_signals.execute(cache, store, sessions, cache.root)
        run_account.execute(cache, signals["signals"], outcomes["realised"], AccountSettings())
        track_record.execute(cache, store, outcomes, sessions, EvaluateSettings(), cache.root)
        print(f"{label}: {time.perf_counter() - start:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["backtest", "live"])
    parser.add_argument("--sessions", type=int, default=480)
    parser.add_argument("--tickers", type=int, default=2500)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cache = StageCache(Path(folder) / "cache")
        sessions = list_sessions.execute(cache, "XNYS", [], 2025)[0]["sessions"]
        dates = pd.DatetimeIndex(sessions.read()["date"])[-args.sessions - 10 :]
        returns = random_returns(args.sessions, args.tickers, dates=dates)
        panel = cache.put("input", None, {"panel": conform(panel_of(returns), PANEL)})[0]["panel"]
        if args.what == "backtest":
            time_backtest(cache, noisy_view(returns, 0.1), panel)
        else:
            time_live(cache, noisy_view(returns, 0.1), panel, sessions)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    main()
