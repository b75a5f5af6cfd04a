from typing import Literal, get_args

from pydantic import Field

from tasks.settings import CommaList, Settings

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
    "peers",
    "cluster",
    "text",
    "market_text",
]


class FeatureSettings(Settings):
    inputs: CommaList[Group] = Field(list(get_args(Group)), min_length=1)
    """The groups of features that the models may see."""
    select: bool = True
    """Use the cluster and text groups only if they improve the ranges, the ranking or the mean out of sample."""
    text_dimensions: int = Field(16, ge=0, le=1024)
    """How many principal components of the text vectors to keep. 0 keeps the whole vector."""
