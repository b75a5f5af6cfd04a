import json

import numpy as np
import pytest
import torch
import transformers

from storage.errors import TextModelError
from tasks.embed.hub import fetch_model, resolve_commit
from tasks.embed.pretrained import load_pretrained
from tasks.embed.settings import TextSettings
from tests.tasks.embed.conftest import WORDS, random_texts
from tests.tasks.embed.tiny_bert import KR_FINBERT_LABELS, PROSUS_LABELS, save_tiny_bert

ENGLISH = [
    "Apple beats estimates as a wonderful quarter lifts shares",
    "Regulator calls the bank's failure a terrible disgrace",
    "Oil",
    "Fed holds rates steady, and " * 20,
]
KOREAN = ["삼성전자, 3분기 영업이익 급증", "코스피 외국인 매도에 하락 마감", "현대차"]


def load(folder, **settings):
    return load_pretrained(folder, TextSettings(model=str(folder), device="cpu", **settings))


def encode(encoder, texts):
    return encoder.embed(encoder.tokenize(texts))


def download(name):
    try:
        commit = resolve_commit(name, "main")
    except TextModelError as error:
        pytest.skip(str(error))
    return fetch_model(name, commit)


@torch.inference_mode()
def plain(folder, texts, has_head, max_tokens=50):
    """Vectors by pooling, and probabilities, from one padded fp32 batch."""
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(
        texts, padding=True, truncation=True, max_length=max_tokens, return_tensors="pt"
    )
    kind = transformers.AutoModelForSequenceClassification if has_head else transformers.AutoModel
    output = kind.from_pretrained(folder)(**inputs, output_hidden_states=True)
    hidden, mask = output.hidden_states[-1], inputs["attention_mask"][..., None]
    vectors = {"cls": hidden[:, 0].numpy(), "mean": ((hidden * mask).sum(1) / mask.sum(1)).numpy()}
    return vectors, output.logits.softmax(1).numpy() if has_head else None


def lowest_cosine(left, right):
    return torch.cosine_similarity(torch.tensor(left), torch.tensor(right)).min()


def save_other_architecture(folder, model_type):
    save_tiny_bert(folder, WORDS, tokenizer={"tokenizer_class": "BertTokenizer"})
    shape = json.loads((folder / "config.json").read_text())
    names = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "id2label")
    config = transformers.AutoConfig.for_model(
        model_type, initializer_range=0.2, pad_token_id=0, **{name: shape[name] for name in names}
    )
    torch.manual_seed(0)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("name", "texts", "pooling"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", ENGLISH, "mean"),
        ("google-bert/bert-base-multilingual-cased", KOREAN, "cls"),
    ],
)
def test_an_encoder_with_no_head_matches_transformers_and_has_no_sentiment(name, texts, pooling):
    folder = download(name)
    ours = encode(load(folder, pooling=pooling), texts)
    assert lowest_cosine(ours.vectors, plain(folder, texts, False)[0][pooling]) >= 0.999
    assert np.isnan(ours.sentiment).all()
    assert not ours.unknown_share.any()


