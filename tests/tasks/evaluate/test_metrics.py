import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr, ttest_1samp
from sklearn.metrics import brier_score_loss, mean_pinball_loss, root_mean_squared_error

from storage.errors import DataError
from storage.schemas.evaluation import LIQUIDITY_THIRDS
from storage.schemas.forecasts import FORECASTS, QUANTILES
from storage.schemas.market import PANEL
from tests.tasks.evaluate.markets import (
    SIGMA,
    forecasts_of,
    future,
    noisy_view,
    panel_of,
    random_returns,
    score_and_trade,
)


def whole_span(outputs, model="ensemble", horizon=1):
    return outputs["metrics"].read().set_index(["model", "horizon", "period"]).loc[model, horizon, "all"]


@pytest.mark.parametrize("horizon", [1, 5])
def test_figures_agree_with_scipy_and_scikit_learn(evaluated, horizon):
    returns = random_returns(50, 15)
    expected = noisy_view(returns, 0.3, horizon).round(3)[:-horizon]
    rows = forecasts_of(expected, horizon=horizon)
    ewma = forecasts_of(expected * 0, "ewma", horizon, sigma=0.03)
    found = whole_span(evaluated(panel_of(returns, overnight=0.4), rows, ewma), horizon=horizon)

    outcomes = future(returns, horizon)[:-horizon]
    from_open = outcomes - 0.4 * future(returns)[:-horizon]
    realised, mean = outcomes.to_numpy().ravel(), rows["expected_return"]
    ics, open_ics = ([spearmanr(expected.loc[d], o.loc[d])[0] for d in expected.index] for o in (outcomes, from_open))
    pinball, ewma_pinball = (
        np.mean([mean_pinball_loss(realised, model[name], alpha=level) for name, level in QUANTILES.items()])
        for model in (rows, ewma)
    )
    called, variance = realised[mean != 0], horizon * SIGMA**2
    wanted = {
        "rows": len(realised),
        "sessions": 50 - horizon,
        "rank_ic": np.mean(ics),
        "rank_ic_open": np.mean(open_ics),
        "r2_vs_zero": 1 - ((realised - mean) ** 2).sum() / (realised**2).sum(),
        "direction_accuracy": (np.sign(called) == np.sign(mean[mean != 0])).mean(),
        "direction_base_rate": max((called > 0).mean(), (called < 0).mean()),
        "pinball": pinball,
        "pinball_vs_ewma": pinball / ewma_pinball,
        "coverage_80": ((rows["q10"] <= realised) & (realised <= rows["q90"])).mean(),
        "qlike": np.log(variance) + (realised**2).mean() / variance,
        "brier": brier_score_loss(realised > 0, rows["prob_up"]),
        "price_rmse": root_mean_squared_error(100 * np.exp(realised), rows["predicted_close"]),
        "last_close_rmse": root_mean_squared_error(100 * np.exp(realised), rows["close"]),
    }
    if horizon == 1:
        wanted["rank_ic_t"] = ttest_1samp(ics, 0).statistic
    assert found[list(wanted)].to_dict() == pytest.approx(wanted, rel=1e-4)


def test_a_figure_that_does_not_apply_is_null(evaluated):
    returns = random_returns(30, 12)
    rows = forecasts_of(noisy_view(returns, 0.3))
    keys = ["as_of", "target_date", "horizon", "ticker", "close", "is_outlier", "trained_through"]
    zero = rows[keys].assign(model="zero", expected_return=0.0, predicted_close=100.0)
    outputs = evaluated(panel_of(returns), rows, zero, rows[[*keys, "score"]].assign(model="reversal"))

    zero, reversal = whole_span(outputs, "zero"), whole_span(outputs, "reversal")
    assert zero["r2_vs_zero"] == 0
    assert zero[["rank_ic", "direction_accuracy", "pinball", "qlike", "brier", "long_short_drawdown"]].isna().all()
    assert reversal[["r2_vs_zero", "price_rmse", "coverage_80"]].isna().all()
    assert reversal[["rank_ic", "long_short_turnover"]].notna().all()


