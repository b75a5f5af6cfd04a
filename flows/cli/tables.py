"""Forecasts, scores and notes, as the terminal shows them. Every table fits 80 columns."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
from rich import box
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from storage.notes import Note
from storage.schemas.evaluation import LIQUIDITY_THIRDS, MIN_SESSIONS, WHOLE_SPAN
from storage.schemas.forecasts import ENSEMBLE, reading_order, with_ranks
from tasks.evaluate.wording import VerdictText
from tasks.messages import in_words
from tasks.sources.files.tickers import TickerIndex
from tasks.wording import printable_line, tally

TICKERS_NAMED = 4


def plain(value: object, style: str = "") -> Text:
    """Text from outside, shown as it is: never as markup, and never as a command to the terminal."""
    return Text(printable_line(value), style)


def new_table(title: str, labels: Iterable[str], figures: Iterable[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True, min_width=len(title))
    table.title, table.title_justify, table.title_style, table.caption_justify = title, "left", "bold", "left"
    for header in labels:
        table.add_column(header, overflow="fold")
    for header in figures:
        table.add_column(header, justify="right", no_wrap=True)
    return table


def print_notes(notes: list[Note], console: Console) -> None:
    for note in sorted(notes, key=lambda note: note.is_warning):
        text = plain(f"Warning: {in_words(note)}", "bold yellow") if note.is_warning else plain(in_words(note))
        console.print(text, soft_wrap=True)


def grouped_table(title: str, rows: pd.DataFrame, keys: list[str]) -> Table:
    table = new_table(title, map(str.capitalize, keys), ["Count"])
    table.add_column("Tickers")
    for *labels, count, tickers in tally(rows, keys, TICKERS_NAMED):
        table.add_row(*map(plain, labels), f"{count:,}", plain(tickers))
    return table


WIDTH = 80
COLUMN_GAP = 2
MISSING = "-"
SKILL_STYLES = {True: "bold green", False: "bold", None: ""}
METRIC_COLUMNS = {
    "Rank\nIC": ("rank_ic", ".3f"),
    "t": ("rank_ic_t", ".1f"),
    "From\nopen": ("rank_ic_open", ".3f"),
    "R²": ("r2_vs_zero", "z.4f"),
    "Right\nway": ("direction_accuracy", ".1%"),
    "Pinball\n÷ EWMA": ("pinball_vs_ewma", ".3f"),
    "80%\ncover": ("coverage_80", ".1%"),
    "L/S a\nyear": ("long_short_net", "+.0%"),
}
ACCOUNT_COLUMNS = {
    "Days": ("sessions", ","),
    "Return": ("total_return", "+z.1%"),
    "Mean's": ("benchmark_total_return", "+z.1%"),
    "Excess\na year": ("excess", "+z.1%"),
    "Its\nerror": ("excess_error", ".1%"),
    "At 2×\ncosts": ("excess_at_double_costs", "+z.1%"),
    "Worst\nloss": ("drawdown", ".1%"),
    "Traded\na day": ("turnover", ".1%"),
}


def forecast_table(frame: pd.DataFrame, names: Mapping[str, str], limit: int) -> Table | str:
    """The ensemble's last forecasts: the top and bottom `limit` by score at the shortest horizon, or all of a few."""
    rows = frame[frame["model"] == ENSEMBLE]
    if rows.empty:
        return "No forecasts."
    rows = rows[rows["as_of"] == rows["as_of"].max()]
    nearest = rows[rows["horizon"] == rows["horizon"].min()]
    ranked = nearest.sort_values(["score", "expected_return", "ticker"], ascending=[False, False, True])
    title = f"Forecasts after the close of {rows['as_of'].iloc[0]:%Y-%m-%d}"
    if len(rows) <= 2 * limit:
        ordered = ranked[["ticker"]].merge(rows.sort_values("horizon"))
        return _forecasts(title, [ordered], names, has_horizons=len(rows) > len(ranked))
    title += f", for {ranked['target_date'].iloc[0]:%Y-%m-%d}"
    if len(ranked) <= 2 * limit:
        return _forecasts(title, [ranked], names, has_horizons=False)
    table = _forecasts(title, [ranked.head(limit), ranked.tail(limit)], names, has_horizons=False)
    table.caption = f"The top and bottom {limit} of {len(ranked):,} tickers, by score. {table.caption or ''}".strip()
    return table


