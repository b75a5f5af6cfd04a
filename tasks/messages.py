"""Puts notes into words, for the terminal, the Prefect UI and the report alike."""

from collections.abc import Callable
from functools import partial
from string import Formatter
from typing import Any

import pandas as pd
import pyarrow as pa

from storage.notes import Note
from storage.schemas.forecasts import SKIPPED
from tasks.wording import name_some

FLATTERED = "Companies that failed or left may be missing, which flatters a backtest."
HINDSIGHT = "it may have read how this news turned out, which flatters a backtest."
CALENDARS = "such as XNYS, XKRX, XTKS or XBOM."
TOO_LONG = "longer than the limit of {limit:,} characters."
DRIFT = "Skill has drifted at horizon {horizon}: {metric} was {now:.3f} over the last {sessions} live sessions, and "


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _miss(gap: float) -> str:
    return "too wide" if gap > 0 else "too narrow"


def _texts_read(repeats: int, **_: Any) -> str:
    return "Read {count:,} texts from files" + (", leaving out {repeats:,} repeats." if repeats else ".")


def _not_fetched(causes: list[tuple[str, list[str]]], taken_over: list[str], **_: Any) -> str:
    listed = "; ".join(f"{{causes[{number}][0]}} ({{causes[{number}][1]}})" for number in range(len(causes)))
    text = "{count:,} of {members:,} members have no price for {day}: " + f"{listed}."
    if taken_over:
        text += (
            " The stored bars of {taken_over} are kept: to follow the new company, "
            "move the ticker's files out of bars/ and corrections/ in the pipeline's prices folder."
        )
    return text


def _finding(horizons: list[int]) -> str:
    if not horizons:
        return "No detectable skill."
    return f"Skill at {'horizon' if len(horizons) == 1 else 'horizons'} {' and '.join(map(str, horizons))}."


def _other_tries(settings: int, spans: int) -> str:
    tried = f"{_counted(settings, 'other setting')} tried on this span" if settings else ""
    others = f"{_counted(spans, 'backtest')} of other spans" if spans else ""
    if not (tried or others):
        return "No other settings were tried on this span."
    return f"It allows for {' and '.join(filter(None, [tried, others]))}."


def _ranks(rank_ic_open: float | None, rival: str = "", **_: Any) -> str:
    text = "Horizon {horizon}: rank IC {rank_ic:.3f} (t = {rank_ic_t:.1f})"
    if rank_ic_open is not None:
        text += ", {rank_ic_open:.3f} from the next open"
    if rival:
        text += "; the {rival} baseline did as well or better ({rival_ic:.3f})"
    return f"{text}."


def _calls(direction_accuracy: float | None, **_: Any) -> str:
    if direction_accuracy is None:
        return "Horizon {horizon}: every forecast was no change, since validation bore out no direction."
    return (
        "Horizon {horizon}: R² against no change {r2_vs_zero:.4f} (t = {r2_t:.1f}); direction right "
        "{direction_accuracy:.1%} of the time, against a base rate of {direction_base_rate:.1%}."
    )


def _account_finding(has_skill: bool) -> str:
    return "Skill: the account beat the tradable tickers' mean." if has_skill else "No detectable skill."


def _account_years(period: list[str], total_return: list[float], benchmark_total_return: list[float]) -> str:
    years = zip(period, total_return, benchmark_total_return, strict=True)
    return f"By year: {'; '.join(f'{year} {own:+z.1%} against {mean:+z.1%}' for year, own, mean in years)}."


def _account_terms(sales_tax: str, **_: Any) -> str:
    tax = " plus Korea's sales tax" if sales_tax == "korea" else ""
    return (
        "It began with {capital:,.0f}, kept {invested:.0%} in about {held:.0f} stocks, long only, and traded at the "
        "next open for {buy_bps:g} bps to buy and {sell_bps:g} to sell" + f"{tax}."
    )


