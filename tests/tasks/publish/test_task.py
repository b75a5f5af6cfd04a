from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from storage.schemas.forecasts import FORECASTS
from tasks.publish.task import publish
from tests.tasks.evaluate.markets import forecasts_of, random_returns


def test_a_rerun_is_cached_and_a_change_gets_a_new_receipt(cache, as_ref, tmp_path):
    def run(seed):
        forecasts = as_ref(forecasts_of(random_returns(1, 3, seed)), FORECASTS)
        return publish.execute(cache, forecasts, tmp_path / "us", "run", "abc", datetime.now(UTC))

    (first, is_new), rerun, (changed, _) = run(0), run(0), run(1)
    assert is_new
    assert rerun == (first, False)
    as_of, revision, path = changed["receipt"].read().iloc[0]
    assert (as_of, revision, Path(path).parent) == (pd.Timestamp("2023-01-02"), 2, tmp_path / "us" / "forecasts")
