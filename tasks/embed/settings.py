"""Settings of the text encoder."""

from typing import Literal

from pydantic import Field

from tasks.settings import Settings

FITTED_MODELS = ("cbow", "char-rnn")


class TextSettings(Settings):
    """How headlines become vectors and sentiment."""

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
