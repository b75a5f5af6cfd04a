"""The one function that builds features, for a fit and for a forecast alike."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.schemas.fit import FEATURES
from storage.tables import Ref, release_memory
from tasks.arrays.grid import Array, Grid
from tasks.arrays.labels import locked_bars
from tasks.background import core_pool
from tasks.features import prices
from tasks.features.clusters import cluster_features, peer_features
from tasks.features.market import Features, Market
from tasks.features.text import text_features
from tasks.history.cutoff import warm_up_start

# Features are of about unit size, so this cuts only a freak value.
LIMIT = 8.0
SMALLEST = np.finfo(np.float16).smallest_subnormal


@dataclass(frozen=True)
class FitInputs:
    """What the cluster and text groups need besides prices."""

    screen: pd.DataFrame
    clusters: pd.DataFrame
    text: Ref | None
    projection: pd.DataFrame


# These give a session the same values in every fit.
PRICE_GROUPS: dict[str, Callable[[Market], Features]] = {
    "return": prices.return_features,
    "bar": prices.bar_features,
    "volume": prices.volume_features,
    "ranks": prices.rank_features,
    "volatility": prices.volatility_features,
    "momentum": prices.momentum_features,
    "habits": prices.autocorrelation_features,
    "market": prices.market_features,
    "seasons": prices.season_features,
    "size": prices.size_features,
    "peers": peer_features,
}
FITTED_GROUPS: dict[str, Callable[[Market, FitInputs], Features]] = {
    "cluster": lambda market, fit: cluster_features(market, fit.screen, fit.clusters),
    "text": lambda market, fit: text_features(market.panel, fit.text, fit.projection, is_market=False),
    "market_text": lambda market, fit: text_features(market.panel, fit.text, fit.projection, is_market=True),
}
# A network reads a window of these. The others are summaries, of which it reads the last session.
DAILY_GROUPS = ("return", "bar", "volume", "ranks", "text", "market_text")


def feature_table(market: Market, fit: FitInputs, groups: list[str], is_kept: Array, is_usable: Array) -> pa.Table:
    """The rows of FEATURES for the kept bars. The market must reach back to the first one's `warm_up_start`."""
    panel = market.panel
    days, tickers = np.nonzero(is_kept)
    # A copy, so that the series that it caches for the whole span can be freed.
    whole = _warmed_up_to(is_kept, market)
    chosen = {group: compute for group, compute in FITTED_GROUPS.items() if group in groups}
    fitted = _joined(_columns(group, compute(whole, fit), whole.kept(is_kept)) for group, compute in chosen.items())
    by_year = _years(whole, is_kept, is_usable)
    del whole
    with core_pool() as pool:
        years = [_price_columns(year, groups, pool) for year in by_year]
    release_memory()
    columns = {
        "date": pa.array(panel.dates).take(days),
        "ticker": pa.array(panel.tickers, pa.string()).take(tickers),
        "is_usable": is_usable[is_kept],
        "log_return": market.returns[is_kept].astype(np.float32),
        **{name: values[is_kept] for name, values in _outcomes(panel)},
        **{name: pa.chunked_array([_or_zeros(year, name) for year in years]) for name in years[-1]},
    }
    return pa.table(columns | fitted)


def _warmed_up_to(is_kept: Array, market: Market) -> Market:
    """A copy of the market, whose warm-up lasts until the first kept bar, or else the last session."""
    return replace(market, warm_up=int(min([*np.flatnonzero(is_kept.any(axis=1)), len(is_kept) - 1])))


def _outcomes(panel: Grid) -> Iterator[tuple[str, Array]]:
    """The columns that labels are made from."""
    settled, doubtful = (panel.values(name).astype(np.float32) for name in ("settled_return", "doubtful_return"))
    held = np.where(np.isnan(settled), np.minimum(doubtful, 0), settled)
    yield "settled_return", settled
    yield "held_return", held
    # Without an open, or with one in doubt, the trade waits for that session's close.
    yield "log_open", np.nan_to_num(np.where(np.isnan(settled), 0, panel.values("log_open"))).astype(np.float32)
    yield "is_locked", locked_bars(panel, held)


class _Year(NamedTuple):
    market: Market
    # From the end of its warm-up.
    is_kept: Array
    # One with no usable row is there only to fill later windows, and those hold no summaries.
    has_summaries: bool


def _years(whole: Market, is_kept: Array, is_usable: Array) -> Iterator[_Year]:
    """Each year with its warm-up.

    A trailing average remembers where it began. Each year's begin on a date that the year alone decides, so a session's
    values don't depend on the span that was asked for. The prices' first years begin together, and are done as one.
    """
    dates = whole.panel.dates
    starts = dates.searchsorted(warm_up_start(dates))
    if not starts.any():
        yield _Year(whole, whole.kept(is_kept), has_summaries=True)
        return
    whole = replace(whole)  # without the series that it has cached
    for start in np.unique(starts[whole.warm_up :]):
        end, is_own = starts.searchsorted(start, side="right"), starts == start
        cells = (is_kept & is_own[:, None])[start:end]
        year = _warmed_up_to(cells, whole.between(start, end))
        yield _Year(year, year.kept(cells), has_summaries=end == len(dates) or is_usable[is_own].any())


def _price_columns(year: _Year, groups: list[str], pool: Executor) -> dict[str, Array]:
    """The volatility and the price groups."""
    market, is_kept = year.market, year.is_kept
    volatility = market.kept(market.volatility)[is_kept].astype(np.float32)
    chosen = [group for group in PRICE_GROUPS if group in groups and (year.has_summaries or group in DAILY_GROUPS)]
    columns = {"volatility": volatility, "is_tradable": market.is_tradable[is_kept]}
    return columns | _joined(pool.map(lambda group: _columns(group, PRICE_GROUPS[group](market), is_kept), chosen))


def _or_zeros(year: dict[str, Array], name: str) -> Array:
    return year[name] if name in year else np.zeros(len(year["volatility"]), np.float16)


def _joined(parts: Iterable[dict[str, Array]]) -> dict[str, Array]:
    return {name: column for part in parts for name, column in part.items()}


def _columns(group: str, features: Features, is_kept: Array) -> dict[str, Array]:
    """The features' values in the kept cells, as a model sees them. One that is unknown is zero."""
    columns, cells = {}, np.flatnonzero(is_kept)
    for name, _, values, scale, shift in features:
        column = np.broadcast_to(_last(values, len(is_kept)), is_kept.shape).take(cells) * scale + shift
        column = column.astype(np.float32).clip(-LIMIT, LIMIT)
        # Without the sign that rounding gives a zero, which would change a period's digest when a ticker is listed.
        column[~(np.abs(column) > SMALLEST)] = 0
        columns[f"{kind_of(group)}.{group}.{name}"] = column.astype(np.float16)
    return columns


def _last(values: Array, sessions: int) -> Array:
    return values[-sessions:] if values.ndim == 2 else values


def kind_of(group: str) -> str:
    return "daily" if group in DAILY_GROUPS else "summary"


def columns_of(table: pa.Table, *groups: str) -> list[str]:
    return [name for name in table.column_names[len(FEATURES) :] if name.split(".")[1] in groups]
