"""Standardises each ticker's adjusted price on the first part of the history, and finds the runaways."""

import numpy as np
import pandas as pd

from tasks.arrays.grid import Array, Grid
from tasks.outliers.settings import OutlierSettings

MIN_BARS = 60
# A deviation below this share of the mean is rounding, and the price is flat.
FLAT = 1e-5


def screen_outliers(history: Grid, settings: OutlierSettings) -> pd.DataFrame:
    """The rows of SCREEN."""
    levels = np.exp(np.nancumsum(history.values("log_return"), axis=0))
    index = pd.DataFrame(np.where(_is_sound(history), levels, np.nan), history.dates, history.tickers)
    split = int(len(index) * settings.train_rate)
    first = index.iloc[:split]
    mean, deviation = first.mean(), first.std(ddof=0)
    can_standardise = (first.count() >= MIN_BARS) & (deviation > FLAT * mean)
    mean, deviation = mean.where(can_standardise), deviation.where(can_standardise)
    later = ((index.iloc[split:] - mean) / deviation).abs()
    is_past = later > settings.threshold
    columns = {
        "split_date": history.dates[split - 1],
        "cutoff": history.dates[-1],
        "mean": mean,
        "deviation": deviation,
        "last_index": levels[-1],
        "peak_z": later.max(),
        "threshold": settings.threshold,
        "crossed_on": is_past.idxmax().where(is_past.any()),
    }
    return pd.DataFrame(columns).rename_axis("ticker").reset_index()


def zscores(panel: Grid, screen: pd.DataFrame) -> Array:
    """The standardised prices, sessions by tickers, over any span that includes the screen's cutoff."""
    scale = screen.set_index("ticker").reindex(panel.tickers)
    levels = np.nancumsum(panel.values("log_return"), axis=0)
    at_cutoff = levels[panel.dates.searchsorted(screen["cutoff"].iloc[0], side="right") - 1]
    index = scale["last_index"].to_numpy() * np.exp(levels - at_cutoff)
    return np.where(_is_sound(panel), (index - scale["mean"].to_numpy()) / scale["deviation"].to_numpy(), np.nan)


def has_crossed(z: Array, panel: Grid, screen: pd.DataFrame) -> Array:
    """Whether each is an outlier: throughout for the fit's, and for others from the session on which they cross."""
    is_later = (panel.dates > screen["cutoff"].iloc[0])[:, None]
    crossed: Array = np.logical_or.accumulate((np.abs(z) > screen["threshold"].iloc[0]) & is_later, axis=0)
    return crossed | panel.tickers.isin(outliers_of(screen))


def outliers_of(screen: pd.DataFrame) -> pd.Series:
    return screen.loc[screen["crossed_on"].notna(), "ticker"]


def _is_sound(panel: Grid) -> Array:
    return panel.has_row() & ~panel.flags("is_suspect")
