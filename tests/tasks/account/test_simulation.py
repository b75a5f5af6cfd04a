"""The account on eleven stocks whose every bar is known. It starts with 1,000, and wants T0 alone."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from storage.schemas.account import SIGNALS
from storage.schemas.evaluation import REALISED
from storage.schemas.market import PANEL
from storage.tables import conform
from tasks.account.settings import AccountSettings
from tasks.account.simulation import simulate
from tasks.evaluate.outcomes import read_realised
from tests.tasks.evaluate.markets import panel_of, random_returns

DAYS = pd.bdate_range("2023-01-02", periods=70)
ONE_STOCK = {"capital": 1000, "holdings": 1, "buy_bps": 0, "sell_bps": 0}


def bar(open_, close, adjusted_return=None, is_locked=False, **columns):
    """With no `adjusted_return`, the quoted move is the real one."""
    reach = 0 if is_locked else 1
    shape = {"log_open": np.log(open_ / close), "log_high": reach, "log_low": -reach}
    return {"close": close, "given": adjusted_return, **shape, **columns}


def bars_of(ticker, bars):
    """None is a halt."""
    rows = pd.DataFrame([found | {"date": day} for day, found in zip(DAYS, bars, strict=False) if found])
    moves = np.log1p(rows["given"].astype(float).fillna(rows["close"].pct_change()).fillna(0))
    is_doubtful = rows.get("is_doubtful", pd.Series(index=rows.index)).notna()
    rows = rows.assign(settled_return=moves.mask(is_doubtful), doubtful_return=moves.where(is_doubtful))
    return rows.assign(ticker=ticker, known_on=rows["date"]).reindex(columns=REALISED.names)


def run(own, sold_on=None, others=None, **settings):
    """T0 has the bars `own`, and from the night `sold_on` is the worst. It has no forecast on a doubtful bar."""
    realised = pd.concat(
        [bars_of("T0", own), *(bars_of(f"T{n}", others or [bar(1, 1)] * len(own)) for n in range(1, 11))]
    )
    signals = realised[realised["doubtful_return"].isna()].rename(columns={"date": "as_of"})
    liking = np.where(signals["as_of"] >= DAYS[sold_on or -1], -1, 1) * (signals["ticker"] == "T0")
    signals = signals.assign(expected_excess=liking * 0.5, horizon=5, score=0, volatility=0.1, cluster=np.nan)
    tables = simulate(conform(signals, SIGNALS), conform(realised, REALISED), AccountSettings(**ONE_STOCK | settings))
    return {name: table.to_pandas() for name, table in tables.items()}


def own_trades(found):
    trades = found["trades"].query("ticker == 'T0'")
    return [(DAYS.get_loc(row.date), row.side, row.shares, pytest.approx(row.price)) for row in trades.itertuples()]


def test_an_order_is_sized_at_the_close_and_filled_at_the_open_as_far_as_the_cash_goes():
    found = run([bar(10, 10), bar(12, 15), bar(16, 20)], sold_on=1, buy_bps=100, sell_bps=200)
    assert found["positions"].iloc[0].tolist() == [DAYS[0], "T0", 0.99, 99]
    assert own_trades(found) == [(1, "buy", 82, 12), (2, "sell", 82, 16)]
    assert found["trades"]["cost"][:2].tolist() == pytest.approx([9.84, 26.24])
    assert found["days"].loc[0, ["gross", "net"]].tolist() == pytest.approx([0.246, 0.23616])


def test_nothing_is_bought_at_the_upper_limit_or_sold_at_the_lower_one():
    limit_up, limit_down = bar(13, 13, is_locked=True), bar(7, 7, is_locked=True)
    found = run([bar(10, 10), limit_up, bar(10, 10), limit_down, bar(5, 5)], sold_on=2)
    assert own_trades(found) == [(2, "buy", 76, 10), (4, "sell", 76, 5)]


def test_a_halted_holding_is_held_and_takes_the_whole_move_however_long_the_halt():
    found = run([bar(10, 10), bar(10, 10), *[None] * 65, bar(2, 1), bar(1, 1)])
    assert own_trades(found)[:2] == [(1, "buy", 100, 10), (67, "sell", 100, 2)]
    assert found["days"]["worth"].iloc[-1] == pytest.approx(200)


def test_a_delisted_holding_is_cashed_at_its_last_close_after_60_nights():
    found = run([bar(10, 10), bar(10, 10), bar(5, 4), *[None] * 62])
    assert own_trades(found) == [(1, "buy", 100, 10), (63, "sell", 100, 4)]
    assert found["days"]["stopped"].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("event", "shares", "cash"),
    [(bar(5, 5, 0), 200, 0), (bar(30, 30, 0), 33, 10), (bar(9.5, 9.5, 0), 100, 50)],
    ids=["split", "reverse split", "dividend"],
)
def test_a_split_changes_the_shares_and_a_dividend_pays_cash_and_neither_changes_the_worth(event, shares, cash):
    found = run([bar(10, 10), bar(10, 10), event])
    assert found["positions"]["shares"].iloc[-1] == shares
    assert found["days"][["cash", "worth"]].iloc[-1].tolist() == pytest.approx([cash, 1000], abs=1e-3)


def test_a_split_on_the_night_of_an_order_changes_the_order_too():
    found = run([bar(10, 10), bar(5, 5, 0), bar(1, 1, 0)], sold_on=1)
    assert own_trades(found) == [(1, "buy", 200, 5), (2, "sell", 1000, 1)]


@pytest.mark.parametrize(
    ("open_", "close", "worth"), [(5, 5, 500), (10, 5, 500), (20, 20, 1000), (10, 20, 1000), (5, 20, 500)]
)
def test_a_doubtful_loss_counts_and_a_doubtful_gain_does_not(open_, close, worth):
    days = run([bar(10, 10), bar(10, 10), bar(open_, close, is_doubtful=True), bar(close, close)])["days"]
    assert days["worth"].iloc[-1] == pytest.approx(worth, abs=1e-3)
    assert days["doubtful_moves"].sum() == 1 and days["benchmark"].abs().max() < 1e-6


def test_the_benchmark_buys_the_tradable_tickers_at_the_open_and_holds_them():
    days = run([bar(10, 10), bar(20, 42), bar(42, 20)])["days"]
    assert (1 + days["benchmark"]).cumprod().tolist() == pytest.approx([1.1, 1])


def eventful_market(seed):
    """Random bars with halts, locks, delistings, splits and dividends, and random views of them."""
    rng, frames = np.random.default_rng(seed), []
    for number in range(16):
        bars, close = [], rng.uniform(5, 50)
        for _ in range(rng.choice([5, *[len(DAYS)] * 7])):
            move, ratio = rng.normal(0, 0.04), rng.choice([1, 0.5, 4, 0.98], p=[0.94, 0.02, 0.01, 0.03])
            if rng.random() < 0.05 and bars:
                bars.append(None)
                continue
            close, is_locked = close * (1 + move) * ratio, rng.random() < 0.1
            open_ = close if is_locked else close * rng.uniform(0.97, 1.03)
            bars.append(bar(open_, close, move, is_locked))
        frames.append(bars_of(f"T{number}", bars))
    realised = pd.concat(frames)
    signals = realised.rename(columns={"date": "as_of"}).assign(horizon=5, score=0, volatility=0.1, cluster=0)
    return signals.assign(expected_excess=rng.normal(0, 0.005, len(signals))), realised


@settings(max_examples=10)
@given(seed=st.integers(0, 999), lot=st.sampled_from([1, 100]), holdings=st.integers(1, 8))
def test_cash_plus_holdings_adds_up(seed, lot, holdings):
    """Against books kept from the trades alone: yesterday's holdings earn the adjusted return, and trades the day's."""
    signals, realised = (conform(*pair) for pair in zip(eventful_market(seed), (SIGNALS, REALISED), strict=True))
    account = AccountSettings(capital=50_000, lot=lot, holdings=holdings, buy_bps=10, sell_bps=30)
    tables = simulate(signals, realised, account)
    days, trades = tables["days"].to_pandas().set_index("date"), tables["trades"].to_pandas()
    cells = realised.to_pandas().pivot(index="date", columns="ticker")
    close, returns, log_open = (cells[name].astype(float) for name in ("close", "settled_return", "log_open"))
    close, returns, opens = close.ffill(), returns.fillna(0), (close * np.exp(log_open)).fillna(close.ffill())
    trades["change"] = trades["shares"].where(trades["side"] == "buy", -trades["shares"])
    changes = trades.pivot(index="date", columns="ticker", values="change").reindex_like(close).fillna(0)

    shares, cash = close.iloc[0] * 0, 50_000
    for before, day in pairwise(DAYS):
        due = shares * close.loc[before] * np.exp(returns.loc[day]) / close.loc[day]
        ratio = (due / shares).round(2).fillna(1)
        shares = np.floor(shares * ratio.where(ratio.isin([2, 0.25]), 1))
        paid = changes.loc[day] * opens.loc[day]
        costs = 0.001 * paid.clip(lower=0).sum() - 0.003 * paid.clip(upper=0).sum()
        cash += (due - shares) @ opens.loc[day] - paid.sum() - costs
        shares = shares + changes.loc[day]
        assert days.loc[day, ["cash", "worth"]].tolist() == pytest.approx(
            [cash, cash + shares @ close.loc[day]], abs=0.5
        )
        assert days.loc[day, "cash"] >= 0 and (shares >= 0).all()
    assert len(trades) and (changes.clip(lower=0) % lot == 0).all(axis=None)
    assert 50_000 * (1 + days["net"]).prod() == pytest.approx(days["worth"].iloc[-1])


def test_a_night_s_positions_are_the_same_whatever_comes_later():
    signals, realised = eventful_market(0)
    then, later = (
        simulate(conform(signals, SIGNALS), conform(bars, REALISED), AccountSettings(holdings=6))["positions"]
        for bars in (realised[realised["date"] <= DAYS[30]], realised)
    )
    assert then["as_of"][-1].as_py() == DAYS[30] and then == later[: len(then)]


def test_liquidity_is_the_median_of_the_last_20_sessions_with_halts_as_zero(as_ref):
    returns = random_returns(40, 3)
    returns.iloc[20:31, 1] = np.nan
    panel = panel_of(returns)
    panel["traded_value"] = (panel["date"].rank(method="dense")).where(panel["ticker"] != "T02")
    rows = read_realised(as_ref(panel, PANEL), returns.index[35], returns.index[35]).to_pandas()
    assert rows["median_traded_value"].tolist() == pytest.approx([26.5, 0, np.nan], nan_ok=True)
