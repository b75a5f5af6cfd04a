import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from flows.config.layers import as_overrides, read_settings_file
from tasks.train.task import WEIGHTS
from tests.flows.desk import Desk, output, rows_of, small_market
from tests.tasks.embed.tiny_bert import KR_FINBERT_LABELS, save_tiny_bert

EXAMPLES = Path(__file__).parent.parent / "examples"
FIRST_LAYER = "reader.layers.0.weight_ih_l0"
# The return, five of the bar's shape, and the volume.
OHLCV = 7
# A count, attention, surge, novelty and sentiment come with each vector, for before the close and for after it.
SHAPES = {
    "rnn-4day": {FIRST_LAYER: (3, OHLCV), "output.weight": (20, 3)},
    "rnn-finbert": {FIRST_LAYER: (3, OHLCV + 10 + 768)},
    "lstm-60day": {FIRST_LAYER: (4 * 50, 1), "reader.layers.1.weight_ih_l0": (4 * 50, 50)},
    "mlp-index": {"reader.layers.0.weight": (16, OHLCV), "output.weight": (20, 16)},
    # The reader's units, the day's return, and four each of cluster means and distances.
    "tokyo-clusters": {"head.0.weight": (2 * 64, 32 + 1 + 8)},
}


@pytest.mark.parametrize("recipe", sorted(path.stem for path in EXAMPLES.glob("*.toml")))
def test_a_recipe_runs_as_the_network_that_it_describes(tmp_path, recipe):
    desk = Desk(tmp_path).put(*small_market())
    settings = [*as_overrides(read_settings_file(EXAMPLES / f"{recipe}.toml")), "calendar=XNYS", "train.baselines="]
    if recipe == "rnn-finbert":
        model = save_tiny_bert(tmp_path / "bert", ["profit", "losses"], KR_FINBERT_LABELS, width=768, layers=1)
        settings += [desk.news, f"text.model={model}"]
    if recipe != "tokyo-clusters":
        settings.append("tickers=DIP01")
    run = desk.night(*settings)

    weights = safetensors.numpy.load_file(output(run, "train", WEIGHTS).path)
    assert {name: weights[name].shape for name in SHAPES[recipe]} == SHAPES[recipe]
    rows = rows_of(run, "ensemble").query("horizon == 1 and not is_outlier")
    assert np.allclose(rows["predicted_close"], rows["close"], rtol=0.02)
    assert (rows["q90"] - rows["q10"]).between(0.012, 0.07).all()


def test_the_research_example_scores_its_feature_and_model_against_the_default(tmp_path, monkeypatch, capsys):
    Desk(tmp_path, "[train]\nsteps = 20\nbatch_size = 256")
    monkeypatch.setenv("AFTERBELL_HOME", str(tmp_path))
    small_market()[0].assign(shares=10_000_000).to_parquet(tmp_path / "bars.parquet")
    runpy.run_path(EXAMPLES / "own_feature_and_model.py")["main"]("us", tmp_path / "bars.parquet", "2023-10-02")
    printed = capsys.readouterr().out
    assert re.search(r"^lightgbm +-?0\.\d+$", printed, re.MULTILINE)
    assert re.search(r"own +default +rank_ic +1.0 +123 ", printed) and "code of feature turnover" in printed
