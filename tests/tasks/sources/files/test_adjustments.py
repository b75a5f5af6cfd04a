"""Each file shows the same six weeks of true returns, through a two-for-one split and a dividend."""

import numpy as np
import pandas as pd
import pytest

from tests.tasks.sources.files.reading import read_prices, save, warnings

DAYS = pd.bdate_range("2024-03-04", periods=30)
DIVIDEND_DAY, SPLIT_DAY, DIVIDEND = 8, 20, 1.5
CLOSE = pd.Series(100 + 2 * np.sin(np.arange(30))).mask(lambda close: close.index >= SPLIT_DAY, lambda close: close / 2)
CLOSE = CLOSE.round(2)


def on(day, value, otherwise):
    return pd.Series(np.where(np.arange(30) == day, value, otherwise))


SPLITS, DIVIDENDS = on(SPLIT_DAY, 2, 1), on(DIVIDEND_DAY, DIVIDEND, 0)
TOTAL = (CLOSE * SPLITS + DIVIDENDS) / CLOSE.shift() - 1
PRICE_ONLY = CLOSE * SPLITS / CLOSE.shift() - 1
GROWTH = (1 + TOTAL.fillna(0)).cumprod()
ADJUSTED = GROWTH / GROWTH.iloc[-1] * CLOSE.iloc[-1]


def table(**columns):
    return pd.DataFrame({"Date": DAYS, "Close": CLOSE} | columns)


def returns(folder, files):
    read = read_prices(save(folder, {name: frame.to_csv(index=False) for name, frame in files.items()}))
    bars = read["bars"].drop_duplicates("date", keep="last")
    return bars["adj_close"].fillna(bars["close"]).pct_change().to_numpy()


def near(expected):
    return pytest.approx(np.asarray(expected), abs=2e-4, nan_ok=True)


STATED = {
    "a return": ({"ret": TOTAL.round(6)}, TOTAL),
    "a log return": ({"log_return": np.log1p(TOTAL)}, TOTAL),
    "a percentage": ({"Change %": PRICE_ONLY.map("{:+.2%}".format)}, PRICE_ONLY),
    "an amount": ({"대비": (CLOSE - CLOSE.shift() / SPLITS).round(3)}, PRICE_ONLY),
    "a base price": ({"pre_close": CLOSE.shift() / SPLITS}, PRICE_ONLY),
    "a running factor": ({"adj_factor": ADJUSTED / CLOSE}, TOTAL),
    "a running divisor": ({"adj_factor": CLOSE / ADJUSTED}, TOTAL),
    "a plain factor of quoted prices": ({"factor": ADJUSTED / CLOSE}, TOTAL),
    "a factor on the day": ({"AdjustmentFactor": 1 / SPLITS}, PRICE_ONLY),
    "a factor on the day before": ({"AdjustmentFactor": on(SPLIT_DAY - 1, 0.5, 1)}, PRICE_ONLY),
    "splits and dividends": ({"splitFactor": SPLITS, "divCash": DIVIDENDS}, TOTAL),
    "a split in words": ({"Split": on(SPLIT_DAY, "2:1", "")}, PRICE_ONLY),
    "a return beside the same events": ({"ret": TOTAL, "split": SPLITS, "dividend": DIVIDENDS}, TOTAL),
    "the close's own change beside a split": ({"change": CLOSE.diff(), "split": SPLITS}, PRICE_ONLY),
    "events that the closes allow for": (
        {"Close": ADJUSTED, "Dividends": DIVIDENDS / 2, "Stock Splits": on(SPLIT_DAY, 2, 0)},
        TOTAL,
    ),
    "dividends that the closes allow for": ({"Close": ADJUSTED, "Dividends": DIVIDENDS / 2}, TOTAL),
    "events beside an adjusted close": ({"Adj Close": ADJUSTED, "split": SPLITS, "dividend": DIVIDENDS}, TOTAL),
}


@pytest.mark.parametrize("kind", STATED)
def test_a_column_of_adjustments_gives_the_true_returns(tmp_path, kind):
    columns, expected = STATED[kind]
    assert returns(tmp_path, {"A.csv": table(**columns)}) == near(expected)


