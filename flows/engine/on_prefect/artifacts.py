"""What the Prefect UI shows of a run. Text from outside is escaped, or in a table, which is never read as markup."""

import re
from collections.abc import Iterator

import pandas as pd
import xxhash
from prefect.artifacts import create_link_artifact, create_markdown_artifact, create_table_artifact

from flows.config.layers import flatten
from flows.engine.housekeeping import REPORTS
from flows.engine.on_prefect.chart import line_chart
from flows.engine.on_prefect.outputs import is_on_own_server, keep_report, last_forecasts, next_orders
from flows.engine.results import Fit, Inputs
from flows.engine.run import Run
from storage.schemas.evaluation import WHOLE_SPAN
from storage.schemas.forecasts import reading_order
from storage.tables import Ref
from tasks.cluster.description import describe_members, latest_clusters, lines_to_draw
from tasks.evaluate.wording import VerdictText
from tasks.messages import skip_reasons
from tasks.settings import write_list
from tasks.wording import name_some

TOP_FORECASTS = 20
MAX_ROWS = 200
TICKERS_NAMED = 8
FORECAST_FIGURES = {
    "rank": ",.0f",
    "score": "+.2f",
    "expected_return": "+.2%",
    "q10": "+.2%",
    "q90": "+.2%",
    "prob_up": ".0%",
}
SCORE_FIGURES = {
    "rank_ic": ".3f",
    "rank_ic_t": ".1f",
    "rank_ic_open": ".3f",
    "r2_vs_zero": ".4f",
    "pinball_vs_ewma": ".3f",
    "coverage_80": ".1%",
}
ACCOUNT_FIGURES = {
    **dict.fromkeys(("total_return", "benchmark_total_return", "excess"), "+.1%"),
    **dict.fromkeys(("excess_error", "costs", "drawdown", "turnover"), ".1%"),
}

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
    if report := run.results.files.report:
        kept, key = keep_report(run, report), artifact_key(run.pipeline.name, "report", run.is_trial)
        # Without a host, the link works through a tunnel too.
        link = f"/{REPORTS}/{run.id}" if is_on_own_server(run) else kept.as_uri()
        create_link_artifact(link, "Open this run's report", key, "A link to the whole report.")


def artifact_key(name: str, kind: str, is_trial: bool) -> str:
    """The key under which the UI keeps an artifact's history. It may hold only a-z, digits and dashes."""
    slug = re.sub(r"[^a-z0-9-]", "-", name.lower())
    if slug != name:
        slug = f"{slug.strip('-')}-{xxhash.xxh32_hexdigest(name.encode())}".lstrip("-")
    return f"{slug}-trial-{kind}" if is_trial else f"{slug}-{kind}"


def _artifacts(run: Run) -> Iterator[Artifact]:
    results, quality = run.results, run.quality()
    yield "settings", "The settings that this run really used.", _settings(run)
    if len(quality) or results.as_of:
        yield "data-quality", "What was repaired or left out. A case is one bar, or one run of bars.", _quality(quality)
    if made := results.forecasts:
        yield from _of_fit(made.fit, results.inputs)
        yield "dropped-tickers", "Tickers left out of the fit, or with no forecast.", _dropped(quality, made.skipped)
        best = f"Any watchlist, and the best scores after the close of {results.as_of:%Y-%m-%d}."
        yield "top-forecasts", best, _top(run)
    if results.verdict:
        verdict = VerdictText.of(results.verdict.arrow())
        yield from _evidence(
            run, is_live=verdict.basis == "live" or not (results.backtest and results.backtest.metrics.rows)
        )
        orders = _formatted(next_orders(run), {"shares": ",", **dict.fromkeys(("price", "value", "cost"), _money(run))})
        yield (
            "orders",
            "The simulated account's, for the next open. For your own holdings, run afterbell orders.",
            orders,
        )
        paragraphs = [f"**{_escaped(verdict.summary)}**", *map(_escaped, verdict.paragraphs())]
        yield "verdict", "What the evidence supports.", "\n\n".join(paragraphs)


def _evidence(run: Run, is_live: bool) -> Iterator[Artifact]:
    results, source = run.results, "live record" if is_live else "backtest"
    scores, account = (results.live, results.paper_account) if is_live else (results.backtest, results.backtest_account)
    if scores and account:
        whole = scores.metrics.read(filters=[("period", "==", WHOLE_SPAN)])
        whole = whole.sort_values("model", key=lambda models: models.map(reading_order)).sort_values(
            "horizon", kind="stable"
        )
        shown = _formatted(whole[["model", "horizon", "sessions", *SCORE_FIGURES]], SCORE_FIGURES)
        yield "scores", f"Each model's scores in the {source}.", shown
        shown = _formatted(account.metrics.read(["period", "sessions", *ACCOUNT_FIGURES]), ACCOUNT_FIGURES)
        yield "account", f"The {source}'s long-only account, after costs, against the tradable tickers' mean.", shown


def _settings(run: Run) -> pd.DataFrame:
    given = flatten(run.pipeline.overrides)
    rows = [
        (key, write_list(value) if isinstance(value, list) else value, "this run" if key in given else "")
        for key, value in flatten(run.config.model_dump(mode="json")).items()
    ]
    table = pd.DataFrame(rows, columns=["setting", "value", "set by"])
    return table.sort_values("set by", ascending=False, kind="stable")


def _quality(rows: pd.DataFrame) -> pd.DataFrame:
    groups = [
        (kind, action, len(tickers), tickers.nunique(), name_some(tickers.dropna().unique().tolist(), TICKERS_NAMED))
        for (kind, action), tickers in rows.groupby(["kind", "action"])["ticker"]
    ]
    return pd.DataFrame(
        groups, columns=["kind", "what was done to the bars", "cases", "in how many tickers", "tickers"]
    )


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


def _top(run: Run) -> pd.DataFrame:
    rows = last_forecasts(run)
    shown = pd.concat([rows[rows["is_watched"]], rows.head(TOP_FORECASTS)]).drop_duplicates("ticker")
    formats = {"target_date": "%Y-%m-%d", "close": _money(run), **FORECAST_FIGURES}
    return _formatted(shown[["ticker", "name", *formats]], formats)


def _money(run: Run) -> str:
    """Won and yen have no decimals."""
    return ",.0f" if run.config.market in ("kr", "jp") else ",.2f"


def _formatted(rows: pd.DataFrame, formats: dict[str, str]) -> pd.DataFrame:
    return rows.assign(
        **{name: rows[name].map(f"{{:{spec}}}".format, na_action="ignore") for name, spec in formats.items()}
    )


def _escaped(text: str) -> str:
    """The text with its marks as character references, which Markdown shows and never acts on."""
    return re.sub(r"[^\w ,.;%()=+-]|_|(?<=www)\.", lambda found: f"&#{ord(found[0])};", text)
