"""The feature groups that come from prices, volume and the calendar. None depends on a fit."""

from functools import reduce

import numpy as np
import pandas as pd

from tasks.arrays.grid import Array
from tasks.arrays.trailing import (
    change_over,
    day_mean,
    day_ranks,
    decayed_mean,
    decayed_peak,
    lag,
    running_sum,
    trailing_sum,
)
from tasks.features.market import CLIP, SMALLEST_MOVE, VOLUME_HALF_LIFE, Feature, Features, Market

# In volatilities.
MAX_SHADOW = 6
# A little beyond Korea's daily limit, as a log return.
MAX_RETURN = 0.4
TYPICAL_VOLATILITY = 0.02
# A day's deviation, as a multiple of its mean absolute return and of its mean range.
DEVIATION_PER_ABSOLUTE, DEVIATION_PER_RANGE = 1.3, 0.7
# These keep a logarithm or a ratio finite where a price or a volume stands still.
MIN_DEVIATION, MIN_VOLUME_NOISE, MIN_VARIANCE, MIN_VOLUME = 1e-4, 0.1, 1e-3, 1e-12
MAX_TICK = 0.05
# A day's size is a weighted sum of its absolute gap, absolute residual and relative volume. An event is what passes
# the members' mean size by the threshold.
EVENT_RETURN_WEIGHT, EVENT_VOLUME_WEIGHT, EVENT_THRESHOLD = 0.5, 2, 1.5
# In days. Whole weeks, since a company keeps its weekday for results.
WEEK, QUARTER, YEAR = 7, 91, 364


def return_features(market: Market) -> Features:
    yield Feature("scaled", "The return, in volatilities", market.scaled)


def bar_features(market: Market) -> Features:
    high, low = (market.kept(edge) / market.kept(market.volatility) for edge in (market.log_high, market.log_low))
    yield Feature("gap", "The overnight return, in volatilities", market.gap, scale=1.5)
    yield Feature("high", "The high above the close, in volatilities", high.clip(max=MAX_SHADOW), scale=1.5, shift=-1)
    yield Feature("low", "The low below the close, in volatilities", low.clip(min=-MAX_SHADOW), scale=1.5, shift=1)
    yield Feature("close_location", "The close's place between the low and the high", market.close_location, scale=1.5)
    plain = market.kept(market.returns).clip(-MAX_RETURN, MAX_RETURN)
    yield Feature("return", "The plain return, in which price limits are set", plain, scale=15)


def volume_features(market: Market) -> Features:
    yield Feature("relative", "Log volume less its trailing mean", market.relative_volume, scale=1.5)


def rank_features(market: Market) -> Features:
    yield Feature("return", "The return's rank among the members", market.return_ranks)
    yield Feature("close_location", "The close's place in its bar, relative", market.relative_location, scale=1.5)
    yield Feature("gap", "The overnight return, relative", market.relative_gap, scale=1.5)
    intraday = day_ranks(market.of_members(-market.kept(market.log_open)))
    yield Feature("intraday", "The rank of the return from the open to the close", intraday)
    ranges = day_ranks(market.of_members(market.kept(market.range)))
    yield Feature("range", "The rank of the high-low range", ranges)
    volume = market.relative(market.kept(market.relative_volume))
    yield Feature("volume", "Log volume less its trailing mean, relative", volume, scale=1.5)