def test_a_baseline_is_scored_on_the_ensembles_rows_only(evaluated):
    returns = random_returns(20, 14)
    view = noisy_view(returns, 0.3)
    outputs = evaluated(panel_of(returns), forecasts_of(view.iloc[:, :11]), forecasts_of(view, "ridge"))
    ridge, ensemble = (whole_span(outputs, model).drop(list(LIQUIDITY_THIRDS)) for model in ("ridge", "ensemble"))
    pd.testing.assert_series_equal(ridge, ensemble, check_names=False)


def test_rank_ic_is_given_for_each_third_of_liquidity(evaluated):
    returns = random_returns(20, 30)
    panel = panel_of(returns).assign(traded_value=lambda bars: bars["ticker"].rank())
    view = future(returns) * np.repeat([1, 0, -1], 10)
    thirds = whole_span(evaluated(panel, forecasts_of(view)))[list(LIQUIDITY_THIRDS)]
    assert thirds.tolist() == pytest.approx([1, 0, -1])


def test_an_outcome_counts_only_once_it_is_known(evaluated):
    returns = random_returns(30, 3)
    panel = panel_of(returns)
    is_doubted = panel["date"] == returns.index[10]
    panel.loc[is_doubted & (panel["ticker"] == "T00"), "known_on"] = returns.index[20]
    panel.loc[is_doubted & (panel["ticker"] == "T01"), "known_on"] = pd.NaT
    assert whole_span(evaluated(panel, forecasts_of(returns[:10])))["rows"] == 28
    assert whole_span(evaluated(panel, forecasts_of(returns[:25])))["rows"] == 74


def test_how_a_backtest_is_cut_into_periods_changes_nothing(cache, as_ref):
    returns = random_returns(45, 12)
    rows = forecasts_of(noisy_view(returns, 0.3, 5), horizon=5)
    months = [as_ref(month, FORECASTS) for _, month in rows.groupby(rows["as_of"].dt.month)]
    whole, cut = (
        score_and_trade(cache, periods, as_ref(panel_of(returns), PANEL))
        for periods in ([as_ref(rows, FORECASTS)], months)
    )
    assert {name: ref.digest for name, ref in cut.items()} == {name: ref.digest for name, ref in whole.items()}
    periods = whole["metrics"].read().set_index("period")["sessions"].to_dict()
    assert periods == {"all": 40, "2023": 40, "2023-01": 22, "2023-02": 18}


def test_true_forecasts_lie_on_the_diagonal(evaluated):
    returns = random_returns(400, 40)
    outputs = evaluated(panel_of(returns), forecasts_of(noisy_view(returns, 0.3), sigma=SIGMA * 0.91**0.5))
    calibration, bins = outputs["calibration"].read(), outputs["bins"].read().set_index("quantity")
    assert calibration["observed"].to_numpy() == pytest.approx(list(QUANTILES.values()), abs=0.03)
    means = bins.loc["expected_return"]
    assert means["rows"].to_numpy() == pytest.approx([399 * 4] * 10, rel=0.1)
    assert means["realised"].to_numpy() == pytest.approx(means["predicted"].to_numpy(), abs=0.002)
    assert bins.loc["volatility", "realised"] == pytest.approx(SIGMA, rel=0.05)


def test_a_backtest_whose_outcomes_are_not_in_has_no_metrics(evaluated):
    returns = random_returns(10, 12)
    outputs = evaluated(panel_of(returns), forecasts_of(returns[-1:]))
    assert outputs["metrics"].rows == 0
    assert outputs["recent"].read()["realised_return"].isna().sum() == 12


def test_a_backtest_without_forecasts_is_refused(evaluated):
    returns = random_returns(10, 3)
    with pytest.raises(DataError, match="no forecasts"):
        evaluated(panel_of(returns), forecasts_of(returns[:0]))