@pytest.mark.parametrize(
    "columns",
    [{"return": TOTAL.shift(-1)}, {"전일비": CLOSE.diff().abs()}, {"dividend": 4.0}, {"factor": 1 + TOTAL}],
    ids=["tomorrow's return", "a change without its sign", "a yearly dividend", "a signal"],
)
def test_a_column_that_does_not_fit_the_closes_adjusts_nothing_and_is_named(tmp_path, columns):
    read = read_prices(save(tmp_path, {"A.csv": table(**columns).to_csv(index=False)}))
    assert read["bars"]["adj_close"].isna().all()
    assert "doesn't fit the daily closes of A" in read["notes"]["message"][0]


def test_a_missing_day_keeps_its_loss(tmp_path):
    close = on(0, 100, 100) + np.arange(30) / 10 - 8 * (np.arange(30) >= 12)
    frame = table(Close=close, ret=close.pct_change()).drop(index=12)
    assert returns(tmp_path, {"A.csv": frame}) == near(frame["Close"].pct_change())


def test_a_file_for_each_day_is_adjusted_as_one(tmp_path):
    frame = table(ticker="A", ret=TOTAL)
    assert returns(tmp_path, {f"{day:%F}.csv": frame[frame["Date"] == day] for day in DAYS}) == near(TOTAL)


def test_scaled_prices_are_read_as_quoted(tmp_path):
    factor = ADJUSTED / CLOSE / 37
    frame = table(Close=CLOSE * factor, volume=1000 / factor, factor=factor)
    assert returns(tmp_path, {"A.csv": frame}) == near(TOTAL)
    bars = read_prices(tmp_path)["bars"]
    assert (bars["close"].tolist(), bars["volume"].tolist()) == (near(CLOSE), near([1000] * 30))


def test_an_unknown_column_of_adjustments_is_warned_of(tmp_path):
    text = table(**{"Split terms": SPLITS}).to_csv(index=False)
    assert "not adjusted by Split terms" in warnings(read_prices(save(tmp_path, {"A.csv": text})))


def download(first, last, style):
    """The rows from `first` to `last`, as they stood on the last of them."""
    adjusted = GROWTH / GROWTH[last] * CLOSE[last]
    columns = {
        "quoted": {"Adj Close": adjusted.round(6)},
        "split-adjusted": {"Close": CLOSE * SPLITS.cumprod() / SPLITS.cumprod()[last], "Adj Close": adjusted.round(6)},
        "adjusted": {"Close": adjusted},
    }
    return table(**columns[style]).loc[first:last]


@pytest.mark.parametrize("is_one_file", [False, True])
@pytest.mark.parametrize(
    ("spans", "style"),
    [
        *[([(0, 6), (3, 14), (11, 29)], style) for style in ("quoted", "split-adjusted", "adjusted")],
        ([(0, 14), (0, 29)], "split-adjusted"),
        ([(0, 5), (6, 14), (15, 29)], "quoted"),
        ([(0, 5), (5, 29)], "quoted"),
    ],
)
def test_downloads_of_different_days_give_no_false_return(tmp_path, spans, style, is_one_file):
    parts = [download(*span, style) for span in spans]
    files = {"A.csv": pd.concat(parts)} if is_one_file else {f"A ({n}).csv": part for n, part in enumerate(parts)}
    assert returns(tmp_path, files) == near(TOTAL)


def test_adjusted_downloads_that_do_not_overlap_are_linked_by_their_dividends(tmp_path):
    parts = [download(*span, "adjusted").assign(Dividends=DIVIDENDS) for span in [(0, 5), (6, 14)]]
    assert returns(tmp_path, {"A (1).csv": parts[0], "A (2).csv": parts[1]}) == near(TOTAL[:15])


def test_one_download_cut_into_files_keeps_the_events_at_its_cuts(tmp_path):
    whole = download(0, 29, "quoted")
    assert returns(tmp_path, {f"A ({row}).csv": whole[row : row + 4] for row in range(0, 30, 4)}) == near(TOTAL)
