import pandas as pd
import pytest

from storage.schemas.forecasts import FORECASTS
from storage.schemas.market import PANEL
from tests.tasks.evaluate.markets import score_and_trade


@pytest.fixture
def evaluated(cache, as_ref):
    """A backtest's tables, for a panel and a frame of forecasts for each model or horizon."""

    def run(panel, *forecasts, **settings):
        periods = [as_ref(pd.concat(forecasts), FORECASTS)]
        return score_and_trade(cache, periods, as_ref(panel, PANEL), **settings)

    return run
