"""From stored vectors to the stage's tables, a piece at a time."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from storage.cache import Outputs
from storage.notes import Note, note, note_rows, warning
from storage.schemas.text import DAILY_TEXT, HEADLINES
from storage.vectors import Stored, VectorStore
from tasks.arrays.grid import Array
from tasks.embed.headlines import DAILY_KEY, Headlines

VECTOR_ROWS = 4096
HEADLINE_ROWS = 65_536
MAX_UNKNOWN_SHARE = 0.25
# A text is compared with this many before it, as in Tetlock's measure of stale news.
RECENT_TEXTS = 10


def empty_outputs(*notes: Note) -> Outputs:
    return {"daily": DAILY_TEXT.empty_table(), "headlines": HEADLINES.empty_table(), "notes": note_rows(notes)}


def text_outputs(headlines: Headlines, store: VectorStore, model: str) -> Outputs:
    """The store must have every one of the headlines."""
    notes = [warning("text outside calendar", count=headlines.outside_calendar)] if headlines.outside_calendar else []
    if headlines.table.empty:
        return empty_outputs(*notes)
    with store.open() as stored:
        found = stored.index.loc[headlines.table["key"].to_numpy()]
        novelty = _novelty(headlines, stored)
    sentiment, unknown_share = found["sentiment"].to_numpy(), found["unknown_share"].mean()
    if unknown_share > MAX_UNKNOWN_SHARE:
        notes.append(warning("unknown tokens", model=model, share=unknown_share))
    if np.isnan(sentiment).all():
        notes.append(note("no sentiment", model=model))
    return {
        "daily": _daily_tables(headlines, {"sentiment": sentiment, "novelty": novelty}, store),
        "headlines": _headline_tables(headlines, sentiment),
        "notes": note_rows(notes),
    }


def _novelty(headlines: Headlines, stored: Stored) -> Array:
    """For each text, one less its greatest cosine to the ticker's RECENT_TEXTS before it."""
    tickers = headlines.table["ticker"].cat.codes.to_numpy()
    order = np.argsort(tickers, kind="stable")
    tickers, keys = tickers[order], headlines.table["key"].to_numpy()[order]
    closest = np.full(len(keys), np.nan, np.float32)
    for start in range(0, len(keys), VECTOR_ROWS):
        piece = slice(max(start - RECENT_TEXTS, 0), start + VECTOR_ROWS)
        vectors, owners, found = stored.vectors(keys[piece]).astype(np.float32), tickers[piece], closest[piece]
        vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(min=np.finfo(np.float32).tiny)[:, None]
        for lag in range(1, RECENT_TEXTS + 1):
            cosines = np.einsum("ij,ij->i", vectors[lag:], vectors[:-lag])
            found[lag:] = np.fmax(found[lag:], np.where(owners[lag:] == owners[:-lag], cosines, np.nan))
    novelty: Array = (1 - closest[np.argsort(order)]).clip(min=0)
    return novelty


def _headline_tables(headlines: Headlines, sentiment: Array) -> Iterator[pa.Table]:
    table = headlines.table.assign(sentiment=sentiment)
    for start in range(0, len(table), HEADLINE_ROWS):
        part = pa.Table.from_pandas(table.iloc[start : start + HEADLINE_ROWS])
        yield _conform(part.append_column("text", headlines.texts.column.take(part["row"])), HEADLINES)


def _daily_tables(headlines: Headlines, figures: dict[str, Array], store: VectorStore) -> Iterator[pa.Table]:
    table = headlines.table
    starts = np.flatnonzero(~table.duplicated(DAILY_KEY))
    bounds, keys = np.append(starts, len(table)), table["key"].to_numpy()
    counts = np.diff(bounds)
    means = {name: np.add.reduceat(values, starts, dtype=np.float64) / counts for name, values in figures.items()}
    days = table.iloc[starts][DAILY_KEY].assign(count=counts, **means)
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
