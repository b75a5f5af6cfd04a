"""What the Prefect UI shows of a run. Text from outside goes only into tables, which are never read as markup."""

import re
from collections.abc import Iterator

import pandas as pd
import xxhash
from prefect.artifacts import create_markdown_artifact, create_table_artifact

from flows.charts import line_chart
from flows.fitting import Fit
from flows.run import Run
from storage.schemas.forecasts import ENSEMBLE
from storage.tables import Refs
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
            cut = f" The first {MAX_ROWS} of {len(content):,} rows." * (len(content) > MAX_ROWS)
            create_table_artifact(rows, key, description + cut)


def artifact_key(name: str, kind: str, is_trial: bool) -> str:
    """The UI keeps a history under each key, which may hold only a-z, digits and dashes."""
    slug = re.sub(r"[^a-z0-9-]", "-", name.lower())
    if slug != name:
        slug = f"{slug.strip('-')}-{xxhash.xxh32_hexdigest(name.encode())}".lstrip("-")
    return f"{slug}-{'trial-' * is_trial}{kind}"


def _artifacts(run: Run) -> Iterator[Artifact]:
    quality = run.quality()
    if len(quality) or run.as_of:
        yield "data-quality", "What was repaired or left out.", _quality(quality)
    if run.fit:
        yield from _charts(run.fit)
    if "forecasts" in run.results:
        yield "dropped-tickers", "Tickers left out of the fit, or with no forecast.", _dropped(quality, run.results)
        yield "top-forecasts", f"The best scores after the close of {run.as_of:%Y-%m-%d}.", _top(run)


def _quality(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(tally(rows, ["kind", "action"], TICKERS_NAMED), columns=["kind", "action", "count", "tickers"])


def _dropped(quality: pd.DataFrame, results: Refs) -> pd.DataFrame:
    outliers = quality[quality["kind"] == "outlier"].drop_duplicates("ticker", keep="last")
    skipped = results["skipped"].read().assign(action="no forecast").rename(columns={"reason": "detail"})
    return pd.concat([outliers, skipped])[["ticker", "action", "detail"]]


def _charts(fit: Fit) -> Iterator[Artifact]:
    fitted = f"The fit through {fit.cutoff:%Y-%m-%d}."
    if len(means := fit.tables["means"].read().dropna()):
        sizes = fit.tables["clusters"].read(["cluster"])["cluster"].value_counts()
        lines = means.pivot(index="date", columns="cluster", values="z")
        lines = lines.rename(columns=lambda number: f"cluster {number} ({sizes.get(number, 0):,} tickers)")
        yield "clusters", fitted, line_chart(lines, "Each cluster's mean z-score")
    if curves := [refs["curve"].read() for _, refs in fit.models if refs["curve"].rows]:
        losses = pd.concat(curves).pivot(index="step", columns="model")
        charts = [line_chart(losses[f"{span}_loss"], f"Loss on {span}, by step") for span in ("validation", "training")]
        yield "training-curves", fitted, "\n\n".join(charts)


def _top(run: Run) -> pd.DataFrame:
    wanted = [("model", "==", ENSEMBLE), ("as_of", "==", run.as_of), ("horizon", "==", min(run.config.horizons))]
    rows = run.results["forecasts"].read(filters=wanted)
    rows = rows.sort_values(["score", "ticker"], ascending=[False, True]).head(TOP_FORECASTS)
    formats = {"target_date": "%Y-%m-%d", "score": ".3f", "close": ",.2f", "prob_up": ".0%"}
    formats |= dict.fromkeys(("expected_return", "q10", "q90"), "+.2%")
    shown = {name: rows[name].map(f"{{:{spec}}}".format, na_action="ignore") for name, spec in formats.items()}
    return rows[["ticker"]].assign(**shown)
