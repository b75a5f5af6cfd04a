"""Embedding speed and agreement beside transformers and sentence-transformers, and memory at a million headlines.

    python -m benchmarks.embedding                       # a randomly initialised BERT-base, on made-up headlines
    python -m benchmarks.embedding --model NAME --news FOLDER --threads 1
    python -m benchmarks.embedding --model NAME --news FOLDER --command 'run kr --prices PRICES --until embed'
    python -m benchmarks.embedding --memory              # the whole stage, on a tiny model

It runs from a bare checkout, without Prefect, on a GPU if there is one. It fails if the results disagree.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
import transformers
from joblib import cpu_count

from benchmarks.processes import peak_megabytes
from flows.engine.housekeeping import VECTORS
from storage.cache import StageCache
from storage.schemas.market import SESSIONS
from storage.schemas.text import NEWS
from storage.tables import conform
from storage.vectors import VectorStore
from tasks.arrays.grid import Array
from tasks.embed.checkpoint import load_checkpoint
from tasks.embed.deadline import Deadline
from tasks.embed.encoder import encode_chunks
from tasks.embed.filling import fill_store
from tasks.embed.headlines import date_headlines
from tasks.embed.hub import fetch_model
from tasks.embed.outputs import text_outputs
from tasks.embed.pretrained import PretrainedEncoder, load_pretrained
from tasks.embed.settings import TextSettings
from tasks.embed.spec import describe_encoder

MIN_COSINE, MAX_PROBABILITY_ERROR = 0.999, 0.02
WORDS = [f"w{number}" for number in range(30_000)]
PEER_BATCH, GPU_PEER_BATCH = 32, 512
CHECKED_ON_CPU = 256


def save_random_bert(folder: Path, **shape: int) -> Path:
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    labels = dict(enumerate(["positive", "negative", "neutral"]))
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(vocabulary), id2label=labels, **shape)
    transformers.BertForSequenceClassification(config).save_pretrained(folder)
    transformers.BertTokenizer({word: number for number, word in enumerate(vocabulary)}).save_pretrained(folder)
    return folder


def made_up_headlines(count: int, seed: int = 0) -> list[str]:
    """About as long as English ones: 18 tokens on average, with a long tail."""
    random = np.random.default_rng(seed)
    lengths = 3 + random.gamma(4, 3.4, count).astype(int)
    words = random.integers(len(WORDS), size=lengths.sum())
    return [" ".join(WORDS[word] for word in text) for text in np.split(words, np.cumsum(lengths)[:-1])]


def real_headlines(news: Path, count: int) -> list[str]:
    """A random sample of the distinct titles or headlines in a parquet file, or in a folder's CSV files."""
    tables = map(pd.read_csv, sorted(news.glob("*.csv"))) if news.is_dir() else [pd.read_parquet(news)]
    columns = [table.filter(regex="(?i)title|headline").iloc[:, 0] for table in tables]
    return list(pd.concat(columns).dropna().drop_duplicates().sample(frac=1, random_state=0)[:count])


