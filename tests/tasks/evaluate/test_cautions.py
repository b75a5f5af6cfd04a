import numpy as np
import pandas as pd
import pytest

from storage.schemas.market import BARS, MEMBERS
from tasks.evaluate.cautions import survivorship, text_hindsight
from tasks.messages import in_words

DAYS = pd.bdate_range("2019-01-01", "2020-12-31")
TICKERS = [f"T{number:03}" for number in range(200)]
SPREAD_OUT = dict(zip(TICKERS[:6], DAYS[50::80], strict=True))


@pytest.mark.parametrize(
    ("last_bars", "listings", "caution"),
    [
        ({}, {"1900": TICKERS}, "0 of 200 tickers stopped trading"),
        (SPREAD_OUT, {"1900": TICKERS}, None),
        (dict.fromkeys(TICKERS[:90], DAYS[300]), {"1900": TICKERS}, "fewer than in a whole market"),
        (dict(zip(TICKERS[:6], DAYS[-7:], strict=False)), {"1900": TICKERS}, "0 of 200"),
        (SPREAD_OUT, {"1900": TICKERS[6:]}, "0 of 194"),
        ({}, {"2018": TICKERS[:190], "2020": TICKERS[10:]}, None),
        ({}, {"2018": [*TICKERS, *"ABCDEFGH"], "2020": TICKERS}, "8 of the span's 208 members have no prices"),
        (SPREAD_OUT, {"2020-06-01": TICKERS}, "sessions before 2020-06-01"),
    ],
)
def test_survivorship_is_warned_of_where_the_data_shows_it(as_ref, last_bars, listings, caution):
    bars = pd.DataFrame({"date": DAYS.repeat(len(TICKERS)), "ticker": np.tile(TICKERS, len(DAYS))})
    bars = bars[~(bars["date"] > pd.to_datetime(bars["ticker"].map(last_bars)))].reindex(columns=BARS.names)
    members = pd.concat(
        pd.DataFrame({"date": pd.Timestamp(day), "ticker": names, "name": ""}) for day, names in listings.items()
    )
    found = survivorship(as_ref(bars, BARS), as_ref(members.assign(industry=None), MEMBERS), DAYS[0], DAYS[-1])
    assert [caution in in_words(note) for note in found] == ([True] if caution else [])


@pytest.mark.parametrize(
    ("model", "caution"),
    [
        ("", None),
        ("cbow", None),
        ("google-bert/bert-base-uncased", None),
        ("snunlp/KR-FinBert-SC", "(2022) may be newer"),
        ("models/mine", "is not known"),
    ],
)
def test_a_text_model_that_may_have_read_2019_is_warned_of(model, caution):
    assert [caution in in_words(note) for note in text_hindsight(DAYS[0], model)] == ([True] if caution else [])