def test_a_real_sentiment_head_matches_transformers_and_the_plain_meaning():
    folder = download("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    ours = encode(load(folder), ENGLISH)
    vectors, probabilities = plain(folder, ENGLISH, True)
    assert lowest_cosine(ours.vectors, vectors["cls"]) >= 0.999
    assert ours.sentiment == pytest.approx(probabilities[:, 1] - probabilities[:, 0], abs=0.02)
    assert ours.sentiment[0] > 0.9 > -0.9 > ours.sentiment[1]


@pytest.mark.parametrize("pooling", ["cls", "mean"])
@pytest.mark.parametrize(("labels", "positive", "negative"), [(PROSUS_LABELS, 0, 1), (KR_FINBERT_LABELS, 2, 0)])
def test_each_finbert_s_labels_are_read_by_name(tmp_path, labels, positive, negative, pooling):
    folder, texts = save_tiny_bert(tmp_path, WORDS, labels), random_texts(200, longest=70) + random_texts(300, 1, 5)
    ours = encode(load(folder, precision="fp32", pooling=pooling), texts)
    vectors, probabilities = plain(folder, texts, True)
    np.testing.assert_allclose(ours.vectors, vectors[pooling], atol=1e-4)
    np.testing.assert_allclose(ours.sentiment, probabilities[:, positive] - probabilities[:, negative], atol=1e-4)


@pytest.mark.parametrize("model_type", ["roberta", "electra"])
def test_other_architectures_match_transformers(tmp_path, model_type):
    folder, texts = save_other_architecture(tmp_path, model_type), random_texts(60)
    ours = encode(load(folder, precision="fp32"), texts)
    vectors, probabilities = plain(folder, texts, True)
    np.testing.assert_allclose(ours.vectors, vectors["cls"], atol=1e-4)
    np.testing.assert_allclose(ours.sentiment, probabilities[:, 0] - probabilities[:, 1], atol=1e-4)


def test_a_head_that_magnifies_rounding_still_gives_probabilities_within_two_points(tmp_path):
    folder, texts = save_tiny_bert(tmp_path, WORDS), random_texts(1000)
    weights = torch.load(folder / "pytorch_model.bin")
    typical_logits = np.log(plain(folder, texts, True)[1]).mean(0)
    weights["classifier.weight"] *= 20
    weights["classifier.bias"] -= 20 * torch.tensor(typical_logits)
    torch.save(weights, folder / "pytorch_model.bin")
    expected = plain(folder, texts, True)[1]

    def worst_error(encoder):
        return np.abs(torch.tensor(encoder.run(encoder.tokenize(texts))[:, -3:]).softmax(1).numpy() - expected).max()

    assert worst_error(load(folder)) <= 0.02 < worst_error(load(folder, precision="bf16"))


def test_the_gpu_s_half_precision_matches_transformers(tiny):
    texts = random_texts(20)
    assert (
        lowest_cosine(encode(load(tiny, precision="fp16"), texts).vectors, plain(tiny, texts, True)[0]["cls"]) >= 0.999
    )


@pytest.mark.parametrize("precision", ["auto", "fp32"])
@pytest.mark.parametrize(("model_type", "pooling"), [("bert", "cls"), ("bert", "mean"), ("electra", "mean")])
def test_a_text_s_bits_depend_on_neither_its_company_nor_the_thread_count(tmp_path, model_type, pooling, precision):
    is_bert = model_type == "bert"
    folder = save_tiny_bert(tmp_path, WORDS, width=256) if is_bert else save_other_architecture(tmp_path, model_type)
    encoder, texts = load(folder, precision=precision, pooling=pooling), random_texts(300, longest=20)
    together = encoder.run(encoder.tokenize(texts))
    for encoder.threads, rows in [(1, slice(7, 8)), (3, slice(None, None, -3)), (2, slice(5, 150))]:
        np.testing.assert_array_equal(encoder.run(encoder.tokenize(texts[rows])), together[rows])


def test_a_masked_language_model_or_other_labels_give_no_sentiment(tmp_path):
    for number, labels in enumerate([(), ("sports", "politics")]):
        folder = save_tiny_bert(tmp_path / str(number), WORDS, labels)
        ours = encode(load(folder, precision="fp32"), ["w1 w2"])
        np.testing.assert_allclose(ours.vectors, plain(folder, ["w1 w2"], False)[0]["cls"], atol=1e-4)
        assert np.isnan(ours.sentiment).all()


def test_more_tokens_than_the_model_has_positions_are_cut(tiny):
    texts = [" ".join(WORDS * 4)]
    ours = encode(load(tiny, max_tokens=512, precision="fp32"), texts)
    np.testing.assert_allclose(ours.vectors, plain(tiny, texts, True, max_tokens=64)[0]["cls"], atol=1e-4)


def test_running_out_of_memory_halves_the_block_until_it_fits(tiny):
    encoder, texts = load(tiny, precision="fp32"), random_texts(20)
    expected, network, room = encode(encoder, texts), encoder.network, 4096

    def limited(tokens, block_tokens, threads):
        if block_tokens > room:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return network(tokens, block_tokens, threads)

    encoder.network, encoder.block_tokens = limited, 32_768
    np.testing.assert_allclose(encode(encoder, texts).vectors, expected.vectors, atol=1e-4)
    assert encoder.block_tokens == 4096
    room = 0
    with pytest.raises(TextModelError, match="ran out of memory"):
        encode(encoder, texts)


def drop_weights(prefix):
    def damage(folder):
        weights = torch.load(folder / "pytorch_model.bin")
        torch.save({k: v for k, v in weights.items() if not k.startswith(prefix)}, folder / "pytorch_model.bin")

    return damage


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "vocab.txt").unlink(), "no vocabulary"),
        (lambda folder: (folder / "pytorch_model.bin").unlink(), "no file named"),
        (lambda folder: (folder / "pytorch_model.bin").write_bytes(b"PK\x03\x04"), "can't be loaded"),
        (drop_weights("classifier"), "lack classifier"),
        (drop_weights("bert.encoder.layer.1"), "lack bert.encoder.layer.1"),
    ],
)
def test_a_broken_checkpoint_is_refused_in_one_line(tmp_path, damage, cause):
    damage(save_tiny_bert(tmp_path, WORDS))
    with pytest.raises(TextModelError, match=cause) as raised:
        load(tmp_path)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("named", [{}, {"mecab_kwargs": None}, {"mecab_kwargs": {"mecab_dic": "ipadic"}}])
def test_a_japanese_model_splits_words_with_ipadic_whether_or_not_it_says_so(tmp_path, named):
    tokenizer = {"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": "mecab", **named}
    folder = save_tiny_bert(tmp_path, ["業績", "を", "上方", "修正"], (), tokenizer=tokenizer)
    assert load(folder).tokenize(["業績を上方修正"]).ids.tolist() == [2, 5, 6, 7, 8, 3]
