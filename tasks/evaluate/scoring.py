"""From forecasts to each day's scores, one model at a time, so that memory does not grow with their number."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from storage.errors import DataError
from storage.schemas.account import SIGNALS
from storage.schemas.evaluation import BINS, DAY_SCORES, RECALLED, RECENT, SCORES
from storage.schemas.forecasts import ENSEMBLE, QUANTILES
from storage.tables import Filters, Ref, conform, release_memory
from tasks.arrays.grid import Array, Grid, distinct_days
from tasks.background import core_pool
from tasks.evaluate.losses import fine_bins, merge_bins, pinball_losses, sum_losses
from tasks.evaluate.outcomes import Outcomes, read_realised
from tasks.evaluate.ranking import rank_ic, rank_ic_by_liquidity, trade
from tasks.progress import progress

RECENT_SESSIONS = 60
SCORED_COLUMNS = [
    *("as_of", "horizon", "ticker", "close", "predicted_close"),
    *("expected_return", "volatility", "prob_up", *QUANTILES, "score"),
]
ReadModel = Callable[[str], pa.Table]


@dataclass(frozen=True)
class Targets:
    """What every model is scored against at one horizon. `from_close` is NaN where the ensemble made no forecast."""

    horizon: int
    is_forecast: Array
    from_close: Array
    from_open: Array
    ewma_pinball: Array

    @classmethod
    def of(cls, outcomes: Outcomes, horizon: int, ensemble: pa.Table, ewma: pa.Table) -> Targets:
        is_forecast = outcomes.place(at_horizon(ensemble, horizon)).has_row()
        from_close = np.where(is_forecast, outcomes.from_close(horizon), np.nan)
        rows = outcomes.place(at_horizon(ewma, horizon))
        ewma_pinball = rows.spread(pinball_losses(rows, rows.gather(from_close)))
        return cls(horizon, is_forecast, from_close, outcomes.from_open(horizon), ewma_pinball)


def score_backtest(forecasts: list[Ref], panel: Ref, share: float) -> dict[str, pa.Table]:
    """Scores the periods as one span, so that holdings and turnover carry across them."""

    def read(model: str, columns: list[str] = SCORED_COLUMNS, only: Filters | None = None) -> pa.Table:
        return pa.concat_tables(ref.arrow(columns, [("model", "=", model), *(only or [])]) for ref in forecasts)

    models = sorted({model for ref in forecasts for model in _models_in(ref)})
    if ENSEMBLE not in models:
        raise DataError("The backtest made no forecasts to evaluate: choose a span in which the tickers traded.")
    scores = read(ENSEMBLE, SCORES.names).sort_by([(name, "ascending") for name in ("horizon", "as_of", "ticker")])
    nights, horizons = distinct_days(scores["as_of"]), pc.unique(scores["horizon"]).to_pylist()
    # The evaluation stops where the last holding ends, so that it can back a verdict on any later day.
    later = distinct_days(panel.arrow(["date"], [("date", ">=", nights[-1])])["date"])
    realised = read_realised(panel, nights[0], later[: max(horizons) + 2][-1])
    outcomes = Outcomes.of(realised)
    span = outcomes.dates.slice_indexer(None, nights[-1])
    days, bins = score_span(read, _with_progress(models), horizons, outcomes, span, share)
    recent = attach_outcomes(read(ENSEMBLE, RECALLED, [("as_of", ">=", nights[-RECENT_SESSIONS:][0])]), outcomes)
    signals = read(ENSEMBLE, SIGNALS.names, [("horizon", "=", max(horizons))])
    kept = {"scores": scores, "signals": signals, "realised": realised}
    return {"days": days, "bins": merge_bins(bins), "recent": recent, **kept}


def score_span(
    read: ReadModel, models: Iterable[str], horizons: list[int], outcomes: Outcomes, nights: slice, share: float
) -> tuple[pa.Table, pa.Table]:
    """The day scores and the fine bins of `nights`, positions in `outcomes`. Earlier forecasts only set holdings."""
    every_target = _targets(read, horizons, outcomes)
    is_wanted = np.zeros(len(outcomes.dates), bool)
    is_wanted[nights] = True

    def score(model: str, forecasts: pa.Table, targets: Targets) -> tuple[pa.Table, pa.Table]:
        made = at_horizon(forecasts, targets.horizon)
        rows = outcomes.place(made)
        realised = np.where(is_wanted[rows.row_dates], rows.gather(targets.from_close), np.nan)
        scores = _score_days(model, rows, realised, targets, outcomes, share)
        scores["unscored_rows"] = _count_due(made, outcomes.dates, targets.horizon) - scores["rows"]
        has_figures = (scores["rows"] + scores["unscored_rows"] > 0) | scores["market_return"].notna()
        bins = fine_bins(rows, realised, targets.horizon) if model == ENSEMBLE else pd.DataFrame()
        return conform(scores[is_wanted & has_figures], DAY_SCORES), conform(bins, BINS)

    scored = [(DAY_SCORES.empty_table(), BINS.empty_table())]
    with core_pool() as pool:
        for model in models:
            scored += pool.map(partial(score, model, read(model)), every_target)
            release_memory()
    days, bins = map(pa.concat_tables, zip(*scored, strict=True))
    return days, bins


def attach_outcomes(forecasts: pa.Table, outcomes: Outcomes) -> pa.Table:
    tables = [RECENT.empty_table()]
    for horizon in pc.unique(forecasts["horizon"]).sort().to_pylist():
        rows = outcomes.place(at_horizon(forecasts, horizon))
        realised = pa.array(rows.gather(outcomes.from_close(horizon)), pa.float32(), from_pandas=True)
        tables.append(pa.Table.from_arrays([*rows.table.select(RECALLED).columns, realised], schema=RECENT))
    return pa.concat_tables(tables).sort_by([(name, "ascending") for name in ("as_of", "ticker", "horizon")])


def at_horizon(forecasts: pa.Table, horizon: int) -> pa.Table:
    return forecasts.filter(pc.equal(forecasts["horizon"], horizon))


def _targets(read: ReadModel, horizons: list[int], outcomes: Outcomes) -> list[Targets]:
    ensemble, ewma = read(ENSEMBLE), read("ewma")
    return [Targets.of(outcomes, horizon, ensemble, ewma) for horizon in horizons]


def _score_days(
    model: str, rows: Grid, realised: Array, targets: Targets, outcomes: Outcomes, share: float
) -> pd.DataFrame:
    figures = sum_losses(rows, realised, rows.gather(targets.ewma_pinball))
    if rows.table["score"].null_count < rows.table.num_rows:
        scores = np.where(targets.is_forecast, rows.values("score"), np.nan)
        figures["rank_ic"] = rank_ic(scores, targets.from_close)
        figures["rank_ic_open"] = rank_ic(scores, targets.from_open)
        figures |= trade(scores, outcomes, targets.horizon, share)
        if model == ENSEMBLE:
            figures |= rank_ic_by_liquidity(scores, targets.from_close, outcomes.median_traded_value)
    labels = {"model": model, "horizon": targets.horizon, "date": outcomes.dates, "scored_on": outcomes.dates.max()}
    return pd.DataFrame(figures | labels).reindex(columns=DAY_SCORES.names)


def _count_due(forecasts: pa.Table, dates: pd.DatetimeIndex, horizon: int) -> Array:
    """How many forecasts each session has whose target has passed, whether or not the panel still has the ticker."""
    counts = forecasts["as_of"].to_pandas().value_counts()
    return np.asarray(counts.reindex(dates[:-horizon]).reindex(dates).fillna(0))


def _with_progress(models: list[str]) -> Iterator[str]:
    with progress("Evaluating", len(models)) as advance:
        for model in models:
            yield model
            advance(1)


def _models_in(forecasts: Ref) -> list[str]:
    with pq.ParquetFile(forecasts.path, read_dictionary=["model"]) as file:
        return [name for batch in file.iter_batches(columns=["model"]) for name in pc.unique(batch[0]).to_pylist()]
