"""A backtest beside Qlib's LightGBM: CPU time, and rank IC one session ahead on the rows that both forecast.

    python -m venv qlib && qlib/bin/pip install pyqlib==0.9.7
    python -m benchmarks.against_qlib qlib/bin/python kr FOLDER 2019-01-01 2020-12-22 --set train.models=lstm

Each time is a whole command's. Qlib is handed afterbell's cleaned panel, already converted, and makes features, a fit
and forecasts. afterbell is timed from the files, then again for those same steps, then with nothing to do.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

PEER = Path(__file__).with_name("qlib_lightgbm.py")
MODELLING_STAGES = ["history", "outliers", "cluster", "features", "train", "recent-features", "forecast"]


def cpu_seconds(command: list[str | Path], folder: Path) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    variables = os.environ | {"AFTERBELL_HOME": str(folder), "MLFLOW_ALLOW_FILE_STORE": "true", "DO_NOT_TRACK": "true"}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def write_qlib_data(panel: pd.DataFrame, folder: Path) -> None:
    """Each field of a ticker is a file of float32: the position of its first session, then a value for each."""
    days = pd.DatetimeIndex(panel["date"].unique())
    close = np.exp(panel["log_return"].fillna(0).groupby(panel["ticker"]).cumsum())
    fields = {name: close * np.exp(panel[f"log_{name}"]) for name in ("open", "high", "low")}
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


def rank_ics(panel: pd.DataFrame, scores: dict[str, pd.DataFrame]) -> pd.Series:
    outcomes = panel.pivot(index="date", columns="ticker", values="settled_return").shift(-1).stack()
    columns = {name: rows.set_index(["as_of", "ticker"])["score"] for name, rows in scores.items()}
    rows = pd.concat(columns | {"outcome": outcomes}, axis=1, join="inner").dropna()
    return rows.groupby(level=0).apply(lambda day: day.corr("spearman")["outcome"]).mean()[list(scores)]


def main(qlib_python: str, market: str, prices: str, start: str, end: str, *flags: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, afterbell = Path(scratch), Path(sys.executable).with_name("afterbell")
        span = ["--start", start, "--end", end, "--refit", "never"]
        ours = [afterbell, "backtest", market, "--prices", Path(prices).absolute(), *span, *flags]
        seconds = {"afterbell, from the files, with scores and the report": cpu_seconds(ours, folder)}
        for stage in MODELLING_STAGES:
            shutil.rmtree(folder / market / "cache" / stage)
        seconds["afterbell, from the panel to the forecasts"] = cpu_seconds(ours, folder)
        seconds["afterbell, all cached"] = cpu_seconds(ours, folder)

        panel = pd.read_parquet(next(folder.glob("*/cache/panel/*/panel.parquet")))
        write_qlib_data(panel, folder / "data")
        theirs = [Path(qlib_python).absolute(), PEER, "data", start, end, "theirs.parquet"]
        seconds["Qlib"] = cpu_seconds(theirs, folder)
        forecasts = next(folder.glob("*/trials/*/forecasts.parquet"))
        scores = {
            "afterbell": pd.read_parquet(forecasts, filters=[("horizon", "=", 1), ("model", "=", "ensemble")]),
            "Qlib": pd.read_parquet(folder / "theirs.parquet"),
        }
    for label, taken in seconds.items():
        print(f"{label:56}{taken:6.1f} CPU-seconds, {taken / seconds['Qlib']:4.0%} of Qlib's")
    print(f"Rank IC:\n{rank_ics(panel, scores).round(4).to_string()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
