"""What the stand-in knows: each ticker's bars as they traded, and the events that restate them."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

PRICES = ["open", "high", "low", "close"]


def random_bars(dates, seed=0, price=100.0):
    rng = np.random.default_rng(seed)
    close = price * np.exp(np.cumsum(rng.normal(0, 0.015, len(dates))))
    opening = close * np.exp(rng.normal(0, 0.005, len(dates)))
    high, low = np.maximum(opening, close) * 1.004, np.minimum(opening, close) * 0.996
    volume = rng.integers(100_000, 900_000, len(dates)).astype(float)
    columns = {"open": opening, "high": high, "low": low, "close": close, "volume": volume}
    return pd.DataFrame(columns, index=pd.DatetimeIndex(dates, name="date")).round(2)


@dataclass
class Stock:
    """Edit `bars` to make the provider correct, drop or restore a bar."""

    bars: pd.DataFrame
    name: str
    splits: list = field(default_factory=list)
    dividends: list = field(default_factory=list)
    halts: list = field(default_factory=list)
    delisted_on: pd.Timestamp = pd.Timestamp.max

    def split(self, day, ratio, applied_on=None):
        """From `day` it trades at 1/ratio of the price. Earlier bars are restated from `applied_on`, or at once."""
        self.bars.loc[day:, PRICES] /= ratio
        self.bars.loc[day:, "volume"] *= ratio
        self.splits.append((pd.Timestamp(day), ratio, pd.Timestamp(applied_on or day)))

    def pay_dividend(self, day, share, applied_on=None):
        """It goes ex on `day`, by this share of the previous close."""
        self.bars.loc[day:, PRICES] *= 1 - share
        self.dividends.append((pd.Timestamp(day), share, pd.Timestamp(applied_on or day)))

    def halt(self, first_day, last_day):
        days = self.bars.loc[first_day:last_day].index
        self.bars.loc[days, PRICES] = self.bars["close"][self.bars.index < days[0]].iloc[-1]
        self.bars.loc[days, "volume"] = 0
        self.halts += list(days)

    def delist(self, day):
        """From `day` it is in no listing, and providers deny all knowledge of it."""
        self.delisted_on = pd.Timestamp(day)

    def quoted_on(self, day, restates_volume=True):
        """The history as a provider shows it on `day`."""
        bars = self.bars.loc[:day].copy()
        for ex_day, ratio, applied_on in self.splits:
            if applied_on <= day:
                bars.loc[bars.index < ex_day, PRICES] /= ratio
                bars.loc[bars.index < ex_day, "volume"] *= ratio if restates_volume else 1
        bars["adj_close"] = bars["close"]
        for ex_day, share, applied_on in self.dividends:
            if applied_on <= day:
                bars.loc[bars.index < ex_day, "adj_close"] *= 1 - share
        return bars
