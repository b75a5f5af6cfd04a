from typing import Annotated, Literal, get_args

from pydantic import Field

from storage.schemas.forecasts import Baseline
from tasks.settings import CommaList, OwnName, Settings

Architecture = Literal["mlp", "rnn", "gru", "lstm", "bilstm"]
Member = Literal[Architecture, "ridge", "reversal", "ar", "arma"]


class NetworkSettings(Settings):
    window: int = Field(10, ge=1, le=250)
    """How many sessions a network reads."""
    width: int = Field(32, ge=1, le=2048)
    """Units in each layer that reads the window."""
    depth: int = Field(1, ge=1, le=8)
    """How many such layers are stacked."""
    head_width: int = Field(64, ge=0, le=2048)
    """Units in each of the two layers that join the window to the summary features. 0 makes the output linear."""
    activation: Literal["swiglu", "relu", "tanh"] = "swiglu"
    """The activation of the mlp, the rnn and the head. An rnn takes swiglu as relu."""
    dropout: Annotated[float, Field(ge=0, lt=1)] | Literal["auto"] = "auto"
    """The share of each layer's outputs that is dropped in training. auto drops more the more often a row is seen."""
    optimizer: Literal["muon", "adamw", "adam", "rmsprop", "sgd"] = "muon"
    """The optimiser."""
    learning_rate: float = Field(0.004, gt=0)
    """The peak of the learning rate, which warms up and then decays."""
    weight_decay: float = Field(0.3, ge=0)
    """The optimiser's weight decay."""
    steps: int = Field(1600, ge=1)
    """The most training steps, whatever the size of the universe."""
    epochs: int = Field(30, ge=1)
    """The most passes over the training rows."""
    batch_size: int = Field(2048, ge=1)
    """Labelled rows in each step."""
    many_to_many: bool = True
    """Train rnn, gru and lstm with a loss at every session of the window. Never applies to mlp or bilstm."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """Where to train. auto takes CUDA if present, else the CPU."""
    precision: Literal["auto", "fp32"] = "auto"
    """The arithmetic of training steps. auto is bf16 on a CPU that has it. Weights and forecasts are always fp32."""


class ArmaSettings(Settings):
    ar_order: int = Field(5, ge=1, le=40)
    """The p of ar and arma."""
    ma_order: int = Field(1, ge=1, le=10)
    """The q of arma."""


class TrainSettings(ArmaSettings, NetworkSettings):
    models: CommaList[Member | OwnName] = Field(["mlp", "gru", "ridge", "reversal"], min_length=1)
    """The members of the ensemble, which may include your own. `+name` adds one. The networks are its core, and the
    others join as far as validation supports them."""
    baselines: CommaList[Baseline] = Field(["zero", "reversal", "ridge", "ewma", "har"])
    """Simple forecasts that the members are measured against."""

    @property
    def own(self) -> list[str]:
        return [name for name in self.models if name not in get_args(Member)]

    def of_model(self, model: str, is_own_network: bool = False) -> Settings:
        """The settings that `model` depends on, so that other changes leave its fit cached."""
        is_network = is_own_network or model in get_args(Architecture)
        kind = NetworkSettings if is_network else ArmaSettings if model in ("ar", "arma") else Settings
        return kind(**self.model_dump(include=set(kind.model_fields)))
