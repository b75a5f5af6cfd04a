"""The embed stage: headlines become a vector and a sentiment for each ticker and session."""

from pathlib import Path

import pandas as pd

from storage.cache import Outputs
from storage.notes import note_rows, warning
from storage.tables import Ref
from storage.vectors import VectorStore
from tasks.embed.deadline import Deadline
from tasks.embed.filling import fill_store, fitted_store, fitting_rows
from tasks.embed.headlines import Texts, date_headlines
from tasks.embed.outputs import empty_outputs, text_outputs
from tasks.embed.settings import TextSettings
from tasks.embed.spec import EncoderSpec, store_prefix
from tasks.stage import stage


@stage("embed")
def embed_news(news: Ref, sessions: Ref, deadline: Deadline, encoder: EncoderSpec, vectors: Path) -> Outputs:
    """Embed each new text, and pool the vectors and the sentiment by ticker and session."""
    headlines, model = date_headlines(news, sessions, deadline), encoder.settings.model
    if encoder.cutoff is None:
        store = VectorStore(vectors / encoder.store_name)
    elif len(rows := fitting_rows(headlines, encoder)):
        store = fitted_store(headlines.texts, rows, encoder, vectors)
    else:
        return empty_outputs(warning("nothing to learn from", model=model, cutoff=encoder.cutoff))
    fill_store(store, headlines.texts, headlines.rows(), encoder)
    return text_outputs(headlines, store, model)


@stage("embed shard", is_volatile=True)
def embed_shard(news: Ref, encoder: EncoderSpec, vectors: Path, shard: int, shards: int) -> Outputs:
    """Embed one share of the new texts. A fitted encoder is left to the embed stage: its work is the fit."""
    if encoder.cutoff is None:
        texts = Texts.of(news)
        rows = texts.written_rows()
        store = VectorStore(vectors / encoder.store_name)
        fill_store(store, texts, rows[texts.keys[rows] % shards == shard], encoder, f"{shard}-of-{shards}")
    return {"notes": note_rows([])}


@stage("recall text", is_volatile=True)
def recall_text(
    news: Ref, sessions: Ref, deadline: Deadline, settings: TextSettings, cutoff: pd.Timestamp, vectors: Path
) -> Outputs:
    """The embed stage's tables from stored vectors alone, if those cover all text up to the cutoff."""
    headlines = date_headlines(news, sessions, deadline)
    is_later = (headlines.table["date"] > cutoff).to_numpy()
    for folder in sorted(vectors.glob(f"{store_prefix(settings)}-*"), key=lambda path: -path.stat().st_mtime_ns):
        store = VectorStore(folder)
        with store.open() as stored:
            is_stored = stored.has(headlines.table["key"].to_numpy())
        if is_stored.any() and (is_stored | is_later).all():
            return text_outputs(headlines.only(is_stored), store, settings.model)
    return empty_outputs()
