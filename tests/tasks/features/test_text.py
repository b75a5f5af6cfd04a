import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from storage.errors import SettingsError
from storage.schemas.fit import PROJECTION
from storage.schemas.text import DAILY_TEXT
from tasks.arrays.grid import Grid
from tasks.embed.coverage import coverage_note
from tasks.features import text as text_module
from tasks.features.market import Market
from tasks.features.text import fit_projection, text_features
from tasks.messages import in_words
from tests.tasks.panels import WEEKDAYS, panel_of, random_returns

SESSIONS, TICKERS, WIDTH = 360, 20, 40
LATER = slice(SESSIONS // 2, -1)


def market_of(returns):
    return Market(Grid.of(pa.Table.from_pandas(panel_of(returns).assign(is_member=True))), WEEKDAYS)


def text_of(rows):
    plain = {"is_after_close": False, "count": 1, "sentiment": np.nan, "novelty": np.nan}
    frame = pd.DataFrame(plain | rows)
    return frame if "vector" in frame else frame.assign(vector=[[0.0]] * len(frame))


def everywhere(returns, vectors, is_after_close=False):
    """A row for each session and ticker."""
    cells = returns.stack().index
    rows = {"date": cells.get_level_values(0), "ticker": cells.get_level_values(1), "is_after_close": is_after_close}
    return text_of(rows | {"vector": list(vectors.reshape(len(cells), -1))})


@pytest.fixture
def features(as_ref):
    def run(returns, text, dimensions=None, is_market=False):
        market, text = market_of(returns), as_ref(text.sort_values("date", kind="stable"), DAILY_TEXT)
        panel, projection = market.panel, PROJECTION.empty_table()
        if dimensions is not None:
            projection = fit_projection(text, market, panel.dates, panel.has_row(), ["text"], dimensions)
        return {each.name: each.values for each in text_features(panel, text, projection.to_pandas(), is_market)}

    return run


@pytest.fixture
def vectors():
    return np.random.default_rng(5).standard_normal((SESSIONS, TICKERS, WIDTH))


def correlation(one, other):
    return np.corrcoef(one[LATER].ravel(), other[LATER].ravel())[0, 1]


def test_the_readout_finds_direction_and_size_in_the_vectors_smallest_components(features, vectors):
    tone, drama = vectors[..., 0].copy(), vectors[..., 1].copy()
    vectors[..., 2:] *= 2
    returns = random_returns(SESSIONS, TICKERS)
    returns = returns * np.exp(0.3 * np.roll(drama, 1, axis=0)) + 0.003 * np.roll(tone, 1, axis=0)
    found = features(returns, everywhere(returns, vectors), "readout")
    assert correlation(found["direction"], tone) > 0.7 and correlation(found["size"], drama) > 0.7
    assert not np.nan_to_num(found["after_close_direction"]).any()


def test_the_same_words_may_mean_one_thing_before_the_close_and_another_after_it(features, vectors):
    before, after = vectors, vectors[::-1]
    returns = random_returns(SESSIONS, TICKERS) + 0.003 * np.roll(after[..., 0] - before[..., 0], 1, axis=0)
    found = features(returns, pd.concat([everywhere(returns, before), everywhere(returns, after, True)]), "readout")
    assert correlation(found["direction"], before[..., 0]) < -0.7
    assert correlation(found["after_close_direction"], after[..., 0]) > 0.7


def test_a_sessions_reading_owes_nothing_to_the_returns_after_it(features, vectors):
    returns = random_returns(SESSIONS, TICKERS) + 0.003 * np.roll(vectors[..., 0], 1, axis=0)
    text = everywhere(returns, vectors)
    whole = features(returns, text, "readout")
    for day in (100, 269, 270, SESSIONS - 2):
        changed = features(pd.concat([returns[: day + 1], -3 * returns[day + 1 :]]), text, "readout")
        for name in ("direction", "size"):
            np.testing.assert_array_equal(changed[name][: day + 1], whole[name][: day + 1])


def test_text_that_foretells_nothing_reads_as_nearly_zero(features, vectors):
    returns = random_returns(SESSIONS, TICKERS)
    assert features(returns, everywhere(returns, vectors), "readout")["direction"][LATER].std() < 0.5
    assert not features(returns, everywhere(returns, 0 * vectors + 0.3), "readout")["direction"].any()


def test_a_number_of_dimensions_gives_principal_components_in_place_of_the_readout(features, vectors, monkeypatch):
    vectors[..., 7] *= 9
    returns = random_returns(SESSIONS, TICKERS)
    found = features(returns, everywhere(returns, vectors), 2)
    assert "direction" not in found and [name for name in found if "vector" in name] == ["vector_0", "vector_1"]
    assert abs(correlation(found["vector_0"], vectors[..., 7])) > 0.99
    monkeypatch.setattr(text_module, "MAX_CELLS", vectors.size - 1)
    with pytest.raises(SettingsError, match="text_dimensions=readout"):
        features(returns, everywhere(returns, vectors), 0)


def test_attention_and_novelty_are_measured_against_the_tickers_own_past(features):
    returns = random_returns(100, 2)
    text = everywhere(returns, np.zeros((100, 2, 1)))
    text["count"], text["novelty"] = [1, 7] * 99 + [7, 7], [0.2, 0.5] * 99 + [0.5, 0.5]
    found = features(returns, text)
    assert found["attention"][-1] == pytest.approx([np.log(8 / 2), 0])
    assert found["novelty"][-1] == pytest.approx([2.5, 1])


def test_text_of_a_day_without_trading_waits_for_the_next_session_whose_price_answers_it(features):
    returns = random_returns(5, 2).drop(pd.Timestamp("2022-01-05"))
    rows = {
        "date": pd.to_datetime(["2021-12-01", "2022-01-05", "2022-01-06", "2022-01-06"]),
        "ticker": ["T00", "T01", "T01", None],
        "is_after_close": [False, True, False, False],
        "count": [9, 1, 3, 7],
        "sentiment": [1.0, 1.0, 0.0, -1.0],
    }
    found = features(returns, text_of(rows))
    assert np.expm1(found["count"]).round().tolist() == [[0, 0], [0, 0], [0, 4], [0, 0]]
    assert found["sentiment"][2, 1] == pytest.approx(0.25) and not found["after_close_count"].any()
    assert features(returns, text_of(rows), is_market=True)["sentiment"][2].tolist() == [-1]


def test_coverage_counts_the_tickers_and_sessions_that_have_any_text(as_ref):
    cells = panel_of(random_returns(10, 4))[["date", "ticker"]]
    rows = {
        "date": pd.to_datetime(["2022-01-03", "2022-01-03", "2022-01-04", "2022-01-05", "2022-01-06", "2023-01-05"]),
        "ticker": ["T00", "T00", "T00", "GONE", None, "T01"],
    }
    assert in_words(coverage_note("text coverage", as_ref(text_of(rows), DAILY_TEXT), cells)) == (
        "In the forecasts, text covers 1 of 4 tickers and 2 of 10 sessions: 5.0% of their pairs. "
        "Market-wide text covers 1 session."
    )