def _expecting(reason: str) -> Callable[..., str]:
    def template(expected: float, **_: Any) -> str:
        return reason + ("; expected {expected:+z.2%} by session {horizon}" if expected else "; no view of its return")

    return template


def _doubtful_moves(count: int) -> str:
    if not count:
        return "No move in a held position was doubtful."
    return f"Held positions had {_counted(count, 'doubtful move')}: losses count, and gains don't."


def _intervals(gap: float, pinball_vs_ewma: float | None, **_: Any) -> str:
    text = "At horizon {horizon}, the 80% and 90% ranges held {coverage_80:.1%} and {coverage_90:.1%} of outcomes"
    if gap:
        text += f", so they are {_miss(gap)}"
    if pinball_vs_ewma is not None:
        text += "; pinball loss was {pinball_vs_ewma:.3f} of EWMA's"
    return f"{text}."


def _coverage_drift(gap: float, **_: Any) -> str:
    return (
        "Coverage has drifted at horizon {horizon}: the 80% intervals held {coverage:.0%} of outcomes over the last "
        "{sessions} live sessions: " + f"{_miss(gap)}."
    )


def _switched_off(t: float | None, **_: Any) -> str:
    reason = "too few recent sessions have any" if t is None else "no gain out of sample (t = {t:.1f})"
    return "The {group} features are switched off: " + f"{reason}."


def _coverage_of_text(where: str, tickers: int, sessions: int, market_sessions: int, **_: Any) -> str:
    text = f"{where}, text covers {{covered_tickers:,}} of {_counted(tickers, 'ticker')} and "
    text += f"{{covered_sessions:,}} of {_counted(sessions, 'session')}: {{share:.1%}} of their pairs."
    return f"{text} Market-wide text covers {_counted(market_sessions, 'session')}." if market_sessions else text