def print_forecasts(
    frame: pd.DataFrame, names: Mapping[str, str], watchlist: list[str], limit: int, console: Console
) -> None:
    """The watchlist, and then the best and the worst."""
    if watchlist:
        ranked, index = with_ranks(frame), TickerIndex(frame["ticker"].unique().tolist())
        watched = ranked[ranked["ticker"].isin([*map(index.find, watchlist)])]
        nearest = watched[watched["horizon"] == ranked["horizon"].min()].sort_values("rank")
        if len(nearest):
            title = f"Watchlist, ranked among {ranked['ticker'].nunique():,} tickers"
            console.print(_forecasts(title, [nearest], names, has_horizons=False))
        if absent := [ticker for ticker in watchlist if not index.find(ticker)]:
            console.print(plain(f"On the watchlist, with no forecast: {', '.join(absent)}."))
        console.print()
    console.print(forecast_table(frame, names, limit))


def metrics_table(metrics: pd.DataFrame) -> Table | str:
    """Each model over the whole span, a horizon at a time."""
    whole = metrics[metrics["period"] == WHOLE_SPAN]
    if whole.empty:
        return "No outcomes are in yet."
    # An earlier release's record has a year's return for any span.
    whole = whole.assign(long_short_net=whole["long_short_net"].where(whole["sessions"] >= MIN_SESSIONS))
    span = f"{whole['start'].min():%Y-%m-%d} to {whole['end'].max():%Y-%m-%d}"
    shown = {header: spec for header, spec in METRIC_COLUMNS.items() if whole[spec[0]].notna().any()}
    table = new_table(f"Scores of {whole['sessions'].max():,} sessions, {span}", ["Model"], ["Days", *shown])
    for horizon, models in whole.groupby("horizon"):
        for row in sorted(models.to_dict("records"), key=lambda row: reading_order(row["model"])):
            figures = (number(row[name], spec) for name, spec in shown.values())
            table.add_row(plain(row["model"]), str(horizon), *figures, style="bold" if row["model"] == ENSEMBLE else "")
        table.add_section()
    if "L/S a\nyear" in shown:
        table.caption = "L/S, the top decile less the bottom, is only a diagnostic of the ranking."
    return table


def liquidity_table(metrics: pd.DataFrame) -> Table | None:
    """The ensemble's rank IC by thirds of liquidity, if there are tickers enough."""
    whole = metrics[(metrics["period"] == WHOLE_SPAN) & (metrics["model"] == ENSEMBLE)]
    thirds = whole.set_index("horizon").reindex(columns=list(LIQUIDITY_THIRDS)).dropna(how="all")
    table = new_table("Rank IC by thirds of traded value", [], ["Days", "Thinnest", "Middle", "Most traded"])
    for horizon, figures in thirds.iterrows():
        table.add_row(str(horizon), *(number(figure, ".3f") for figure in figures))
    return table if len(thirds) else None


def account_table(title: str, metrics: pd.DataFrame) -> Table | None:
    """An account over its whole span, and by year if it has several."""
    table = new_table(f"{title}, after costs, against the tradable tickers' mean", ["Period"], ACCOUNT_COLUMNS)
    for row in metrics.head(len(metrics) if len(metrics) > 2 else 1).to_dict("records"):
        figures = (number(row[name], spec) for name, spec in ACCOUNT_COLUMNS.values())
        table.add_row(row["period"], *figures, style="bold" if row["period"] == WHOLE_SPAN else "")
    return table if len(metrics) else None


def print_scores(account_title: str, account: pd.DataFrame, metrics: pd.DataFrame, console: Console) -> None:
    for table in (account_table(account_title, account), metrics_table(metrics), liquidity_table(metrics)):
        if table:
            console.print(table, "")


def orders_table(orders: pd.DataFrame, title: str) -> Table:
    table = new_table(title, ["Side", "Ticker", "Name"], ["Shares", "Value", "Cost"])
    table.add_column("Reason")
    for row in orders.to_dict("records"):
        labels = (plain("" if pd.isna(row[name]) else row[name]) for name in ("side", "ticker", "name"))
        cost = number(row["cost"], ",.0f" if orders["cost"].max() >= 100 else ".2f")
        table.add_row(*labels, f"{row['shares']:,}", f"{row['value']:,.0f}", cost, plain(row["reason"]))
    return table


def verdict_panel(verdict: pa.Table, topics: list[str] | None = None) -> Panel:
    """The verdict in a box. With `topics`, only those claims are shown."""
    text = VerdictText.of(verdict)
    grounds = [*text.grounds, *([in_words(text.command)] if text.command else [])]
    sections = [(grounds[0], "", grounds[1:])]
    claims = (claim for claim in text.claims if not topics or claim.topic in topics)
    sections += [(claim.opening, SKILL_STYLES[claim.has_skill], claim.sentences[1:]) for claim in claims]
    lines: list[RenderableType] = [plain(text.summary, "bold"), ""] if text.summary else []
    for opening, style, details in sections:
        lines += [plain(opening, style), *(Padding.indent(plain(detail), 2) for detail in details)]
    lines += [plain(f"Warning: {warning}", "yellow") for warning in text.warnings]
    return Panel(Group(*lines), title="Verdict", title_align="left")


