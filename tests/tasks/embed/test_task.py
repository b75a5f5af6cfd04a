import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from storage.errors import TextModelError
from storage.schemas.text import DAILY_TEXT, HEADLINES, NEWS
from tasks.embed import outputs, pretrained
from tasks.embed.settings import TextSettings
from tasks.embed.spec import describe_encoder
from tasks.embed.task import embed_news, embed_shard, recall_text
from tasks.progress import watched_by
from tests.notes import worded
from tests.tasks.embed.conftest import CUTOFF, DEADLINE, WORDS, news_frame, random_texts, up_to
from tests.tasks.embed.test_pretrained import plain
from tests.tasks.embed.tiny_bert import save_tiny_bert

EMBEDDED = "Embedding headlines"


def digests(refs):
    return {name: ref.digest for name, ref in refs.items()}


@pytest.fixture
def recall(cache, as_ref, sessions_of, vectors):
    def run(frame, model, **settings):
        settings = TextSettings(model=str(model), **settings)
        return recall_text.execute(cache, as_ref(frame, NEWS), sessions_of(), DEADLINE, settings, CUTOFF, vectors)[0]

    return run


@pytest.mark.parametrize("piece_rows", [4, 4096])
def test_each_ticker_s_session_gets_the_mean_of_its_headlines(embed, tiny, monkeypatch, piece_rows):
    monkeypatch.setattr(outputs, "VECTOR_ROWS", piece_rows)
    monkeypatch.setattr(outputs, "HEADLINE_ROWS", piece_rows)
    days = np.repeat(pd.to_datetime(["2024-03-05", "2024-03-06"]), 15)
    frame = news_frame(random_texts(30)).assign(published_at=days.tz_localize("UTC"))
    refs = embed(frame.sample(frac=1, random_state=0), precision="fp32")

    vectors, probabilities = plain(tiny, frame["text"].tolist(), True)
    frame = frame.assign(date=days, sentiment=probabilities[:, 0] - probabilities[:, 1])
    groups = frame.groupby(["date", "ticker"], dropna=False)
    daily = refs["daily"].read()
    assert (refs["daily"].arrow().schema, refs["headlines"].arrow().schema) == (DAILY_TEXT, HEADLINES)
    assert refs["daily"].arrow()["ticker"].to_pylist() == ["A", "NA", None] * 2
    assert daily["count"].tolist() == [5] * 6
    np.testing.assert_allclose(daily["sentiment"], groups["sentiment"].mean(), atol=1e-4)
    np.testing.assert_allclose(
        np.stack(daily["vector"]), [vectors["cls"][g.index].mean(0) for _, g in groups], atol=2e-3
    )
    both = refs["headlines"].read().merge(frame, on=["date", "ticker", "text"])
    assert len(both) == 30
    np.testing.assert_allclose(both["sentiment_x"], both["sentiment_y"], atol=1e-4)
    assert refs["notes"].rows == 0


@pytest.mark.parametrize("piece_rows", [7, 4096])
def test_novelty_is_the_distance_from_the_closest_of_the_ticker_s_last_ten_texts(embed, tiny, monkeypatch, piece_rows):
    monkeypatch.setattr(outputs, "VECTOR_ROWS", piece_rows)
    texts = random_texts(57)
    frame = news_frame(texts + texts[48:51]).assign(
        published_at=pd.date_range("2023-02-01 15:00Z", periods=60, freq="7D")
    )
    vectors = plain(tiny, frame["text"].tolist(), True)[0]["mean"]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    # The three subjects take turns.
    expected = [1 - (vectors[row - 3 :: -3][:10] @ vectors[row]).max() for row in range(3, 60)]
    novelty = embed(frame, precision="fp32", pooling="mean")["daily"].read()["novelty"]
    assert novelty[:3].isna().all() and novelty[-3:].max() < 1e-6 < novelty[3:-3].min()
    np.testing.assert_allclose(novelty[3:], expected, atol=1e-3)


def test_a_second_run_is_cached(cache, as_ref, sessions_of, vectors, tiny):
    def run():
        encoder = describe_encoder(TextSettings(model=str(tiny)), CUTOFF)
        return embed_news.execute(cache, as_ref(news_frame(["w1"]), NEWS), sessions_of(), DEADLINE, encoder, vectors)[1]

    assert [run(), run()] == [True, False]


def test_each_distinct_text_is_embedded_once_ever(embed, work):
    texts = random_texts(50)
    embed(news_frame(texts[:40] * 3))
    assert work[EMBEDDED] == 40
    embed(news_frame(texts), device="cpu", deadline="close")
    assert work[EMBEDDED] == 50
    embed(news_frame(texts), pooling="mean")
    assert work[EMBEDDED] == 100


