"""Why the ensemble forecasts as it does, found by setting features to zero, as an unknown one is."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import safetensors.numpy

from storage.cache import Outputs
from storage.schemas.forecasts import IMPORTANCE, REASONS
from storage.tables import Ref, conform
from tasks.arrays.grid import Array, distinct_days
from tasks.arrays.labels import Split
from tasks.arrays.quantiles import pinball
from tasks.arrays.significance import t_statistic
from tasks.arrays.trailing import day_ranks
from tasks.background import core_pool, on_cores
from tasks.forecast.ensemble import Ensemble
from tasks.forecast.predictions import Predictions
from tasks.forecast.task import Trained, context_of, members_of
from tasks.progress import progress
from tasks.stage import stage
from tasks.train.dataset import Dataset, Rows, read_dataset
from tasks.train.task import HELD_OUT_WEIGHTS, WEIGHTS, make_model

REASONS_A_TICKER = 3
# Every feature takes a pass over these tickers' validation span. The passes are paired, so a sample is enough.
IMPORTANCE_TICKERS = 100
# The reversal member reads this feature's source, and no feature.
RETURN_FEATURE = "return.scaled"
NO_COLUMNS = np.empty(0, int)


@stage("reasons", libraries=("torch", "scipy"))
def find_reasons(
    features: list[Ref], models: Trained, ensembles: Ref, horizons: list[int], day: pd.Timestamp
) -> Outputs:
    """For each ticker on `day`, the features' last session, the groups of features that moved its score most."""
    models, eve = members_of(models), day - pd.Timedelta(days=1)
    data = read_dataset(Rows.after(features, eve, context_of(models)), horizons)
    if not len(cells := data.cells_after(eve)):
        return {"reasons": REASONS.empty_table()}
    ensemble = _Ensemble(models, ensembles, data, cells, is_held_out=False)
    groups, whole = [name.partition(".")[0] for name in data.names], ensemble.predict()
    # With too few tickers to rank, the score is the expected return.
    output, distinct = "score" if whole.has_ranks().all() else "mean", list(dict.fromkeys(groups))
    others = on_cores(ensemble.predict, (np.flatnonzero(np.equal(groups, group)) for group in distinct))
    pushes = {
        group: getattr(whole, output) - getattr(other, output) for group, other in zip(distinct, others, strict=True)
    }
    frame = pd.DataFrame(pushes, data.tickers[cells // len(data.dates)]).rename_axis(index="ticker", columns="group")
    rows = frame.stack().reset_index(name="push").query("push != 0")
    largest = rows.sort_values("push", key=abs, ascending=False, kind="stable").groupby("ticker").head(REASONS_A_TICKER)
    return {"reasons": conform(largest.sort_values("ticker", kind="stable").assign(as_of=day), REASONS)}


@stage("importance", libraries=("torch", "scipy"))
def rank_features(features: Ref, models: Trained, ensembles: Ref, horizons: list[int]) -> Outputs:
    """What the ensemble loses on validation without each feature, by the weights that had not seen that span."""
    models = members_of(models)
    keys = features.arrow(["date", "ticker", "is_usable"])
    days = distinct_days(keys["date"])
    start = Split.of(len(days), max(horizons)).validation_start
    tickers = pc.unique(keys.filter(pc.field("is_usable") & (pc.field("date") >= days[start]))["ticker"]).sort()
    sample = tickers.take(np.random.default_rng(0).permutation(len(tickers))[:IMPORTANCE_TICKERS])
    read = Rows((features,), days[max(start - context_of(models), 0)], tuple(sample.to_pylist()))
    data = read_dataset(read, horizons)
    cells = data.cells(start=data.dates.searchsorted(days[start]))
    ensemble = _Ensemble(models, ensembles, data, cells[~np.isnan(data.labels[cells, 0])], is_held_out=True)

    (whole_ic, whole_loss), rows = ensemble.daily_scores(), []
    with progress("importance", len(data.names)) as advance, core_pool() as pool:
        others = pool.map(ensemble.daily_scores, np.arange(len(data.names))[:, None])
        for name, (ic, loss) in zip(data.names, others, strict=True):
            gains = {"rank_ic": whole_ic - ic, "pinball": (loss - whole_loss) / whole_loss.mean()}
            figures = {key: pd.Series(daily).mean() for key, daily in gains.items()}
            figures |= {f"{key}_t": t_statistic(daily, horizons[0]) for key, daily in gains.items()}
            rows.append({"feature": name, "group": name.partition(".")[0], **figures})
            advance(1)
    return {"importance": conform(pd.DataFrame(rows).sort_values(["rank_ic", "pinball"], ascending=False), IMPORTANCE)}


class _Ensemble:
    """The members and their weights, on some cells, at the shortest horizon."""

    def __init__(self, members: Trained, ensembles: Ref, data: Dataset, cells: Array, is_held_out: bool) -> None:
        self.data, self.cells = data, cells
        self.ensemble = Ensemble.read(ensembles, data.horizons[0])
        self.members = []
        for spec, fit in members:
            held_out = safetensors.numpy.load_file(fit[HELD_OUT_WEIGHTS].path) if is_held_out else {}
            self.members.append((make_model(spec), held_out or safetensors.numpy.load_file(fit[WEIGHTS].path)))

    def predict(self, without: Array = NO_COLUMNS) -> Predictions:
        data, cells = self.data, self.cells
        sessions = np.unique(cells % len(data.dates), return_inverse=True)[1]
        facts = data.labels[cells, 0], np.full(len(cells), np.nan), data.is_tradable[cells], data.units(cells)[:, 0]
        inputs = _without(data, without)
        outputs = (model.predict(weights, inputs, cells)[:, 0] for model, weights in self.members)
        return self.ensemble.combine([Predictions(sessions, each, *facts).completed() for each in outputs])

    def daily_scores(self, without: Array = NO_COLUMNS) -> tuple[Array, Array]:
        """Each session's rank IC and mean pinball loss."""
        rows, tickers = self.predict(without), self.cells // len(self.data.dates)
        pair = np.full((2, rows.sessions[-1] + 1, len(self.data.tickers)), np.nan)
        pair[:, rows.sessions, tickers] = rows.score, rows.realized
        ic = pd.DataFrame(day_ranks(pair[0]) * day_ranks(pair[1])).mean(axis=1).to_numpy()
        losses = pinball(rows.realized[:, None] - rows.quantiles).mean(axis=1)
        return ic, rows.day_totals(losses) / rows.day_sizes


def _without(data: Dataset, columns: Array) -> Dataset:
    """The dataset with those columns of `data.names` at zero."""
    width = data.daily.shape[1]
    daily, summary = data.daily.copy(), data.summary.copy()
    daily[:, columns[columns < width]] = summary[:, columns[columns >= width] - width] = 0
    has_returns = RETURN_FEATURE not in np.take(data.names, columns)
    log_returns = data.log_returns if has_returns else np.zeros_like(data.log_returns)
    return replace(data, daily=daily, summary=summary, log_returns=log_returns)
