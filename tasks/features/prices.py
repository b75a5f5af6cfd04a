"""Scale-free features of prices and volume. Each group yields (name, sessions-by-tickers values) of about unit size."""

from collections.abc import Iterator

import numpy as np

from tasks.features.series import Series
from tasks.grid import Array
from tasks.trailing import day_mean, day_ranks, decayed_mean, decayed_peak, trailing_sum

Features = Iterator[tuple[str, Array]]


def return_features(series: Series) -> Features:
    yield "scaled", series.scaled


def bar_features(series: Series) -> Features:
    yield "gap", 1.5 * series.gap
    yield "high", np.minimum(series.sound("log_high") / series.volatility, 6) * 1.5 - 1
    yield "low", np.maximum(series.sound("log_low") / series.volatility, -6) * 1.5 + 1
    yield "close_location", 1.5 * series.close_location
    # Price limits are set in percent, not in volatilities.
    yield "return", np.clip(series.returns, -0.4, 0.4) * 15


def volume_features(series: Series) -> Features:
    yield "relative", 1.5 * series.relative_volume


def rank_features(series: Series) -> Features:
    yield "return", day_ranks(series.of_members(series.returns))
    yield "close_location", 1.5 * series.relative(series.close_location)
    yield "gap", 1.5 * series.relative(series.gap)


def volatility_features(series: Series) -> Features:
    def log_ratio(deviation: Array) -> Array:
        return np.where(deviation > 0, np.log(np.maximum(deviation, 1e-4) / series.volatility), np.nan)

    yield "level", 2 * np.log(series.volatility / 0.02)
    yield "relative_level", 2 * series.relative(np.log(series.volatility))
    for half_life in (3, 30, 100):
        yield f"absolute_{half_life}", 3 * log_ratio(1.3 * decayed_mean(np.abs(series.returns), half_life))
    for half_life in (1, 5, 40):
        yield f"range_{half_life}", 3 * log_ratio(0.7 * decayed_mean(series.range, half_life))
    for half_life in (3, 60):
        trend = decayed_mean(series.log_volume, half_life) - decayed_mean(series.log_volume, 15)
        yield f"volume_{half_life}", 3 * trend
    yield "volume_noise", 3 * np.log(decayed_mean(np.abs(series.relative_volume), 30) + 0.1) + 2
    yield "unchanged", 4 * np.sqrt(decayed_mean(np.where(np.isnan(series.returns), np.nan, series.returns == 0), 40))
    yield "halted", 3 * np.sqrt(decayed_mean(np.isnan(series.returns).astype(float), 5))
    steps = np.abs([series.returns, series.sound("log_high"), series.sound("log_low"), series.sound("log_open")])
    smallest = np.where(steps > 1e-6, steps, np.inf).min(axis=0).clip(max=0.05)
    yield "tick", -decayed_peak(-np.log(smallest), 20) - np.log(series.volatility) + 2


def momentum_features(series: Series) -> Features:
    for sessions in (3, 5, 10, 20, 60, 120, 250):
        move = trailing_sum(series.returns, sessions) / (series.volatility * np.sqrt(sessions))
        yield f"past_{sessions}", series.relative(np.clip(move, -4, 4))
    level = np.nancumsum(series.returns, axis=0)
    for half_life in (5, 40):
        unit = series.volatility * np.sqrt(half_life)
        yield f"below_peak_{half_life}", series.relative(np.sqrt((decayed_peak(level, half_life) - level) / unit)) * 2
        yield f"above_low_{half_life}", series.relative(np.sqrt((decayed_peak(-level, half_life) + level) / unit)) * 2
    for half_life in (5, 60):
        gaps = decayed_mean(series.relative(series.gap), half_life, prior_weight=half_life / 3)
        yield f"gap_{half_life}", gaps * 2 * np.sqrt(half_life)
    volume = np.exp(series.log_volume - decayed_mean(series.log_volume, 60))
    for half_life in (2, 10):
        paid = decayed_mean(level * volume, half_life) / (decayed_mean(volume, half_life) + 1e-12)
        distance = np.where(np.isnan(volume), np.nan, level - paid) / (series.volatility * np.sqrt(half_life))
        yield f"above_average_paid_{half_life}", 1.5 * series.relative(np.clip(distance, -4, 4))
    yield "skew", decayed_mean(series.residual**3, 30, prior_weight=10)
    yield "on_volume", 4 * decayed_mean(series.residual * series.relative_volume, 10, prior_weight=3)


def habit_features(series: Series) -> Features:
    """How each ticker has tended to follow its own last session and the market's, and what that implies today."""
    causes = {
        "return": series.residual,
        "close_location": series.close_location,
        "gap": series.gap,
        "market": np.broadcast_to(series.market, series.scaled.shape),
    }
    for name, cause in causes.items():
        slope = 12 * series.relative(series.response(cause))
        yield f"after_{name}", slope
        yield f"implied_by_{name}", slope * cause
    for half_life in (5, 60):
        location = decayed_mean(series.relative(series.close_location), half_life, prior_weight=half_life / 3)
        yield f"close_location_{half_life}", location * 2 * np.sqrt(half_life)
    ranks = day_ranks(series.of_members(series.returns))
    yield "usual_rank", 15 * decayed_mean(ranks, 120, prior_weight=40)
    yield "upper_shadow", 8 * decayed_mean(series.relative(series.sound("log_high") / series.volatility), 20)


def market_features(series: Series) -> Features:
    covariance = decayed_mean(series.residual * series.market, 60, prior_weight=20)
    beta = 3 * covariance / (decayed_mean(series.market**2, 60) + 1e-3)
    yield "beta", beta
    yield "beta_move", beta * series.market
    sizes = day_mean(series.of_members(np.abs(series.scaled)))
    yield "agitation", np.broadcast_to(5 * (decayed_mean(sizes, 2) - 0.75), beta.shape)
