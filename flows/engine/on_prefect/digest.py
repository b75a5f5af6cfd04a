"""The morning message: what a published night has to say, in a few lines of plain text."""

import re

from flows.engine.on_prefect.outputs import last_forecasts, next_orders
from flows.engine.run import Run
from tasks.evaluate.wording import VerdictText
from tasks.messages import in_words
from tasks.wording import printable_line

MAX_LINES = 15
# What chat services take for a mention or a link: <!channel>, @everyone, [text](address).
MARKUP = re.compile(r"[<@\]]")
ZERO_WIDTH_SPACE = "\u200b"


def digest(run: Run) -> str:
    assert run.results.verdict
    verdict, forecasts = VerdictText.of(run.results.verdict.arrow()), last_forecasts(run)
    watched = [
        f"{_named(row.ticker, row.name)}: rank {row.rank:,.0f} of {len(forecasts):,}, "
        f"expected {row.expected_return:+z.2%}, 80% range {row.q10:+z.1%} to {row.q90:+z.1%}"
        for row in forecasts[forecasts["is_watched"]].itertuples()
    ]
    orders = [
        f"{row.side} {row.shares:,} {_named(row.ticker, row.name)}" for row in next_orders(run).fillna("").itertuples()
    ]
    warnings = dict.fromkeys([*(in_words(note) for note in run.notes() if note.is_warning), *verdict.warnings])
    lines = [f"forecasts after the close of {run.results.as_of:%Y-%m-%d}", run.config.description, verdict.summary]
    lines += _section("Watchlist", watched)
    lines += _section("The paper account's orders for the next open", orders) or ["The paper account has no orders."]
    lines += _section("Warnings", list(warnings))
    return "\n".join(MARKUP.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", printable_line(line)) for line in lines if line)


def _named(ticker: object, name: object) -> str:
    return f"{ticker} {name}".strip()


def _section(title: str, items: list[str]) -> list[str]:
    rest = [f"and {len(items) - MAX_LINES:,} more, in the report"] if len(items) > MAX_LINES else []
    return [f"{title}:", *(f"- {item}" for item in [*items[:MAX_LINES], *rest])] if items else []
