"""The forward pass of BERT and its kin with no padding between texts, and only the CLS rows in the last layer."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear, scaled_dot_product_attention

from tasks.arrays.grid import Array
from tasks.embed.blocks import in_tiles, map_blocks, packed_blocks, pad_rows
from tasks.embed.encoder import Tokens
from tasks.hardware import onednn_dtypes

TYPICAL_ROWS = 1024
PACKED_TYPES = ("bert", "distilbert", "roberta", "xlm-roberta")
# Headlines have about this many tokens, so a block's CLS rows seldom need a second tile.
TOKENS_PER_TILE_ROW = 16

# How many texts of which length lie next to each other in a block.
Runs = list[tuple[int, int]]


class Dense:
    """One or more linear layers on the same input, as one product."""

    def __init__(self, dtype: torch.dtype, *layers: nn.Linear, then_gelu: bool = False) -> None:
        self.weight = torch.cat([layer.weight for layer in layers]).to(dtype)
        self.bias = torch.cat([layer.bias for layer in layers]).to(dtype)
        self.then_gelu = then_gelu
        # As torch.compile does it. Plain torch lays the weights out again for every product, and gives fp32 to MKL,
        # which leaves AVX-512 unused on AMD's CPUs.
        if self.weight.is_cpu and dtype in onednn_dtypes():
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, TYPICAL_ROWS)

    def __call__(self, rows: Tensor) -> Tensor:
        rows = rows.to(self.weight.dtype)
        if self.weight.is_mkldnn:
            then = "gelu" if self.then_gelu else "none"
            fused: Tensor = torch.ops.mkldnn._linear_pointwise(rows, self.weight, self.bias, then, [], "none")
            return fused
        product = linear(rows, self.weight, self.bias)
        return gelu(product) if self.then_gelu else product


def can_pack(config: Any) -> bool:
    activation = getattr(config, "hidden_act", getattr(config, "activation", None))
    return config.model_type in PACKED_TYPES and activation == "gelu" and not getattr(config, "is_decoder", False)


class Modules(NamedTuple):
    """A layer's parts in transformers' model."""

    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    mix: nn.Linear
    mix_norm: nn.Module
    expand: nn.Linear
    contract: nn.Linear
    norm: nn.Module


def _modules(body: Any) -> list[Modules]:
    if body.config.model_type == "distilbert":
        layers = body.transformer.layer
        paths = "attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm "
        paths += "ffn.lin1 ffn.lin2 output_layer_norm"
    else:
        layers = body.encoder.layer
        paths = "attention.self.query attention.self.key attention.self.value attention.output.dense "
        paths += "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm"
    return [Modules(*map(layer.get_submodule, paths.split())) for layer in layers]


class Layer:
    """A transformer's layer. One that gives only the CLS rows makes the queries apart, for those rows alone."""

    def __init__(self, modules: Modules, dtype: torch.dtype, is_cls_only: bool) -> None:
        dense, projections = partial(Dense, dtype), (modules.query, modules.key, modules.value)
        self.query = dense(modules.query) if is_cls_only else None
        self.project = dense(*projections[1:] if is_cls_only else projections)
        self.mix, self.mix_norm = dense(modules.mix), modules.mix_norm
        self.expand, self.contract = dense(modules.expand, then_gelu=True), dense(modules.contract)
        self.norm = modules.norm

    def after_attention(self, hidden: Tensor, attended: Tensor) -> Tensor:
        hidden = self.mix_norm(hidden + self.mix(attended))
        result: Tensor = self.norm(hidden + self.contract(self.expand(hidden)))
        return result


def _head(model: Any) -> Callable[[Tensor], Tensor]:
    """From CLS rows to logits."""
    classifier = model.classifier
    if model.config.model_type == "bert":
        pooler = model.bert.pooler
        return lambda rows: classifier(pooler(rows[:, None]))
    if model.config.model_type == "distilbert":
        first = model.pre_classifier
        return lambda rows: classifier(first(rows).relu())
    return lambda rows: classifier(rows[:, None])


class PackedBert:
    """Gives each text's vector followed by its logits, if the model has a head."""

    def __init__(self, model: Any, has_head: bool, pooling: str, dtype: torch.dtype) -> None:
        # bf16 has too few digits for the sums that run through all layers, so only its products use it.
        model.to(torch.float32 if dtype == torch.bfloat16 else dtype)
        body = model.base_model
        *inner, last = _modules(body)
        self.layers = [*(Layer(modules, dtype, False) for modules in inner), Layer(last, dtype, pooling == "cls")]
        self.embeddings, self.device = body.embeddings, model.device
        self.head = _head(model) if has_head else None
        self.heads, self.width = model.config.num_attention_heads, model.config.hidden_size

    def __call__(self, tokens: Tokens, block_tokens: int, threads: int) -> Tensor:
        order = np.argsort(tokens.lengths, kind="stable")
        tokens = tokens.take(order)
        # One copy to the device for all blocks, so that the host never waits between them.
        ids, starts = torch.from_numpy(tokens.ids).to(self.device), tokens.starts
        rows = map_blocks(
            lambda block: self._block(ids[starts[block.start] :], tokens.lengths[block], block_tokens),
            packed_blocks(tokens.lengths, block_tokens),
            threads,
        )
        return rows[np.argsort(order)]

    def _block(self, ids: Tensor, lengths: Array, block_tokens: int) -> Tensor:
        runs = [(count, length) for length, count in Counter(lengths.tolist()).items()]
        hidden = torch.cat([self.embeddings(input_ids=run).flatten(0, 1) for run in _split(ids, runs)])
        hidden, tile_rows = pad_rows(hidden, block_tokens), block_tokens // TOKENS_PER_TILE_ROW
        *inner, last = self.layers
        for layer in inner if last.query else self.layers:
            attended = _attend([self._by_head(run) for run in _split(layer.project(hidden), runs)])
            hidden = layer.after_attention(hidden, pad_rows(attended, block_tokens))
        first = torch.cat([run[:, 0] for run in _split(hidden, runs)])
        if last.query:
            queries = _split(in_tiles(last.query, tile_rows, first), [(count, 1) for count, _ in runs])
            pairs = zip(queries, _split(last.project(hidden), runs), strict=True)
            attended = _attend([self._by_head(query) + self._by_head(keys_values) for query, keys_values in pairs])
            vectors = first = in_tiles(last.after_attention, tile_rows, first, attended)
        else:
            vectors = torch.cat([run.mean(1) for run in _split(hidden, runs)])
        return torch.cat([vectors, in_tiles(self.head, tile_rows, first)], 1) if self.head else vectors

    def _by_head(self, run: Tensor) -> list[Tensor]:
        """The queries, keys or values that lie side by side in `run`, each as texts by heads by tokens by features."""
        return list(run.unflatten(2, (-1, self.heads, self.width // self.heads)).permute(2, 0, 3, 1, 4))


def _attend(runs: list[list[Tensor]]) -> Tensor:
    attended = (scaled_dot_product_attention(queries, keys, values) for queries, keys, values in runs)
    results = [heads.transpose(1, 2).flatten(2).flatten(0, 1) for heads in attended]
    return torch.cat(results) if len(results) > 1 else results[0]


def _split(rows: Tensor, runs: Runs) -> list[Tensor]:
    """Views of a block's rows, each shaped texts by tokens."""
    sizes = [count * length for count, length in runs]
    return [part.unflatten(0, run) for part, run in zip(rows[: sum(sizes)].split(sizes), runs, strict=True)]
