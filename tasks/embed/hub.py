"""Finds a model in the Hugging Face cache, and downloads it only if it is not there."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from storage.errors import TextModelError
from tasks.progress import progress
from tasks.wording import one_line

CONFIG = "config.json"
WEIGHTS = ("model.safetensors", "pytorch_model.bin")
VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "sentencepiece.bpe.model", "spiece.model", "spm.model")
SMALL_SUFFIXES = (".json", ".txt", ".model", ".codes")
MODEL_SUFFIXES = (*SMALL_SUFFIXES, ".safetensors", ".bin")
TIMEOUT_SECONDS = 5


def resolve_commit(name: str, revision: str) -> str:
    _silence_client()
    from huggingface_hub import hf_hub_download

    with _explained(name):
        config = _cached(name, revision, CONFIG)
        if config is None:
            # Unlike a download, which retries for long, this fails at once with no network.
            _list_files(name, revision)
            config = Path(hf_hub_download(name, CONFIG, revision=revision))
    return config.parent.name


def fetch_model(name: str, commit: str) -> Path:
    """The folder that holds the model at that commit."""
    _silence_client()
    from huggingface_hub import hf_hub_download

    with _explained(name):
        cached = _cached(name, commit, *WEIGHTS)
        if cached and _cached(name, commit, *VOCABULARIES):
            return cached.parent
        files = _list_files(name, commit)
        weights = [file for file in WEIGHTS if file in files]
        if not weights:
            raise FileNotFoundError(f"it has no {' or '.join(WEIGHTS)}")
        # The weights come last, so that their presence shows that the download was not cut short.
        wanted = [*(file for file in files if "/" not in file and file.endswith(SMALL_SUFFIXES)), weights[0]]
        with progress(f"Downloading {name}", len(wanted)) as advance:
            for file in wanted:
                path = hf_hub_download(name, file, revision=commit)
                advance(1)
    return Path(path).parent


def _cached(name: str, revision: str, *files: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = (try_to_load_from_cache(name, file, revision=revision) for file in files)
    return next((Path(path) for path in found if isinstance(path, str)), None)


def _list_files(name: str, revision: str) -> list[str]:
    from huggingface_hub import HfApi

    return [
        file.rfilename for file in HfApi().model_info(name, revision=revision, timeout=TIMEOUT_SECONDS).siblings or []
    ]


@contextmanager
def _explained(name: str) -> Iterator[None]:
    from huggingface_hub.errors import HFValidationError

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        yield
    except HFValidationError as error:
        raise TextModelError(f"text.model: there is no folder {name}.") from error
    except Exception as error:  # The client passes on the errors of whichever HTTP library it uses.
        raise TextModelError(
            f"text.model: {name} is not a folder, and can't be downloaded ({one_line(error)}). "
            "Check the name and the network, or use cbow, which needs no download."
        ) from error


def _silence_client() -> None:
    """The hub's client reads these once, when it is imported."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