def rate_of_command(options: argparse.Namespace, home: Path) -> float:
    """Headlines a second, over what a command takes longer with nothing embedded than with everything."""
    settings = [f"--set=text.{name}={getattr(options, name)}" for name in ("model", "pooling", "precision")]
    command = [Path(sys.executable).with_name("afterbell"), *shlex.split(options.command), *settings]

    def seconds() -> float:
        for cache in home.glob("*/cache/*"):
            if cache.name != VECTORS:
                shutil.rmtree(cache)
        start = time.perf_counter()
        subprocess.run([*command, "--news", options.news, "--home", home], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    cold, warm = seconds(), seconds()
    [folder] = home.glob(f"*/cache/{VECTORS}/*")
    with VectorStore(folder).open() as stored:
        count = len(stored.index)
    print(f"The command takes {cold:.0f} s with {count:,} headlines to embed, and {warm:.0f} s with none")
    return count / (cold - warm)


def run_ours(encoder: PretrainedEncoder, texts: list[str]) -> None:
    size = encoder.chunk_texts
    list(encode_chunks(encoder, (texts[start : start + size] for start in range(0, len(texts), size))))


def plain_transformers(
    folder: Path, device: torch.device, dtype: torch.dtype, pooling: str = "cls"
) -> Callable[..., Array]:
    """The usual loop. It gives each text's vector, followed by its logits."""
    tokenizer, model = load_checkpoint(folder)
    model.to(device, dtype)
    size = PEER_BATCH if device.type == "cpu" else GPU_PEER_BATCH
    tokenize = partial(tokenizer, truncation=True, max_length=TextSettings().max_tokens, return_tensors="pt")

    @torch.inference_mode()
    def run(texts: list[str], padding: str = "longest") -> Array:
        rows = []
        for start in range(0, len(texts), size):
            inputs = tokenize(texts[start : start + size], padding=padding).to(device)
            output = model(**inputs, output_hidden_states=True)
            hidden, mask = output.hidden_states[-1], inputs["attention_mask"][..., None]
            vectors = hidden[:, 0] if pooling == "cls" else (hidden * mask).sum(1) / mask.sum(1)
            rows.append(torch.cat([vectors, *([output.logits] if "logits" in output else [])], 1))
        return torch.cat(rows).float().cpu().numpy()

    return run


def peers(name: str, folder: Path, device: torch.device) -> Iterator[tuple[str, Callable[[list[str]], object]]]:
    plain = plain_transformers(folder, device, torch.float32)
    yield "transformers fp32, padded to 50 tokens", partial(plain, padding="max_length")
    yield "transformers fp32, padded to each batch's longest", plain
    if device.type != "cpu":
        yield "transformers fp16, padded to each batch's longest", plain_transformers(folder, device, torch.float16)
    if find_spec("sentence_transformers"):
        from sentence_transformers import SentenceTransformer

        yield "sentence-transformers, defaults", SentenceTransformer(name, device=str(device)).encode
    else:
        print("sentence-transformers is not installed: the bench extra has it.")


def rate(run: Callable[[list[str]], object], texts: list[str], threads: int) -> float:
    torch.set_num_threads(threads)
    run(texts[: len(texts) // 16 + 1])
    start = time.perf_counter()
    run(texts)
    return len(texts) / (time.perf_counter() - start)


def agrees(label: str, ours: Array, theirs: Array, labels: int) -> bool:
    width = ours.shape[1] - labels
    left, right = torch.from_numpy(ours), torch.from_numpy(theirs)
    cosine = float(torch.cosine_similarity(left[:, :width], right[:, :width]).min())
    error = float((left[:, width:].softmax(1) - right[:, width:].softmax(1)).abs().max()) if labels else 0
    sentiment = f"probabilities within {error:.4f}" if labels else "no sentiment head"
    print(f"Against {label}, on {len(ours):,} headlines: lowest cosine {cosine:.5f}, {sentiment}")
    return cosine >= MIN_COSINE and error <= MAX_PROBABILITY_ERROR


def compare(options: argparse.Namespace, scratch: Path) -> bool:
    model = options.model or str(save_random_bert(scratch))
    settings = TextSettings(model=model, pooling=options.pooling, precision=options.precision)
    spec = describe_encoder(settings, pd.Timestamp.now())
    folder = spec.folder or fetch_model(settings.model, str(spec.commit))
    encoder = load_pretrained(folder, settings)
    is_cpu = encoder.device.type == "cpu"
    encoder.threads = options.threads if is_cpu else 1
    count = options.headlines or (2000 if is_cpu else 200_000)
    texts = real_headlines(options.news, count) if options.news else made_up_headlines(count)
    sample = texts[: options.peer_headlines or len(texts) // 4 + 1]
    tokens, labels = encoder.tokenize(sample), 0 if encoder.signs is None else len(encoder.signs)
    print(f"{options.model or 'Random BERT-base'} on {encoder.device}, {encoder.dtype}, {options.threads} threads")
    print(f"{len(texts):,} headlines of {tokens.lengths.mean():.1f} tokens; the peers get {len(sample):,} of them")

    ours = rate(partial(run_ours, encoder), texts, options.threads)
    print(f"{'afterbell':52}{ours:10,.1f} a second", flush=True)
    if options.command:
        whole = rate_of_command(options, scratch / "home")
        print(f"{'through the command':52}{whole:10,.1f} a second: {whole / ours:.0%} of that", flush=True)
        ours = whole
    for name, run in peers(settings.model, folder, encoder.device):
        theirs = rate(run, sample, options.threads)
        print(f"{name:52}{theirs:10,.1f} a second: afterbell is {ours / theirs:.1f}x", flush=True)

    rows = encoder.run(tokens)
    exact = plain_transformers(folder, encoder.device, torch.float32, settings.pooling)
    checks = [agrees("transformers fp32", rows, exact(sample), labels)]
    if not is_cpu:
        on_cpu = load_pretrained(folder, settings.model_copy(update={"device": "cpu", "precision": "fp32"}))
        expected = on_cpu.run(on_cpu.tokenize(sample[:CHECKED_ON_CPU]))
        checks.append(agrees("the CPU", rows[:CHECKED_ON_CPU], expected, labels))
    return all(checks)


def made_up_news(count: int, days: pd.DatetimeIndex) -> Iterator[pa.Table]:
    for start in range(0, count, 20_000):
        size, random = min(20_000, count - start), np.random.default_rng(start)
        columns = {
            "ticker": random.integers(500, size=size).astype(str),
            "text": made_up_headlines(size, start),
            "published_at": days[random.integers(1, len(days), size=size)],
            "first_seen": None,
        }
        yield conform(pd.DataFrame(columns), NEWS)


def measure_memory(options: argparse.Namespace, scratch: Path) -> bool:
    shape = {"hidden_size": options.width, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    settings = TextSettings(model=str(save_random_bert(scratch / "model", **shape)), precision=options.precision)
    count, cache = options.headlines or 1_000_000, StageCache(scratch / "cache")
    days = pd.bdate_range("2018-01-01", periods=1750)
    opens = days.tz_localize("UTC") + pd.Timedelta(hours=9)
    sessions = conform(pd.DataFrame({"date": days, "open": opens, "close": opens + pd.Timedelta(hours=7)}), SESSIONS)
    inputs, _ = cache.put("inputs", None, {"news": made_up_news(count, opens), "sessions": sessions})
    spec = describe_encoder(settings, days[-1])
    store = VectorStore(scratch / "vectors")
    print(f"Before the stage: peak {peak_megabytes():,.0f} MB")
    for label in ("Cold", "All stored"):
        start = time.perf_counter()
        headlines = date_headlines(inputs["news"], inputs["sessions"], Deadline("close"))
        fill_store(store, headlines.texts, headlines.rows(), spec)
        outputs, _ = cache.put("embed", None, text_outputs(headlines, store, settings.model))
        seconds, done = time.perf_counter() - start, outputs["headlines"].rows
        del headlines
        print(f"{label}: {done:,} headlines, {options.width} wide, in {seconds:.1f} s; peak {peak_megabytes():,.0f} MB")
    return done == count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="a hub name or a folder (default: a randomly initialised BERT-base)")
    parser.add_argument("--news", type=Path, help="a parquet file or a folder of CSVs, with titles or headlines")
    parser.add_argument("--command", help="also time this afterbell command on that news, and compare the peers to it")
    parser.add_argument("--pooling", default="cls", choices=["cls", "mean"])
    parser.add_argument(
        "--headlines", type=int, help="default: 2,000 on a CPU, 200,000 on a GPU, a million with --memory"
    )
    parser.add_argument("--peer-headlines", type=int, help="how many of them the peers get (default: a quarter)")
    parser.add_argument("--threads", type=int, default=cpu_count())
    parser.add_argument("--precision", default="auto", choices=["auto", "fp32", "bf16", "fp16"])
    parser.add_argument("--memory", action="store_true", help="run the whole stage on a one-layer model")
    parser.add_argument("--width", type=int, default=64, help="that model's width")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        if not (measure_memory if options.memory else compare)(options, Path(scratch)):
            sys.exit("The results are wrong.")


if __name__ == "__main__":
    main()