def test_a_run_that_was_stopped_carries_on_and_gives_the_same_bytes(embed, work, monkeypatch, tmp_path):
    monkeypatch.setattr(pretrained, "MAX_CHUNK_TEXTS", 30)
    frame = news_frame(random_texts(100))

    def stop(steps):
        raise KeyboardInterrupt

    with watched_by(lambda label, total, stack: stop), pytest.raises(KeyboardInterrupt):
        embed(frame)
    assert work[EMBEDDED] == 30
    resumed = embed(frame)
    assert work[EMBEDDED] == 100
    assert digests(resumed) == digests(embed(frame, vectors=tmp_path / "fresh"))


@pytest.mark.parametrize(("model", "pattern"), [(None, "*.npy"), ("cbow", "*.npy"), ("cbow", "*.safetensors")])
def test_a_damaged_file_is_rebuilt(embed, vectors, tiny, model, pattern):
    frame = news_frame(random_texts(30))
    first = embed(frame, model or tiny)
    (path,) = vectors.glob(f"*/{pattern}")
    content = path.read_bytes()
    path.write_bytes(content[:-8] + b"\x01" * 8)
    assert digests(embed(frame, model or tiny)) == digests(first)
    assert path.read_bytes() == content


@pytest.mark.parametrize("model", [None, "cbow", "char-rnn"])
def test_text_after_a_day_s_deadline_changes_no_bit_up_to_that_day(embed, tiny, tmp_path, model):
    day = pd.Timestamp("2024-04-10")
    frame = news_frame(random_texts(300))
    early = frame[frame["published_at"] < "2024-04-10 21:30Z"]
    garbage = news_frame(random_texts(200, 1, 40), "2024-04-10 21:30").assign(ticker="0")
    late_find = news_frame(["w1 w1 w1"]).assign(first_seen=pd.Timestamp("2024-04-12", tz="UTC"))
    runs = [
        embed(news, model or tiny, tmp_path / str(number))
        for number, news in enumerate([frame, early, pd.concat([garbage, late_find, early])])
    ]
    for name in ("daily", "headlines"):
        assert up_to(runs[0][name], day) == runs[1][name].arrow() == up_to(runs[2][name], day)


def test_shards_leave_nothing_to_do_and_change_no_bit(cache, as_ref, embed, vectors, tiny, work, tmp_path):
    frame = news_frame(random_texts(200))
    news, encoder = as_ref(frame, NEWS), describe_encoder(TextSettings(model=str(tiny)), CUTOFF)
    embed_shard.execute(cache, news, encoder, vectors, 0, 3)
    assert 40 < work[EMBEDDED] < 100
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda shard: embed_shard.execute(cache, news, encoder, vectors, shard, 3), [1, 2, 2]))
    assert len(list(vectors.glob("*/*.npy"))) == 3
    work.clear()
    sharded = embed(frame)
    assert not work
    assert digests(sharded) == digests(embed(frame, vectors=tmp_path / "alone"))


@pytest.mark.parametrize("lose", [shutil.rmtree, lambda folder: (folder / "pytorch_model.bin").write_bytes(b"")])
def test_stored_vectors_stand_in_for_a_model_that_is_lost(embed, recall, tmp_path, lose):
    frame, folder = news_frame(random_texts(90)), tmp_path / "model"
    embed(frame, save_tiny_bert(folder, WORDS, seed=1))
    latest = embed(frame[:80], save_tiny_bert(folder, WORDS))
    lose(folder)
    with pytest.raises(TextModelError):
        embed(frame, folder)
    assert digests(recall(frame, folder)) == digests(latest)


def test_nothing_is_recalled_unless_all_text_up_to_the_cutoff_is_stored(embed, recall, tiny):
    frame = news_frame(random_texts(30))
    assert recall(frame, tiny)["daily"].rows == 0
    embed(frame[1:])
    assert [ref.rows for ref in recall(frame, tiny).values()] == [0, 0, 0]
    assert recall(frame[1:], tiny, pooling="mean")["daily"].rows == 0
    assert recall(frame[1:], tiny)["headlines"].rows == 29


def test_no_text_gives_empty_tables_without_loading_the_model(embed, tmp_path):
    (tmp_path / "no-model").mkdir()
    refs = embed(news_frame([]), tmp_path / "no-model")
    assert (refs["daily"].arrow(), refs["headlines"].arrow()) == (DAILY_TEXT.empty_table(), HEADLINES.empty_table())


def test_text_in_another_language_is_warned_of(embed):
    notes = worded(embed(news_frame(["코스피 하락 마감"]).assign(ticker=None))["notes"])
    assert notes["is_warning"].tolist() == [True]
    assert "doesn't know 60% of the tokens" in notes["message"][0]
