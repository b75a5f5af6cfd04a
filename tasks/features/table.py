"""The one function that builds features, for a fit and for a forecast alike."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace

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


def feature_table(market: Market, fit: FitInputs, groups: list[str], first: pd.Timestamp, is_usable: Array) -> pa.Table:
    """The rows of FEATURES for the bars from `first` on. The market must reach back to `warm_up_start(first)`."""
    panel = market.panel
    is_kept = panel.has_row() & (panel.dates >= first)[:, None]
    days, tickers = np.nonzero(is_kept)
    fitted = _fitted_columns(market, fit, groups, is_kept)
    with core_pool() as pool:
        years = list(_price_columns(market, groups, first, is_usable, pool))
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


def _fitted_columns(market: Market, fit: FitInputs, groups: list[str], is_kept: Array) -> dict[str, Array]:
    # A copy, so that the series that it caches for the whole span are freed at once.
    whole = replace(market)
    chosen = {group: compute for group, compute in FITTED_GROUPS.items() if group in groups}
    return _joined(_columns(group, compute(whole, fit), is_kept) for group, compute in chosen.items())


def _outcomes(panel: Grid) -> Iterator[tuple[str, Array]]:
    """The columns that labels are made from."""
    settled, doubtful = (panel.values(name).astype(np.float32) for name in ("settled_return", "doubtful_return"))
    held = np.where(np.isnan(settled), np.minimum(doubtful, 0), settled)
    yield "settled_return", settled
    yield "held_return", held
    # Without an open, or with one in doubt, the trade waits for that session's close.
    yield "log_open", np.nan_to_num(np.where(np.isnan(settled), 0, panel.values("log_open"))).astype(np.float32)
    yield "is_locked", locked_bars(panel, held)


def _price_columns(
    market: Market, groups: list[str], first: pd.Timestamp, is_usable: Array, pool: Executor
) -> Iterator[dict[str, Array]]:
    """The volatility and the price groups, a year at a time.

    A trailing average remembers where it began. Each year's begin on a date that the year alone decides, so a session's
    values don't depend on the span that was asked for. The prices' first years begin together, and are done as one.
    """
    dates = market.panel.dates
    starts = dates.searchsorted(dates.map(warm_up_start))
    for start in np.unique(starts[dates >= first]):
        end = starts.searchsorted(start, side="right")
        year = market.between(start, end)
        is_kept = year.panel.has_row() & ((starts == start) & (dates >= first))[start:end, None]
        columns = {"volatility": year.volatility[is_kept].astype(np.float32), "is_tradable": year.is_tradable[is_kept]}
        # A year with no usable row is there only to fill later windows, and those hold no summaries.
        is_whole = end == len(dates) or is_usable[starts == start].any()
        chosen = [group for group in PRICE_GROUPS if group in groups and (is_whole or group in DAILY_GROUPS)]
        features = [(group, PRICE_GROUPS[group](year), is_kept) for group in chosen]
        yield columns | _joined(pool.map(lambda group: _columns(*group), features))


def _or_zeros(year: dict[str, Array], name: str) -> Array:
    return year[name] if name in year else np.zeros(len(year["volatility"]), np.float16)


def _joined(parts: Iterable[dict[str, Array]]) -> dict[str, Array]:
    return {name: column for part in parts for name, column in part.items()}


def _columns(group: str, features: Features, is_kept: Array) -> dict[str, Array]:
    """The features' values in the kept cells, as a model sees them. One that is unknown is zero."""
    columns, cells = {}, np.flatnonzero(is_kept)
    for name, _, values, scale, shift in features:
        column = np.broadcast_to(values, is_kept.shape).take(cells) * scale + shift
        column = column.astype(np.float32).clip(-LIMIT, LIMIT)
        # Without the sign that rounding gives a zero, which would change a period's digest when a ticker is listed.
        column[~(np.abs(column) > SMALLEST)] = 0
        columns[f"{kind_of(group)}.{group}.{name}"] = column.astype(np.float16)
    return columns


def kind_of(group: str) -> str:
    return "daily" if group in DAILY_GROUPS else "summary"


def columns_of(table: pa.Table, *groups: str) -> list[str]:
    return [name for name in table.column_names[len(FEATURES) :] if name.split(".")[1] in groups]
