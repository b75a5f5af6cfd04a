"""What every encoder offers, and the loop that drives one."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np

from tasks.arrays.grid import Array


@dataclass(frozen=True)
class Tokens:
    """Texts as token ids, end to end. Each has at least one."""

    ids: Array
    lengths: Array

    @classmethod
    def of(cls, texts: list[list[int]]) -> Tokens:
        return cls(np.fromiter(chain.from_iterable(texts), np.int64), np.fromiter(map(len, texts), np.int64))

    @property
    def starts(self) -> Array:
        starts: Array = np.cumsum(self.lengths) - self.lengths
        return starts

    def take(self, rows: Array) -> Tokens:
        lengths = self.lengths[rows]
        shifts = self.starts[rows] - (np.cumsum(lengths) - lengths)
        return Tokens(self.ids[np.arange(lengths.sum()) + np.repeat(shifts, lengths)], lengths)

    def share_of(self, token: int) -> Array:
        shares: Array = np.add.reduceat(self.ids == token, self.starts) / self.lengths
        return shares


class Encoded(NamedTuple):
    """A row for each text. Sentiment is NaN where the encoder has none."""

    vectors: Array
    sentiment: Array
    unknown_share: Array


class Encoder(Protocol):
    """On a CPU, a text's result is the same to the last bit whatever other texts come with it."""

    chunk_texts: int

    def tokenize(self, texts: list[str]) -> Tokens: ...

    def embed(self, tokens: Tokens) -> Encoded: ...


def encode_chunks(encoder: Encoder, chunks: Iterable[list[str]]) -> Iterator[Encoded]:
    """Embed each chunk while the next is being tokenised."""
    with ThreadPoolExecutor(1) as pool:
        yield from map(encoder.embed, pool.map(encoder.tokenize, chunks, buffersize=1))
