"""What a call from Python returns. Each table is read from the cache when it is first asked for."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from flows.config.layers import flatten
from flows.engine.results import Account
from flows.engine.run import Run
from flows.steps import explain
from flows.steps.export import forecast_frame
from storage.errors import DataError
from storage.schemas.account import POSITIONS, RETURNS, TRADES
from storage.schemas.evaluation import ABLATION, METRICS
from storage.schemas.forecasts import IMPORTANCE
from storage.tables import Ref
from tasks.evaluate.wording import VerdictText
from tasks.messages import in_words

ALPHALENS_QUANTILES = 5


class Result:
    """The outcome of a backtest, a night or an outside signal.

    A night's scores and account are the live record's, if its verdict rests on that or it has no backtest.
    """

    def __init__(self, run: Run) -> None:
        if not run.results.verdict:
            raise DataError(run.results.stopped)
        self._run, self._results = run, run.results
        self.verdict = VerdictText.of(run.results.verdict.arrow())
        self._is_live = bool(run.results.live) and self.verdict.basis != "backtest"
        # Every setting as it was used, by section.key.
        self.settings: dict[str, Any] = flatten(run.config.model_dump())
        self.notes = [in_words(note) for note in run.notes()]
        # The HTML file. An outside signal has none.
        self.report: Path | None = run.results.files.report

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        """The ensemble's rows, as an export has them, with the `realised_return` where the prices have it."""
        return forecast_frame(self._run, all_models=False)

    @cached_property
    def all_forecasts(self) -> pd.DataFrame:
        """The same, with the members' and the baselines' rows."""
        return forecast_frame(self._run, all_models=True)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The scores, by model, horizon and period."""
        scores = self._results.live if self._is_live else self._results.backtest
        return _read(scores.metrics if scores else None, METRICS)

    @cached_property
    def importance(self) -> pd.DataFrame:
        """The last full fit's features, by what the ensemble loses on validation without each."""
        made = self._results.forecasts
        return _read(explain.importance(self._run, made.fit) if made else None, IMPORTANCE)

    @cached_property
    def ablation(self) -> pd.DataFrame:
        return _read(self._results.ablation, ABLATION)

    @cached_property
    def returns(self) -> pd.DataFrame:
        """The account's daily returns by date: `net`, `gross` and `benchmark`."""
        return _read(self._account.returns if self._account else None, RETURNS).set_index("date")

    @cached_property
    def positions(self) -> pd.DataFrame:
        return _read(self._account.positions if self._account else None, POSITIONS)

    @cached_property
    def trades(self) -> pd.DataFrame:
        return _read(self._account.trades if self._account else None, TRADES)

    def factor_data(self) -> pd.DataFrame:
        """The score at the shortest horizon with each horizon's simple return, as alphalens' tear sheets take them."""
        rows = self.forecasts.set_index(["as_of", "ticker"]).rename_axis(["date", "asset"])
        returns = np.expm1(rows.pivot(columns="horizon", values="realised_return")).rename(columns="{}D".format)
        factor = rows.loc[rows["horizon"] == rows["horizon"].min(), "score"]
        table: pd.DataFrame = returns.rename_axis(columns=None).assign(factor=factor).dropna()
        shares = table.groupby(level="date")["factor"].rank(method="first", pct=True)
        return table.assign(factor_quantile=np.ceil(ALPHALENS_QUANTILES * shares).astype(int))

    @property
    def _account(self) -> Account | None:
        return self._results.paper_account if self._is_live else self._results.backtest_account

    def __repr__(self) -> str:
        run = self._run
        what = {"published": "Published forecasts", "trial": "Trial forecasts"}.get(run.kind, "Backtest")
        title = " ".join(filter(None, [run.pipeline.name, run.label and repr(run.label)]))
        lines = [f"{what} of {title}, to {self._results.as_of:%Y-%m-%d}", str(self.verdict)]
        lines += [
            f"Warning: {in_words(note)}"
            for note in run.notes()
            if note.is_warning and in_words(note) not in self.verdict.warnings
        ]
        return "\n".join([*lines, *([f"Report: {self.report}"] if self.report else [])])


def _read(table: Ref | None, schema: pa.Schema) -> pd.DataFrame:
    frame: pd.DataFrame = (table.arrow() if table else schema.empty_table()).to_pandas()
    return frame