def volatility_features(market: Market) -> Features:
    def log_ratio(deviation: Array) -> Array:
        return np.where(deviation > 0, np.log(np.maximum(deviation, MIN_DEVIATION) / volatility), np.nan)

    returns, volatility = market.returns, market.kept(market.volatility)
    log_volatility = np.log(volatility)
    yield Feature("level", "Log volatility", np.log(volatility / TYPICAL_VOLATILITY), scale=2)
    yield Feature("relative_level", "Log volatility, relative", market.relative(log_volatility), scale=2)
    for half_life in (3, 30, 100):
        ratio = log_ratio(DEVIATION_PER_ABSOLUTE * market.mean(np.abs(returns), half_life))
        yield Feature(f"absolute_{half_life}", "The log of the mean absolute return over volatility", ratio, scale=3)
    for half_life in (1, 5, 40):
        ratio = log_ratio(DEVIATION_PER_RANGE * market.mean(market.range, half_life))
        yield Feature(f"range_{half_life}", "The log of the mean high-low range over volatility", ratio, scale=3)
    usual_volume = market.mean(market.log_volume, VOLUME_HALF_LIFE)
    for half_life in (3, 60):
        trend = market.mean(market.log_volume, half_life) - usual_volume
        yield Feature(f"volume_{half_life}", "Mean log volume less its usual trailing mean", trend, scale=3)
    noise = np.log(market.mean(np.abs(market.relative_volume), half_life=30) + MIN_VOLUME_NOISE)
    yield Feature("volume_noise", "The log of how far volume usually is from its mean", noise, scale=3, shift=2)
    unchanged = market.mean(np.where(np.isnan(returns), np.nan, returns == 0), half_life=40)
    yield Feature("unchanged", "The root of the share of closes that were unchanged", np.sqrt(unchanged), scale=4)
    halted = market.mean(np.isnan(returns).astype(float), half_life=5)
    yield Feature("halted", "The root of the share of sessions without a return", np.sqrt(halted), scale=3)
    moves = map(np.abs, (returns, market.log_high, market.log_low, market.log_open))
    smallest = reduce(np.minimum, (np.where(move > SMALLEST_MOVE, move, MAX_TICK) for move in moves)).clip(max=MAX_TICK)
    tick = -market.kept(decayed_peak(-np.log(smallest), half_life=20)) - log_volatility
    yield Feature("tick", "The log of the smallest recent price step over volatility", tick, shift=2)


def momentum_features(market: Market) -> Features:
    def in_volatilities(move: Array, sessions: int) -> Array:
        scaled: Array = move / (market.kept(market.volatility) * np.sqrt(sessions))
        return scaled

    level = running_sum(market.returns)
    for sessions in (3, 5, 10, 20, 60, 120, 250):
        move = in_volatilities(change_over(level, sessions, market.warm_up), sessions).clip(-CLIP, CLIP)
        yield Feature(f"past_{sessions}", "The return over that many sessions, relative", market.relative(move))
    for half_life in (5, 40):
        peak, low, latest = map(market.kept, (decayed_peak(level, half_life), -decayed_peak(-level, half_life), level))
        fall = market.relative(np.sqrt(in_volatilities(peak - latest, half_life)))
        yield Feature(f"below_peak_{half_life}", "The root of the fall from a fading peak, relative", fall, scale=2)
        rise = market.relative(np.sqrt(in_volatilities(latest - low, half_life)))
        yield Feature(f"above_low_{half_life}", "The root of the rise from a fading low, relative", rise, scale=2)
    for half_life in (5, 60):
        gaps = market.shrunk_mean(market.relative_gap, half_life)
        yield Feature(f"gap_{half_life}", "The mean relative overnight return", gaps, scale=2 * np.sqrt(half_life))
    volume = np.exp(market.log_volume - decayed_mean(market.log_volume, half_life=60))
    for half_life in (2, 10):
        vwap = market.mean(level * volume, half_life) / (market.mean(volume, half_life) + MIN_VOLUME)
        distance = in_volatilities(
            np.where(np.isnan(market.kept(volume)), np.nan, market.kept(level) - vwap), half_life
        )
        above = market.relative(distance.clip(-CLIP, CLIP))
        yield Feature(f"above_vwap_{half_life}", "The close above its volume-weighted mean, relative", above, scale=1.5)
    yield Feature("skew", "The mean cubed residual", market.shrunk_mean(market.residual**3, half_life=30))
    on_volume = market.mean(market.residual * market.relative_volume, half_life=10, prior_weight=3)
    yield Feature("on_volume", "The mean of the residual times relative volume", on_volume, scale=4)


def autocorrelation_features(market: Market) -> Features:
    predictors = {
        "return": market.residual,
        "close_location": market.close_location,
        "gap": market.gap,
        "market": np.broadcast_to(market.mean_return, market.scaled.shape),
    }
    for name, today in predictors.items():
        before = lag(today)
        deviation = np.sqrt(market.mean(before**2, half_life=120) + MIN_VARIANCE)
        slope = market.relative(market.shrunk_mean(market.residual * before, half_life=120) / deviation)
        yield Feature(
            f"after_{name}", "The residual's slope on that quantity a session earlier, relative", slope, scale=12
        )
        implied = slope * market.kept(today)
        yield Feature(f"implied_by_{name}", "The `after_` slope times today's value", implied, scale=12)
    for half_life in (5, 60):
        place, scale = market.shrunk_mean(market.relative_location, half_life), 2 * np.sqrt(half_life)
        yield Feature(f"close_location_{half_life}", "The close's mean relative place in its bar", place, scale)
    yield Feature(
        "usual_rank", "The return's mean rank", market.shrunk_mean(market.return_ranks, half_life=120), scale=15
    )
    shadow = market.mean(market.relative(market.log_high / market.volatility), half_life=20)
    yield Feature("upper_shadow", "The mean relative height of the high above the close", shadow, scale=8)