def corrections_table(corrections: pd.DataFrame) -> Table:
    """The scored bars that later prices changed."""
    table = new_table("Corrected outcomes", ["Ticker", "Session", "Found on"], ["Return", "Was", "From open", "Was"])
    for row in corrections.to_dict("records"):
        figures = (row[name] for name in ("new_return", "old_return", "new_open_to_close", "old_open_to_close"))
        days = (f"{row[name]:%Y-%m-%d}" for name in ("date", "found_on"))
        table.add_row(plain(row["ticker"]), *days, *(number(figure, "+z.2%") for figure in figures))
    return table


def ablation_table(ablation: pd.DataFrame, caption: str = "") -> Table:
    table = new_table("What each adds", ["Part", "Metric"], ["Days", "With", "Without", "t", "Finding"])
    table.caption = caption
    for _, rows in ablation.groupby("group"):
        for row in rows.to_dict("records"):
            figures = [number(row[name], ".4g") for name in ("with_group", "without_group")]
            finding = row["finding"].replace("no detectable effect", "not detectable")
            table.add_row(
                plain(row["group"]), row["metric"], str(row["horizon"]), *figures, number(row["t"], "+.1f"), finding
            )
        table.add_section()
    return table


def outcome_table(recent: pd.DataFrame) -> Table:
    """Earlier forecasts beside what happened."""
    table = new_table(
        "Earlier forecasts", ["Ticker", "After"], ["Days", "Expected", "80% range", "Realised", "In range"]
    )
    for row in recent.to_dict("records"):
        table.add_row(
            plain(row["ticker"]),
            f"{row['as_of']:%Y-%m-%d}",
            str(row["horizon"]),
            number(row["expected_return"], "+z.2%"),
            _range(row),
            number(row["realised_return"], "+z.2%"),
            "yes" if row["q10"] <= row["realised_return"] <= row["q90"] else "no",
        )
    return table


def _forecasts(title: str, parts: list[pd.DataFrame], names: Mapping[str, str], has_horizons: bool) -> Table:
    sections = [[_forecast_cells(row, names) for row in part.to_dict("records")] for part in parts]
    cells = [row for section in sections for row in section]
    shown = [header for header in cells[0] if any(str(row[header]) not in ("", MISSING) for row in cells)]
    if not has_horizons:
        shown.remove("Days")
    if any(part["is_outlier"].any() for part in parts):
        title += " (* outlier)"
    labels = [header for header in shown if header in ("Ticker", "Name")]
    table = new_table(title, labels, shown[len(labels) :])
    if all(part["expected_return"].eq(0).all() for part in parts):
        table.caption = "The returns are zero since, on validation, the models' own did not clearly beat no change."
    # The name gets what room the figures leave.
    widths = [
        max(cell_len(str(row[header])) for row in [*cells, {header: header}]) for header in shown if header != "Name"
    ]
    for section in sections:
        for row in section:
            row["Name"].truncate(max(WIDTH - sum(widths) - COLUMN_GAP * len(widths), 4), overflow="ellipsis")
            table.add_row(*(row[header] for header in shown))
        table.add_section()
    return table


def _forecast_cells(row: Mapping[Any, Any], names: Mapping[str, str]) -> dict[str, Any]:
    name = names.get(row["ticker"])
    return {
        "Ticker": plain(row["ticker"] + ("*" if row["is_outlier"] is True else "")),
        "Name": plain("" if pd.isna(name) or name == row["ticker"] else name),
        "Days": str(row["horizon"]),
        "Rank": number(row.get("rank", math.nan), ",.0f"),
        "Close": _price(row["close"], row["close"]),
        "Forecast": _price(row["predicted_close"], row["close"]),
        "Return": number(row["expected_return"], "+z.2%"),
        "80% range": _range(row),
        "Up": number(row["prob_up"], ".0%"),
        # With too few tickers to rank, the score only repeats the return. A rank says it better.
        "Score": MISSING if "rank" in row or row["score"] == row["expected_return"] else number(row["score"], "+.2f"),
    }


def _range(row: Mapping[Any, Any]) -> str:
    return f"{number(row['q10'], '+z.1%')} {number(row['q90'], '+z.1%')}"


def _price(value: float, close: float) -> str:
    return number(value, ",.0f" if close >= 1000 else ".2f" if close >= 1 else ".4f")


def number(value: float, spec: str) -> str:
    return MISSING if pd.isna(value) else format(value, spec)
