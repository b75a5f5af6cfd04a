"""Encoders that learn from the user's own text: their networks, their training loop and their saved form."""

import json
import re
import unicodedata
from collections import Counter
from itertools import chain

import numpy as np
import safetensors.torch
import torch
from joblib import cpu_count
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding, embedding_bag, softplus

from tasks.arrays.grid import Array
from tasks.embed.blocks import by_length
from tasks.embed.encoder import Encoded, Tokens
from tasks.progress import progress

CBOW_WIDTH = 128
NEGATIVES = 64
NEGATIVE_WEIGHT = 5
# Thai, Lao, Burmese, Khmer, kana and Chinese characters have no spaces, and Hangul joins particles to its words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
# The vowels of Indic scripts are marks, which \w leaves out.
PIECES = re.compile(rf"([{UNSPACED}]+)|((?:[^\W{UNSPACED}]|[\u0900-\u0dff])+|[^\w\s.,:;'\"])")
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


class Cbow(nn.Module):
    """Continuous bag of words: each word is predicted from the rest of its text. A text is the mean of its words."""

    max_vocabulary = 20_000
    epochs = 3
    min_steps, max_steps = 500, 3000
    learning_rate = 0.01

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.words = nn.Parameter(torch.empty(vocabulary_size, CBOW_WIDTH))
        self.targets = nn.Parameter(torch.empty(vocabulary_size, CBOW_WIDTH))

    @staticmethod
    def split(text: str, max_tokens: int) -> list[str]:
        """Words and signs, or overlapping pairs of characters where the script doesn't mark words."""
        pieces = []
        for run, word in PIECES.findall(NUMBER.sub("0", unicodedata.normalize("NFKC", text).casefold())):
            pieces += [word] if word else [run[start : start + 2] for start in range(max(1, len(run) - 1))]
        return pieces[:max_tokens]

    @staticmethod
    def initial_spread(name: str) -> float:
        # "Beats" and "misses" have the same neighbours. From the usual tiny start they would end as one vector.
        return 1.0 if name == "words" else 0.0

    def loss(self, tokens: Tokens, generator: torch.Generator) -> Tensor:
        ids, lengths = torch.from_numpy(tokens.ids), torch.from_numpy(tokens.lengths)
        words = self.words.index_select(0, ids)
        texts = torch.repeat_interleave(lengths)
        sums = torch.zeros(len(lengths), CBOW_WIDTH).index_add(0, texts, words)
        contexts = (sums.index_select(0, texts) - words) / (lengths[texts, None] - 1).clamp(min=1)
        negatives = ids[torch.randint(len(ids), (NEGATIVES,), generator=generator)]
        right = (contexts * self.targets.index_select(0, ids)).sum(1)
        wrong = contexts @ self.targets.index_select(0, negatives).T
        return softplus(-right).mean() + NEGATIVE_WEIGHT * softplus(wrong).mean()

    def embed(self, tokens: Tokens) -> Array:
        ids, starts = torch.from_numpy(tokens.ids), torch.from_numpy(tokens.starts)
        return embedding_bag(ids, self.words, starts, mode="mean", padding_idx=0).numpy()


CHARACTER_WIDTH, LSTM_WIDTH = 32, 64
CHARACTERS_PER_TOKEN = 4
BLOCK_CHARACTERS = 2048


class CharRnn(nn.Module):
    """A next-character LSTM. A text is the mean of its hidden states, since the last forgets the first words."""

    max_vocabulary = 2000
    epochs = 1
    min_steps, max_steps = 100, 1000
    learning_rate = 0.01

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.characters = nn.Parameter(torch.empty(vocabulary_size, CHARACTER_WIDTH))
        self.lstm = nn.LSTM(CHARACTER_WIDTH, LSTM_WIDTH, batch_first=True)
        self.next_character = nn.Linear(LSTM_WIDTH, vocabulary_size)

    @staticmethod
    def split(text: str, max_tokens: int) -> list[str]:
        return list(unicodedata.normalize("NFKC", text).casefold()[: max_tokens * CHARACTERS_PER_TOKEN])

    @staticmethod
    def initial_spread(name: str) -> float:
        return 1.0 if name == "characters" else 0.1

    def forward(self, ids: Tensor) -> Tensor:
        states: Tensor = self.lstm(embedding(ids, self.characters))[0]
        return states

    def loss(self, tokens: Tokens, generator: torch.Generator) -> Tensor:
        lengths = torch.from_numpy(tokens.lengths)
        is_text = torch.arange(int(lengths.max()) + 1) < lengths[:, None]
        ids = torch.zeros(is_text.shape, dtype=torch.int64).masked_scatter(is_text, torch.from_numpy(tokens.ids))
        # The last character's target is the padding, which stands for the end of the text.
        is_input = is_text[:, :-1]
        return cross_entropy(self.next_character(self(ids[:, :-1])[is_input]), ids[:, 1:][is_input])

    def embed(self, tokens: Tokens) -> Array:
        return by_length(lambda ids: self(ids).mean(1), tokens, BLOCK_CHARACTERS, cpu_count()).numpy()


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