# For each kind of note, a template for its figures, or a function from them to one.
TEMPLATES: dict[str, str | Callable[..., str]] = {
    # Words that were stored as such, or that come from outside.
    "text": "{text}",
    # A run.
    "no text": "No text: forecasting from prices alone.",
    "text model failed": "{cause}. Forecasting from prices alone.",
    "text recalled": "{cause}. Only text embedded earlier is used.",
    "bar unfinished": "The bar of {closed} may still change, so this run is for {finished}: run later.",
    "no trading": "Nothing traded on {wanted}, so the forecast is from the close of {as_of}.",
    "stale prices": "The prices end on {as_of}, {age:,} days ago: the last session was {wanted}.",
    # The clusters.
    "no clusters": "No clusters: they need {needed} tickers with enough history.",
    "clusters on prices": "cluster.metric is {metric}, which compares price paths, so the clusters are on prices.",
    # The features.
    "no ranks": "No ranks: they need {tickers} tickers. The score is the expected return.",
    "all outliers": "Every ticker is an outlier, so the models train on them all.",
    "group switched off": _switched_off,
    # The text.
    "text outside calendar": "{count:,} texts are dated outside the exchange calendar, and were left out.",
    "unknown tokens": (
        "{model} doesn't know {share:.0%} of the tokens in the text: set text.model to a model for its language, or "
        "to char-rnn."
    ),
    "no sentiment": "{model} gives no sentiment, so text counts through its vectors.",
    "nothing to learn from": "{model} has no text up to {cutoff} to learn from, so no text is used.",
    "deadline in session": (
        "text.deadline, {time}, is in trading hours, so text counts only up to the close: choose a time between the "
        "close and the open."
    ),
    "before deadline": (
        "The forecast of {as_of} reads text up to {deadline}, which is still to come: run again then, or set an "
        "earlier text.deadline."
    ),
    "text coverage": partial(_coverage_of_text, "In the forecasts"),
    "text coverage of fit": partial(_coverage_of_text, "In the fit's history"),
    "text too short": (
        "The {group} features wait for more history: {sessions} of the {needed} sessions needed before the "
        "validation span have text."
    ),
    # The user's files.
    "files ignored": "Not read, since only {endings} files are: {files}.",
    "file not read": "{cause}",
    "more files not read": "{count:,} more files can't be read; the quality table names them.",
    "sheet not read": "{file} [{sheet}] was not read: {cause}",
    "rows not read": "Rows or values that can't be read were left out ({count:,}). First: {first}.",
    "no price file": "No price file has {tickers}.",
    "shared ticker": "Securities that share a ticker are read apart, as {tickers}.",
    "adjustment does not fit": (
        "The {column} column doesn't fit the daily closes of {tickers}, so it adjusts nothing there."
    ),
    "adjustment not used": (
        "The closes were not adjusted by {columns}. If they should be, set columns.adj_close, or head the column "
        "adj_factor, split_ratio or dividend."
    ),
    "texts read": _texts_read,
    "texts of others": "Left out {count:,} texts about tickers that aren't in this run: {tickers}.",
    "market news": "Taken as news of the whole market, since no ticker is named: {files}.",
    "news file not used": (
        "Not used, since neither the name nor a column gives a ticker of this run: {files}. "
        "Name such a file for its ticker or market.csv, or set columns.ticker."
    ),
    # The universe.
    "listing not downloaded": "The {name} listing can't be downloaded ({cause}): using the list stored on {stored_on}.",
    "listing from elsewhere": "The {name} listing comes from {origin}, since {best} gave {cause}.",
    "listing old": "The {name} listing is that of {listed_on}, the latest that exists.",
    "listing believed": (
        "The {name} listing has had {count:,} tickers for {sessions} sessions, so that unusual number is now believed."
    ),
    "listing ends early": (
        "{file} has no member on {end}, when the prices end: "
        "leave the last date blank for those that are still members."
    ),
    "listing newer": (
        "{file} is newer than the prices, so those that it doesn't list are left out only from their last day: "
        "{tickers}. To narrow a backtest too, set tickers, or date the listing."
    ),
    "listed without prices": "{file} has members with no prices: {tickers}.",
    "unlisted kept": "Kept for the time that they traded, though {file} doesn't list them: {tickers}.",
    "unlisted left out": "Left out, since {file} doesn't list them: {tickers}.",
    # The providers.
    "members not fetched": _not_fetched,
    "former members not fetched": "The provider has given no prices for former members: {tickers}.",
    "no stored prices": "No prices are stored for {tickers}.",
    "bars corrected": "The provider corrected stored bars of {tickers}.",
    "headlines collected": "Collected {count:,} new headline(s) from {feed}.",
    "feed failed": "News from {feed} failed for {count:,} request(s): {cause}.",
    "feed unfinished": "News from {feed} was not read for {count:,} member(s), whose turn comes on a later run.",
    "headlines too long": "Refused {count:,} headline(s) from {feed}: " + TOO_LONG,
    "stored headlines too long": "Left out {count:,} stored headline(s): " + TOO_LONG,
    # The panel.
    "other exchange": (
        "Left out as another exchange's, since they trade when this one is closed: {tickers}. "
        "Give each exchange a pipeline of its own, and set calendar to it, " + CALENDARS
    ),
    "not daily": "Bars that are a week or more apart were left out: {tickers}. Export a bar a day.",
    "shifted dates": "Dates that were a day off the exchange's sessions were moved onto them: {tickers}.",
    "nothing to exclude": "exclude names tickers that have no bars: {tickers}.",
    "wrong calendar": (
        "The prices show trading on {count} of the calendar's holidays, so target dates may be wrong: "
        "set calendar to these tickers' exchange, " + CALENDARS
    ),
    # The user's own features.
    "few tickers": (
        "This is a fit on your {count} ticker(s) alone, and ranks are among them. To fit on the whole universe and see "
        "them first, name them in watchlist in place of tickers."
    ),
    "empty feature": "The feature {name} has no value on any bar.",
    "suspected look-ahead": (
        "Suspected look-ahead: {name} has a rank correlation of {ic:.2f} with the return of the next {horizon} "
        "session(s), which nothing known in advance has. Check that each value is dated by when it was known."
    ),
    "scores unused": "{count:,} scores are for a ticker or a session with no bar, and were left out.",
    # The verdict.
    "live basis": "Based on the live record: {sessions:,} sessions from {start} to {end}.",
    "backtest basis": "Based on a backtest: {sessions:,} sessions from {start} to {end}.",
    "other tries": _other_tries,
    "live record short": "The live record takes over at {needed} sessions of this method and data, and has {sessions}.",
    "untested": (
        "These forecasts are not yet tested. A verdict needs {needed} scored sessions with these settings, code and "
        "data: the live record has {live}, and the longest unbroken backtest has {backtest}."
    ),
    "command": "Run: {command}",
    "finding": _finding,
    "finding suspect": "No skill is claimed: suspected look-ahead.",
    "ranks": _ranks,
    "calls": _calls,
    "no account": "Not measured, since the account needs forecasts of {tickers} tradable tickers or more.",
    "account short": "Not measured yet: that takes {needed} sessions of the account, and it has {sessions}.",
    "account finding": _account_finding,
    "account return": (
        "The account made {net:+z.1%} a year, and the mean {benchmark:+z.1%}: an excess of {excess:+z.1%}, with a "
        "standard error of {excess_error:.1%} (t = {excess_t:z.1f})."
    ),
    "account exposure": (
        "That lead may come from cash or calm stocks in a falling market, or the reverse: for its exposure to the "
        "market, it made {alpha:+z.1%} a year (t = {alpha_t:z.1f})."
    ),
    "account years": _account_years,
    "account risk": (
        "Its worst loss from a peak was {drawdown:.1%}. It traded {turnover:.1%} of its worth a day, which cost "
        "{costs:.1%} a year. At twice the costs, the excess would be {excess_at_double_costs:+z.1%}."
    ),
    "account terms": _account_terms,
    "holdings stopped": (
        "Holdings that stopped trading count at their last close, though they may be worth less. They add up to "
        "{stopped:.1%} of the account."
    ),
    "doubtful moves": _doubtful_moves,
    "intervals": _intervals,
    "no intervals": "None were forecast.",
    # Its warnings.
    "unscored forecasts": (
        "{share:.0%} of the forecasts can't be scored: the ticker was halted, delisted or is gone from the prices."
    ),
    "listed later": "Survivorship: sessions before {since} use the list of tickers of that day. " + FLATTERED,
    "members without prices": "Survivorship: {unpriced:,} of the span's {members:,} members have no prices. "
    + FLATTERED,
    "only survivors": (
        "Survivorship: since {start}, {departures:,} of {tickers:,} tickers stopped trading or left the universe, "
        "fewer than in a whole market. " + FLATTERED
    ),
    "text model undated": (
        "The release date of the text model {model} is not known. If it is newer than the span's start, {start}, "
        + HINDSIGHT
    ),
    "text model newer": "The text model {model} ({year}) may be newer than the span's start, {start}: " + HINDSIGHT,
    "short backtest": "The backtest has only {sessions} sessions: under a year may show just one kind of market.",
    "old backtest": "The backtest ends on {end}, over a year ago: run it up to the present.",
    "below backtest": DRIFT + "{before:.3f} in the backtest.",
    # The reasons for an order.
    "fills a slot": _expecting("Invests cash"),
    "tops up": _expecting("Tops up with idle cash"),
    "replaces": _expecting("Replaces {other}"),
    "replaced": _expecting("Makes way for {other}"),
    "stock too large": "Too large a part of the account",
    "cluster too large": "Its cluster is too large a part of the account",
    "too many holdings": "The weakest, with more stocks held than there are slots",
    "long without a forecast": "No forecast for {nights} nights",
    # The orders.
    "stale orders": (
        "No orders: the forecasts are from the close of {as_of}, and a later session has closed. "
        "Run: afterbell run {name}"
    ),
    "open has passed": "These orders were for the open of {day}, which has passed. Prices may have moved.",
    "holdings kept": "Kept as they are, with no forecast: {tickers}.",
    "too few tradable": (
        "No orders: the rule needs {needed} tradable tickers, and {tradable} are. Add tickers, or lower "
        "account.min_traded_value."
    ),
    "cash idle": (
        "{share:.0%} of the account stays in cash: its slots are too small for a lot, or too large for a day's "
        "volume. See account.holdings."
    ),
    "nothing to trade": "Nothing to trade: no swap is expected to gain enough to pay for itself.",
    "cash after": "At the last closes, these orders cost {cost:,.0f} and leave {cash:,.0f} in cash.",
    # The live record.
    "skill drift": DRIFT + "{before:.3f} before them.",
    "coverage drift": _coverage_drift,
    "method changed": (
        "The settings or the code have changed: {others} of the last {nights} live forecasts were made with others."
    ),
    "outcomes kept": "The prices no longer have some scored bars of {tickers}: the live record keeps them.",
    "prices replaced": "The prices of {tickers} are not those that were scored: the live record keeps the scored ones.",
    "outcomes corrected": (
        "Corrected prices changed {count:,} of the live record's scored bars, of {tickers}: afterbell show lists them."
    ),
}


