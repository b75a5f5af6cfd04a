"""A backtest beside Qlib's LightGBM: CPU time, rank IC one session ahead, and the account after costs.

    python -m venv qlib && qlib/bin/pip install pyqlib==0.9.7
    python -m benchmarks.against_qlib qlib/bin/python kr PRICES 2022-01-01 2023-12-28

afterbell's time is its whole command's, from the files to the report. Qlib is handed afterbell's cleaned panel, already
converted, and is timed for its features, one fit and its forecasts. Its scores are traded by its own rule, and by
afterbell's, at the preset's costs.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import afterbell
from flows.config.layers import compose
from storage.schemas.evaluation import SESSIONS_A_YEAR
from storage.tables import Ref
from tasks.account.settings import AccountSettings
from tasks.evaluate.outcomes import Outcomes, read_realised

PEER = Path(__file__).with_name("qlib_lightgbm.py")
# Qlib's TopkDropoutStrategy, as its benchmarks set it.
HELD, SWAPPED = 50, 5


def run(command: list[str | Path], folder: Path) -> None:
    variables = os.environ | {"AFTERBELL_HOME": str(folder), "MLFLOW_ALLOW_FILE_STORE": "true", "DO_NOT_TRACK": "true"}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)


def write_qlib_data(panel: pd.DataFrame, outcomes: Outcomes, floor: float, folder: Path) -> None:
    """Each field of a ticker is a file of float32: the position of its first session, then a value for each."""
    days = outcomes.dates
    close = np.exp(panel["log_return"].fillna(0).groupby(panel["ticker"]).cumsum())
    fields = {name: close * np.exp(panel[f"log_{name}"]) for name in ("open", "high", "low")}
    from_open = np.where(outcomes.long.is_free & (outcomes.median_traded_value >= floor), outcomes.long.returns, np.nan)
    fields["from_open"] = from_open[days.get_indexer(panel["date"]), outcomes.tickers.get_indexer(panel["ticker"])]
    bars = pd.DataFrame(fields | {"close": close, "volume": panel["traded_value"] / close}).set_axis(panel["date"])
    spans = []
    for ticker, rows in bars.groupby(panel["ticker"].to_numpy()):
        first, last = days.get_indexer(rows.index[[0, -1]])
        spans.append(f"{ticker}\t{days[first]:%F}\t{days[last]:%F}")
        (series := folder / "features" / ticker.lower()).mkdir(parents=True)
        for name, values in rows.reindex(days[first : last + 1]).items():
            np.hstack([first, values]).astype("<f4").tofile(series / f"{name}.day.bin")
    for path, lines in {"calendars/day.txt": days.strftime("%F"), "instruments/all.txt": spans}.items():
        (folder / path).parent.mkdir()
        (folder / path).write_text("\n".join(lines))


def rank_ics(panel: pd.DataFrame, scores: dict[str, pd.Series]) -> pd.Series:
    """Each signal's mean rank IC, on the rows that all of them forecast."""
    outcomes = panel.pivot(index="date", columns="ticker", values="settled_return").shift(-1).stack()
    rows = pd.concat(scores | {"outcome": outcomes}, axis=1, join="inner").dropna()
    return (
        rows.groupby(level=0).apply(lambda day: day.corr("spearman")["outcome"]).mean()[list(scores)].rename_axis(None)
    )


def by_qlibs_rule(scores: pd.Series, outcomes: Outcomes, account: AccountSettings) -> pd.Series:
    """Daily returns above the tradable tickers' mean. It trades fractions of shares, and in any volume."""
    table = scores.unstack().reindex(columns=outcomes.tickers).iloc[:-2]
    weights, excess = np.zeros(len(outcomes.tickers)), {}
    for day, row in zip(outcomes.dates.get_indexer(table.index), table.to_numpy(), strict=True):
        is_free, returns = outcomes.long.is_free[day], outcomes.long.returns[day]
        is_tradable = is_free & (outcomes.median_traded_value[day] >= account.min_traded_value) & ~np.isnan(row)
        best_first = np.argsort(-np.nan_to_num(row, nan=-np.inf), kind="stable")
        held = best_first[(weights[best_first] > 0) & is_free[best_first]]
        fresh = best_first[(weights[best_first] == 0) & is_tradable[best_first]][: SWAPPED + max(HELD - len(held), 0)]
        sold = np.intersect1d(best_first[np.isin(best_first, [*held, *fresh])][-SWAPPED:], held)
        bought = fresh[: max(HELD - len(held) + len(sold), 0)]
        cost = weights[sold].sum() * account.sell_rate(outcomes.dates[day])
        weights[sold] = 0
        weights[bought] = (1 - weights.sum() - cost) / (1 + account.buy_rate) / max(len(bought), 1)
        # A holding that can't be traded has already taken its whole move up to the next open at which it can.
        gains = weights * np.where(is_free, returns, 0)
        net = gains.sum() - cost - weights[bought].sum() * account.buy_rate
        excess[outcomes.dates[day]] = net - returns[is_tradable].mean()
        weights = (weights + gains) / (1 + net)
    return pd.Series(excess)


def main(qlib_python: str, market: str, prices: str, start: str, end: str) -> None:
    account, prices = compose(market, {}, {}).account, str(Path(prices).absolute())
    with tempfile.TemporaryDirectory() as scratch:
        folder, span = Path(scratch), ["--start", start, "--end", end, "--refit", "never"]
        run([Path(sys.executable).with_name("afterbell"), "backtest", market, "--prices", prices, *span], folder)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        ours = afterbell.backtest(market, start, end, prices=prices, fit_once=True, home=folder)

        panel = (stored := Ref(next(folder.glob("*/cache/panel/*/panel.parquet")), "", 0)).read()
        outcomes = Outcomes.of(read_realised(stored, panel["date"].min(), panel["date"].max()))
        write_qlib_data(panel, outcomes, account.min_traded_value, folder / "data")
        run([Path(qlib_python).absolute(), PEER, "data", start, end, "theirs.parquet"], folder)
        theirs = pd.read_parquet(folder / "theirs.parquet").set_index(["as_of", "ticker"])
        seconds = theirs.pop("seconds").iloc[0]

        scores = {"afterbell": ours.forecasts.query("horizon == 1").set_index(["as_of", "ticker"])["score"]}
        excess = {"afterbell": ours.returns["net"] - ours.returns["benchmark"]}
        for label in theirs:
            scores[name := f"Qlib, label from the {label}"] = theirs[label]
            excess[f"{name}, its own rule"] = by_qlibs_rule(theirs[label], outcomes, account)
            returns = afterbell.evaluate(market, theirs[label], prices=prices, home=folder).returns
            excess[f"{name}, afterbell's rule"] = returns["net"] - returns["benchmark"]
    taken, peak = used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6
    print(f"afterbell: {taken:.0f} CPU-seconds, {taken / seconds:.0%} of Qlib's {seconds:.0f}")
    print(f"Its largest process: {peak:.1f} GB")
    print(f"Rank IC:\n{rank_ics(panel, scores).round(4).to_string()}\nExcess a year after costs (information ratio):")
    for name, daily in excess.items():
        print(
            f"{name:48}{SESSIONS_A_YEAR * daily.mean():+7.1%} ({SESSIONS_A_YEAR**0.5 * daily.mean() / daily.std():.1f})"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
