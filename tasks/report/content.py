"""Everything that the page shows: what its templates write, and the `data` that its script draws."""

from datetime import datetime
from typing import Literal

import pandas as pd
from pydantic import BaseModel

from storage.members import names_on
from storage.notes import read_notes
from storage.tables import Ref, Refs
from tasks.background import in_background
from tasks.evaluate.wording import VerdictText
from tasks.messages import in_words, reasons_in_words, text_coverage
from tasks.report.account import describe_account
from tasks.report.clusters import describe_clusters, describe_screen
from tasks.report.evidence import describe_curves, describe_evidence, records
from tasks.report.forecasts import (
    describe_absent,
    describe_earlier,
    describe_forecasts,
    describe_prices,
    describe_tickers,
    describe_watchlist,
    read_forecasts,
)
from tasks.report.headlines import describe_headlines
from tasks.report.packing import Json, iso_days
from tasks.report.quality import group_findings
from tasks.sources.calendar import exchange_timezone, sessions_after
from tasks.wording import long_day

# Han characters are drawn differently in each language.
LANGUAGES = {"kr": "ko", "jp": "ja"}


class Subject(BaseModel, frozen=True):
    """Which run a report is about."""

    name: str
    description: str
    market: str
    kind: Literal["published", "trial", "backtest"]
    as_of: datetime
    cutoff: datetime
    horizons: list[int]
    watchlist: list[str]
    cost_bps: float
    settings_hash: str

    @property
    def day(self) -> pd.Timestamp:
        return pd.Timestamp(self.as_of)

    @property
    def language(self) -> str:
        return LANGUAGES.get(self.market, "en")


# The browser counts the closes that have passed. Beyond these, it gives the age in days.
CLOSES_AHEAD = 60


def gather_content(
    subject: Subject, tables: Refs, curves: list[Ref], evidence: dict[str, Refs], accounts: dict[str, Refs]
) -> Json:
    day, horizons = subject.day, subject.horizons
    rows, notes = read_forecasts(tables["forecasts"], day), read_notes(tables["notes"].arrow())
    verdict = VerdictText.of(tables["verdict"].arrow())
    tickers = pd.Index(rows["ticker"].unique())
    clusters = in_background(lambda: describe_clusters(tables, tickers, day))
    targets = [sessions_after(tables["sessions"], pd.DatetimeIndex([day]), horizon)[0] for horizon in horizons]
    scored = {source: describe_evidence(scores, horizons) for source, scores in evidence.items()}
    earlier = ((source, describe_earlier(refs.get("recent"), tickers, horizons)) for source, refs in evidence.items())
    names, reasons = names_on(tables["members"].read(), day), reasons_in_words(tables["reasons"].read())
    absent = describe_absent(tables, tickers, names, day)
    traded = {source: describe_account(account, names) for source, account in accounts.items()}
    data = {
        "name": subject.name,
        "kind": subject.kind,
        "language": subject.language,
        "as_of": f"{day:%Y-%m-%d}",
        "closes": _later_closes(tables["sessions"], day),
        "horizons": horizons,
        "targets": dict(zip(map(str, horizons), iso_days(targets), strict=True)),
        "long_targets": dict(zip(map(str, horizons), map(long_day, targets), strict=True)),
        "tickers": describe_tickers(rows, names),
        "forecasts": {str(horizon): describe_forecasts(rows, tickers, horizon) for horizon in horizons},
        "reasons": [reasons.get(ticker, "") for ticker in tickers],
        "absent": absent,
        "watchlist": describe_watchlist(subject.watchlist, tickers, absent),
        "prices": describe_prices(tables["panel"], tickers, day),
        "earlier": next(({"source": source, **found} for source, found in earlier if found), {}),
        "headlines": describe_headlines(tables.get("headlines"), tickers, day, exchange_timezone(tables["sessions"])),
        "clusters": clusters.result(),
        "screen": describe_screen(tables),
        "basis": verdict.basis,
        "cost_bps": subject.cost_bps,
        "evidence": {source: described for source, described in scored.items() if described},
        "accounts": {source: described for source, described in traded.items() if described},
        "curves": describe_curves(curves),
        "groups": records(tables["groups"].read()),
        "ablation": records(tables["ablation"].read()) if "ablation" in tables else [],
        "text_coverage": text_coverage(notes),
    }
    return {
        "data": data,
        "subject": subject,
        "skipped": tables["skipped"].rows,
        "verdict": verdict,
        "warnings": [in_words(note) for note in notes if note.is_warning],
        "notes": [in_words(note) for note in notes if not note.is_warning],
        "findings": group_findings(tables["skipped"], tables["quality"], evidence["live"].get("missed")),
    }


def _later_closes(sessions: Ref, day: pd.Timestamp) -> list[int]:
    """The later sessions' closes, in milliseconds since 1970, as the browser keeps time."""
    closes = sessions.read(["close"], [("date", ">", day)])["close"].head(CLOSES_AHEAD)
    return [int(close.timestamp() * 1000) for close in closes]
