"""A backtest's figures for every model, with default settings unless flags follow.

python -m benchmarks.accuracy kr FOLDER 2019-01-01 2020-12-22 --refit never
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

FIGURES = ["rank_ic", "rank_ic_t", "rank_ic_open", "r2_vs_zero", "pinball_vs_ewma", "coverage_80", "coverage_90"]


def main(market: str, prices: str, start: str, end: str, *flags: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        command = [Path(sys.executable).with_name("afterbell"), "backtest", market, "--home", home, "--prices", prices]
        subprocess.run([*command, "--start", start, "--end", end, *flags], check=True)
        metrics = pd.read_parquet(next(Path(home).glob("*/trials/*/metrics.parquet"))).query("unit == 'all'")
    print(metrics.set_index(["horizon", "model"]).sort_index()[FIGURES].round(4).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
