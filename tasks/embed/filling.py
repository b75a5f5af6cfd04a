"""Embeds the texts that the vector store lacks. A model is loaded only if there are any."""

from pathlib import Path

import xxhash

from storage.vectors import VectorStore
from tasks.arrays.grid import Array
from tasks.embed.encoder import Encoder, encode_chunks
from tasks.embed.headlines import Headlines, Texts
from tasks.embed.hub import fetch_model
from tasks.embed.spec import EncoderSpec
from tasks.progress import progress

MAX_FITTING_TEXTS = 100_000


def fitting_rows(headlines: Headlines, encoder: EncoderSpec) -> Array:
    """The latest distinct texts up to the cutoff."""
    return headlines.texts.distinct(headlines.rows(encoder.cutoff))[-MAX_FITTING_TEXTS:]


def fitted_store(texts: Texts, rows: Array, encoder: EncoderSpec, vectors: Path) -> VectorStore:
    """The store of the encoder that is fitted on `rows`, with its weights in it."""
    store = VectorStore(vectors / f"{encoder.store_name}-{xxhash.xxh3_64_hexdigest(texts.keys[rows].tobytes())}")
    with store.lock("fit"):
        if store.read_weights() is None:
            from tasks.embed.fitted import fit_weights

            settings = encoder.settings
            store.start_over(fit_weights(settings.model, settings.max_tokens, texts.column.take(rows).to_pylist()))
    return store


def fill_store(store: VectorStore, texts: Texts, rows: Array, encoder: EncoderSpec, share: str = "all") -> None:
    """Each chunk is saved as it is done, so a run that was killed carries on from there."""
    # A second run with the same work waits, and then finds it done.
    with store.lock(f"fill-{share}"):
        with store.open() as stored:
            missing = texts.distinct(rows[~stored.has(texts.keys[rows])])
        if not len(missing):
            return
        loaded = _load(encoder, store)
        with progress("Embedding headlines", len(missing)) as advance:
            done = 0
            for encoded in encode_chunks(loaded, texts.chunks(missing, loaded.chunk_texts)):
                count = len(encoded.vectors)
                store.add(texts.keys[missing[done : done + count]], *encoded)
                done += count
                advance(count)


def _load(encoder: EncoderSpec, store: VectorStore) -> Encoder:
    settings = encoder.settings
    if weights := store.read_weights():
        from tasks.embed.fitted import load_fitted

        return load_fitted(settings.model, settings.max_tokens, weights)
    # Fetched first, so that a failed download doesn't wait for torch.
    folder = encoder.folder or fetch_model(settings.model, str(encoder.commit))
    from tasks.embed.pretrained import load_pretrained

    return load_pretrained(folder, settings)
