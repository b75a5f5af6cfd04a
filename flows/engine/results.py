"""What the steps of a run hand on to each other, and what the run has to show in the end."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from storage.tables import Ref, Refs
from tasks.history.cutoff import last_session_before
from tasks.train.task import ModelSpec


@dataclass(frozen=True)
class Prices:
    bars: Ref
    members: Ref
    # What a provider has changed. The user's own files have no such log.
    corrections: Ref | None = None
    # The files' columns that `columns.extra` names.
    extra: Ref | None = None


@dataclass(frozen=True)
class Inputs:
    sessions: Ref
    prices: Prices
    news: Ref | None
    panel: Ref
    # The sessions on which there was trading, which overrule the calendar's.
    days: pd.DatetimeIndex
    # All of the panel stage's outputs.
    cleaned: Refs = field(default_factory=dict)
    # The outputs of each of the user's own features, or of an outside signal.
    own: dict[str, Refs] = field(default_factory=dict)

    @property
    def members(self) -> Ref:
        return self.prices.members


@dataclass(frozen=True)
class Period:
    """Sessions that one fit forecasts: from `first` to `last`, in a refit period that begins on `start`."""

    start: pd.Timestamp
    first: pd.Timestamp
    last: pd.Timestamp
    # That of a backtest which fits once.
    is_only_fit: bool = False

    def cutoff(self, inputs: Inputs) -> pd.Timestamp:
        return last_session_before(inputs.days, self.start)


@dataclass(frozen=True)
class Text:
    daily: Ref
    headlines: Ref


@dataclass(frozen=True)
class Fit:
    """The tables of each stage that saw only data up to the cutoff."""

    cutoff: pd.Timestamp
    outliers: Refs
    clusters: Refs
    features: Refs
    models: list[tuple[ModelSpec, Refs]]

    @property
    def curves(self) -> list[Ref]:
        return [outputs["curve"] for _, outputs in self.models]

    def uses_text(self) -> bool:
        return bool(self.features["groups"].read().query("is_used")["group"].isin(["text", "market_text"]).any())


@dataclass(frozen=True)
class Recent:
    """The features since a fit's cutoff. Each dict has a table for each refit period, under its last session."""

    features: dict[pd.Timestamp, Ref]
    quotes: dict[pd.Timestamp, Ref]
    # The members that get no forecast on the last session of all.
    skipped: Ref

    def through(self, day: pd.Timestamp) -> list[Ref]:
        return [table for end, table in self.features.items() if end <= day]


@dataclass(frozen=True)
class Forecasts:
    """A period's."""

    rows: Ref
    skipped: Ref
    text: Text | None
    fit: Fit
    # The last session that the models learned from, which is after the fit's cutoff if they were updated.
    cutoff: pd.Timestamp
    last: pd.Timestamp
    models: list[tuple[ModelSpec, Refs]]
    ensembles: Ref
    # What they read.
    features: list[Ref]


@dataclass(frozen=True)
class Scores:
    """A backtest's or the live record's."""

    days: Ref
    metrics: Ref
    daily: Ref
    calibration: Ref
    bins: Ref
    recent: Ref
    # Only the live record can miss a night.
    missed: Ref | None = None

    @classmethod
    def of(cls, outputs: Refs) -> Scores:
        return cls(**{name: outputs[name] for name in cls.__dataclass_fields__ if name in outputs})

    def tables(self) -> Refs:
        return {name: ref for name, ref in vars(self).items() if ref}


@dataclass(frozen=True)
class Account:
    """A backtest's account or the live record's paper one. storage/schemas/account.py declares the tables."""

    positions: Ref
    trades: Ref
    returns: Ref
    days: Ref
    metrics: Ref
    # Its orders for the open after its last session, if that had forecasts.
    decisions: Ref


@dataclass
class Files:
    """What a run wrote for the user."""

    output: Path | None = None
    forecasts: Path | None = None
    published: Path | None = None
    latest: Path | None = None
    metrics: Path | None = None
    positions: Path | None = None
    trades: Path | None = None
    returns: Path | None = None
    report: Path | None = None

    def listed(self) -> list[str]:
        return [f"{name.capitalize()}: {path}" for name, path in vars(self).items() if path]


@dataclass
class Results:
    """Each is None until its step has run, since a run that stops or fails still shows what it has."""

    as_of: pd.Timestamp | None = None
    inputs: Inputs | None = None
    # Those of the last period.
    forecasts: Forecasts | None = None
    # The forecasts of each period, or of an outside signal.
    rows: list[Ref] = field(default_factory=list)
    reasons: Ref | None = None
    live: Scores | None = None
    backtest: Scores | None = None
    paper_account: Account | None = None
    backtest_account: Account | None = None
    verdict: Ref | None = None
    ablation: Ref | None = None
    files: Files = field(default_factory=Files)
    # Why the run ended early, if it did.
    stopped: str = ""
