"""The Python API: the commands' stages and cache, run in the caller's process."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from functools import reduce
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import xxhash
from rich.console import Console

from flows.backtest import run_backtest, run_signal
from flows.cli.summary import progress_bars
from flows.config.layers import (
    BUILT_IN,
    Layer,
    RunKind,
    find_home,
    kind_of,
    load_pipeline,
    merge,
    nest,
    pipeline_folder,
)
from flows.engine.run import Run, running_inline
from flows.nightly import run_night
from flows.result import Result
from flows.steps import load
from flows.steps.export import feature_frame
from flows.steps.orders import next_orders
from flows.steps.trials import Comparison, compare_trials
from storage.cache import StageCache
from storage.errors import DataError, SettingsError
from storage.schemas.forecasts import BASELINES, ENSEMBLE
from tasks.evaluate.wording import VerdictText
from tasks.messages import in_words
from tasks.plugins.registry import declare

type Place = str | PathLike[str]
# A table, or the file or folder that holds it.
type Table = pd.DataFrame | Place
# YYYY-MM-DD, or a date.
type Day = str | date
# By section.key, as in {"train.steps": 500}.
type Settings = Mapping[str, Any]


def backtest(
    name: str,
    start: Day,
    end: Day | None = None,
    *,
    prices: Table | None = None,
    news: Table | None = None,
    extra: Table | None = None,
    fit_once: bool = False,
    ablate: bool | str | Sequence[str] = False,
    settings: Settings | None = None,
    label: str = "",
    home: Place | None = None,
) -> Result:
    """Replays the nightly run from `start`, and scores it.

    `ablate` also runs it without each group, plug-in or member that it names. True is the clusters and the text.
    """
    without = "" if isinstance(ablate, bool) else ablate if isinstance(ablate, str) else ",".join(ablate)
    with _running(name, "backtest", home, settings, label, prices=prices, news=news, extra=extra) as replay:
        run_backtest(replay, _day(start, "start"), _day(end, "end"), fit_once, bool(ablate), without=without)
    return Result(replay)


def run(
    name: str,
    as_of: Day | None = None,
    *,
    prices: Table | None = None,
    news: Table | None = None,
    extra: Table | None = None,
    settings: Settings | None = None,
    label: str = "",
    home: Place | None = None,
) -> Result:
    """Forecasts from the close of `as_of`, or the latest. Only a call with just the name and the home publishes."""
    tables = {"prices": prices, "news": news, "extra": extra}
    given = [key for key, value in tables.items() if value is not None]
    kind = kind_of(overrides=[*given, *(settings or {})], as_of=_day(as_of, "as_of"), label=label)
    with _running(name, kind, home, settings, label, **tables) as night:
        run_night(night, _day(as_of, "as_of"))
    return Result(night)


def evaluate(
    name: str,
    scores: Table | pd.Series,
    start: Day | None = None,
    end: Day | None = None,
    *,
    prices: Table | None = None,
    settings: Settings | None = None,
    label: str = "",
    home: Place | None = None,
) -> Result:
    """Scores and trades any signal, as a backtest does its own. `scores` has `as_of`, `ticker` and `score`.

    A score must be known at the close of its `as_of`, and a higher one is expected to do better.
    """
    if isinstance(scores, pd.Series):
        scores = scores.rename_axis(["as_of", "ticker"]).to_frame("score")
    if isinstance(scores, pd.DataFrame):
        scores = _as_columns(scores).filter(["as_of", "date", "ticker", "score", "expected_excess"])
    with _running(name, "backtest", home, settings, label, prices=prices) as replay:
        path = Path(_path_of(scores, "scores", replay.pipeline.folder))
        run_signal(replay, path, _day(start, "start"), _day(end, "end"))
    return Result(replay)


def features(
    name: str,
    start: Day | None = None,
    end: Day | None = None,
    *,
    prices: Table | None = None,
    news: Table | None = None,
    extra: Table | None = None,
    settings: Settings | None = None,
    home: Place | None = None,
) -> pd.DataFrame:
    """A row for each `as_of` and `ticker`: the features as the models see them, named GROUP.NAME, and the labels.

    `return_H` is the adjusted log return over the next H sessions, and is null where that is not known by `end`.
    """
    # A fit leaves out groups and runaway tickers by what came later, which would bias a study.
    settings = {"features.select": False, "outliers.threshold": sys.float_info.max, **(settings or {})}
    with _running(name, "trial", home, settings, prices=prices, news=news, extra=extra) as export:
        return feature_frame(
            export, *(load.parse_day(_day(day, key), key) for day, key in ((start, "start"), (end, "end")))
        )


def compare(name: str, *labels: str, home: Place | None = None) -> Comparison:
    """Lists the pipeline's trials, or compares those that are named with the last of them."""
    return compare_trials(pipeline_folder(name, find_home(home)), list(labels))


