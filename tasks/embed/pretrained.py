"""A pretrained transformer as an encoder: vectors and sentiment in one pass."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from joblib import cpu_count
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from storage.errors import TextModelError
from tasks.arrays.grid import Array
from tasks.embed.blocks import by_length
from tasks.embed.checkpoint import label_signs, load_checkpoint
from tasks.embed.encoder import Encoded, Tokens
from tasks.embed.packed import PackedBert, can_pack
from tasks.embed.settings import TextSettings
from tasks.hardware import choose_device, exact_fp32, onednn_dtypes
from tasks.wording import one_line

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
CPU_BLOCK_TOKENS, GPU_BLOCK_TOKENS, MIN_BLOCK_TOKENS = 1024, 32_768, 512
THREAD_CHUNK_TEXTS, MAX_CHUNK_TEXTS = 1024, 16_384
# No token is this long, so cutting a text here saves tokenising the rest of a whole article.
CHARACTERS_PER_TOKEN = 100
# cuDNN's attention is left out because it plans anew for every shape.
CUDA_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
PROBABILITY_TOLERANCE = 0.02
# The error in a real headline's logits has a long tail, which reaches this many times the probe's typical error.
WORST_TO_TYPICAL = 16
PROBE_TEXTS, PROBE_TOKENS = 64, 14


class Network(Protocol):
    def __call__(self, tokens: Tokens, block_tokens: int, threads: int) -> Tensor:
        """A row for each text: its vector, followed by its logits if the model has a head."""


def probe_tokens(vocabulary_size: int, example: Tokens) -> Tokens:
    """Random words between the example's special tokens. They suit any language, and are the same on every run."""
    words = np.random.default_rng(0).integers(vocabulary_size, size=(PROBE_TEXTS, PROBE_TOKENS))
    return Tokens.of([[example.ids[0], *text, example.ids[-1]] for text in words.tolist()])


class Rechecked:
    """A bf16 network whose few texts with a sentiment that rounding could move are done again in fp32."""

    def __init__(self, fast: Network, exact: Network, labels: int, probe: Tokens) -> None:
        self.fast, self.exact, self.labels = fast, exact, labels
        size = len(probe.ids)
        errors = (fast(probe, size, 1) - exact(probe, size, 1))[:, -labels:]
        self.worst_error = WORST_TO_TYPICAL * float((errors.amax(1) - errors.amin(1)).square().mean().sqrt())

    def __call__(self, tokens: Tokens, block_tokens: int, threads: int) -> Tensor:
        rows = self.fast(tokens, block_tokens, threads)
        probabilities = rows[:, -self.labels :].softmax(1)
        # A probability p moves by at most p(1 - p) times the spread of the logits' errors.
        slopes = (probabilities * (1 - probabilities)).amax(1)
        doubtful = torch.nonzero(slopes * self.worst_error > PROBABILITY_TOLERANCE)[:, 0]
        if len(doubtful):
            rows[doubtful] = self.exact(tokens.take(doubtful.numpy()), block_tokens, threads)
        return rows


def choose_dtype(name: str, device: torch.device) -> torch.dtype:
    if name != "auto":
        return DTYPES[name]
    if device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if torch.bfloat16 in onednn_dtypes() else torch.float32


def load_pretrained(folder: Path, settings: TextSettings) -> PretrainedEncoder:
    try:
        encoder = PretrainedEncoder(*load_checkpoint(folder), settings)
        # Some models load and then can't run as an encoder.
        encoder.embed(encoder.tokenize(["a"]))
    except TextModelError:
        raise
    except Exception as error:  # transformers passes on the errors of every library under it.
        raise TextModelError(f"text.model: {settings.model} can't be loaded: {one_line(error)}.") from error
    return encoder


