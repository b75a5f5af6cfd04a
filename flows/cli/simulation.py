"""A simulated market with clusters that move together, an outlier, and a signal in both prices and headlines."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tasks.arrays.grid import Array

OUTLIER = "MOON"
# Each cluster's log price follows one of these over the whole span, from 0 to 1.
TRENDS = {
    "FALL": lambda time: -1.6 * time,
    "DIP": lambda time: -0.9 * np.sin(np.pi * time / 0.8),
    "PEAK": lambda time: 0.9 * np.sin(np.pi * time / 0.8),
    "RISE": lambda time: 1.6 * time,
}
HEADLINES = {
    1: ("beats forecasts as profit surges", "raises guidance on strong demand", "wins record order, shares upgraded"),
    0: ("schedules its annual meeting", "moves to a new office", "publishes a routine filing"),
    -1: ("misses forecasts as losses widen", "cuts guidance on weak demand", "faces lawsuit, shares downgraded"),
}
TRADES = ("maker", "lender", "retailer", "carrier", "miner")
REGIONS = ("Asia", "Europe", "Africa", "America")
# Every third headline comes out after the close.
NEWS_TIMES = pd.to_timedelta(["11:00:00", "11:00:00", "16:30:00"])
DAILY_VOLATILITY, VOLATILITY_FACTORS = 0.012, (0.7, 1.3)
FIRST_PRICES = 20, 200
# Of Student's t, for returns with fat tails.
TAIL_DEGREES = 6
# In volatilities: the size of the market's move, of a cluster's, and of the open's, high's and low's noise.
MARKET_SHARE, CLUSTER_SHARE, BAR_NOISE = 0.4, 0.5, 0.4
OVERNIGHT_SHARE = 0.2
LOG_VOLUME, VOLUME_NOISE, BUSY_VOLUME = 13, 0.4, 0.7
# The outlier's log price rises by this much, from and over these shares of the span.
OUTLIER_RISE, OUTLIER_START, OUTLIER_SPAN = 6, 0.75, 0.2


@dataclass(frozen=True)
class Simulation:
    tickers_per_cluster: int = 12
    # The share of each day's own move that is given back the next day.
    reversal: float = 0.15
    # How much more of a move carries on for each deviation of its day's volume. No linear model can learn this.
    volume_momentum: float = 0
    # The share of each day's move of a cluster that carries on into the next.
    cluster_momentum: float = 0.25
    # What a good or bad headline adds to the next day's return, in volatilities.
    news_effect: float = 0.6
    news_share: float = 0.3
    trend: float = 1.0
    has_outlier: bool = True
    seed: int = 0

    def make(self, days: pd.DatetimeIndex) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Bars, and headlines published during each session and just after it."""
        random = np.random.default_rng(self.seed)
        groups = np.repeat(list(TRENDS), self.tickers_per_cluster)
        tickers = [f"{group}{number % self.tickers_per_cluster + 1:02}" for number, group in enumerate(groups)]
        tickers += [OUTLIER] * self.has_outlier
        shape, time = (len(days), len(tickers)), np.linspace(0, 1, len(days))

        paths = [self.trend * TRENDS[group](time) for group in groups]
        paths += [OUTLIER_RISE * np.clip((time - OUTLIER_START) / OUTLIER_SPAN, 0, 1)] * self.has_outlier
        has_news = random.random(shape) < self.news_share
        tones = random.integers(-1, 2, shape) * has_news
        shocks = random.standard_t(TAIL_DEGREES, shape) / np.sqrt(TAIL_DEGREES / (TAIL_DEGREES - 2))
        busy = random.standard_normal(shape) if self.volume_momentum else np.zeros(shape)
        carried = self.volume_momentum * busy[:-1] - self.reversal
        shocks[1:] += self.news_effect * tones[:-1] + carried * shocks[:-1]
        volatility = DAILY_VOLATILITY * random.uniform(*VOLATILITY_FACTORS, len(tickers))
        factors = random.standard_normal((len(days), len(TRENDS)))
        factors[1:] += self.cluster_momentum * factors[:-1]
        shocks[:, : len(groups)] += CLUSTER_SHARE * factors.repeat(self.tickers_per_cluster, axis=1)
        returns = volatility * (shocks + MARKET_SHARE * random.standard_normal((len(days), 1)))
        log_close = (
            np.log(random.uniform(*FIRST_PRICES, len(tickers))) + np.column_stack(paths) + returns.cumsum(axis=0)
        )

        index = pd.MultiIndex.from_product([days, tickers], names=["date", "ticker"])
        bars = pd.DataFrame(
            {name: cells.ravel() for name, cells in _bars(log_close, volatility, random).items()}, index
        )
        bars["volume"] = (bars["volume"] * np.exp(BUSY_VOLUME * busy.ravel())).round()
        day, ticker = np.nonzero(has_news)
        news = {
            "published": days[day] + NEWS_TIMES[np.arange(len(day)) % len(NEWS_TIMES)],
            "ticker": np.array(tickers)[ticker],
            "headline": [_headline(tone, random) for tone in tones[has_news]],
        }
        return bars.reset_index(), pd.DataFrame(news)


def _headline(tone: int, random: np.random.Generator) -> str:
    return f"Simulated {random.choice(TRADES)} {random.choice(HEADLINES[tone])} in {random.choice(REGIONS)}"


def _bars(log_close: Array, volatility: Array, random: np.random.Generator) -> dict[str, Array]:
    def noise() -> Array:
        return random.standard_normal(log_close.shape)

    # The open is a point on the way from one close to the next.
    earlier = np.vstack([log_close[:1], log_close[:-1]])
    log_open = earlier + OVERNIGHT_SHARE * (log_close - earlier) + BAR_NOISE * volatility * noise()
    prices = {
        "open": log_open,
        "high": np.maximum(log_open, log_close) + BAR_NOISE * volatility * np.abs(noise()),
        "low": np.minimum(log_open, log_close) - BAR_NOISE * volatility * np.abs(noise()),
        "close": log_close,
    }
    return {name: np.exp(level).round(4) for name, level in prices.items()} | {
        "volume": np.exp(LOG_VOLUME + VOLUME_NOISE * noise()).round()
    }


def write_market(folder: Path, bars: pd.DataFrame, news: pd.DataFrame) -> None:
    """A file for each ticker in folder/prices, and folder/news.csv."""
    (folder / "prices").mkdir(parents=True, exist_ok=True)
    for ticker, rows in bars.groupby("ticker"):
        rows.drop(columns="ticker").to_csv(folder / "prices" / f"{ticker}.csv", index=False)
    news.to_csv(folder / "news.csv", index=False)
