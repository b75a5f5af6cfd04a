"""A next-character LSTM. A text is the mean of its hidden states, since the last alone forgets the first words."""

import unicodedata

import torch
from joblib import cpu_count
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding

from tasks.embed.blocks import by_length
from tasks.embed.encoder import Tokens
from tasks.grid import Array

INPUT_WIDTH, WIDTH = 32, 64
CHARACTERS_PER_TOKEN = 4
BLOCK_CHARACTERS = 2048


class CharRnn(nn.Module):
    max_vocabulary = 2000
    epochs = 1
    min_steps, max_steps = 100, 1000
    learning_rate = 0.01

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.characters = nn.Parameter(torch.empty(vocabulary_size, INPUT_WIDTH))
        self.lstm = nn.LSTM(INPUT_WIDTH, WIDTH, batch_first=True)
        self.next_character = nn.Linear(WIDTH, vocabulary_size)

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
