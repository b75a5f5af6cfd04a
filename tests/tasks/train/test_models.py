import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
from scipy.signal import lfilter
from statsmodels.tsa.arima.model import ARIMA

from storage.cache import StageCache
from storage.errors import DataError, SettingsError
from tasks.train.baselines import Arma, Ewma, Har, Reversal, Ridge
from tasks.train.dataset import Rows, load_dataset
from tasks.train.networks import ARCHITECTURES, Dropout, Network, Reader
from tasks.train.settings import NetworkSettings
from tasks.train.task import WEIGHTS, ModelSpec, train_model
from tasks.train.trainer import Learner, NeuralModel, Windows
from tests.tasks.panels import features_of, panel_of, random_returns

QUICK = {"steps": 120, "batch_size": 256, "width": 8, "head_width": 16, "window": 4, "learning_rate": 0.01}


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    """Each return gives back 40% of the one before."""
    returns = random_returns(600)
    returns[:] = lfilter([1], [1, 0.4], returns, axis=0)
    return features_of(StageCache(tmp_path_factory.mktemp("cache")), returns, inputs="return,volatility")["features"]


@pytest.fixture(scope="module")
def data(features):
    return load_dataset(Rows((features,)), [1, 3])


def on_validation(model, data):
    cells = data.cells(data.split.validation_start, -3)
    return cells, model.predict(model.fit(data, 0).weights, data, cells)


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        *((name, {}) for name in ARCHITECTURES),
        ("mlp", {"depth": 2, "optimizer": "sgd", "learning_rate": 0.05, "weight_decay": 0}),
        ("rnn", {"activation": "tanh", "head_width": 0, "optimizer": "rmsprop", "weight_decay": 0}),
        ("lstm", {"depth": 2, "many_to_many": False, "optimizer": "adam", "weight_decay": 0}),
        ("bilstm", {"depth": 2}),
        ("gru", {"precision": "fp32"}),
    ],
)
def test_every_network_learns_a_planted_reversal(data, architecture, settings):
    cells, outputs = on_validation(NeuralModel(architecture, NetworkSettings(**QUICK | settings)), data)
    realized, quantiles = data.labels[cells, 0], outputs[:, 0, :7]
    for column in (3, 7, 9):
        assert np.corrcoef(outputs[:, 0, column], realized)[0, 1] > 0.25
    assert (np.diff(quantiles) > 0).all()
    assert ((quantiles[:, 1] < realized) & (realized < quantiles[:, 5])).mean() == pytest.approx(0.8, abs=0.06)


def test_the_excess_label_is_of_tradable_tickers_and_keeps_a_crash_that_is_in_doubt(cache):
    panel = panel_of(random_returns(200, 6) / 1000 + 0.01 * (-1) ** np.arange(200)[:, None]).assign(log_open=0.0)
    panel.loc[panel["ticker"] == "T05", "traded_value"] /= 100
    for ticker, day, move in (("T00", "2022-06-01", -0.05), ("T01", "2022-07-01", 0.05)):
        is_doubtful = (panel["ticker"] == ticker) & (panel["date"] == day)
        panel.loc[is_doubtful, ["settled_return", "doubtful_return"]] = np.nan, move
    data = load_dataset(Rows((features_of(cache, panel, inputs="return")["features"],)), [1])
    excess = pd.DataFrame(data.by_session(data.scaled_excess[:, 0] * data.volatility), data.dates, data.tickers)
    assert excess["T05"].isna().all()
    # The others fell by 1% on both days. A fifth of the mean is its own.
    assert excess.loc["2022-05-30", "T00"] == pytest.approx(0.8 * (np.exp(-0.05) - np.exp(-0.01)), abs=1e-4)
    assert excess.loc["2022-06-29", "T01"] == pytest.approx(0.8 * (1 - np.exp(-0.01)), abs=1e-4)


