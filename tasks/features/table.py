"""Assembles the feature groups into the FEATURES table, the same way for a fit and for a forecast."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.errors import SettingsError
from storage.schemas.fit import FEATURES
from tasks.features import prices
from tasks.features.clusters import cluster_features, peer_features
from tasks.features.market import Features, Market
from tasks.features.text import text_features
from tasks.grid import Array

LIMIT = 8.0
MAX_CELLS = 5e8


@dataclass(frozen=True)
class Sources:
    market: Market
    screen: pd.DataFrame
    clusters: pd.DataFrame
    text: pa.Table
    projection: pd.DataFrame


# A model reads a window of the daily groups, and only the last session of the summaries.
GROUPS: dict[str, tuple[str, Callable[[Sources], Features]]] = {
    "return": ("daily", lambda s: prices.return_features(s.market)),
    "bar": ("daily", lambda s: prices.bar_features(s.market)),
    "volume": ("daily", lambda s: prices.volume_features(s.market)),
    "ranks": ("daily", lambda s: prices.rank_features(s.market)),
    "volatility": ("summary", lambda s: prices.volatility_features(s.market)),
    "momentum": ("summary", lambda s: prices.momentum_features(s.market)),
    "habits": ("summary", lambda s: prices.autocorrelation_features(s.market)),
    "market": ("summary", lambda s: prices.market_features(s.market)),
    "seasons": ("summary", lambda s: prices.season_features(s.market)),
    "peers": ("summary", lambda s: peer_features(s.market)),
    "cluster": ("summary", lambda s: cluster_features(s.market, s.screen, s.clusters)),
    "text": ("daily", lambda s: text_features(s.market.panel, s.text, s.projection, is_market=False)),
    "market_text": ("daily", lambda s: text_features(s.market.panel, s.text, s.projection, is_market=True)),
}


def feature_table(sources: Sources, groups: list[str], is_kept: Array, is_usable: Array, settled: Array) -> pa.Table:
    """A row for each cell of `is_kept`. A feature that is unknown is zero."""
    market = sources.market
    if np.prod(market.panel.shape, dtype=float) * len(sources.projection) > MAX_CELLS:
        raise SettingsError(
            "The text vectors won't fit in memory: choose fewer tickers, or set features.text_dimensions=16."
        )
    tickers, days = np.nonzero(is_kept.T)
    cells = days * is_kept.shape[1] + tickers
    columns = {
        "date": pa.array(market.panel.dates).take(days),
        "ticker": pa.array(market.panel.tickers, pa.string()).take(tickers),
        "is_usable": is_usable.take(cells),
        "log_return": market.returns.take(cells).astype(np.float32),
        "settled_return": settled.take(cells).astype(np.float32),
        "volatility": market.volatility.take(cells).astype(np.float32),
    }
    table = pa.table(columns, FEATURES)
    for group, (kind, compute) in GROUPS.items():
        for name, _, values, scale, shift in compute(sources) if group in groups else ():
            column = np.broadcast_to(values * scale + shift, is_kept.shape).astype(np.float32).take(cells)
            column = column.clip(-LIMIT, LIMIT)
            column[np.isnan(column)] = 0
            table = table.append_column(f"{kind}.{group}.{name}", pa.array(column.astype(np.float16)))
    return table


def columns_of(table: pa.Table, *groups: str) -> list[str]:
    return [name for name in table.column_names[len(FEATURES) :] if name.split(".")[1] in groups]
