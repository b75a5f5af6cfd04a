"""Continuous bag of words: each word is predicted from the rest of its headline. A text is the mean of its words."""

import re
import unicodedata

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, softplus

from tasks.embed.encoder import Tokens
from tasks.grid import Array

WIDTH = 128
NEGATIVES = 64
NEGATIVE_WEIGHT = 5
# Thai, Lao, Burmese, Khmer, kana and Chinese characters have no spaces, and Hangul joins particles to its words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
# The vowels of Indic scripts are marks, which \w leaves out.
PIECES = re.compile(rf"([{UNSPACED}]+)|((?:[^\W{UNSPACED}]|[\u0900-\u0dff])+|[^\w\s.,:;'\"])")
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


class Cbow(nn.Module):
    max_vocabulary = 20_000
    epochs = 3
    min_steps, max_steps = 500, 3000
    learning_rate = 0.01

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.words = nn.Parameter(torch.empty(vocabulary_size, WIDTH))
        self.targets = nn.Parameter(torch.empty(vocabulary_size, WIDTH))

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
        sums = torch.zeros(len(lengths), WIDTH).index_add(0, texts, words)
        contexts = (sums.index_select(0, texts) - words) / (lengths[texts, None] - 1).clamp(min=1)
        negatives = ids[torch.randint(len(ids), (NEGATIVES,), generator=generator)]
        right = (contexts * self.targets.index_select(0, ids)).sum(1)
        wrong = contexts @ self.targets.index_select(0, negatives).T
        return softplus(-right).mean() + NEGATIVE_WEIGHT * softplus(wrong).mean()

    def embed(self, tokens: Tokens) -> Array:
        ids, starts = torch.from_numpy(tokens.ids), torch.from_numpy(tokens.starts)
        return embedding_bag(ids, self.words, starts, mode="mean", padding_idx=0).numpy()
