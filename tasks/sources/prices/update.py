"""Brings one ticker's stored series up to date."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pandas as pd

from storage.prices import PriceHistory, PriceStore
from tasks.sources.prices.replies import OTHER_COMPANY, NoBars, UnknownSymbol
from tasks.sources.prices.restate import ANCHOR_BARS, Merged, merge

OVERLAP_BARS = 10
# An overlap can't show a correction to an older bar.
WHOLE_CHECK_EVERY = pd.Timedelta(days=30)


@dataclass(frozen=True)
class Span:
    start: pd.Timestamp
    as_of: pd.Timestamp  # the session that the run needs
    through: pd.Timestamp  # the latest session that has finished
    last_close: pd.Timestamp  # the time at which that session closed


def update(
    store: PriceStore, ticker: str, span: Span, download: Callable[[pd.Timestamp], pd.DataFrame], gives_ranges: bool
) -> PriceHistory:
    """The updated series. `download` gives the ticker's bars from a day on; if it fails, the store is unchanged."""
    with store.locked():
        stored = store.read(ticker)
    if stored and gives_ranges and stored.asked_from <= span.start and _was_checked_lately(stored, span):
        recent = download(stored.quoted.index[-OVERLAP_BARS:][0])
        with store.locked():
            merged = _merge(store.read(ticker) or stored, recent)
            if merged.is_continuous and not merged.is_other_company:
                return _save(store, ticker, merged, span)

    start = min(span.start, stored.asked_from) if stored else span.start
    whole = download(start)
    with store.locked():
        if not (stored := store.read(ticker)):
            store.write(ticker, history := PriceHistory(whole, whole, start, span.through))
            return history
        merged = _merge(stored, whole)
        if merged.is_other_company:
            raise UnknownSymbol(OTHER_COMPANY)
        if not merged.is_continuous and merged.shared_bars < min(ANCHOR_BARS, len(stored.quoted)):
            raise NoBars("a reply too short to join to the stored bars")
        history = replace(merged.history, asked_from=min(start, stored.asked_from), checked_on=span.through)
        is_new_check = (history.asked_from, history.checked_on) != (stored.asked_from, stored.checked_on)
        return _save(
            store, ticker, replace(merged, history=history, has_changes=merged.has_changes or is_new_check), span
        )


def _was_checked_lately(stored: PriceHistory, span: Span) -> bool:
    return bool(span.through - stored.checked_on < WHOLE_CHECK_EVERY)


def _merge(stored: PriceHistory, fresh: pd.DataFrame) -> Merged:
    if fresh.index[-1] < stored.quoted.index[-1]:
        # An old copy may predate a split or a correction, so none of it is believed.
        raise NoBars("a stale reply")
    return merge(stored, fresh)


def _save(store: PriceStore, ticker: str, merged: Merged, span: Span) -> PriceHistory:
    if len(merged.replaced):
        store.log_corrections(ticker, merged.replaced, span.through)
    if merged.has_changes:
        store.write(ticker, merged.history)
    return merged.history
