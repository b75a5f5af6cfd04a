"""Forecasts and features as the user takes them away: named, ranked, and beside what happened."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flows.engine.run import Run
from flows.steps import fit, load, own
from storage.errors import DataError
from storage.members import names_on
from storage.schemas.fit import FEATURES
from storage.schemas.forecasts import ENSEMBLE, EXPORTED, with_ranks
from storage.tables import Ref
from tasks.arrays.grid import Grid
from tasks.arrays.labels import forward_returns
from tasks.evaluate.outcomes import Outcomes, read_realised


def forecast_rows(periods: list[Ref], all_models: bool) -> Iterator[pa.Table]:
    wanted = pc.scalar(True) if all_models else pc.field("model") == ENSEMBLE
    return (piece for period in periods for piece in period.pieces(wanted))


def exported_rows(run: Run, all_models: bool) -> Iterator[pa.Table]:
    """The rows with names, ranks and ranges in prices. They come a model at a time, which bounds the memory."""
    assert run.results.inputs and run.results.as_of
    names = names_on(run.results.inputs.members.read(), run.results.as_of)
    for period in run.results.rows:
        models = pc.unique(period.arrow(["model"])["model"]).to_pylist() if all_models else [ENSEMBLE]
        for model in models if period.rows else ():
            table = period.arrow(filters=[("model", "==", model)])
            rows = table.select(["as_of", "horizon", "ticker", "close", "q10", "q90", "score"]).to_pandas()
            added = {
                "name": rows["ticker"].map(names).astype("str"),
                "rank": with_ranks(rows)["rank"],
                "low_close": rows["close"] * np.exp(rows["q10"]),
                "high_close": rows["close"] * np.exp(rows["q90"]),
            }
            columns = [
                pa.array(values, from_pandas=True).cast(EXPORTED.field(name).type) for name, values in added.items()
            ]
            yield pa.table([*table.columns, *columns], schema=EXPORTED)


def forecast_frame(run: Run, all_models: bool) -> pd.DataFrame:
    inputs, table = run.results.inputs, pa.concat_tables(exported_rows(run, all_models))
    assert inputs
    outcomes = Outcomes.of(read_realised(inputs.panel, pd.Timestamp(pc.min(table["as_of"]).as_py()), inputs.days[-1]))
    rows, realised = outcomes.place(table), np.full(len(table), np.nan)
    for horizon in run.config.horizons:
        realised = np.where(table["horizon"].to_numpy() == horizon, rows.gather(outcomes.from_close(horizon)), realised)
    frame: pd.DataFrame = table.to_pandas()
    return frame.assign(realised_return=realised)


def feature_frame(run: Run, first: pd.Timestamp | None, last: pd.Timestamp | None) -> pd.DataFrame:
    """The rows that a fit with its cutoff on `last` would be given."""
    inputs = load.stored_inputs(run)
    if not len(days := inputs.days[inputs.days <= (last or inputs.days[-1])]):
        raise DataError(f"The prices begin on {inputs.days[0]:%Y-%m-%d}, after the end that was asked for.")
    inputs = own.own_features(run, inputs, days[-1])
    text = fit.embed(run, inputs, days[-1], days[-1])
    history = fit.history(run, inputs, text, days[-1])
    outliers = fit.outliers(run, history)
    features = fit.features(run, inputs, history, outliers, fit.cluster(run, history, outliers))["features"]
    table = features.arrow(filters=[("date", ">=", first or days[0])])

    grid, is_usable = Grid.of(table), table["is_usable"].to_numpy()
    returns = grid.values("settled_return")
    names = table.column_names[len(FEATURES) :]
    keys = table.select(["date", "ticker"]).filter(is_usable).rename_columns(["as_of", "ticker"]).to_pandas()
    columns = {name.partition(".")[2]: table[name].to_numpy()[is_usable].astype(np.float32) for name in names}
    for horizon in run.config.horizons:
        columns[f"return_{horizon}"] = grid.gather(forward_returns(returns, horizon))[is_usable]
    return pd.concat([keys, pd.DataFrame(columns)], axis=1)
