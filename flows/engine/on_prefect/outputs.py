"""A run's forecasts, orders and reports, for the Prefect UI and the morning message."""

import os
import shutil
from pathlib import Path

import pandas as pd

from flows.engine.housekeeping import REPORTS
from flows.engine.run import Run
from storage.atomic import replacing
from storage.members import names_on
from storage.schemas.account import DECISIONS
from storage.schemas.forecasts import ENSEMBLE, with_ranks
from tasks.account.orders import orders_table
from tasks.sources.files.tickers import TickerIndex


def last_forecasts(run: Run) -> pd.DataFrame:
    """The ensemble's last rows at the shortest horizon, best first, with `name`, `rank` and `is_watched`."""
    assert run.results.forecasts
    wanted = [
        ("model", "==", ENSEMBLE),
        ("as_of", "==", run.results.as_of),
        ("horizon", "==", min(run.config.horizons)),
    ]
    rows = with_ranks(run.results.forecasts.rows.read(filters=wanted)).sort_values(["rank", "ticker"])
    watched = [*map(TickerIndex(rows["ticker"].tolist()).find, run.config.watchlist)]
    return rows.assign(name=rows["ticker"].map(_names(run)).fillna(""), is_watched=rows["ticker"].isin(watched))


def next_orders(run: Run) -> pd.DataFrame:
    """The last orders of a backtest's account, or of a night's paper account."""
    account = run.results.backtest_account if run.kind == "backtest" else run.results.paper_account
    decisions = account.decisions.arrow() if account else DECISIONS.empty_table()
    orders: pd.DataFrame = orders_table(decisions, _names(run)).to_pandas()
    return orders


def keep_report(run: Run, report: Path) -> Path:
    """A copy under the run's id, since the next night replaces the pipeline's own."""
    with replacing(kept := run.pipeline.folder / REPORTS / str(run.id) / report.name) as partial:
        shutil.copyfile(report, partial)
    return kept


def is_on_own_server(run: Run) -> bool:
    """Whether the server is this home's, which serves its reports. Anyone else's doesn't."""
    return (run.pipeline.folder.parent / ".prefect") == Path(os.environ.get("PREFECT_HOME", ""))


def _names(run: Run) -> dict[str, str]:
    assert run.results.inputs and run.results.as_of
    return names_on(run.results.inputs.members.read(), run.results.as_of)
