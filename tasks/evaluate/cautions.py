"""Ways in which a backtest may look better than the future will."""

import pandas as pd

from storage.schemas.market import UNDATED_LISTING
from tasks.embed.settings import FITTED_MODELS

FULL_YEAR_SESSIONS = 240
STALE_AFTER = pd.Timedelta(days=365)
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


def backtest_cautions(nights: pd.Series, listings: pd.Series, text_model: str, as_of: pd.Timestamp) -> list[str]:
    """`nights` are the sessions tested, and `listings` the dates of the universe's lists."""
    cautions = [_survivorship(nights.min(), listings.min()), _text_hindsight(nights.min(), text_model)]
    if len(nights) < FULL_YEAR_SESSIONS:
        cautions.append(f"The backtest has only {len(nights)} sessions: under a year may show just one kind of market.")
    if as_of - nights.max() > STALE_AFTER:
        cautions.append(f"The backtest ends on {nights.max():%Y-%m-%d}, over a year ago: run it up to the present.")
    return [caution for caution in cautions if caution]


def _survivorship(start: pd.Timestamp, first_listing: pd.Timestamp) -> str:
    effect = "Companies that failed or left may be missing, which flatters a backtest."
    if pd.isna(first_listing) or first_listing <= UNDATED_LISTING:
        return f"Survivorship: the tickers are those you supplied, with no record of who was listed when. {effect}"
    if start < first_listing:
        return f"Survivorship: sessions before {first_listing:%Y-%m-%d} use the list of tickers of that day. {effect}"
    return ""


def _text_hindsight(start: pd.Timestamp, text_model: str) -> str:
    if not text_model or text_model in FITTED_MODELS:
        return ""
    effect = "it may have read how this news turned out, which flatters a backtest."
    year = RELEASE_YEARS.get(text_model)
    if year is None:
        return (
            f"The release date of the text model {text_model} is not known. "
            f"If it is newer than the span's start, {start:%Y-%m-%d}, {effect}"
        )
    if start.year <= year:
        return f"The text model {text_model} ({year}) may be newer than the span's start, {start:%Y-%m-%d}: {effect}"
    return ""
