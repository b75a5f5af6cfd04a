"""Reasons to trust the evidence less: what may flatter a backtest, and drift in the live record."""

import numpy as np
import pandas as pd

from storage.members import listing_on
from storage.notes import Note, warning
from storage.schemas.forecasts import ENSEMBLE
from storage.schemas.market import UNDATED_LISTING
from storage.tables import Ref
from tasks.arrays.significance import critical_t, standard_error
from tasks.embed.settings import FITTED_MODELS

YEAR = pd.Timedelta(days=365)
FULL_YEAR_SESSIONS = 240
# Whole markets lose 1% to 8% of their companies a year, and indices more.
MIN_DEPARTURES_A_YEAR = 0.004
# A ticker whose bars end this long before the others' has stopped trading, and was not just fetched earlier.
GONE_AFTER = pd.Timedelta(days=14)
MAX_UNPRICED_SHARE = 0.02
# In sessions: the first catches a break, and the second a slide.
DRIFT_WINDOWS = (20, 60)
MIN_COVERAGE_GAP = 0.03
# A warning costs less than a false claim of skill, so its bar is lower than the verdict's.
DRIFT_RATE = 0.005
# The year by whose end the weights were public, which bounds what they can have read.
RELEASE_YEARS = {
    "ProsusAI/finbert": 2020,
    "snunlp/KR-FinBert-SC": 2022,
    "izumi-lab/bert-small-japanese-fin": 2021,
    "yiyanghkust/finbert-tone": 2021,
    "google-bert/bert-base-uncased": 2018,
    "google-bert/bert-base-cased": 2018,
    "google-bert/bert-base-multilingual-cased": 2018,
    "distilbert/distilbert-base-uncased": 2019,
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": 2019,
    "FacebookAI/roberta-base": 2019,
    "FacebookAI/xlm-roberta-base": 2019,
    "sentence-transformers/all-MiniLM-L6-v2": 2021,
    "sentence-transformers/all-MiniLM-L12-v2": 2021,
    "sentence-transformers/all-mpnet-base-v2": 2021,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": 2021,
    "intfloat/e5-small-v2": 2023,
}


def survivorship(bars: Ref, members: Ref, first: pd.Timestamp, last: pd.Timestamp) -> list[Note]:
    """Whether the companies that failed or left are missing from a backtest, by what its data shows."""
    listings, ends = members.read(["date", "ticker"]), bars.arrow(["ticker", "date"]).group_by("ticker")
    last_bars = ends.aggregate([("date", "max")]).to_pandas().set_index("ticker")["date_max"]
    listings = pd.concat([listing_on(listings, first), listings[listings["date"] > first]])
    if (since := listings["date"].min()) > max(first, pd.Timestamp(UNDATED_LISTING)):
        return [warning("listed later", since=since)]

    listed = listings.loc[listings["date"] <= last, "ticker"].drop_duplicates()
    if (unpriced := (~listed.isin(last_bars.index)).sum()) > MAX_UNPRICED_SHARE * len(listed):
        return [warning("members without prices", unpriced=unpriced, members=len(listed))]

    last_bars, end = last_bars[last_bars.index.isin(listed) & (last_bars >= first)], last_bars.max()
    last_listed = listings.groupby("ticker")["date"].max()[last_bars.index]
    left = last_listed[last_listed < listings["date"].max()]
    stopped = last_bars[last_bars < end - GONE_AFTER].drop(left.index, errors="ignore")
    # Files that all end on one day were fetched together, so a day counts once.
    departures = len(left) + stopped.nunique()
    if departures <= MIN_DEPARTURES_A_YEAR * len(last_bars) * (end - first) / YEAR:
        return [warning("only survivors", departures=departures, tickers=len(last_bars), start=first)]
    return []


def text_hindsight(start: pd.Timestamp, text_model: str) -> list[Note]:
    """`text_model` is empty if no text was used."""
    if not text_model or text_model in FITTED_MODELS:
        return []
    if (year := RELEASE_YEARS.get(text_model)) is None:
        return [warning("text model undated", model=text_model, start=start)]
    return [warning("text model newer", model=text_model, year=year, start=start)] if start.year <= year else []


def span_cautions(nights: pd.Series, as_of: pd.Timestamp) -> list[Note]:
    cautions = []
    if len(nights) < FULL_YEAR_SESSIONS:
        cautions.append(warning("short backtest", sessions=len(nights)))
    if as_of - nights.max() > YEAR:
        cautions.append(warning("old backtest", end=nights.max()))
    return cautions


def drift_warnings(days: pd.DataFrame) -> list[Note]:
    """For each horizon and kind of drift, the shortest window that shows it."""
    warnings = []
    for _, series in days[(days["model"] == ENSEMBLE) & (days["rows"] > 0)].groupby("horizon"):
        splits = [(series[:-window], series[-window:]) for window in DRIFT_WINDOWS if len(series) >= window]
        warnings += [found for _, recent in splits for found in _coverage_drift(recent)][:1]
        warnings += [found for earlier, recent in splits for found in skill_drift(earlier, recent, "skill drift")][:1]
    return warnings


def coverage_gap(series: pd.DataFrame) -> float:
    """How much more than 80% of outcomes the 80% intervals held, or zero if luck explains the difference."""
    gaps, horizon = series["coverage_80"].dropna() - 0.8, int(series["horizon"].iloc[0])
    # A few tickers can all be covered for weeks, which looks like certainty unless coin-toss error is the floor.
    floor = np.sqrt(0.8 * 0.2 / max(series["quantile_rows"].sum(), 1))
    luck = critical_t(len(gaps), horizon, DRIFT_RATE) * np.maximum(standard_error(gaps.to_numpy(), horizon), floor)
    return float(gaps.mean()) if abs(gaps.mean()) > np.maximum(luck, MIN_COVERAGE_GAP) else 0


def skill_drift(earlier: pd.DataFrame, recent: pd.DataFrame, kind: str) -> list[Note]:
    if min(len(earlier), len(recent)) < DRIFT_WINDOWS[0]:
        return []
    horizon, is_ranked = int(recent["horizon"].iloc[0]), recent["rank_ic"].notna().any()
    before, now = (
        part["rank_ic"] if is_ranked else part["error_saved"] / part["squared_return"].mean()
        for part in (earlier, recent)
    )
    error = np.hypot(standard_error(before.to_numpy(), horizon), standard_error(now.to_numpy(), horizon))
    if not before.mean() - now.mean() > critical_t(min(len(before), len(now)), horizon, DRIFT_RATE) * error:
        return []
    figures = {"horizon": horizon, "sessions": len(now), "now": now.mean(), "before": before.mean()}
    return [Note(kind, figures | {"metric": "rank IC" if is_ranked else "R²"}, is_warning=True)]


def _coverage_drift(recent: pd.DataFrame) -> list[Note]:
    if not (gap := coverage_gap(recent)):
        return []
    figures = {"horizon": recent["horizon"].iloc[0], "sessions": len(recent), "coverage": recent["coverage_80"].mean()}
    return [Note("coverage drift", figures | {"gap": gap}, is_warning=True)]
