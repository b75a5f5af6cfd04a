"""Encoders that learn from the user's own text: their vocabulary, their training loop and their saved form."""

import json
from collections import Counter
from itertools import chain

import numpy as np
import safetensors.torch
import torch

from tasks.embed.cbow import Cbow
from tasks.embed.char_rnn import CharRnn
from tasks.embed.encoder import Encoded, Tokens
from tasks.progress import progress

NETWORKS: dict[str, type[Cbow] | type[CharRnn]] = {"cbow": Cbow, "char-rnn": CharRnn}
UNKNOWN = 0
SEED = 0
BATCH_TEXTS = 64


class FittedEncoder:
    chunk_texts = 16_384

    def __init__(self, model: str, max_tokens: int, vocabulary: list[str]) -> None:
        self.max_tokens = max_tokens
        self.ids = {piece: number for number, piece in enumerate(vocabulary, UNKNOWN + 1)}
        # Built without values, since drawing them would move the generator that all threads share.
        with torch.device("meta"):
            self.network = NETWORKS[model](len(vocabulary) + 1)

    def tokenize(self, texts: list[str]) -> Tokens:
        pieces = (self.network.split(text, self.max_tokens) for text in texts)
        return Tokens.of([[self.ids.get(piece, UNKNOWN) for piece in text] or [UNKNOWN] for text in pieces])

    def embed(self, tokens: Tokens) -> Encoded:
        with torch.inference_mode():
            vectors = self.network.embed(tokens)
        return Encoded(vectors, np.full(len(vectors), np.nan), tokens.share_of(UNKNOWN))


def load_fitted(model: str, max_tokens: int, weights: bytes) -> FittedEncoder:
    tensors = safetensors.torch.load(weights)
    encoder = FittedEncoder(model, max_tokens, json.loads(tensors.pop("vocabulary").numpy().tobytes()))
    encoder.network.load_state_dict(tensors, assign=True)
    return encoder


def fit_weights(model: str, max_tokens: int, texts: list[str]) -> bytes:
    """Fit an encoder, and give it as a safetensors file."""
    # One thread gives the same weights on any core count.
    torch.set_num_threads(1)
    kind = NETWORKS[model]
    counts = Counter(chain.from_iterable(kind.split(text, max_tokens) for text in texts))
    vocabulary = [piece for piece, _ in counts.most_common(kind.max_vocabulary)]
    encoder = FittedEncoder(model, max_tokens, vocabulary)
    generator = torch.Generator().manual_seed(SEED)
    network = encoder.network
    network.load_state_dict(
        {
            name: torch.randn(blank.shape, generator=generator) * network.initial_spread(name)
            for name, blank in network.state_dict().items()
        },
        assign=True,
    )
    _train(network, encoder.tokenize(texts), generator, f"Fitting {model}")
    spelled = torch.frombuffer(bytearray(json.dumps(vocabulary).encode()), dtype=torch.uint8)
    return safetensors.torch.save({**network.state_dict(), "vocabulary": spelled})


def _train(network: Cbow | CharRnn, tokens: Tokens, generator: torch.Generator, label: str) -> None:
    count = len(tokens.lengths)
    # A handful of texts is soon learnt.
    fewest = min(network.min_steps, count)
    steps = int(np.clip(network.epochs * count // BATCH_TEXTS, fewest, network.max_steps))
    optimizer = torch.optim.Adam(network.parameters(), network.learning_rate, fused=True)
    with progress(label, steps) as advance:
        for rows in torch.randint(count, (steps, BATCH_TEXTS), generator=generator).numpy():
            optimizer.zero_grad()
            network.loss(tokens.take(rows), generator).backward()
            optimizer.step()
            advance(1)
