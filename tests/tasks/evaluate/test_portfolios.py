"""Ten tickers, so that the top and the bottom tenth are one each and the sums can be done by hand."""

import numpy as np
import pandas as pd
import pytest

from tests.tasks.evaluate.markets import forecasts_of, future, panel_of, random_returns


def flat(sessions=10):
    return random_returns(sessions, 10) * 0


def favouring(nights):
    """Always T09 first and T00 last."""
    return flat(nights) + np.arange(10) / 1000


def test_a_move_before_the_next_open_cannot_be_traded(evaluated):
    returns = random_returns(200, 10)
    oracle = forecasts_of(future(returns))
    overnight, intraday = (evaluated(panel_of(returns, share), oracle)["metrics"].read().iloc[0] for share in (1, 0))
    assert overnight["rank_ic"] == intraday["rank_ic"] == intraday["rank_ic_open"] == pytest.approx(1)
    assert overnight["rank_ic_open"] == 0
    assert overnight["long_short_t"] < 2 < 20 < intraday["long_short_t"]


def test_returns_costs_and_drawdown_of_a_known_path(evaluated):
    returns = flat()
    returns.iloc[2, 9], returns.iloc[3, 9], returns.iloc[3, 0] = np.log([1.1, 0.8, 1.05])
    outputs = evaluated(panel_of(returns), forecasts_of(favouring(4)), cost_bps=100)
    daily, found = outputs["daily"].read(), outputs["metrics"].read().iloc[0]
    # Both sides are opened, then brought back to size after each move.
    assert daily["long_short_gross"].tolist() == pytest.approx([0, 0.1, -0.25, 0], abs=1e-6)
    assert daily["long_short_net"].tolist() == pytest.approx([-0.02, 0.1, -0.251, -0.0025], abs=1e-6)
    assert daily["long_only_net"].tolist() == pytest.approx([-0.01, 0.1, -0.201, -0.002], abs=1e-6)
    assert daily["market_return"].tolist() == pytest.approx([0, 0.01, -0.015, 0], abs=1e-6)
    assert found["long_short_drawdown"] == pytest.approx(1 - 0.749 * 0.9975)
    assert found["long_short_turnover"] == pytest.approx(2.35 / 4)


def test_overlapping_holdings_are_built_in_slices_and_then_left_alone(evaluated):
    days = evaluated(panel_of(flat(20)), forecasts_of(favouring(8), horizon=5))["days"].read()
    assert days["long_only_turnover"].tolist() == pytest.approx([0.2] * 5 + [0] * 3)


def test_a_night_without_forecasts_sells_the_holdings(evaluated):
    nights = favouring(4)
    days = evaluated(panel_of(flat()), forecasts_of(nights.drop(nights.index[2])))["days"].read()
    assert days["long_only_turnover"].tolist() == [1, 0, 1, 1]


def test_a_holding_that_is_halted_takes_the_loss_at_the_reopening(evaluated):
    returns = flat()
    returns.iloc[2:5, 9], returns.iloc[5, 9] = np.nan, np.log(0.5)
    forecasts = forecasts_of(favouring(6).where(returns.notna()))
    daily = evaluated(panel_of(returns, overnight=1), forecasts, cost_bps=0)["daily"].read()
    assert daily["long_only_net"].sum() == pytest.approx(-0.5)


def test_a_stock_locked_at_its_price_limit_cannot_be_bought(evaluated):
    returns = flat()
    returns.iloc[1:3, 9] = np.log(1.3)
    panel = panel_of(returns, overnight=1)
    locked = panel.copy()
    locked.loc[panel["settled_return"] > 0, ["log_high", "log_low"]] = 0
    gains = [evaluated(bars, forecasts_of(favouring(3)))["days"].read()["long_only_gross"] for bars in (panel, locked)]
    assert [gain.sum() for gain in gains] == pytest.approx([0.3, 0])


def test_without_opens_the_trade_waits_for_the_next_close(evaluated):
    returns = flat()
    returns.iloc[1:3, 9] = np.log([1.5, 1.1])
    daily = evaluated(panel_of(returns).assign(log_open=np.nan), forecasts_of(favouring(1)))["daily"].read()
    assert daily["long_short_gross"].tolist() == pytest.approx([0.1])
    assert pd.isna(daily["rank_ic_open"]).all()