def test_validation_labels_decide_only_when_to_stop(data):
    """Training labels end before validation's first session, at the longest horizon too."""
    scrambled = data.settled_returns.copy()
    data.by_session(scrambled)[data.split.validation_start :] *= -3
    model = NeuralModel("lstm", NetworkSettings(**QUICK | {"steps": 24}))
    one, other = (model.fit(version, 0).curve for version in (data, replace(data, settled_returns=scrambled)))
    assert [point[1] for point in one[:5]] == [point[1] for point in other[:5]]
    assert one[0][2] != other[0][2]


def test_validation_outputs_come_from_weights_that_never_learned_from_validation(cache, features, data):
    settings = NetworkSettings(**QUICK | {"steps": 36})
    model = NeuralModel("mlp", settings)
    fitted = model.fit(data, zlib.crc32(b"0 mlp"))
    assert not np.array_equal(fitted.weights["output.weight"], fitted.held_out_weights["output.weight"])
    refs, _ = train_model.execute(cache, features, ModelSpec("mlp", settings, True), [1, 3], 0)
    expected = model.predict(fitted.held_out_weights, data, data.cells(data.split.validation_start))
    np.testing.assert_array_equal(refs["validation"].read().query("horizon == 1")["score"], expected[:, 0, -1])


class Transformer(Reader):
    """Layers of other types, whose weights and dropout draw from torch's global generator."""

    def __init__(self, features, settings):
        super().__init__()
        self.width = settings.width
        self.convolution = torch.nn.Conv1d(features, self.width, 1)
        self.positions = torch.nn.Parameter(torch.randn(settings.window, self.width))
        self.attention = torch.nn.TransformerEncoderLayer(self.width, 2, 8, dropout=0.3, batch_first=True)

    def forward(self, windows):
        return self.attention(self.convolution(windows.mT).mT + self.positions)


def test_models_of_any_layers_that_train_at_once_give_what_each_gives_alone(data, monkeypatch):
    def weights(name, seed=1):
        return safetensors.numpy.save(
            NeuralModel(name, NetworkSettings(**QUICK | {"steps": 24})).fit(data, seed).weights
        )

    monkeypatch.setitem(ARCHITECTURES, "transformer", Transformer)
    names, callers_state = [*ARCHITECTURES, "transformer"], torch.get_rng_state()
    with ThreadPoolExecutor(5) as pool:
        together = list(pool.map(weights, 2 * names))
    assert torch.equal(torch.get_rng_state(), callers_state)
    torch.rand(1)
    assert together == 2 * [weights(name) for name in names]
    assert weights("transformer", seed=2) != together[-1]


def test_the_averaged_recurrent_network_is_flattened_for_cudnn(data, monkeypatch):
    network, flattened = (
        Network(ARCHITECTURES["gru"], data.daily.shape[1], data.summary.shape[1], 2, NetworkSettings()),
        [],
    )
    monkeypatch.setattr(torch.nn.RNNBase, "flatten_parameters", lambda layer: flattened.append(layer))
    learner = Learner(network, Windows(data, 10, torch.device("cpu")), NetworkSettings(), 0)
    assert learner.average.reader.layers[0] in flattened


def test_tf32_is_off_while_a_network_runs_and_the_callers_setting_comes_back(data):
    cudnn, seen = torch.backends.cudnn, set()
    assert cudnn.allow_tf32
    with torch.nn.modules.module.register_module_forward_hook(lambda *_: seen.add(cudnn.rnn.fp32_precision)):
        on_validation(NeuralModel("mlp", NetworkSettings(**QUICK | {"steps": 2})), data)
    assert seen == {"ieee"} and cudnn.allow_tf32 and cudnn.rnn.fp32_precision == "tf32"


