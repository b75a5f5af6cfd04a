import numpy as np
import pandas as pd
import pytest
import torch

from tasks.embed.fitted import Cbow, fit_weights, load_fitted
from tests.notes import worded
from tests.tasks.embed.conftest import news_frame, random_texts
from tests.tasks.embed.planted import explained_share, planted_headlines

both_models = pytest.mark.parametrize("model", ["cbow", "char-rnn"])


@both_models
@pytest.mark.parametrize("language", ["english", "japanese"])
def test_the_leading_components_carry_a_planted_tone_until_the_dates_are_shuffled(embed, model, language):
    texts, tones = planted_headlines(language, 3000)
    frame = news_frame(texts).assign(ticker=[f"{number:04}" for number in range(len(texts))])
    daily = embed(frame, model)["daily"].read().sort_values("ticker")
    vectors = np.stack(daily["vector"])
    assert daily["sentiment"].isna().all()
    assert explained_share(vectors, tones) > 0.35
    assert explained_share(np.random.default_rng(0).permutation(vectors), tones) < 0.01


def test_cbow_learns_which_words_keep_the_same_company():
    encoder = load_fitted("cbow", 50, fit_weights("cbow", 50, planted_headlines("english", 6000)[0]))
    words = torch.tensor(encoder.embed(encoder.tokenize(["raises", "cuts", "upgrade", "downgrade"])).vectors)
    similar = torch.corrcoef(words)
    assert min(similar[0, 1], similar[2, 3]) > similar[:2, 2:].max()


def test_char_rnn_learns_to_predict_the_next_character():
    encoder = load_fitted("char-rnn", 50, fit_weights("char-rnn", 50, planted_headlines("japanese", 1000)[0]))
    unseen = encoder.tokenize(planted_headlines("japanese", 200, seed=1)[0])
    shares = np.unique(unseen.ids, return_counts=True)[1] / len(unseen.ids)
    assert encoder.network.loss(unseen, torch.Generator()) < -(shares * np.log(shares)).sum() / 2


@both_models
def test_fitting_neither_reads_nor_moves_the_shared_generator(model):
    torch.manual_seed(1)
    state, first = torch.get_rng_state(), fit_weights(model, 4, random_texts(20))
    assert torch.equal(torch.get_rng_state(), state)
    torch.manual_seed(2)
    assert fit_weights(model, 4, random_texts(20)) == first


@both_models
def test_a_text_s_bits_do_not_depend_on_its_company(model):
    texts = [*random_texts(300), "...", "☃"]
    encoder = load_fitted(model, 8, fit_weights(model, 8, texts[:50]))
    together = encoder.embed(encoder.tokenize(texts)).vectors
    assert np.isfinite(together).all()
    for rows in (slice(7, 8), slice(None, None, -3)):
        np.testing.assert_array_equal(encoder.embed(encoder.tokenize(texts[rows])).vectors, together[rows])


def test_the_fit_is_reused_until_the_text_up_to_the_cutoff_changes(embed, work):
    frame = news_frame(random_texts(60))
    embed(frame[:50], "cbow")
    work.clear()
    embed(frame, "cbow")
    assert work == {"Embedding headlines": 10}
    embed(frame[1:], "cbow")
    assert work["Fitting cbow"] > 0


def test_with_no_text_up_to_the_cutoff_there_is_nothing_to_fit(embed):
    refs = embed(news_frame(random_texts(9)), "cbow", cutoff=pd.Timestamp("2024-01-31"))
    assert refs["daily"].rows == 0
    assert "no text up to 2024-01-31" in worded(refs["notes"])["message"][0]


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("Acme BEATS, up 12.5%", ["acme", "beats", "up", "0", "%"]),
        ("ＮＴＴが上方修正、株", ["ntt", "が上", "上方", "方修", "修正", "、", "株"]),
        ("코스피가 급등", ["코스", "스피", "피가", "급등"]),
        ("बाज़ार में तेजी", ["बाज़ार", "में", "तेजी"]),
    ],
)
def test_cbow_reads_words_or_else_pairs_of_characters(text, pieces):
    assert Cbow.split(text, 50) == pieces
