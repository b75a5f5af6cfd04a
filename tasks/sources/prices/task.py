"""The stages that fill the price store and read it."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from storage.cache import Outputs
from storage.errors import StoreError
from storage.notes import Finding, note, note_rows, quality_table, warning
from storage.prices import PriceStore
from storage.schemas.market import STEADY_BARS
from storage.schemas.stores import CORRECTIONS, HOLDINGS, OUTCOMES, UNAVAILABLE
from storage.tables import Ref, conform
from tasks.sources.prices.batch import Batch
from tasks.sources.prices.coverage import Coverage
from tasks.sources.prices.restate import late_corrections, undo_corrections
from tasks.sources.prices.settings import SourceSettings
from tasks.sources.prices.update import Span
from tasks.sources.providers import Pacer
from tasks.stage import stage

TICKERS_AT_ONCE = 100


@stage("survey prices", is_volatile=True)
def survey_prices(folder: Path, provider: str, members: Ref, outcomes: list[Ref]) -> Outputs:
    """How far each member's stored bars go, once the fetches behind `outcomes` have ended."""
    store = PriceStore.of(folder, provider)
    store.sweep()
    tickers = sorted(members.read(["ticker"])["ticker"].dropna().unique())
    with store.locked():
        return {
            "holdings": pa.Table.from_pylist([store.describe(ticker) for ticker in tickers], HOLDINGS),
            "unavailable": conform(store.unavailable(), UNAVAILABLE),
        }


@stage("fetch prices", is_volatile=True)
def fetch_batch(
    folder: Path, holdings: Ref, tickers: list[str], source: SourceSettings, span: Span, lanes: int, slowdown: int
) -> Outputs:
    """Updates the files of tickers that `holdings` shows to be behind, at one lane's share of the request rate."""
    pacer = Pacer(source.requests_per_second / lanes, slowdown)
    problems = Batch(PriceStore.of(folder, source.provider), source, span, pacer).fetch(tickers)
    outcomes = pd.DataFrame(problems.items(), columns=["ticker", "problem"]).assign(slowdown=pacer.slowdown)
    return {"outcomes": conform(outcomes, OUTCOMES)}


@stage("gather prices")
def gather_prices(folder: Path, provider: str, holdings: Ref) -> Outputs:
    """The stored bars of everyone who was ever a member, on their steady basis."""
    store, tickers = PriceStore.of(folder, provider), list(holdings.read().dropna(subset="revision")["ticker"])
    corrections, warnings = [CORRECTIONS.empty_table()], []

    def bars() -> Iterator[pa.Table]:
        for first in range(0, max(len(tickers), 1), TICKERS_AT_ONCE):
            tables = [STEADY_BARS.empty_table()]
            with store.locked():
                for ticker in tickers[first : first + TICKERS_AT_ONCE]:
                    try:
                        steady, corrected = store.steady_bars(ticker), store.corrections(ticker)
                    except StoreError as error:
                        warnings.append(warning("file not read", cause=str(error)))
                        continue
                    tables.append(steady)
                    corrections.append(corrected)
            yield pa.concat_tables(tables)

    # Outputs are saved in order, so the last two are made only once the bars have filled their lists.
    return {"bars": bars(), "corrections": map(pa.concat_tables, [corrections]), "notes": map(note_rows, [warnings])}


@stage("review prices", is_volatile=True)
def review_prices(
    holdings: Ref, members: Ref, outcomes: list[Ref], corrections: Ref, notes: list[Ref], as_of: pd.Timestamp | None
) -> Outputs:
    """Which bars the provider corrected and which members have no price: for `as_of` if given, or at all."""
    corrected = corrections.read().groupby(["ticker", "found_on"], as_index=False)["date"].agg(["min", "max", "size"])
    findings = [
        Finding(
            ticker, "corrected by the provider", "replaced", "a later download differs", first, found_on, last, count
        )
        for ticker, found_on, first, last, count in corrected.itertuples(index=False)
    ]
    own_notes = []
    coverage = Coverage.of(holdings, members, outcomes, as_of or pd.Timestamp.now().normalize())
    former = coverage.former(coverage.holdings["asked_from"].min())
    if gone := list(former.index[former["revision"].isna()]):
        detail = "a former member, of which the provider has given no bars"
        findings += [Finding(ticker, "member without prices", "left out", detail) for ticker in gone]
        own_notes.append(note("former members not fetched", former.loc[gone, "left_on"].max(), tickers=gone))
    if as_of is None:
        if absent := list(coverage.current.index[coverage.current["revision"].isna()]):
            own_notes.append(warning("no stored prices", tickers=absent))
    else:
        findings += [
            Finding(ticker, "not fetched", "left out", why, as_of) for ticker, why in coverage.causes().items()
        ]
        if len(coverage.missing):
            own_notes.append(coverage.shortfall())
        if tonight := list(corrected.loc[corrected["found_on"] == as_of, "ticker"]):
            own_notes.append(note("bars corrected", as_of, tickers=tonight))
    return {
        "quality": quality_table(findings),
        "notes": pa.concat_tables([*(ref.arrow() for ref in notes), note_rows(own_notes)]),
    }


@stage("hold back corrections")
def hold_back_corrections(bars: Ref, corrections: Ref, cutoff: pd.Timestamp) -> Outputs:
    """The bars up to the cutoff as they stood on it, so that a later correction waits for the next fit."""
    return {"bars": undo_corrections(bars.arrow(), late_corrections(corrections.read(), cutoff))}
