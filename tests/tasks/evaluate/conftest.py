import pandas as pd
import pytest

from storage.schemas.forecasts import FORECASTS
from storage.schemas.market import PANEL
from tasks.evaluate.settings import EvaluateSettings
from tasks.evaluate.task import evaluate


@pytest.fixture
def evaluated(cache, as_ref):
    """The evaluate stage's outputs, for a panel and a frame of forecasts for each model or horizon."""

    def run(panel, *forecasts, **settings):
        periods = [as_ref(pd.concat(forecasts), FORECASTS)]
        return evaluate.execute(cache, periods, as_ref(panel, PANEL), EvaluateSettings(**settings))[0]

    return run
