"""Gathers what a run made into its report."""

from pathlib import Path

from flows.fitting import Fit
from flows.inputs import Inputs
from flows.run import Run
from storage.tables import Refs


def write_report(run: Run, inputs: Inputs, text: Refs, fit: Fit, live: Refs, backtest: Refs, folder: Path) -> None:
    pass
