"""Trials: saved with their settings, listed, and compared day by day."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from flows.config.layers import flatten
from flows.engine.run import Run
from flows.steps.evidence import code_of
from storage.errors import DataError
from storage.schemas.evaluation import MIN_SESSIONS, WHOLE_SPAN
from storage.schemas.forecasts import ENSEMBLE
from storage.trials import Description, Trial, TrialStore
from tasks.arrays.significance import t_statistic
from tasks.evaluate.metrics import SESSIONS_A_YEAR
from tasks.settings import write_list
from tasks.wording import name_some

DEFAULT = "default"
# A trial that sets nothing else has its pipeline's own settings.
DATA_SETTINGS = {"prices", "news", "extra"}
TABLES = ("forecasts", "metrics", "days", "positions", "trades", "returns")
DIFFERENCES = ["trial", "against", "metric", "horizon", "sessions", "value", "other", "difference", "t"]
# Each daily figure by date, under its name and its horizon, which is 0 for the account.
Daily = dict[tuple[str, int], pd.Series]


def begin_trial(run: Run, kind: str, first: pd.Timestamp, last: pd.Timestamp, fit_once: bool = False) -> Path:
    """The trial's folder, with its label and its settings in it."""
    overridden, code = list(flatten(run.pipeline.overrides)), code_of(run.pipeline)
    description = Description(run.label, kind, f"{first:%Y-%m-%d}", f"{last:%Y-%m-%d}", fit_once, overridden, code)
    settings = run.config.model_dump(mode="json", exclude={"notify"})
    files = ["report.html", *(f"{table}.parquet" for table in TABLES)]
    return TrialStore.of(run.pipeline.folder).begin(description, settings, run.config.settings_hash(), files)


@dataclass(frozen=True)
class Comparison:
    # A row for each trial, with its ensemble's figures at the shortest horizon.
    trials: pd.DataFrame
    # A row for each setting that differs, and a column for each trial.
    settings: pd.DataFrame
    # Each trial less the last, on the sessions that both scored. Less is better for pinball alone.
    differences: pd.DataFrame

    def settings_in_brief(self) -> pd.DataFrame:
        rows = [_in_brief(values) for _, values in self.settings.iterrows()]
        return pd.DataFrame(rows, self.settings.index, self.settings.columns)

    def __repr__(self) -> str:
        frames = self.trials, self.settings_in_brief(), self.differences
        return "\n\n".join(frame.to_string() for frame in frames if len(frame)) or "No trials yet."


def compare_trials(folder: Path, names: list[str]) -> Comparison:
    """Lists every trial, or compares those named with the last of them. A lone one is compared with the default."""
    trials = TrialStore.of(folder).trials()
    if len(names) == 1 and _default(trials) not in (None, _find(trials, names[0])):
        names = [*names, DEFAULT]
    chosen = {name: _find(trials, name) for name in names} or {trial.name: trial for trial in trials}
    listed = pd.DataFrame([_headline(trial) for trial in chosen.values()], pd.Index(list(chosen), name="trial"))
    if len(chosen) < 2 or not names:
        return Comparison(listed, pd.DataFrame(), pd.DataFrame(columns=DIFFERENCES))
    *others, (base, base_days) = ((name, _daily(trial)) for name, trial in chosen.items())
    rows = [(name, base, *row) for name, days in others for row in _paired(days, base_days)]
    return Comparison(listed, _differing(chosen), pd.DataFrame(rows, columns=DIFFERENCES))


def _find(trials: list[Trial], name: str) -> Trial:
    found = _default(trials) if name == DEFAULT else next((trial for trial in trials if trial.name == name), None)
    if not found:
        known = name_some([trial.name for trial in reversed(trials)]) or "none"
        raise DataError(f"There is no trial called {name!r}: give a backtest that label. The trials are: {known}.")
    return found


def _default(trials: list[Trial]) -> Trial | None:
    """The one with that label, or else the latest backtest of the pipeline's own settings."""
    own = [
        trial
        for trial in trials
        if trial.description.kind == "backtest"
        and trial.settings
        and set(trial.description.overridden) <= DATA_SETTINGS
    ]
    return next((trial for trial in trials if trial.name == DEFAULT), own[-1] if own else None)


def _read(trial: Trial, table: str) -> pd.DataFrame | None:
    return pd.read_parquet(path) if (path := trial.folder / f"{table}.parquet").exists() else None


def _headline(trial: Trial) -> dict[str, Any]:
    row = {name: getattr(trial.description, name) for name in ("kind", "start", "end")}
    if (metrics := _read(trial, "metrics")) is not None and len(metrics):
        whole = metrics[(metrics["model"] == ENSEMBLE) & (metrics["period"] == WHOLE_SPAN)]
        row |= whole.sort_values("horizon").iloc[0][["rank_ic", "pinball_vs_ewma"]].to_dict()
    if (returns := _read(trial, "returns")) is not None and len(returns) >= MIN_SESSIONS:
        row["excess_return"] = SESSIONS_A_YEAR * (returns["net"] - returns["benchmark"]).mean()
    return row


def _differing(trials: dict[str, Trial]) -> pd.DataFrame:
    def facts(trial: Trial) -> dict[str, Any]:
        described = {name: getattr(trial.description, name) for name in ("start", "end", "fit_once")}
        code = {f"code of {name}": digest[:8] for name, digest in trial.description.code.items()}
        return described | flatten(trial.settings) | code

    table = pd.DataFrame({name: pd.Series(facts(trial), dtype=object) for name, trial in trials.items()})
    return table[table.map(repr).nunique(axis="columns") > 1].rename_axis("setting")


def _in_brief(values: pd.Series) -> list[str]:
    """Each value as text. Of lists, only the items that some trial lacks."""
    lists = [value for value in values if isinstance(value, list)]
    common = [item for item in lists[0] if all(item in other for other in lists)] if len(lists) > 1 else []
    texts = []
    for value in values:
        if isinstance(value, list):
            texts.append(write_list([*(["…"] if common else []), *(item for item in value if item not in common)]))
        else:
            texts.append("-" if pd.isna(value) else str(value))
    return texts


def _daily(trial: Trial) -> Daily:
    figures = {}
    if (days := _read(trial, "days")) is not None:
        for horizon, rows in days[days["model"] == ENSEMBLE].set_index("date").groupby("horizon"):
            figures["rank_ic", horizon] = rows["rank_ic"]
            figures["pinball", horizon] = rows["pinball"] / rows["quantile_rows"]
    if (returns := _read(trial, "returns")) is not None:
        figures["account_return", 0] = (returns.set_index("date") if "date" in returns else returns)["net"]
    return figures


def _paired(one: Daily, other: Daily) -> list[tuple[Any, ...]]:
    rows = []
    for metric, horizon in sorted(one.keys() & other.keys(), key=lambda key: (key[1] == 0, key)):
        pairs = (
            pd.concat([one[metric, horizon], other[metric, horizon]], axis="columns", join="inner").dropna().to_numpy()
        )
        if len(pairs):
            means, t = pairs.mean(axis=0), t_statistic(pairs[:, 0] - pairs[:, 1], max(horizon, 1))
            rows.append((metric, horizon or None, len(pairs), *means, means[0] - means[1], t))
    return rows
