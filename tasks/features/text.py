"""Each session's text as features: how much there is, how new it is, and what it foretells."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.errors import SettingsError
from storage.notes import Note, note
from storage.schemas.fit import PROJECTION
from storage.schemas.text import DAILY_TEXT
from storage.tables import Ref
from tasks.arrays.grid import Array, Grid
from tasks.arrays.labels import Split
from tasks.arrays.trailing import lag, trailing_sum
from tasks.features.market import Feature, Features, Market
from tasks.features.readout import TARGETS, about, cells_of, fit_components, fit_readout, vectors_of
from tasks.features.settings import READOUT

# Whether each group reads the text about the whole market.
TEXT_GROUPS = {"text": False, "market_text": True}
MIN_SESSIONS = 60
MAX_CELLS = 5e8
# What is usual for a ticker is taken from this many sessions.
USUAL_SESSIONS = 60
# A readout is in volatilities. Real text foretells about this much of each target.
READOUT_UNITS = {"direction": 0.04, "size": 0.1}
READOUT_DEFINITIONS = {
    "direction": "The next return that the readout expects from their mean vector",
    "size": "The size of that return, read likewise",
}


def unready_groups(text: Ref, dates: pd.DatetimeIndex) -> dict[str, list[Note]]:
    """The groups with too little text before validation, each with a note if it has any."""
    unready = {}
    for group, is_market in TEXT_GROUPS.items():
        days = pc.unique(text.arrow(["date"], about(is_market))["date"]).to_numpy()
        if (sessions := (days < _training_end(dates)).sum()) < MIN_SESSIONS:
            waiting = note("text too short", group=group, sessions=sessions, needed=MIN_SESSIONS)
            unready[group] = [waiting] if len(days) else []
    return unready


def fit_projection(
    text: Ref, market: Market, dates: pd.DatetimeIndex, is_usable: Array, groups: list[str], dimensions: int | str
) -> pa.Table:
    """The PROJECTION for the text groups among `groups`, fitted on the history's `dates`."""
    subjects = [is_market for group, is_market in TEXT_GROUPS.items() if group in groups]
    if subjects and dimensions != READOUT:
        return fit_components(text, _training_end(dates), int(dimensions))
    readouts = (fit_readout(text, market, is_usable, is_market) for is_market in subjects)
    return pa.concat_tables([PROJECTION.empty_table(), *readouts])


def _training_end(dates: pd.DatetimeIndex) -> pd.Timestamp:
    return dates[Split.of(len(dates), horizon=1).training_end]


def text_features(panel: Grid, text: Ref | None, projection: pd.DataFrame, is_market: bool) -> Features:
    """The text about each ticker, or about the whole market. A mean over no text is zero."""
    shape, names = (len(panel.dates), 1) if is_market else panel.shape, projection["name"].unique().tolist()
    if np.prod(shape, dtype=float) * len(names) > MAX_CELLS:
        raise SettingsError(
            "The text vectors won't fit in memory: choose fewer tickers, or set features.text_dimensions=readout."
        )
    rows, projected = _read(panel, text, projection, names, is_market)
    days, tickers = cells_of(rows, panel, is_market)
    cells, counts = days * shape[1] + tickers, rows["count"].to_numpy()
    is_after_close = rows["is_after_close"].to_numpy() & (panel.dates[days] == rows["date"].to_numpy())

    def total(values: Array) -> Array:
        return np.bincount(cells, np.nan_to_num(values), shape[0] * shape[1]).reshape(shape)

    def mean(values: Array, weights: Array) -> Array:
        return _ratio(total(values * weights), total(weights * ~np.isnan(values)))

    def usual(values: Array) -> Array:
        return lag(trailing_sum(values.astype(float), USUAL_SESSIONS))

    novelty, sentiment = rows["novelty"].to_numpy(), rows["sentiment"].to_numpy()
    usual_novelty = _ratio(usual(total(novelty * counts)), usual(total(~np.isnan(novelty) * counts)))
    for prefix, weights in (("", counts * ~is_after_close), ("after_close_", counts * is_after_close)):
        count = total(weights)
        yield Feature(f"{prefix}count", "The log of one plus the number of texts", np.log1p(count), scale=0.5)
        attention = np.log1p(count) - np.log1p(_ratio(usual(count), usual(np.ones((shape[0], 1)))))
        definition = f"That, less the same for the mean number over the {USUAL_SESSIONS} sessions before"
        yield Feature(f"{prefix}attention", definition, attention, scale=2)
        # Most of what text says of a move's size is in a few days of results, which a line through all days misses.
        surge = attention.clip(min=0)
        yield Feature(f"{prefix}surge", "The square of `attention`, where that is above zero", surge**2, scale=3)
        yield Feature(
            f"{prefix}novelty",
            f"Their mean distance from the closest recent text, against that of the {USUAL_SESSIONS} sessions before",
            _ratio(mean(novelty, weights), usual_novelty),
            scale=2,
            shift=-2,
        )
        yield Feature(f"{prefix}sentiment", "Their mean sentiment", mean(sentiment, weights), scale=2)
        for name, values in zip(names, projected.T, strict=True):
            if name in TARGETS:
                # Text that foretells far more than real text does stays of about unit size too.
                read = np.arcsinh(mean(values, weights) / READOUT_UNITS[name])
                yield Feature(prefix + name, READOUT_DEFINITIONS[name], read)
                if name == "size":
                    yield Feature(
                        f"{prefix}surge_size",
                        "`size` times `attention`, where that is above zero",
                        surge * read,
                        scale=3,
                    )
    for name, values in zip(names, projected.T, strict=True):
        if name not in TARGETS:
            definition = "With `features.text_dimensions`, each principal component of all the texts' mean vector"
            yield Feature(name, definition, mean(values, counts))


def _read(
    panel: Grid, text: Ref | None, projection: pd.DataFrame, names: list[str], is_market: bool
) -> tuple[pa.Table, Array]:
    """The panel's rows of DAILY_TEXT without their vectors, and those vectors' projections, a column for each name."""
    wanted = about(is_market) & (pc.field("date") >= panel.dates[0]) & (pc.field("date") <= panel.dates[-1])
    if not is_market:
        wanted &= pc.field("ticker").isin(pa.array(panel.tickers, pa.string()))
    # Components serve all text. Of the readouts, each takes over from the one before it.
    own = projection[projection["is_market"].isna() | (projection["is_market"] == is_market)]
    maps = [
        (is_after_close, since, np.stack(rows["weights"].tolist()).T, rows["offset"].to_numpy())
        for (is_after_close, since), rows in own.groupby(["is_after_close", "since"], dropna=False)
    ]
    tables, parts = [DAILY_TEXT.empty_table().drop_columns("vector")], [np.empty((0, len(names)), np.float32)]
    for piece in text.pieces(wanted) if text else ():
        vectors, part = vectors_of(piece), np.zeros((len(piece), len(names)), np.float32)
        timing, dates = piece["is_after_close"].to_numpy(), piece["date"].to_numpy()
        is_left = np.ones(len(piece), bool)
        for is_after_close, since, weights, offsets in reversed(maps):
            is_served = is_left & (pd.isna(since) or (timing == is_after_close) & (dates >= since))
            part[is_served] = vectors[is_served] @ weights - offsets
            is_left &= ~is_served
        tables.append(piece.drop_columns("vector"))
        parts.append(part)
    return pa.concat_tables(tables), np.concatenate(parts)


def _ratio(values: Array, bases: Array) -> Array:
    ratios: Array = values / np.where(bases > 0, bases, np.nan)
    return ratios
