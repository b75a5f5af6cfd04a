"""A recipe's price error on one series' last 248 sessions, beside that of repeating the last close.

python -m benchmarks.recipes examples/lstm-60day.toml NSE-TATAGLOBAL11.csv XBOM
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

SESSIONS = 248


def rmse(errors: pd.Series) -> float:
    return float(np.sqrt((errors**2).mean()))


def main(recipe: str, prices: str, calendar: str, *settings: str) -> None:
    as_saved = pd.read_csv(prices, index_col="Date", parse_dates=True)["Close"]
    closes = as_saved.sort_index()
    with tempfile.TemporaryDirectory() as home:
        command = [Path(sys.executable).with_name("afterbell"), "backtest", "us", "--home", home, "--prices", prices]
        command += ["--config", recipe, "--start", f"{closes.index[-SESSIONS - 1]:%F}", "--refit", "never"]
        command += [word for setting in (f"calendar={calendar}", *settings) for word in ("--set", setting)]
        subprocess.run([*command, "--output", f"{home}/rows.parquet"], check=True, stdout=subprocess.DEVNULL)
        rows = pd.read_parquet(f"{home}/rows.parquet").query("horizon == 1").set_index("as_of")
    rows = rows.assign(actual=closes.shift(-1)).dropna(subset="actual")
    realized = np.log(rows["actual"] / rows["close"])

    print(f"{len(rows)} forecasts: price RMSE {rmse(rows['actual'] - rows['predicted_close']):.2f}")
    print(f"the last close: {rmse(rows['actual'] - rows['close']):.2f}")
    for share, low, high in ((80, "q10", "q90"), (90, "q05", "q95")):
        print(f"{share}% range held {realized.between(rows[low], rows[high]).mean():.1%}")
    print(f"the last close, on the file's last {SESSIONS} rows as saved: {rmse(as_saved.diff().tail(SESSIONS)):.2f}")
    print(f"its squared error over the whole series, standardised: {rmse(closes.diff() / closes.std()) ** 2:.5f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
