"""The one function that builds features, for a fit and for a forecast alike."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.schemas.fit import FEATURES
from storage.tables import Ref
from tasks.arrays.grid import Array, Grid
from tasks.arrays.labels import locked_bars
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
    years = pa.concat_tables(_price_tables(market, groups, first))
    columns = {
        "date": pa.array(panel.dates).take(days),
        "ticker": pa.array(panel.tickers, pa.string()).take(tickers),
        "is_usable": is_usable[is_kept],
        "log_return": market.returns[is_kept].astype(np.float32),
        **{name: values[is_kept] for name, values in _outcomes(panel)},
        **dict(zip(years.column_names, years.columns, strict=True)),
    }
    for group, compute in FITTED_GROUPS.items():
        if group in groups:
            columns |= _columns(group, compute(market, fit), is_kept)
    return pa.table(columns)


def _outcomes(panel: Grid) -> Iterator[tuple[str, Array]]:
    """The columns that labels are made from."""
    settled, doubtful = (panel.values(name).astype(np.float32) for name in ("settled_return", "doubtful_return"))
    held = np.where(np.isnan(settled), np.minimum(doubtful, 0), settled)
    yield "settled_return", settled
    yield "held_return", held
    # Without an open, or with one in doubt, the trade waits for that session's close.
    yield "log_open", np.nan_to_num(np.where(np.isnan(settled), 0, panel.values("log_open"))).astype(np.float32)
    yield "is_locked", locked_bars(panel, held)


def _price_tables(market: Market, groups: list[str], first: pd.Timestamp) -> Iterator[pa.Table]:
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
        for group, compute in PRICE_GROUPS.items():
            if group in groups:
                columns |= _columns(group, compute(year), is_kept)
        yield pa.table(columns)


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
