from typing import Literal, Self, get_args

from pydantic import Field, field_validator

from tasks.settings import CommaList, OwnName, Settings

READOUT = "readout"
MAX_TEXT_DIMENSIONS = 1024
# The most sessions of features that a model other than a network reads.
MAX_SIMPLE_CONTEXT = 60

Group = Literal[
    "return",
    "bar",
    "volume",
    "ranks",
    "volatility",
    "momentum",
    "habits",
    "market",
    "seasons",
    "size",
    "peers",
    "cluster",
    "text",
    "market_text",
]


class FeatureSettings(Settings):
    inputs: CommaList[Group | OwnName] = Field([group for group in get_args(Group) if group != "peers"], min_length=1)
    """The groups of features that the models may see, and your own features or columns. `+name` adds one."""
    select: bool = True
    """Use the cluster and text groups only if they improve the ranges, the ranking or the mean out of sample."""
    text_dimensions: Literal["readout"] | int = "readout"
    """How a text's vector is read: by a `readout` fitted to the next return and its size, or as this many principal
    components. 0 keeps the whole vector."""

    @field_validator("text_dimensions", mode="before")
    @classmethod
    def _read_dimensions(cls, value: object) -> object:
        if value == READOUT:
            return value
        if not (str(value).isdecimal() and int(str(value)) <= MAX_TEXT_DIMENSIONS):
            raise ValueError(f"write {READOUT}, or a whole number from 0 to {MAX_TEXT_DIMENSIONS}")
        return int(str(value))

    @property
    def own(self) -> list[str]:
        return [name for name in self.inputs if name not in get_args(Group)]

    def built_in(self) -> Self:
        """These settings without the user's features, so that adding one leaves the others cached."""
        return self.model_copy(update={"inputs": [name for name in self.inputs if name not in self.own]})
