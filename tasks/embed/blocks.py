"""Blocks of work whose shape doesn't depend on the texts in them, each done by a single thread.

A matrix product's rounding changes with its shape, and with how threads divide it. With ordinary batches, tomorrow's
headlines would change the last bits of today's vectors, and training magnifies those into a different forecast.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from tasks.arrays.grid import Array
from tasks.embed.encoder import Tokens


def map_blocks[Block](function: Callable[[Block], Tensor], blocks: Iterable[Block], threads: int) -> Tensor:
    with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        return torch.cat(list(pool.map(torch.inference_mode()(function), blocks)))


def pad_rows(rows: Tensor, count: int) -> Tensor:
    return rows if len(rows) == count else pad(rows, (0, 0, 0, count - len(rows)))


def in_tiles(function: Callable[..., Tensor], tile_rows: int, *inputs: Tensor) -> Tensor:
    """Apply a function of rows to `tile_rows` of them at a time."""
    tiles = zip(*(rows.split(tile_rows) for rows in inputs), strict=True)
    return torch.cat([function(*(pad_rows(rows, tile_rows) for rows in tile)) for tile in tiles])[: len(inputs[0])]


def packed_blocks(lengths: Array, block_tokens: int) -> Iterator[slice]:
    """Consecutive texts, as many as fit in a block."""
    ends = np.cumsum(lengths)
    start = 0
    while start < len(lengths):
        stop = int(np.searchsorted(ends, ends[start] - lengths[start] + block_tokens, side="right"))
        yield slice(start, stop)
        start = stop


def by_length(function: Callable[[Tensor], Tensor], tokens: Tokens, block_tokens: int, threads: int) -> Tensor:
    """Apply a function to rectangles of ids, each of texts of one length. Gives a row for each text, in order."""

    def height(length: int) -> int:
        return max(1, block_tokens // length)

    blocks: list[Tensor] = []
    for length in np.unique(tokens.lengths).tolist():
        ids = torch.from_numpy(tokens.take(np.flatnonzero(tokens.lengths == length)).ids)
        blocks += ids.view(-1, length).split(height(length))
    rows = map_blocks(lambda ids: in_tiles(function, height(ids.shape[1]), ids), blocks, threads)
    return rows[np.argsort(np.argsort(tokens.lengths, kind="stable"))]
