"""What the Prefect UI shows of a run. Text from outside goes only into tables, which are never read as markup."""

import base64
import html
import math
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xxhash
from prefect.artifacts import create_markdown_artifact, create_table_artifact

from flows.engine.results import Fit, Inputs
from flows.engine.run import Run
from storage.schemas.forecasts import ENSEMBLE
from storage.tables import Ref
from tasks.cluster.description import describe_members, latest_clusters, lines_to_draw
from tasks.messages import skip_reasons
from tasks.wording import tally

TOP_FORECASTS = 20
MAX_ROWS = 200
TICKERS_NAMED = 8

# A kind, a description, and a table or a chart.
Artifact = tuple[str, str, pd.DataFrame | str]


def create_artifacts(run: Run) -> None:
    for kind, description, content in _artifacts(run):
        key = artifact_key(run.pipeline.name, kind, run.is_trial)
        if isinstance(content, str):
            create_markdown_artifact(content, key, description)
        elif content.empty:
            create_markdown_artifact("None.", key, description)
        else:
            rows = content.head(MAX_ROWS).astype(object).fillna("").astype(str).to_dict("records")
            cut = f" The first {MAX_ROWS} of {len(content):,} rows." if len(content) > MAX_ROWS else ""
            create_table_artifact(rows, key, description + cut)


def artifact_key(name: str, kind: str, is_trial: bool) -> str:
    """The key under which the UI keeps an artifact's history. It may hold only a-z, digits and dashes."""
    slug = re.sub(r"[^a-z0-9-]", "-", name.lower())
    if slug != name:
        slug = f"{slug.strip('-')}-{xxhash.xxh32_hexdigest(name.encode())}".lstrip("-")
    return f"{slug}-trial-{kind}" if is_trial else f"{slug}-{kind}"


def _artifacts(run: Run) -> Iterator[Artifact]:
    quality = run.quality()
    as_of, made = run.results.as_of, run.results.forecasts
    if len(quality) or as_of:
        yield "data-quality", "What was repaired or left out.", _quality(quality)
    if made:
        yield from _of_fit(made.fit, run.results.inputs)
        yield "dropped-tickers", "Tickers left out of the fit, or with no forecast.", _dropped(quality, made.skipped)
        yield "top-forecasts", f"The best scores after the close of {as_of:%Y-%m-%d}.", _top(run, made.rows)


def _quality(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(tally(rows, ["kind", "action"], TICKERS_NAMED), columns=["kind", "action", "count", "tickers"])


def _dropped(quality: pd.DataFrame, skipped: Ref) -> pd.DataFrame:
    outliers = quality[quality["kind"] == "outlier"].drop_duplicates("ticker", keep="last")
    rows = pd.DataFrame(skip_reasons(skipped.read()).items(), columns=["ticker", "detail"]).assign(action="no forecast")
    return pd.concat([outliers, rows])[["ticker", "action", "detail"]]


def _of_fit(fit: Fit, inputs: Inputs | None) -> Iterator[Artifact]:
    fitted = f"The fit through {fit.cutoff:%Y-%m-%d}."
    if inputs and fit.clusters["clusters"].rows:
        yield from _clusters(fit, inputs, fitted)
    if curves := [curve.read() for curve in fit.curves if curve.rows]:
        losses = pd.concat(curves).pivot(index="step", columns="model")
        charts = [line_chart(losses[f"{span}_loss"], f"Loss on {span}, by step") for span in ("validation", "training")]
        yield "training-curves", fitted, "\n\n".join(charts)


def _clusters(fit: Fit, inputs: Inputs, fitted: str) -> Iterator[Artifact]:
    latest, lines = latest_clusters(fit.clusters["clusters"].read()), lines_to_draw(fit.clusters["means"])
    described = describe_members(latest, inputs.panel, inputs.members, fit.cutoff)
    title = "Mean z-score" if latest["on"].iloc[0] == "prices" else "Log return above the market's, added up"
    if len(lines.columns) < len(described):
        title += f": the {len(lines.columns)} clusters that end furthest from zero"
    lines = lines.rename(columns=lambda number: f"cluster {number} ({described['size'].get(number, 0):,} tickers)")
    yield "clusters", fitted, line_chart(lines, title)
    yield "cluster-members", fitted, described.round(2).reset_index(names="cluster")


def _top(run: Run, forecasts: Ref) -> pd.DataFrame:
    wanted = [
        ("model", "==", ENSEMBLE),
        ("as_of", "==", run.results.as_of),
        ("horizon", "==", min(run.config.horizons)),
    ]
    rows = forecasts.read(filters=wanted)
    rows = rows.sort_values(["score", "ticker"], ascending=[False, True]).head(TOP_FORECASTS)
    formats = {"target_date": "%Y-%m-%d", "score": ".3f", "close": ",.2f", "prob_up": ".0%"}
    formats |= dict.fromkeys(("expected_return", "q10", "q90"), "+.2%")
    shown = {name: rows[name].map(f"{{:{spec}}}".format, na_action="ignore") for name, spec in formats.items()}
    return rows[["ticker"]].assign(**shown)


WIDTH, HEIGHT = 780, 300
LEFT, RIGHT, TOP, BOTTOM = 60, 610, 16, 270
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
MAX_POINTS = 200


def line_chart(lines: pd.DataFrame, title: str) -> str:
    """Markdown for a line per column, over an index of dates or steps."""
    lines = lines.where(np.isfinite(lines))
    low, high = lines.min().min(), lines.max().max()
    first, last = lines.index[[0, -1]].astype("int64")
    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    for level, y in zip(np.linspace(low, high, 5), np.linspace(BOTTOM, TOP, 5), strict=True):
        parts += [f'<path d="M{LEFT} {y}H{RIGHT}" stroke="#ddd"/>', _text(LEFT - 6, y + 4, f"{level:.4g}", "end")]
    ends = lines.index[[0, -1]].astype(str)
    parts += [_text(LEFT, BOTTOM + 20, ends[0], "start"), _text(RIGHT, BOTTOM + 20, ends[1], "end")]
    for number, name in enumerate(lines):
        line, colour = lines[name].dropna(), COLOURS[number % len(COLOURS)]
        line = line.iloc[:: -max(math.ceil(len(line) / MAX_POINTS), 1)]
        xs = np.interp(line.index.astype("int64"), [first, last], [LEFT, RIGHT])
        points = " ".join(
            f"{x:.0f},{y:.1f}" for x, y in zip(xs, np.interp(line, [low, high], [BOTTOM, TOP]), strict=True)
        )
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(_text(RIGHT + 12, TOP + 8 + 18 * number, str(name), "start", colour))
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'font-family="sans-serif" font-size="12">{"".join(parts)}</svg>'
    )
    return f"**{title}**\n\n![{title}](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})"


def _text(x: float, y: float, text: str, anchor: str, colour: str = "#333") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{html.escape(text)}</text>'