class PretrainedEncoder:
    def __init__(self, tokenizer: Any, model: Any, settings: TextSettings) -> None:
        if settings.pooling == "cls" and tokenizer.cls_token is None:
            raise ValueError("it has no CLS token, so set text.pooling=mean")
        self.tokenizer, self.name, self.signs = tokenizer, settings.model, label_signs(model.config)
        self.max_tokens = min(settings.max_tokens, tokenizer.model_max_length, _count_positions(model.config))
        if tokenizer.is_fast:
            tokenizer.backend_tokenizer.no_padding()
            tokenizer.backend_tokenizer.enable_truncation(self.max_tokens)
        self.device = choose_device(settings.device, "text.device", ("cuda", "mps"))
        self.dtype = choose_dtype(settings.precision, self.device)
        is_cpu = self.device.type == "cpu"
        self.threads = cpu_count() if is_cpu else 1
        self.chunk_texts = min(THREAD_CHUNK_TEXTS * self.threads, MAX_CHUNK_TEXTS) if is_cpu else MAX_CHUNK_TEXTS
        self.block_tokens = CPU_BLOCK_TOKENS if is_cpu else GPU_BLOCK_TOKENS
        self.network = self._build_network(model.to(self.device), settings)

    @exact_fp32
    def _build_network(self, model: Any, settings: TextSettings) -> Network:
        kind = PackedBert if can_pack(model.config) else AnyTransformer
        build = partial(kind, model, self.signs is not None, settings.pooling)
        if self.signs is None or self.dtype != torch.bfloat16 or settings.precision != "auto":
            return build(self.dtype)
        probe = probe_tokens(len(self.tokenizer), self.tokenize(["a"]))
        return Rechecked(build(self.dtype), build(torch.float32), len(self.signs), probe)

    def tokenize(self, texts: list[str]) -> Tokens:
        texts = [text[: self.max_tokens * CHARACTERS_PER_TOKEN] for text in texts]
        if self.tokenizer.is_fast:
            # The backend skips the offsets and masks that transformers builds, and lets other threads run.
            return Tokens.of([text.ids for text in self.tokenizer.backend_tokenizer.encode_batch_fast(texts)])
        return Tokens.of(self.tokenizer(texts, truncation=True, max_length=self.max_tokens)["input_ids"])

    def embed(self, tokens: Tokens) -> Encoded:
        rows = self.run(tokens)
        if not (np.abs(rows) <= np.finfo(np.float16).max).all():
            raise TextModelError(f"text.model: {self.name} overflows: try text.precision=fp32, or another model.")
        unknown_share = tokens.share_of(self.tokenizer.unk_token_id)
        if self.signs is None:
            return Encoded(rows, np.full(len(rows), np.nan), unknown_share)
        vectors, logits = np.split(rows, [-len(self.signs)], axis=1)
        odds = np.exp(logits - logits.max(1, keepdims=True), dtype=np.float64)
        return Encoded(vectors, (odds * self.signs).sum(1) / odds.sum(1), unknown_share)

    @exact_fp32
    def run(self, tokens: Tokens) -> Array:
        """Each text's vector, followed by its logits."""
        while True:
            try:
                with sdpa_kernel(CUDA_ATTENTION) if self.device.type == "cuda" else nullcontext():
                    return self.network(tokens, self.block_tokens, self.threads).float().cpu().numpy()
            except RuntimeError as error:
                # MPS has no error class for this.
                if "out of memory" not in str(error):
                    raise
                if self.block_tokens <= MIN_BLOCK_TOKENS:
                    raise TextModelError(f"text.model: {self.name} ran out of memory: set text.device=cpu.") from error
                self.block_tokens //= 2


class AnyTransformer:
    """As PackedBert, through the model's own forward pass."""

    def __init__(self, model: Any, has_head: bool, pooling: str, dtype: torch.dtype) -> None:
        self.model, self.has_head, self.pooling = model, has_head, pooling
        self.precision = partial(torch.autocast, model.device.type, dtype, enabled=dtype != torch.float32)

    def __call__(self, tokens: Tokens, block_tokens: int, threads: int) -> Tensor:
        # Each length ends in a part-filled block, so smaller blocks waste less.
        return by_length(self._block, tokens, block_tokens // 4, threads)

    def _block(self, ids: Tensor) -> Tensor:
        ids = ids.to(self.model.device)
        with self.precision():
            output = self.model(input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=self.has_head)
        hidden = (output.hidden_states[-1] if self.has_head else output.last_hidden_state).float()
        vectors: Tensor = hidden[:, 0] if self.pooling == "cls" else hidden.mean(1)
        return torch.cat([vectors, output.logits], 1) if self.has_head else vectors


def _count_positions(config: Any) -> int:
    # RoBERTa and its kin keep two positions for padding.
    reserved = 0 if config.model_type in ("bert", "distilbert") else 2
    return int(getattr(config, "max_position_embeddings", 1 << 30)) - reserved
