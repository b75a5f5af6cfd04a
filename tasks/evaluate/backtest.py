"""Scores a backtest as one span, so that holdings and turnover carry across its periods."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from storage.errors import DataError
from storage.schemas.evaluation import RECALLED
from storage.schemas.forecasts import ENSEMBLE
from storage.tables import Filters, Ref
from tasks.evaluate.scoring import RECENT_SESSIONS, SCORED_COLUMNS, attach_outcomes, score_span
from tasks.evaluate.truth import Truth
from tasks.progress import progress


def score_backtest(forecasts: list[Ref], panel: Ref, share: float) -> tuple[pa.Table, pa.Table, pa.Table]:
    """The day scores, the fine bins, and the last forecasts with their outcomes."""

    def read(model: str, columns: list[str] = SCORED_COLUMNS, only: Filters | None = None) -> pa.Table:
        return pa.concat_tables(ref.arrow(columns, [("model", "=", model), *(only or [])]) for ref in forecasts)

    models = sorted({model for ref in forecasts for model in _models_in(ref)})
    if ENSEMBLE not in models:
        raise DataError("The backtest made no forecasts to evaluate: choose a span in which the tickers traded.")
    keys = read(ENSEMBLE, ["as_of", "horizon"])
    nights, horizons = _distinct_days(keys["as_of"]), pc.unique(keys["horizon"]).sort().to_pylist()
    # The evaluation stops where the last holding ends, so that it can back a verdict on any later day.
    later = _distinct_days(panel.arrow(["date"], [("date", ">=", nights[-1])])["date"])
    truth = Truth.of(panel, nights[0], later[: max(horizons) + 2][-1])
    days, bins = score_span(read, _counted(models), horizons, truth, truth.dates.slice_indexer(None, nights[-1]), share)
    return days, bins, attach_outcomes(read(ENSEMBLE, RECALLED, [("as_of", ">=", nights[-RECENT_SESSIONS:][0])]), truth)


def _counted(models: list[str]) -> Iterator[str]:
    with progress("Evaluating", len(models)) as advance:
        for model in models:
            yield model
            advance(1)


def _models_in(forecasts: Ref) -> list[str]:
    with pq.ParquetFile(forecasts.path, read_dictionary=["model"]) as file:
        return [name for batch in file.iter_batches(columns=["model"]) for name in pc.unique(batch[0]).to_pylist()]


def _distinct_days(days: pa.ChunkedArray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(pc.unique(days).sort().to_pandas())