class _Figures(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, list):
            return name_some(value)
        return "n/a" if value is None else format(value, format_spec)


def in_words(note: Note) -> str:
    figures, template = Note.from_row(note.row()).figures, TEMPLATES[note.kind]
    return _Figures().vformat(template if isinstance(template, str) else template(**figures), (), figures)


def quality_in_words(quality: pa.Table) -> pa.Table:
    """The quality table as users get it, with the extent of each run of bars or days in its detail."""
    rows = quality.select(["ticker", "detail", "length"]).to_pydict().values()
    last_dates = quality["last_date"].cast(pa.date32()).cast(pa.string()).to_pylist()
    details = [
        f"{detail} ({length:,} {'bars' if ticker else 'days'}, to {last_date})" if length and length > 1 else detail
        for ticker, detail, length, last_date in zip(*rows, last_dates, strict=True)
    ]
    worded = quality.set_column(quality.column_names.index("detail"), "detail", pa.array(details, pa.string()))
    return worded.drop_columns(["last_date", "length"])


def skip_reasons(skipped: pd.DataFrame) -> dict[str, str]:
    """Why each ticker has no forecast. A record of format 1 has no `last_bar_on`, and the day in its reason."""
    return {
        ticker: reason if pd.isna(last_bar_on) else f"{reason}; last bar on {last_bar_on:%Y-%m-%d}"
        for ticker, reason, last_bar_on in skipped.reindex(columns=SKIPPED.names).itertuples(index=False)
    }


