from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from storage.schemas.fit import MEAN
from tasks.arrays.quantiles import LEVELS
from tasks.forecast.calibration import calibrate, calibrated_chance_of_rise, chance_of_rise, with_market_state
from tasks.forecast.predictions import Predictions
from tasks.forecast.shrinkage import shrunk_excess, shrunk_mean, with_shrunk_medians


def predictions(days, seed, deviation=1.0, claimed_signal=0.0, true_signal=0.0, tickers=100):
    """A model that claims a standard normal around its signal."""
    random, rows = np.random.default_rng(seed), days * tickers
    signal = random.standard_normal(rows)
    outputs = np.column_stack([np.tile(norm.ppf(LEVELS), (rows, 1)), *[claimed_signal * signal] * 2, signal])
    realized = true_signal * signal + deviation * random.standard_normal(rows)
    return Predictions(np.arange(rows) // tickers, outputs, realized, realized, np.ones(rows, bool), np.ones(rows))


@pytest.mark.parametrize("deviation", [0.6, 1.0, 2.0])
def test_intervals_and_volatility_take_the_size_of_the_errors(deviation):
    quantiles, volatility = calibrate(predictions(120, 0, deviation), predictions(20, 1, deviation), horizon=1)
    np.testing.assert_allclose(quantiles[-1], deviation * norm.ppf(LEVELS), rtol=0.04)
    assert volatility[-1] == pytest.approx(deviation, rel=0.03)


def test_intervals_follow_a_change_after_the_cutoff():
    quantiles, _ = calibrate(predictions(120, 0), predictions(300, 1, deviation=2), horizon=1)
    assert quantiles[0, -2] == pytest.approx(1.28, rel=0.04)
    assert quantiles[-1, -2] == pytest.approx(2.56, rel=0.05)


@pytest.mark.parametrize(("size", "shift"), [(3, 0), (1, -2)])
def test_a_wild_or_falling_day_widens_the_ranges_once_it_is_known_and_for_a_few_days(size, shift):
    validation, live = predictions(120, 0, tickers=1000), predictions(30, 1, tickers=1000)
    live.realized[live.sessions == 4] = size * live.realized[live.sessions == 4] + shift
    widths = with_market_state(validation, live, 1)[1].quantiles[::1000, -1] / norm.ppf(0.95)
    assert widths[5] > 1.1 and widths[[4, 20]] == pytest.approx(1, abs=0.02)


def test_an_error_counts_from_its_target_session_and_no_sooner():
    validation, live = predictions(120, 0), predictions(20, 1)
    shocked = replace(live, realized=np.where(live.sessions == 4, 50, live.realized))
    changed = (calibrate(validation, live, 5)[0] != calibrate(validation, shocked, 5)[0]).any(axis=1)
    assert live.sessions[changed].min() == 9
    changed = calibrated_chance_of_rise(validation, live, 5) != calibrated_chance_of_rise(validation, shocked, 5)
    assert live.sessions[changed].min() == 9


@pytest.mark.parametrize(("unchanged", "true_signal", "drift"), [(0, 0.2, 0), (0.08, 0.2, 0), (0.05, 0.1, -0.08)])
def test_the_chance_of_a_rise_is_right_within_a_point_in_every_group(unchanged, true_signal, drift):
    """The model claims a signal of 0.2 and no drift, and knows nothing of unchanged prices."""
    validation, live = (predictions(200, seed, true_signal=true_signal, tickers=1000) for seed in (0, 1))
    for rows in (validation, live):
        rows.outputs[:, :7] += 0.2 * rows.score[:, None]
        rows.realized[:] = (rows.realized + drift) * (np.random.default_rng(2).random(len(rows.score)) >= unchanged)
    truth = (1 - unchanged) * norm.cdf(true_signal * live.score + drift)
    errors = (calibrated_chance_of_rise(validation, live, 1) - truth)[live.score.argsort()]
    assert np.abs(errors.reshape(10, -1).mean(axis=1)).max() < 0.01


def test_one_tickers_luck_hardly_moves_its_chance_of_a_rise():
    chances = calibrated_chance_of_rise(predictions(100, 0, tickers=1), predictions(1000, 1, tickers=1), 1)
    assert np.abs(chances - 0.5).mean() < 0.01


def test_the_chance_of_a_rise_is_exact_for_a_normal():
    means = np.array([-3, -0.4, 0, 0.1, 2.5])
    np.testing.assert_allclose(chance_of_rise(means[:, None] + 2 * norm.ppf(LEVELS)), norm.cdf(means / 2))


@pytest.mark.parametrize(("true_signal", "kept"), [(0.0, 0), (-0.2, 0), (0.1, 0.5), (0.4, 1)])
@pytest.mark.parametrize("shrunk", [shrunk_mean, shrunk_excess])
def test_an_expected_return_keeps_the_share_that_validation_bore_out(shrunk, true_signal, kept):
    live = predictions(5, 1, claimed_signal=0.2)
    mean = shrunk(predictions(200, 0, claimed_signal=0.2, true_signal=true_signal), live, horizon=1)
    assert mean.std() / live.mean.std() == pytest.approx(kept, abs=0.07)


def test_a_quiet_ticker_gets_no_share_of_a_wild_ones_move_when_only_the_common_move_is_trusted():
    validation, live = predictions(200, 0), predictions(1, 1)
    validation.outputs[:, MEAN], live.outputs[:, MEAN] = 0.3, 0.3
    live.outputs[0] /= 100
    mean = shrunk_mean(replace(validation, realized=validation.realized + 0.3), live, horizon=1)
    assert mean[:2] == pytest.approx([0.003, 0.3], rel=0.1)


@pytest.mark.parametrize(("true_signal", "kept"), [(0.0, 0), (0.2, 0.5), (0.4, 1)])
def test_so_does_the_median(true_signal, kept):
    validation = predictions(200, 0, true_signal=true_signal)
    validation.outputs[:, :7] += 0.4 * validation.score[:, None]
    quantiles = with_shrunk_medians(validation, validation)[1].quantiles
    assert quantiles[:, 3].std() == pytest.approx(0.4 * kept, abs=0.05)
    np.testing.assert_allclose(np.diff(quantiles), np.diff(validation.quantiles))
