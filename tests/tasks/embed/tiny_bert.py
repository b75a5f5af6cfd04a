"""A BERT small enough to build in a test, saved the way the FinBERT checkpoints are."""

import json
from pathlib import Path

PROSUS_LABELS = ("positive", "negative", "neutral")
KR_FINBERT_LABELS = ("negative", "neutral", "positive")
SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")


def save_tiny_bert(folder, words, labels=PROSUS_LABELS, *, seed=0, width=32, layers=2, tokenizer=None):
    """Save `pytorch_model.bin` and `vocab.txt`. With no labels it is a masked language model, with no head."""
    import torch
    from transformers import BertConfig, BertForMaskedLM, BertForSequenceClassification

    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    vocabulary = list(dict.fromkeys([*SPECIAL_TOKENS, *words]))
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=2,
        intermediate_size=2 * width,
        max_position_embeddings=64,
        # Far above the usual 0.02, so that different texts get clearly different vectors.
        initializer_range=0.2,
        **({"id2label": dict(enumerate(labels))} if labels else {}),
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = (BertForSequenceClassification if labels else BertForMaskedLM)(config)
    config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    (folder / "vocab.txt").write_text("\n".join(vocabulary) + "\n", encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": False, **(tokenizer or {})}))
    return folder