def test_tied_scores_pick_nothing(evaluated):
    found = evaluated(panel_of(random_returns(65, 10)), forecasts_of(flat(60)))["metrics"].read().iloc[0]
    assert found[["rank_ic", "long_short_gross", "long_short_turnover", "long_only_gross"]].tolist() == [0] * 4


def with_doubt(returns, moves, overnight=1):
    """`moves` maps (session, ticker) to a ratio of prices that cleaning could not believe."""
    for cell, ratio in moves.items():
        returns.iloc[cell] = np.log(ratio)
    panel = panel_of(returns, overnight)
    is_doubtful = panel["settled_return"] != 0
    return panel.assign(
        doubtful_return=panel["settled_return"].where(is_doubtful),
        settled_return=panel["settled_return"].mask(is_doubtful),
    )


@pytest.mark.parametrize("overnight", [0, 1])
@pytest.mark.parametrize(
    ("ticker", "ratio", "long_only", "long_short"),
    [(9, 0.2, -0.8, -0.8), (9, 3, 0, 0), (0, 1.5, 0, -0.5), (0, 0.2, 0, 0)],
)
def test_a_doubtful_loss_counts_and_a_doubtful_gain_does_not(
    evaluated, ticker, ratio, long_only, long_short, overnight
):
    panel = with_doubt(flat(), {(3, ticker): ratio, (4, 5): 0.01}, overnight)
    days = evaluated(panel, forecasts_of(favouring(7)))["days"].read()
    figures = days[["long_only_gross", "long_short_gross", "market_return"]].sum()
    assert figures.tolist() == pytest.approx([long_only, long_short, 0], abs=1e-6)


@pytest.mark.parametrize("last_bar", [4, 9])
def test_a_fall_on_a_tickers_last_bar_counts_though_nothing_settles_it(evaluated, last_bar):
    panel = with_doubt(flat(), {(last_bar, 9): 0.4})
    panel = panel[(panel["ticker"] != "T09") | (panel["date"] <= flat().index[last_bar])]
    panel.loc[panel["doubtful_return"].notna(), "known_on"] = pd.NaT
    found = evaluated(panel, forecasts_of(favouring(last_bar)), cost_bps=0)["metrics"].read().iloc[0]
    assert found["long_only_drawdown"] == pytest.approx(0.6)


def test_a_pick_that_crashes_on_the_day_it_is_bought_is_not_dodged(evaluated):
    days = evaluated(with_doubt(flat(), {(1, 9): 0.2}, overnight=0), forecasts_of(favouring(1)))["days"].read()
    assert days["long_only_gross"].tolist() == pytest.approx([-0.8])


@pytest.mark.parametrize(("first_night", "kept"), [(0, 0.7**3), (1, 0.7**2), (2, 0.7)])
def test_a_stock_locked_at_its_lower_limit_can_be_bought_and_not_sold(evaluated, first_night, kept):
    returns = flat()
    returns.iloc[2:5, 9] = np.log(0.7)
    panel = panel_of(returns, overnight=1)
    panel.loc[panel["settled_return"] < 0, ["log_high", "log_low"]] = 0
    days = evaluated(panel, forecasts_of(favouring(7)[first_night:]))["days"].read()
    assert days["long_only_gross"].sum() == pytest.approx(kept - 1)


@pytest.mark.parametrize(("sessions", "is_annual"), [(4, False), (59, False), (60, True)])
def test_nothing_is_annualised_under_60_sessions(evaluated, sessions, is_annual):
    returns = random_returns(70, 10)
    metrics = evaluated(panel_of(returns), forecasts_of(favouring(sessions)))["metrics"].read()
    annual = metrics.filter(regex="_gross|_net|_excess|_sharpe|market_return").notna()
    assert annual.shape[1] == 8 and set(annual.iloc[0]) == {is_annual}
    assert not annual[metrics["unit"] == "month"].any().any()
