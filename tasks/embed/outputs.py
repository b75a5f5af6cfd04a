"""From stored vectors to the stage's tables, a piece at a time."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from storage.cache import Outputs
from storage.notes import notes_table
from storage.schemas.text import DAILY_TEXT, HEADLINES
from storage.vectors import Stored, VectorStore
from tasks.arrays.grid import Array
from tasks.embed.headlines import Headlines

VECTOR_ROWS = 4096
HEADLINE_ROWS = 65_536
MAX_UNKNOWN_SHARE = 0.25


def empty_outputs(*warnings: str) -> Outputs:
    return {"daily": DAILY_TEXT.empty_table(), "headlines": HEADLINES.empty_table(), "notes": notes_table((), warnings)}


def text_outputs(headlines: Headlines, store: VectorStore, model: str) -> Outputs:
    """The store must have every one of the headlines."""
    outside = f"{headlines.outside_calendar:,} texts are dated outside the exchange calendar, and were left out."
    warnings = [outside] if headlines.outside_calendar else []
    if headlines.table.empty:
        return empty_outputs(*warnings)
    with store.open() as stored:
        found = stored.index.loc[headlines.table["key"].to_numpy()]
    sentiment, unknown_share = found["sentiment"].to_numpy(), found["unknown_share"].mean()
    if unknown_share > MAX_UNKNOWN_SHARE:
        warnings.append(
            f"{model} doesn't know {unknown_share:.0%} of the tokens in the text: "
            "set text.model to a model for its language, or to char-rnn."
        )
    notes = [f"{model} gives no sentiment, so text counts through its vectors."] if np.isnan(sentiment).all() else []
    return {
        "daily": _daily_tables(headlines, sentiment, store),
        "headlines": _headline_tables(headlines, sentiment),
        "notes": notes_table(notes, warnings),
    }


def _headline_tables(headlines: Headlines, sentiment: Array) -> Iterator[pa.Table]:
    table = headlines.table.assign(sentiment=sentiment)
    for start in range(0, len(table), HEADLINE_ROWS):
        part = pa.Table.from_pandas(table.iloc[start : start + HEADLINE_ROWS])
        yield _conform(part.append_column("text", headlines.texts.column.take(part["row"])), HEADLINES)


def _daily_tables(headlines: Headlines, sentiment: Array, store: VectorStore) -> Iterator[pa.Table]:
    table = headlines.table
    starts = np.flatnonzero(~table.duplicated(["date", "ticker"]))
    bounds, keys = np.append(starts, len(table)), table["key"].to_numpy()
    counts = np.diff(bounds)
    means = np.add.reduceat(sentiment, starts, dtype=np.float64) / counts
    days = table.iloc[starts][["date", "ticker"]].assign(count=counts, sentiment=means)
    with store.open() as stored:
        for first, last in pairwise([*range(0, len(days), VECTOR_ROWS), len(days)]):
            vectors = _mean_vectors(stored, keys[bounds[first] : bounds[last]], counts[first:last])
            column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), stored.width)
            yield _conform(pa.Table.from_pandas(days.iloc[first:last]).append_column("vector", column), DAILY_TEXT)


def _mean_vectors(stored: Stored, keys: Array, counts: Array) -> Array:
    """The mean vector of each run of `counts` keys."""
    days = np.repeat(np.arange(len(counts)), counts)
    # Half-precision numbers add up exactly in double precision, so it doesn't matter where the pieces end.
    sums = np.zeros((len(counts), stored.width))
    for start in range(0, len(keys), VECTOR_ROWS):
        piece = slice(start, start + VECTOR_ROWS)
        present, firsts = np.unique(days[piece], return_index=True)
        sums[present] += np.add.reduceat(stored.vectors(keys[piece]).astype(np.float64), firsts)
    means: Array = (sums / counts[:, None]).astype(np.float32)
    return means


def _conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    return table.select(schema.names).cast(schema)
