"""Times the research loop from Python: one fit, the same again, other settings, and monthly refits.

python -m benchmarks.research kr PRICES 2022-01-01 2023-12-28
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import afterbell
from benchmarks.processes import in_new_process, peak_megabytes
from storage.schemas.evaluation import SESSIONS_A_YEAR


def timed(label: str, call: Callable[[], Any]) -> Any:
    start, cpu = time.perf_counter(), time.process_time()
    result = call()
    wall, cpu = time.perf_counter() - start, time.process_time() - cpu
    print(f"{label:28}{wall:8.1f} s{cpu:8.1f} CPU-s{peak_megabytes() / 1000:6.1f} GB so far", flush=True)
    return result


def cold(label: str, backtest: Callable[[], afterbell.Result]) -> None:
    result = timed(label, backtest)
    ic = result.metrics.query("model == 'ensemble' and period == 'all'")["rank_ic"].iloc[0]
    excess = SESSIONS_A_YEAR * (result.returns["net"] - result.returns["benchmark"]).mean()
    print(f"{'':28}rank IC {ic:.4f}, excess a year {excess:+.1%}")


def loop(market: str, prices: str, start: str, end: str, home: str) -> None:
    @afterbell.feature
    def busy(data):
        return data["volume"].rolling(5).mean() / data["volume"].rolling(60).mean()

    backtest = partial(afterbell.backtest, market, start, end, prices=prices, fit_once=True, home=home)
    result = timed("all cached", partial(backtest, label="default"))
    timed("another cost", partial(backtest, settings={"account.buy_bps": 30}))
    timed("one new feature", partial(backtest, settings={"features.inputs": ["+busy"]}, label="busy"))
    timed("compare", partial(afterbell.compare, market, "busy", home=home))
    scores = timed("result.forecasts", lambda: result.forecasts).query("horizon == 1")
    timed("result.importance", lambda: result.importance)
    timed("evaluate", partial(afterbell.evaluate, market, scores, prices=prices, home=home))
    timed("features", partial(afterbell.features, market, start, end, prices=prices, home=home))


def main(market: str, prices: str, start: str, end: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        backtest = partial(afterbell.backtest, market, start, end, prices=prices, home=home)
        in_new_process(cold, "one fit, cold", partial(backtest, fit_once=True))
        in_new_process(loop, market, prices, start, end, home)
        shutil.rmtree(Path(home, market, "cache"))
        in_new_process(cold, "monthly refits, cold", backtest)


if __name__ == "__main__":
    main(*sys.argv[1:])
