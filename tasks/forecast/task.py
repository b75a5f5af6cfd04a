import pandas as pd

from storage.cache import Outputs
from storage.schemas.forecasts import FORECASTS
from storage.tables import Ref, Refs
from tasks.calendar.sessions import sessions_after
from tasks.stage import stage
from tasks.train.dataset import load_dataset
from tasks.train.task import ModelSpec


@stage("forecast", libraries=("torch",))
def forecast(
    features: Ref,
    quotes: Ref,
    models: list[tuple[ModelSpec, Refs]],
    sessions: Ref,
    horizons: list[int],
    cutoff: pd.Timestamp,
    first: pd.Timestamp,
) -> Outputs:
    """Calibrated forecasts of the ensemble, its members and the baselines, from `first` to the features' end."""
    from tasks.forecast.forecaster import Forecaster

    if not quotes.rows:
        return {"forecasts": FORECASTS.empty_table()}
    forecaster = Forecaster(load_dataset(features, horizons), quotes.arrow())
    days = pd.DatetimeIndex(forecaster.quotes["date"].to_numpy())
    targets = {horizon: sessions_after(sessions, days[days >= first], horizon).to_numpy() for horizon in horizons}
    tables = (
        forecaster.table(name, horizon, columns, targets[horizon], cutoff)
        for name, horizon, columns in forecaster.columns(models)
    )
    return {"forecasts": tables}
