"""Names an encoder and its exact version, without loading it."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import xxhash

from storage.errors import TextModelError
from storage.tables import digest_file
from tasks.embed.hub import MODEL_SUFFIXES, resolve_commit
from tasks.embed.settings import FITTED_MODELS, TextSettings
from tasks.keys import code_digest
from tasks.wording import one_line


@dataclass(frozen=True)
class EncoderSpec:
    """One of `folder`, `commit` and `cutoff` is set: for a local model, a hub model and a fitted encoder."""

    settings: TextSettings
    version: str
    folder: Path | None = None
    commit: str | None = None
    cutoff: pd.Timestamp | None = None

    @property
    def digest(self) -> str:
        return _digest(self.settings.model_dump_json(), self.version)

    @property
    def store_name(self) -> str:
        return f"{store_prefix(self.settings)}-{self.version}"


def describe_encoder(settings: TextSettings, cutoff: pd.Timestamp) -> EncoderSpec:
    """Contacts the hub only for a model that was never downloaded."""
    if settings.model in FITTED_MODELS:
        return EncoderSpec(settings, _digest(_code_of("fitted"), f"{cutoff:%F}"), cutoff=cutoff)
    code = _code_of("pretrained")
    try:
        folder = Path(settings.model).expanduser()
        if folder.is_dir():
            return EncoderSpec(settings, _digest(code, *_list_content(folder)), folder=folder.resolve())
    except (OSError, RuntimeError) as error:
        raise TextModelError(f"text.model: {settings.model} can't be read: {one_line(error)}") from error
    commit = resolve_commit(settings.model, settings.revision)
    return EncoderSpec(settings, _digest(code, commit), commit=commit)


def store_prefix(settings: TextSettings) -> str:
    """What the vector stores of every version of a model have in common. Any device may add to them."""
    return _digest(settings.model_dump_json(exclude={"device", "deadline"}))


def _code_of(encoder: str) -> str:
    """A digest of the encoder's code alone. Otherwise every release would cost hours of embedding."""
    return code_digest(f"tasks.embed.{encoder}", "tasks.embed.")


def _list_content(folder: Path) -> list[str]:
    files = sorted(path for path in folder.iterdir() if path.suffix in MODEL_SUFFIXES and path.is_file())
    return [f"{path.name} {digest_file(path)}" for path in files]


def _digest(*parts: str) -> str:
    return xxhash.xxh3_64_hexdigest("\n".join(parts).encode())
