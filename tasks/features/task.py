"""The features that models are fitted on."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.cache import Outputs
from storage.errors import DataError
from storage.schemas.common import notes_table
from storage.schemas.fit import FEATURE_GROUPS, PROJECTION
from storage.tables import Ref, conform
from tasks.features.selection import MIN_T_STATISTIC, gain_t_statistic
from tasks.features.series import CLIP, Series
from tasks.features.settings import FeatureSettings
from tasks.features.table import Sources, columns_of, feature_table
from tasks.features.text import fit_projection, rows_about
from tasks.grid import Grid
from tasks.outcomes import forward_returns
from tasks.outliers.screen import outliers_of
from tasks.split import Split
from tasks.stage import stage
from tasks.trailing import MIN_TICKERS_TO_RANK

MIN_TRAINING_BARS = 20
MIN_TEXT_SESSIONS = 60
CROSS_SECTIONAL = ("ranks", "peers")
OPTIONAL = ("cluster", "text", "market_text")


@stage("features")
def build_features(history: Ref, text: Ref, screen: Ref, clusters: Ref, settings: FeatureSettings) -> Outputs:
    """The history's features, the text projection, and which feature groups earn their place."""
    panel, outliers = Grid.of(history.arrow()), screen.read()
    split = Split.of(len(panel.dates), horizon=1)
    series = Series(panel, np.ones(panel.shape, bool))
    all_text = text.arrow()
    training_text = all_text.filter(pc.field("date") < panel.dates[split.training_end])
    groups, notes = _available_groups(settings, panel, clusters, all_text, training_text)
    has_text = "text" in groups or "market_text" in groups
    projection = fit_projection(training_text, settings.text_dimensions) if has_text else pd.DataFrame()

    is_trained = ~panel.tickers.isin(outliers_of(outliers))
    if not is_trained.any():
        is_trained = ~is_trained
        notes.append("Every ticker is an outlier, so the models train on them all.")
    is_usable = ~np.isnan(series.returns) & (panel.has_row().cumsum(axis=0) > MIN_TRAINING_BARS) & is_trained
    sources = Sources(series, outliers, clusters.read(), all_text, projection)
    table = feature_table(sources, groups, panel.has_row(), is_usable, panel.values("settled_return"))

    gains = _gains(table, groups, split) if settings.select else {}
    unused = [group for group, gain in gains.items() if not gain >= MIN_T_STATISTIC]
    if len(unused) == len(groups):
        raise DataError("None of features.inputs is usable on this data: add a group such as return.")
    notes += [_switched_off(group, gains[group]) for group in unused]
    chosen = [{"group": group, "is_used": group not in unused, "t_statistic": gains.get(group)} for group in groups]
    return {
        "features": table.drop_columns(columns_of(table, *unused)),
        "groups": pa.Table.from_pylist(chosen, FEATURE_GROUPS),
        "projection": conform(projection, PROJECTION),
        "notes": notes_table(notes),
    }


def _available_groups(
    settings: FeatureSettings, panel: Grid, clusters: Ref, text: pa.Table, training_text: pa.Table
) -> tuple[list[str], list[str]]:
    absent: list[str] = [] if clusters.rows else ["cluster"]
    notes = []
    if len(panel.tickers) < MIN_TICKERS_TO_RANK:
        absent += CROSS_SECTIONAL
        notes.append(f"No ranks: they need {MIN_TICKERS_TO_RANK} tickers. The score is the expected return.")
    for group, is_market in (("text", False), ("market_text", True)):
        sessions = pc.count_distinct(rows_about(training_text, is_market)["date"]).as_py()
        if sessions < MIN_TEXT_SESSIONS:
            absent.append(group)
            if group in settings.inputs and len(rows_about(text, is_market)):
                notes.append(
                    f"The {group} features wait for more history: {sessions} of the {MIN_TEXT_SESSIONS} sessions "
                    "needed before the validation span have text."
                )
    return [group for group in dict.fromkeys(settings.inputs) if group not in absent], notes


def _gains(table: pa.Table, groups: list[str], split: Split) -> dict[str, float]:
    grid = Grid.of(table)
    labels = (forward_returns(grid.values("settled_return"), 1) / grid.values("volatility")).clip(-CLIP, CLIP)
    labels = grid.gather(np.where(grid.flags("is_usable"), labels, np.nan))
    base = columns_of(table, *(group for group in groups if group not in OPTIONAL))
    return {
        group: gain_t_statistic(table, base, columns_of(table, group), grid.row_dates, labels, split)
        for group in groups
        if group in OPTIONAL
    }


def _switched_off(group: str, gain: float) -> str:
    reason = "too little falls in the validation span" if np.isnan(gain) else f"no gain on validation (t = {gain:.1f})"
    return f"The {group} features are switched off: {reason}."
