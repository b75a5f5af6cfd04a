"""Settings of the text: which of it a forecast reads, and with what encoder."""

import re
from typing import Literal

from pydantic import Field, field_validator

from tasks.settings import Settings

FITTED_MODELS = ("cbow", "char-rnn")
AT_CLOSE = "close"


class TextSettings(Settings):
    """How headlines become vectors and sentiment."""

    deadline: str = "17:30"
    """A forecast reads text published before this time on the exchange's clock, or `close`. A time before the open
    means the next session's morning. Run the pipeline no earlier."""

    model: str = Field("ProsusAI/finbert", min_length=1)
    """A model on the Hugging Face hub, a folder that holds one, or `cbow` or `char-rnn`, which learn from your text."""

    revision: str = Field("main", min_length=1)
    """A hub model's branch, tag or commit. A branch stays at the commit that was downloaded."""

    max_tokens: int = Field(50, ge=4, le=512)
    """How many tokens of each text are read. `char-rnn` reads four characters for each."""

    pooling: Literal["cls", "mean"] = "cls"
    """A pretrained model's vector for a text: the last layer's first token, or the mean of its tokens."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """Where a pretrained model runs. `auto` takes a GPU if there is one."""

    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """A pretrained model's arithmetic. `auto` is fp16 on a GPU, bf16 on a CPU that has it, and otherwise fp32."""

    @field_validator("deadline", mode="before")
    @classmethod
    def _read_deadline(cls, value: object) -> str:
        # TOML's own times, which have seconds and no quotes, pass too.
        if clock := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(:00)?", str(value)):
            return f"{clock[1]:0>2}:{clock[2]}"
        if value != AT_CLOSE:
            raise ValueError(f"write a time of day on the exchange's clock, such as 17:30, or {AT_CLOSE}")
        return AT_CLOSE
