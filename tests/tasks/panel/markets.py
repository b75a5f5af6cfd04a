"""Small markets whose true returns are known, and the faults that are done to them."""

import numpy as np
import pandas as pd

# New York was open on each of these days.
DAYS = pd.bdate_range("2023-09-05", periods=50)
PRICES = ["open", "high", "low", "close", "adj_close", "quoted_close"]
EVENT = 30


def calm_returns(seed=0, count=None):
    return np.random.default_rng(seed).normal(0, 0.01, count or len(DAYS))


def make_bars(ticker="A", returns=None, days=DAYS):
    returns = calm_returns(count=len(days)) if returns is None else returns
    close = 100 * np.exp(np.cumsum(returns))
    open_ = close * np.exp(-np.clip(returns, -0.02, 0.02) / 2)
    return pd.DataFrame(
        {
            "date": days,
            "ticker": ticker,
            "open": open_,
            "high": np.maximum(open_, close) * 1.005,
            "low": np.minimum(open_, close) * 0.995,
            "close": close,
            "adj_close": close,
            "volume": 1000.0 + np.arange(len(days)),
            "quoted_close": close,
        }
    )


def make_market(count):
    return pd.concat([make_bars(f"T{n:02}", calm_returns(n)) for n in range(count)], ignore_index=True)


def scale(bars, rows, factor, columns=PRICES):
    bars.loc[rows, columns] *= factor
    return bars


def rebase(bars, factor, at=EVENT):
    return scale(bars, bars.index >= at, factor)


def make_crash(ratio, gap, bar_range, volume):
    """A move to `ratio` times the last close that opened at `gap` times it, on `volume` times the usual."""
    returns = calm_returns()
    returns[EVENT] = np.log(ratio)
    bars = make_bars(returns=returns)
    open_, close = bars.close[EVENT - 1] * gap, bars.close[EVENT]
    margin = np.sqrt(max(bar_range * min(open_, close) / max(open_, close), 1))
    shape = [open_, max(open_, close) * margin, min(open_, close) / margin, 1020 * volume]
    bars.loc[EVENT, ["open", "high", "low", "volume"]] = shape
    return bars, returns


def closes_only(bars):
    return bars.assign(open=np.nan, high=np.nan, low=np.nan, adj_close=np.nan, volume=np.nan)


def fill_flat(bars, rows, price):
    bars.loc[rows, PRICES] = price
    bars.loc[rows, "volume"] = 0
    return bars


def make_split(ticker, at):
    """A five-for-one split that the adjusted close explains, which shows that the source adjusts for splits."""
    return rebase(make_bars(ticker), 0.2, at).assign(adj_close=make_bars().close / 5)


# Against the last close before the halt.
FINAL_CLOSES = np.array([0.04, 0.022, 0.018, 0.009, 0.003])


def make_final_trading():
    """A halt, and then a share's last days before it is delisted: no daily limit, wide bars and no more volume."""
    bars = make_bars().head(EVENT + len(FINAL_CLOSES)).drop(range(EVENT - 10, EVENT))
    close = bars.close[EVENT - 11] * FINAL_CLOSES
    bars.loc[EVENT:, PRICES] = close[:, None] * [1.4, 1.5, 0.95, 1, 1, 1]
    return bars


def repeat_closes_as_opens(bars):
    opens = bars.close.shift()
    return bars.assign(open=opens, high=np.fmax(bars.high, opens), low=np.fmin(bars.low, opens))
