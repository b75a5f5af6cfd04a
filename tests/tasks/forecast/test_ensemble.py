from dataclasses import replace

import numpy as np
import pytest

from storage.schemas.fit import EXCESS, MEAN, SCORE
from tasks.forecast.ensemble import Ensemble
from tasks.forecast.task import member_columns
from tasks.settings import Settings
from tasks.train.settings import NetworkSettings
from tasks.train.task import ModelSpec
from tests.tasks.forecast.test_calibration import predictions

NETWORK, SIMPLE = ModelSpec("gru", NetworkSettings(), True), ModelSpec("mine", Settings(), True)


def members(true_signal, simple_signal):
    """A network, and a model that gives only a mean and a score, of a signal of its own."""
    pairs = {NETWORK: [], SIMPLE: []}
    for seed in (0, 1):
        network = predictions(200, seed, claimed_signal=0.2, true_signal=true_signal)
        signal, outputs = predictions(200, seed + 2).score, np.full_like(network.outputs, np.nan)
        outputs[:, MEAN], outputs[:, SCORE] = 0.2 * signal, signal
        network.realized[:] += simple_signal * signal
        pairs[NETWORK].append(network)
        pairs[SIMPLE].append(replace(network, outputs=outputs))
    return pairs


def columns_of(pairs):
    ensemble = Ensemble.fit([seen.completed() for seen, _ in pairs.values()], [spec.is_network for spec in pairs])
    return dict(member_columns(pairs, ensemble, horizon=1))


@pytest.mark.parametrize(("true_signal", "simple_signal", "share"), [(0.2, 0, 0), (0.3, 0.1, 0.25), (0.05, 0.3, 0.5)])
def test_a_simple_model_joins_as_far_as_validation_supports_it_and_never_outweighs_the_networks(
    true_signal, simple_signal, share
):
    pairs = members(true_signal, simple_signal)
    ensemble = columns_of(pairs)["ensemble"]
    signals = np.column_stack([live.score for _, live in pairs.values()])
    for column in ("score", "expected_return", "expected_excess"):
        slopes = np.linalg.lstsq(signals, ensemble[column])[0]
        assert slopes[1] / slopes.sum() == pytest.approx(share, abs=0.06)


def test_a_model_that_gives_only_a_mean_and_a_score_fills_every_column_even_alone():
    pair = members(0, 0.2)[SIMPLE]
    assert np.isnan(pair[1].outputs[:, EXCESS]).all()
    for columns in columns_of({SIMPLE: pair}).values():
        assert np.isfinite(list(columns.values())).all()
        realized = pair[1].realized
        assert ((columns["q10"] < realized) & (realized < columns["q90"])).mean() == pytest.approx(0.8, abs=0.01)