GROUP_WORDS = {
    "return": "its latest returns",
    "bar": "the shape of its latest bars",
    "volume": "its latest volume",
    "ranks": "its latest moves against the others'",
    "volatility": "its volatility",
    "momentum": "its trend over weeks and months",
    "habits": "how it usually follows such days",
    "market": "the market's move",
    "seasons": "the calendar and its yearly events",
    "size": "its price and liquidity",
    "peers": "the moves of similar stocks",
    "cluster": "its cluster's moves",
    "text": "its news",
    "market_text": "the market's news",
}


def reasons_in_words(reasons: pd.DataFrame) -> dict[str, str]:
    """For each ticker of REASONS, what moved its score."""
    phrases: dict[str, list[str]] = {}
    for ticker, group, push in reasons[["ticker", "group", "push"]].itertuples(index=False):
        phrase = f"{'raised' if push > 0 else 'lowered'} by {GROUP_WORDS.get(group, f'your {group}')}"
        phrases.setdefault(ticker, []).append(phrase)
    return {ticker: f"Its score was {'; '.join(own)}." for ticker, own in phrases.items()}


def text_coverage(notes: list[Note]) -> str:
    """What goes with an ablation: text about a few tickers can't show in the scores of them all."""
    return "".join(in_words(note) for note in notes if note.kind == "text coverage")
