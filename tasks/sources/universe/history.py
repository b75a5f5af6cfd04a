"""A pipeline's membership through time, brought up to date from its list, its file or its named universe."""

import time
from pathlib import Path

import pandas as pd

from storage.errors import DataError, SettingsError, SourceError
from storage.members import MemberStore, history_of_spans, listing_on, with_listing
from storage.notes import Note, warning
from storage.schemas.market import UNDATED_LISTING
from tasks.sources.files.settings import FileSettings
from tasks.sources.prices.settings import SourceSettings
from tasks.sources.universe.listing import check_listing_file, is_dated, listing_of, read_listing, spell_for_provider
from tasks.sources.universe.named import Download, download_listings
from tasks.sources.universe.settings import NAMED_UNIVERSES, UniverseSettings

OWN_LIST = "own"
OWN_LIST_HINT = "name the tickers with --tickers A,B or the `tickers` setting, or set universe.members to a file"
# No index or exchange gains or loses this share overnight, so the reply is cut short or holds something else.
LARGEST_CHANGE = 0.2
# Unless this many sessions in a row give lists of the same length, to within a few listings and delistings.
SESSIONS_TO_BELIEVE = 3
SAME_LENGTH = 0.98


def update_members(
    folder: Path,
    tickers: list[str],
    universe: UniverseSettings,
    source: SourceSettings,
    files: FileSettings,
    day: pd.Timestamp,
    is_trial: bool,
) -> tuple[pd.DataFrame, list[Note]]:
    """Every listing up to `day`'s, and any warnings. A trial records nothing, and a dated file is its own record."""
    name = _name_of(tickers, universe)
    store = MemberStore.of(folder, source.provider, name or OWN_LIST)
    if name:
        return _update_named(store, name, source, day, is_trial)
    listing = _own_listing(tickers, universe, source.provider, files)
    if is_trial or is_dated(listing):
        return _history_for(store.read(), listing, day), []
    return store.record(listing, day), []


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


def _update_named(
    store: MemberStore, name: str, source: SourceSettings, day: pd.Timestamp, is_trial: bool
) -> tuple[pd.DataFrame, list[Note]]:
    history = store.read()
    if store.was_checked_on(day):
        return history, []
    sizes = set(history.groupby("date").size())
    downloads = _download_until_plausible(name, source, day, sizes)
    chosen = _choose(downloads, sizes, store, day, is_trial)
    if chosen is None:
        cause = ", then ".join(dict.fromkeys(map(_fault_of, downloads)))
        if history.empty:
            raise SourceError(
                f"The {name} listing can't be downloaded ({cause}), and none is stored yet: {OWN_LIST_HINT}."
            )
        stored_on = history["date"].max()
        return history, [warning("listing not downloaded", stored_on, name=name, cause=cause, stored_on=stored_on)]
    warnings, best = [], downloads[0]
    if not _is_plausible(chosen, sizes):
        warnings.append(
            warning("listing believed", day, name=name, count=len(chosen.listing), sessions=SESSIONS_TO_BELIEVE)
        )
    if chosen is not best:
        warnings.append(
            warning("listing from elsewhere", name=name, origin=chosen.origin, best=best.origin, cause=_fault_of(best))
        )
    if chosen.age_days:
        listed_on = day - pd.Timedelta(days=chosen.age_days)
        warnings.append(warning("listing old", listed_on, name=name, listed_on=listed_on))
    if is_trial:
        return with_listing(history, chosen.listing, day), warnings
    # After a fallback, a rerun asks again.
    return store.record(chosen.listing, day, is_final=not warnings), warnings


def _download_until_plausible(name: str, source: SourceSettings, day: pd.Timestamp, sizes: set[int]) -> list[Download]:
    """What each source gave, up to the first plausible list. With a stored list to fall back on, one try is enough."""
    for attempt in range(1 if sizes else source.attempts):
        if attempt:
            time.sleep(source.backoff_seconds * 2 ** (attempt - 1))
        downloads = []
        for download in download_listings(name, source, day, has_stored_list=bool(sizes)):
            downloads.append(download)
            if _is_plausible(download, sizes):
                return downloads
    return downloads


def _is_plausible(download: Download, sizes: set[int]) -> bool:
    """Whether it is about as long as any stored list. The latest alone may itself have been wrong."""
    ratios = [min(size, len(download.listing)) / max(size, len(download.listing)) for size in sizes]
    return not download.failure and max(ratios, default=1) >= 1 - LARGEST_CHANGE


def _choose(
    downloads: list[Download], sizes: set[int], store: MemberStore, day: pd.Timestamp, is_trial: bool
) -> Download | None:
    """The plausible list, or else one whose odd length has persisted."""
    if _is_plausible(downloads[-1], sizes):
        return downloads[-1]
    odd = next((download for download in downloads if not download.failure), None)
    if odd is None or is_trial:
        return None
    counts = store.note_refusal(len(odd.listing), day)[-SESSIONS_TO_BELIEVE:]
    return odd if len(counts) == SESSIONS_TO_BELIEVE and min(counts) >= SAME_LENGTH * max(counts) else None


def _fault_of(download: Download) -> str:
    return download.failure or f"{len(download.listing):,} tickers, far from the usual number"
