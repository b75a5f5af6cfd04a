import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tasks.features.selection import MIN_T_STATISTIC, gain_t_statistics

SHAPE = 400, 30


def gain(returns, group, base=None, volatility=1.0):
    """`returns` follow the features' session."""
    cells = {
        "settled_return": np.roll(returns, 1, axis=0),
        "volatility": volatility,
        "is_usable": True,
        "base": np.float16(np.random.default_rng(9).standard_normal(SHAPE) if base is None else base),
        **{f"group_{number}": np.float16(values) for number, values in enumerate(group)},
    }
    index = pd.MultiIndex.from_product([pd.bdate_range("2022", periods=SHAPE[0]), range(SHAPE[1])])
    frame = pd.DataFrame({name: np.broadcast_to(values, SHAPE).ravel() for name, values in cells.items()}, index)
    table = pa.Table.from_pandas(frame.rename_axis(["date", "ticker"]).reset_index())
    return gain_t_statistics(table, ["base"], {"group": list(frame.filter(like="group"))})["group"]


@pytest.fixture
def draws():
    return np.random.default_rng(0).standard_normal((3, *SHAPE))


def test_a_group_that_foretells_only_the_size_of_a_move_is_admitted(draws):
    signal, noise, _ = draws
    assert gain(noise * np.exp(0.15 * signal), [signal]) >= MIN_T_STATISTIC


def test_a_group_that_foretells_only_the_ranking_is_admitted(draws):
    signal, noise, other = draws
    # The market's move hides the effect from a model of the mean.
    assert gain(0.001 * (noise + 0.15 * signal) + other[:, :1], [signal]) >= MIN_T_STATISTIC


def test_a_group_that_foretells_only_the_whole_market_is_admitted(draws):
    signal, noise, _ = draws
    assert gain(noise + 0.2 * signal[:, :1], [signal[:, :1]]) >= MIN_T_STATISTIC


@pytest.mark.parametrize("tickers", [1, SHAPE[1]])
def test_noise_is_not_admitted(tickers):
    for random in map(np.random.default_rng, range(25)):
        returns = random.standard_t(4, SHAPE) + random.standard_normal((SHAPE[0], 1))
        assert gain(returns, random.standard_normal((6, SHAPE[0], tickers))) < MIN_T_STATISTIC


def test_a_group_that_only_repeats_the_other_features_is_not_admitted(draws):
    signal, noise, blur = draws
    assert gain(noise + signal, [signal + blur], base=signal, volatility=2) < MIN_T_STATISTIC


def test_a_group_that_ended_before_validation_is_not_judged(draws):
    signal, noise, _ = draws
    signal[300:] = 0
    assert np.isnan(gain(noise + signal, [signal]))


@pytest.mark.parametrize("is_lasting", [True, False])
def test_a_group_earns_no_place_by_being_less_wrong_than_a_model_that_is_worse_than_none(draws, is_lasting):
    signal, blur, noise = draws
    # The group always sharpens the base, but the base's effect may end before the sessions that are scored.
    is_early = np.arange(SHAPE[0])[:, None] < SHAPE[0] // 3
    blur *= np.where(is_early, 1, 5)
    returns = noise + signal * (is_early | is_lasting)
    assert (gain(returns, [blur], base=signal + blur, volatility=2) >= MIN_T_STATISTIC) == is_lasting
