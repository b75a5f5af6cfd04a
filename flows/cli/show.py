"""`afterbell show`: what was last published and how earlier forecasts fared, from the pipeline's folder alone."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
from rich.console import Console

from flows.cli.tables import (
    corrections_table,
    forecast_table,
    outcome_table,
    plain,
    print_forecasts,
    print_scores,
    verdict_panel,
)
from storage.errors import DataError
from storage.forecasts import ForecastStore, Publication
from storage.outcomes import OutcomeStore
from storage.schemas.forecasts import with_ranks
from tasks.messages import in_words, reasons_in_words, skip_reasons
from tasks.publish.task import read_record, read_verdict, read_warnings

LIMIT = 10
OUTCOMES_A_TICKER = 10
MISSED_LISTED = 10
CORRECTIONS_LISTED = 20


def show(
    folder: Path, tickers: list[str], console: Console, now: datetime | None = None, watchlist: Sequence[str] = ()
) -> None:
    publications = ForecastStore(folder).publications()
    if not publications:
        console.print(plain(f"Nothing is published for {folder.name} yet. Run: afterbell run {folder.name}"))
        return
    last = publications[-1]
    forecasts = last.read_ensemble().to_pandas()
    names = dict(read_record(folder, "members").sort_values("date")[["ticker", "name"]].to_numpy())
    if tickers:
        _show_tickers(folder, forecasts, tickers, names, console)
    else:
        print_forecasts(forecasts, names, list(watchlist), LIMIT, console)
    console.print(plain(f"Revision {last.revision}, published {last.published_at:%Y-%m-%d %H:%M} UTC.", "dim"))
    console.print("\nLive track record")
    print_scores("The paper account", read_record(folder, "account_metrics"), read_record(folder, "metrics"), console)
    if verdict := read_verdict(folder):
        console.print(verdict_panel(verdict))
    _show_corrections(OutcomeStore.of(folder), console)
    for line in _missed_nights(read_record(folder, "missed")):
        console.print(plain(line))
    stale = _staleness(folder.name, last, read_record(folder, "sessions"), now or datetime.now(UTC))
    for warning in [*map(in_words, read_warnings(folder)), *stale]:
        console.print(plain(f"Warning: {warning}", "bold yellow"))


def _show_tickers(
    folder: Path, forecasts: pd.DataFrame, asked: list[str], names: dict[str, str], console: Console
) -> None:
    known, reasons = set(forecasts["ticker"]), skip_reasons(read_record(folder, "skipped"))
    tickers = dict.fromkeys(name if name in known or name in reasons else name.upper() for name in asked)
    absent = [
        f"{name} has no forecast: {reasons.get(name, 'it is not in the universe').rstrip('.')}."
        for name in tickers
        if name not in known
    ]
    if len(absent) == len(tickers):
        raise DataError(plain(" ".join(absent)).plain)
    chosen = forecasts[forecasts["ticker"].isin(tickers)]
    console.print(forecast_table(chosen, names, len(chosen)), *map(plain, absent), sep="\n")
    _show_ranks(forecasts, list(tickers), read_record(folder, "reasons"), console)
    recent = read_record(folder, "recent")
    settled = recent[recent["ticker"].isin(tickers) & recent["realised_return"].notna()]
    if len(settled):
        last = settled.groupby("ticker").tail(OUTCOMES_A_TICKER)
        console.print("", outcome_table(last.sort_values(["ticker", "as_of", "horizon"])))


def _show_ranks(forecasts: pd.DataFrame, tickers: list[str], reasons: pd.DataFrame, console: Console) -> None:
    nearest = with_ranks(forecasts[forecasts["horizon"] == forecasts["horizon"].min()])
    why = reasons_in_words(reasons[reasons["as_of"].isin(nearest["as_of"])])
    for ticker, rank in nearest.loc[nearest["ticker"].isin(tickers), ["ticker", "rank"]].itertuples(index=False):
        console.print(plain(f"{ticker} ranks {rank:,.0f} of {len(nearest):,}. {why.get(ticker, '')}".strip()))


def _show_corrections(outcomes: OutcomeStore, console: Console) -> None:
    if len(corrections := outcomes.corrections().to_pandas()):
        table = corrections_table(corrections.tail(CORRECTIONS_LISTED))
        if len(corrections) > CORRECTIONS_LISTED:
            table.caption = plain(
                f"The last {CORRECTIONS_LISTED} of {len(corrections):,} in {outcomes.corrections_path}"
            )
        console.print(table)


def _missed_nights(missed: pd.DataFrame) -> list[str]:
    lines = []
    for reason, nights in missed.groupby("reason")["date"]:
        listed = ", ".join(nights.tail(MISSED_LISTED).dt.strftime("%Y-%m-%d"))
        earlier = f" and {len(nights) - MISSED_LISTED:,} earlier" if len(nights) > MISSED_LISTED else ""
        lines.append(f"Missed nights ({reason}): {listed}{earlier}.")
    return lines


def _staleness(name: str, last: Publication, sessions: pd.DataFrame, now: datetime) -> list[str]:
    """A forecast is stale once the next session has closed, so a weekend or a holiday does not age it."""
    opening = f"These forecasts are stale: they were made after the close of {last.as_of:%Y-%m-%d}"
    later = sessions[sessions["date"] > last.as_of]
    if later.empty:
        return [f"No run has scored these forecasts or checked their age. Run: afterbell run {name}"]
    closed = later.loc[later["close"] <= now, "date"]
    if closed.empty:
        return []
    count = f"{len(closed):,} sessions have" if len(closed) > 1 else "1 session has"
    if len(closed) == len(later):
        count = f"at least {count}"
    return [f"{opening}, and {count} closed since, with no forecast. Run: afterbell run {name}"]