@pytest.mark.parametrize("architecture", ["rnn", "gru", "lstm"])
def test_an_output_inside_the_window_sees_no_later_session(architecture):
    network = Network(ARCHITECTURES[architecture], 3, 2, 1, NetworkSettings(depth=2)).eval()
    windows, summaries = torch.randn(1, 10, 3), torch.randn(1, 10, 2)
    before = network(windows, summaries)
    windows[:, 6:], summaries[:, 6:] = 9, 9
    after = network(windows, summaries)
    assert torch.equal(before[:6], after[:6]) and not torch.equal(before[6], after[6])


@pytest.mark.parametrize("architecture", ["bilstm", "mlp"])
def test_a_network_that_reads_the_whole_window_cant_be_scored_inside_it(architecture):
    with pytest.raises(ValueError, match="one-way"):
        Network(ARCHITECTURES[architecture], 3, 2, 1, NetworkSettings())(torch.zeros(1, 10, 3), torch.zeros(1, 10, 2))


def test_dropout_drops_its_share_and_keeps_the_mean():
    values = Dropout(0.25)(torch.ones(301, 333))
    assert (values == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert values.unique().tolist() == pytest.approx([0, 4 / 3])


def test_a_window_never_reaches_into_another_ticker(data):
    cells = Windows(data, 4, torch.device("cpu")).cells_in(torch.tensor([601, 610]))
    assert cells.tolist() == [[600, 600, 600, 601], [607, 608, 609, 610]]


def test_the_stage_stores_safetensors_and_a_members_validation(cache, features):
    refs, _ = train_model.execute(cache, features, ModelSpec("gru", NetworkSettings(**QUICK), True), [1, 3], 0)
    assert safetensors.numpy.load_file(refs[WEIGHTS].path)["output.bias"].shape == (2 * 10,)
    rows = refs["validation"].read().query("horizon == 1 and ticker == 'T03'")
    returns = features.read().query("ticker == 'T03'").set_index("date")["log_return"]
    np.testing.assert_allclose(rows["realized"], returns.shift(-1)[rows["date"]], atol=1e-7)


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="this machine has it")
def test_a_device_that_is_not_here_is_refused_by_its_setting():
    with pytest.raises(SettingsError, match=r"train\.device is mps"):
        NeuralModel("mlp", NetworkSettings(device="mps"))


def test_a_horizon_too_long_for_the_history_is_refused(cache):
    features = features_of(cache, random_returns(130))["features"]
    with pytest.raises(DataError, match="horizon of 60"):
        train_model.execute(cache, features, ModelSpec("mlp", NetworkSettings(), True), [60], 0)


def test_the_simple_baselines_are_what_their_names_say(data):
    cells, ewma = on_validation(Ewma(), data)
    np.testing.assert_allclose(ewma[:, 1, 6], 1.644854 * np.sqrt(3) * data.volatility[cells], rtol=1e-5)
    np.testing.assert_array_equal(on_validation(Reversal(), data)[1][:, 0, 9], -data.log_returns[cells])
    assert np.corrcoef(on_validation(Ridge(), data)[1][:, 0, 7], -data.log_returns[cells])[0, 1] > 0.9
    true_deviation = 0.01 / np.sqrt(1 - 0.4**2)
    assert on_validation(Har(), data)[1][:, 0, 6].mean() == pytest.approx(1.645 * true_deviation, rel=0.06)


def test_ar_recovers_the_planted_coefficient(data):
    terms = np.stack(list(Arma(2, 0).fit(data, 0).weights.values()))
    np.testing.assert_allclose(terms.mean(axis=0)[1:], [-0.4, 0], atol=0.04)


def test_arma_forecasts_as_statsmodels_does_with_the_same_terms(data):
    terms, returns = np.array([0.001, 0.5, -0.2, 0.3]), data.log_returns[:600].astype(float)
    expected = ARIMA(returns, order=(2, 0, 1)).filter([*terms, 1e-4]).forecast(3).cumsum()[[0, 2]]
    found = Arma(2, 1).predict({"T00": terms}, data, np.array([599]))[0, :, 7]
    np.testing.assert_allclose(found, expected, atol=1e-6)
