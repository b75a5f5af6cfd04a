from collections import Counter

import numpy as np
import pandas as pd
import pytest

from storage.schemas.text import NEWS
from tasks.embed.deadline import Deadline
from tasks.embed.settings import TextSettings
from tasks.embed.spec import describe_encoder
from tasks.embed.task import embed_news
from tasks.progress import watched_by
from tests.tasks.embed.tiny_bert import save_tiny_bert

WORDS = [f"w{number}" for number in range(50)]
CUTOFF = pd.Timestamp("2024-03-28")
DEADLINE = Deadline("17:30")


def random_texts(count, seed=0, longest=12):
    random = np.random.default_rng(seed)
    texts = (" ".join(random.choice(WORDS, random.integers(3, longest + 1))) for _ in range(2 * count))
    return list(dict.fromkeys(texts))[:count]


def news_frame(texts, start="2024-03-01", end="2024-04-30"):
    """Texts spread evenly in time, over two tickers and the market."""
    return pd.DataFrame(
        {
            "ticker": [("A", "NA", None)[number % 3] for number in range(len(texts))],
            "text": texts,
            "published_at": pd.date_range(start, end, len(texts), tz="UTC").floor("s"),
            "first_seen": None,
        }
    )


def up_to(ref, day=CUTOFF):
    return ref.arrow(filters=[("date", "<=", day)])


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return save_tiny_bert(tmp_path_factory.mktemp("tiny"), WORDS)


@pytest.fixture
def vectors(tmp_path):
    return tmp_path / "vectors"


@pytest.fixture
def embed(cache, as_ref, sessions_of, vectors, tiny):
    """Run the stage past its own cache, so that only the vector store can save it work."""

    def run(frame, model=tiny, vectors=vectors, cutoff=CUTOFF, **settings):
        encoder = describe_encoder(TextSettings(model=str(model), **settings), cutoff)
        outputs = embed_news.compute(
            as_ref(frame, NEWS), sessions_of(), Deadline(encoder.settings.deadline), encoder, vectors
        )
        return cache.put("embed", None, outputs)[0]

    return run


@pytest.fixture
def work():
    """The steps done so far, by the label of their progress bar."""
    done = Counter()
    with watched_by(lambda label, total, stack: lambda steps: done.update({label: steps})):
        yield done
