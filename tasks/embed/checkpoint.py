"""Loads a tokeniser and a model from a folder, and refuses those that would quietly give noise."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from tasks.arrays.grid import Array
from tasks.hardware import TORCH_GLOBALS

POSITIVE = re.compile(r"positive|^pos$|bullish", re.IGNORECASE)
NEGATIVE = re.compile(r"negative|^neg$|bearish", re.IGNORECASE)
# Japanese checkpoints that name no MeCab dictionary were trained when this was transformers' default.
MECAB_DICTIONARY = "ipadic"


def label_signs(config: Any) -> Array | None:
    """1, -1 or 0 for each of the model's labels, or None if they aren't those of sentiment."""
    labels = [str(label) for _, label in sorted(config.id2label.items())]
    signs = np.array([bool(POSITIVE.search(label)) - bool(NEGATIVE.search(label)) for label in labels])
    return signs if 1 in signs and -1 in signs else None


def load_checkpoint(folder: Path) -> tuple[Any, Any]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if not (folder / "config.json").is_file():
        raise FileNotFoundError("it has no config.json")
    with TORCH_GLOBALS:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        return _load_tokenizer(folder), _load_model(folder, config)


def _load_tokenizer(folder: Path) -> Any:
    saved, options = get_tokenizer_config(folder), {}
    if saved.get("word_tokenizer_type") == "mecab":
        options["mecab_kwargs"] = {"mecab_dic": MECAB_DICTIONARY} | (saved.get("mecab_kwargs") or {})
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, **options)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise FileNotFoundError("it has no vocabulary, such as vocab.txt or tokenizer.json")
    return tokenizer


def _load_model(folder: Path, config: Any) -> Any:
    has_head = label_signs(config) is not None
    model, report = (AutoModelForSequenceClassification if has_head else AutoModel).from_pretrained(
        folder, config=config, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
    )
    # transformers fills what is missing with random numbers. Only a head reads the pooler.
    if missing := sorted(key for key in report["missing_keys"] if has_head or not key.startswith("pooler.")):
        raise ValueError(f"its weights lack {missing[0]}")
    return model.requires_grad_(False)
