"""A pipeline's membership through time, brought up to date from its list, its file or its named universe."""

import time
from pathlib import Path

import pandas as pd

from storage.errors import DataError, SettingsError, SourceError
from storage.members import MemberStore, history_of_spans, listing_on, with_listing
from storage.schemas.market import UNDATED_LISTING
from tasks.files.settings import FileSettings
from tasks.prices.settings import SourceSettings
from tasks.universe.listing import check_listing_file, is_dated, listing_of, read_listing, spell_for_provider
from tasks.universe.named import download_listing
from tasks.universe.settings import NAMED_UNIVERSES, UniverseSettings

OWN_LIST = "own"
OWN_LIST_HINT = "name the tickers with --tickers A,B or the `tickers` setting, or set universe.members to a file"


def update_members(
    folder: Path,
    tickers: list[str],
    universe: UniverseSettings,
    source: SourceSettings,
    files: FileSettings,
    day: pd.Timestamp,
    is_trial: bool,
) -> tuple[pd.DataFrame, list[str]]:
    """Every listing up to `day`'s, and any warnings. A trial records nothing, and a dated file is its own record."""
    name = _name_of(tickers, universe)
    store = MemberStore.of(folder, source.provider, name or OWN_LIST)
    history = store.read()
    if not name:
        listing = _own_listing(tickers, universe, source.provider, files)
        return _history_for(history, listing, day) if is_trial or is_dated(listing) else store.record(listing, day), []
    if store.was_checked_on(day):
        return history, []
    try:
        listing = _download_patiently(name, source, len(listing_on(history, day)))
    except SourceError as error:
        failure = f"The {name} listing can't be downloaded ({error})"
        if history.empty:
            raise SourceError(f"{failure}, and none is stored yet: {OWN_LIST_HINT}.") from None
        return history, [f"{failure}: using the list stored on {history['date'].max():%Y-%m-%d}."]
    return with_listing(history, listing, day) if is_trial else store.record(listing, day), []


def recorded_members(
    folder: Path, tickers: list[str], universe: UniverseSettings, provider: str, files: FileSettings
) -> pd.DataFrame:
    name = _name_of(tickers, universe)
    history = MemberStore.of(folder, provider, name or OWN_LIST).read()
    if not name:
        return _history_for(history, _own_listing(tickers, universe, provider, files), pd.Timestamp.now().normalize())
    if history.empty:
        raise DataError(f"{folder} has no stored {name} listing: run the pipeline first, or pass --prices.")
    return history


def _name_of(tickers: list[str], universe: UniverseSettings) -> str | None:
    name = universe.members.lower()
    return name if name in NAMED_UNIVERSES and not tickers else None


def _own_listing(tickers: list[str], universe: UniverseSettings, provider: str, files: FileSettings) -> pd.DataFrame:
    if len(listing := listing_of(tickers)):
        return listing
    if not universe.file:
        raise SettingsError(f"This pipeline has no universe: {OWN_LIST_HINT}.")
    return spell_for_provider(read_listing(check_listing_file(universe.file), provider, files))


def _history_for(history: pd.DataFrame, listing: pd.DataFrame, day: pd.Timestamp) -> pd.DataFrame:
    """The pipeline's past if `listing` is its latest list. Any other listing stands alone, for all time."""
    if is_dated(listing):
        return history_of_spans(listing, pd.Timestamp(UNDATED_LISTING), day)
    if set(listing["ticker"]) == set(listing_on(history, pd.Timestamp.max)["ticker"]):
        return history
    return with_listing(history[:0], listing, day)


def _download_patiently(name: str, source: SourceSettings, last_count: int) -> pd.DataFrame:
    """With a stored list to fall back on, one try is enough."""
    for attempt in range(0 if last_count else source.attempts - 1):
        try:
            return download_listing(name, source, last_count)
        except SourceError:
            time.sleep(source.backoff_seconds * 2**attempt)
    return download_listing(name, source, last_count)