def market_features(market: Market) -> Features:
    variance = market.mean(market.mean_return**2, half_life=60) + MIN_VARIANCE
    beta = market.shrunk_mean(market.residual * market.mean_return, half_life=60) / variance
    yield Feature("beta", "The residual's slope on the market's return", beta, scale=3)
    yield Feature("beta_move", "`beta` times the market's return", beta * market.kept(market.mean_return), scale=3)
    size = market.mean(day_mean(market.of_members(np.abs(market.scaled))), half_life=2)
    yield Feature("market_volatility", "The members' mean absolute return of late", size, scale=5, shift=-3.75)


def size_features(market: Market) -> Features:
    """Levels, as ranks. They are built only from a source in which they can't tell the future."""
    value, close, volatility = map(
        market.kept, (market.usual_traded_value, market.panel.values("close"), market.volatility)
    )
    value = np.where(value > 0, value, np.nan)
    levels = {
        "traded_value": ("the usual traded value", value),
        "price": ("the quoted close", close),
        "illiquidity": ("volatility over the root of the usual traded value", volatility / np.sqrt(value)),
    }
    for name, (what, level) in levels.items():
        yield Feature(name, f"The rank of {what} among the members", day_ranks(market.of_members(level)))


def season_features(market: Market) -> Features:
    """Recurring events and the calendar. Results and record dates come at the same point of each quarter and year."""
    dates, residual = market.panel.dates, np.nan_to_num(market.residual)
    today, tomorrow, day_after = map(market.kept, (dates, market.session_after(1), market.session_after(2)))
    size = np.abs(market.gap) + EVENT_RETURN_WEIGHT * np.abs(market.residual)
    size += EVENT_VOLUME_WEIGHT * np.nan_to_num(market.relative_volume)
    events = np.nan_to_num(np.maximum(market.relative(size) - EVENT_THRESHOLD, 0))
    week_of_events = trailing_sum(events, sessions=5).clip(0)

    def ago(values: Array, *spans: int) -> Array:
        """The sum of the values on the dates that many days before the next session."""
        total = np.zeros_like(market.kept(values))
        for days in spans:
            rows = dates.get_indexer(tomorrow - pd.Timedelta(days=days))
            total[rows >= 0] += values[rows[rows >= 0]]
        return total

    for name, days in (("quarter", QUARTER), ("year", YEAR)):
        yield Feature(f"{name}_ago", "The event that long before the next session", ago(events, days), scale=0.5)
        weeks, neighbours = ago(events, days - WEEK, days + WEEK), ago(events, days - 1, days + 1)
        yield Feature(f"{name}_ago_other_week", "The events a week either side of that", weeks, scale=0.5)
        yield Feature(f"{name}_ago_other_day", "The events a day either side of that", neighbours, scale=0.5)
        ahead = ago(week_of_events, days - WEEK + 1)
        yield Feature(f"{name}_ago_week_ahead", "The events of the week that began then", ahead, scale=0.25)
    between = ago(events, 2 * QUARTER, 3 * QUARTER)
    yield Feature("half_year_ago", "The events two and three quarters before the next session", between, scale=0.5)
    for half_life in (10, 60):
        latest = decayed_peak(events, half_life)
        yield Feature(f"latest_event_{half_life}", "The largest recent event, fading", latest, scale=0.5)
    anniversary = ago(residual, YEAR, YEAR + 1, YEAR + 2)
    yield Feature("year_ago_return", "The residual of the three days a year before the next session", anniversary)
    fortnight = ago(trailing_sum(residual, sessions=10), YEAR - WEEK)
    yield Feature("year_ago_weeks", "The residual of the two weeks around then", fortnight, scale=1 / 3)

    is_last = np.abs(day_after.month - tomorrow.month) > 0
    is_first = np.abs(tomorrow.month - today.month) > 0
    yield Feature("is_monday", "Whether it is Monday", (today.day_name() == "Monday")[:, None])
    yield Feature("is_friday", "Whether it is Friday", (today.day_name() == "Friday")[:, None])
    yield Feature("is_before_month_end", "Whether the next session is its month's last", is_last[:, None])
    yield Feature("is_before_month_start", "Whether the next session is its month's first", is_first[:, None])
