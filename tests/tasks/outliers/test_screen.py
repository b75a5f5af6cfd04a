import numpy as np
import pandas as pd
import pyarrow as pa

from tasks.arrays.grid import Grid
from tasks.outliers.screen import has_crossed, zscores
from tests.tasks.panels import panel_of, random_returns, screen_of


def test_prices_are_standardised_on_the_first_part_alone(cache):
    returns = random_returns()
    prices = np.exp(returns.cumsum())
    expected = (prices - prices[:210].mean()) / prices[:210].std(ddof=0)
    found = screen_of(cache, returns)["zscores"].read().pivot(index="date", columns="ticker", values="z")
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_runaway_is_an_outlier_and_a_flat_or_late_ticker_is_not(cache):
    returns = random_returns()
    returns.iloc[250:, :3] = 0.08
    returns.iloc[:250, 1], returns.iloc[:200, 2] = 0.0, np.nan
    refs = screen_of(cache, returns)
    prices = np.exp(returns["T00"].cumsum())
    crossing = ((prices - prices[:210].mean()) / prices[:210].std(ddof=0)).gt(100).idxmax()
    assert refs["quality"].read()[["ticker", "date"]].to_numpy().tolist() == [["T00", crossing]]


def test_after_the_cutoff_a_ticker_is_marked_from_the_session_on_which_it_crosses(cache):
    returns = random_returns(sessions=320)
    returns.iloc[305, 0], returns.iloc[310, 0] = 3.0, -3.0
    screen = screen_of(cache, returns[:300])["screen"].read()
    grid = Grid.of(pa.Table.from_pandas(panel_of(returns[200:])))
    marked = pd.DataFrame(has_crossed(zscores(grid, screen), grid, screen), grid.dates, grid.tickers)
    assert list(marked.index[marked["T00"]]) == list(returns.index[305:])
    assert not marked.drop(columns="T00").any().any()
