"""From forecasts to each day's scores, one model at a time, so that memory does not grow with their number."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.schemas.evaluation import BINS, DAY_SCORES, RECALLED, RECENT
from storage.schemas.forecasts import ENSEMBLE, QUANTILES
from storage.tables import conform
from tasks.evaluate.bins import fine_bins
from tasks.evaluate.losses import pinball_losses, sum_losses
from tasks.evaluate.ranking import rank_ic, trade
from tasks.evaluate.truth import Truth
from tasks.grid import Array, Grid

RECENT_SESSIONS = 60
SCORED_COLUMNS = [
    *("as_of", "horizon", "ticker", "close", "predicted_close"),
    *("expected_return", "volatility", "prob_up", *QUANTILES, "score"),
]
ReadModel = Callable[[str], pa.Table]


@dataclass(frozen=True)
class Yardstick:
    """What every model is held against at one horizon. Outcomes are NaN where the ensemble made no forecast."""

    horizon: int
    is_forecast: Array
    from_close: Array
    from_open: Array
    ewma_pinball: Array

    @classmethod
    def of(cls, truth: Truth, horizon: int, ensemble: pa.Table, ewma: pa.Table) -> "Yardstick":
        is_forecast = truth.place(_at(ensemble, horizon)).has_row()
        from_close = np.where(is_forecast, truth.from_close(horizon), np.nan)
        rows = truth.place(_at(ewma, horizon))
        ewma_pinball = rows.spread(pinball_losses(rows, rows.gather(from_close)))
        return cls(horizon, is_forecast, from_close, truth.from_open(horizon), ewma_pinball)


def score_span(
    read: ReadModel, models: Iterable[str], horizons: list[int], truth: Truth, nights: slice, share: float
) -> tuple[pa.Table, pa.Table]:
    """The day scores and the fine bins of `nights`, positions in `truth`. Earlier forecasts only set the holdings."""
    yardsticks = _yardsticks(read, horizons, truth)
    days, bins = [DAY_SCORES.empty_table()], [BINS.empty_table()]
    is_wanted = np.zeros(len(truth.dates), bool)
    is_wanted[nights] = True
    for model in models:
        forecasts = read(model)
        for yardstick in yardsticks:
            made = _at(forecasts, yardstick.horizon)
            rows = truth.place(made)
            realised = np.where(is_wanted[rows.row_dates], rows.gather(yardstick.from_close), np.nan)
            scores = _score_days(rows, realised, yardstick, truth, share).assign(model=model)
            scores["unscored_rows"] = _count_due(made, truth, yardstick.horizon) - scores["rows"]
            has_figures = (scores["rows"] + scores["unscored_rows"] > 0) | scores["market_return"].notna()
            days.append(conform(scores[is_wanted & has_figures], DAY_SCORES))
            if model == ENSEMBLE:
                bins.append(conform(fine_bins(rows, realised, yardstick.horizon), BINS))
    return pa.concat_tables(days), pa.concat_tables(bins)


def attach_outcomes(forecasts: pa.Table, truth: Truth) -> pa.Table:
    tables = [RECENT.empty_table()]
    for horizon in pc.unique(forecasts["horizon"]).sort().to_pylist():
        rows = truth.place(_at(forecasts, horizon))
        realised = pa.array(rows.gather(truth.from_close(horizon)), pa.float32(), from_pandas=True)
        tables.append(pa.Table.from_arrays([*rows.table.select(RECALLED).columns, realised], schema=RECENT))
    return pa.concat_tables(tables).sort_by([(name, "ascending") for name in ("as_of", "ticker", "horizon")])


def _at(forecasts: pa.Table, horizon: int) -> pa.Table:
    return forecasts.filter(pc.equal(forecasts["horizon"], horizon))


def _yardsticks(read: ReadModel, horizons: list[int], truth: Truth) -> list[Yardstick]:
    ensemble, ewma = read(ENSEMBLE), read("ewma")
    return [Yardstick.of(truth, horizon, ensemble, ewma) for horizon in horizons]


def _score_days(rows: Grid, realised: Array, yardstick: Yardstick, truth: Truth, share: float) -> pd.DataFrame:
    figures = sum_losses(rows, realised, rows.gather(yardstick.ewma_pinball))
    if rows.table["score"].null_count < rows.table.num_rows:
        scores = np.where(yardstick.is_forecast, rows.values("score"), np.nan)
        figures["rank_ic"] = rank_ic(scores, yardstick.from_close)
        figures["rank_ic_open"] = rank_ic(scores, yardstick.from_open)
        figures |= trade(scores, truth.held_returns, yardstick.horizon, share)
    labels = {"horizon": yardstick.horizon, "date": truth.dates, "scored_on": truth.dates.max()}
    return pd.DataFrame(figures | labels).reindex(columns=DAY_SCORES.names)


def _count_due(forecasts: pa.Table, truth: Truth, horizon: int) -> Array:
    """How many forecasts each session has whose target has passed, whether or not the panel still has the ticker."""
    counts = forecasts["as_of"].to_pandas().value_counts()
    return np.asarray(counts.reindex(truth.dates[:-horizon]).reindex(truth.dates).fillna(0))
