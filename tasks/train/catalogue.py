"""Every model by name. torch and statsmodels load only for the models that need them."""

from tasks.settings import Settings
from tasks.train import baselines
from tasks.train.model import Model
from tasks.train.settings import ArmaSettings, NetworkSettings

SIMPLE: dict[str, Model] = {
    "zero": baselines.Zero(),
    "reversal": baselines.Reversal(),
    "ridge": baselines.Ridge(),
    "ewma": baselines.Ewma(),
    "har": baselines.Har(),
}


def make_model(name: str, settings: Settings) -> Model:
    if isinstance(settings, NetworkSettings):
        from tasks.train.trainer import NeuralModel

        return NeuralModel(name, settings)
    if isinstance(settings, ArmaSettings):
        from tasks.train.arma import Arma

        return Arma(settings.ar_order, settings.ma_order if name == "arma" else 0)
    return SIMPLE[name]