def orders(
    name: str,
    holdings: Table | None = None,
    cash: float | None = None,
    *,
    settings: Settings | None = None,
    home: Place | None = None,
) -> pd.DataFrame:
    """What to trade at the next open, on the latest published forecasts. `holdings` has `ticker` and `shares`.

    The frame's `attrs` have the `verdict` and the `notes`. Stale forecasts are refused.
    """
    pipeline = load_pipeline(name, find_home(home), _layer(settings))
    found = next_orders(
        pipeline, holdings if holdings is None or isinstance(holdings, pd.DataFrame) else Path(holdings), cash
    )
    if found.is_stale:
        raise DataError(in_words(found.notes[0]))
    frame: pd.DataFrame = found.table.to_pandas()
    verdict = str(VerdictText.of(found.verdict)) if found.verdict else ""
    frame.attrs = {"as_of": f"{found.as_of:%Y-%m-%d}", "verdict": verdict, "notes": [*map(in_words, found.notes)]}
    return frame


def feature[Definition: Callable[..., Any]](function: Definition) -> Definition:
    """Declares a feature, which `features.inputs` can then name.

    The function gets a mapping from column names to DataFrames of sessions by tickers. It returns such a DataFrame, or
    a Series by session for a figure of the whole market. A row may depend on no later row.
    """
    declare("feature", function, BUILT_IN["feature"])
    return function


def model[Definition: Callable[..., Any]](factory: Definition) -> Definition:
    """Declares a model, which `train.models` can then name.

    With no argument, the factory returns anything with scikit-learn's `fit` and `predict`. With one, the number of
    daily features, it returns a torch module that reads windows of shape (batch, sessions, features).
    """
    declare("model", factory, (*BUILT_IN["model"], *BASELINES, ENSEMBLE))
    return factory


@contextmanager
def _running(
    name: str, kind: RunKind, home: Place | None, settings: Settings | None, label: str = "", **tables: Table | None
) -> Iterator[Run]:
    found = find_home(home)
    folder = pipeline_folder(name, found)
    paths = {key: _path_of(table, key, folder) for key, table in tables.items() if table is not None}
    pipeline = load_pipeline(name, found, _layer({**(settings or {}), **paths}))
    with progress_bars(Console(stderr=True)), running_inline(pipeline, kind, label=label) as started:
        yield started


def _layer(settings: Settings | None) -> Layer:
    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple | pd.Index):
            return [plain(item) for item in value]
        return fspath(value) if isinstance(value, PathLike) else value

    return reduce(merge, (nest(key, plain(value)) for key, value in (settings or {}).items()), Layer())


def _day(day: Day | None, name: str) -> str:
    text = f"{day:%Y-%m-%d}" if isinstance(day, date) else str(day or "")
    load.parse_day(text, name)
    return text


def _path_of(table: Table, name: str, folder: Path) -> str:
    """A DataFrame is saved in the cache under its content, and then read as any file is."""
    if isinstance(table, str | PathLike):
        return fspath(table)
    if not isinstance(table, pd.DataFrame):
        raise SettingsError(f"{name} must be a DataFrame or a path, not a {type(table).__name__}.")
    try:
        columns = pa.Table.from_pandas(_as_columns(table), preserve_index=False).replace_schema_metadata()
    except (pa.ArrowException, ValueError) as error:
        raise DataError(f"{name} can't be read ({error.args[-1]}): give each column one name and one type.") from error
    key, cache = _digest(columns), StageCache(folder / "cache")
    return str((cache.get(name, key) or cache.put(name, key, {name: columns})[0])[name].path)


def _as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """An index of row numbers says nothing, and any other is data."""
    is_numbering = frame.index.name is None and pd.api.types.is_integer_dtype(frame.index)
    repeats_columns = set(frame.index.names) <= set(frame.columns)
    table = frame.reset_index(drop=is_numbering or repeats_columns)
    # As pandas writes two rows of headers to a file, which the reader knows.
    return table.set_axis(
        [name[0] if isinstance(name, tuple) and not name[-1] else str(name) for name in table], axis=1
    )


def _digest(table: pa.Table) -> str:
    digest = xxhash.xxh3_128(str(table.schema).encode())
    for batch in table.to_batches():
        digest.update(batch.serialize())
        for column in batch.columns:
            if pa.types.is_dictionary(column.type):
                digest.update(pa.record_batch([column.dictionary], ["values"]).serialize())
    return digest.hexdigest()
