"""Follows the rule night after night: orders are sized at each close, and filled at the next open."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.notes import note
from storage.schemas.account import ACCOUNT_DAYS, DECISIONS, POSITIONS, SIGNAL_VALUES, TRADES
from storage.tables import conform
from tasks.account.market import ROUNDING, Market
from tasks.account.orders import decisions_table
from tasks.account.rule import MIN_TRADABLE, Night, Order, decide
from tasks.account.settings import AccountSettings
from tasks.arrays.grid import Array, Grid

# The rule leaves a holding with no forecast to its owner. Here it is closed after this many nights with none.
NIGHTS_WITHOUT_FORECAST = 60
# The benchmark returns to equal parts this often. Doing so daily would earn the bounce between bid and ask.
BENCHMARK_SESSIONS = 21
# A smaller adjustment is paid in cash, as a dividend is. A larger one is paid in shares, as a split is.
MAX_DIVIDEND = 1.15


def simulate(signals: pa.Table, realised: pa.Table, settings: AccountSettings) -> dict[str, pa.Table]:
    """From the first night on which the rule can trade to the last session of `realised`."""
    market = Market.of(realised)
    account, benchmark = _Account(market, settings), _Benchmark(market)
    orders, tonight, as_of = list[Order](), None, None
    for session, night in enumerate(_nights(signals, market)):
        if as_of:
            account.live_through(session, orders, as_of=as_of, benchmark=benchmark.live_through(session))
        is_tradable = night.is_tradable(settings)
        tonight, orders = (night if is_tradable.sum() >= MIN_TRADABLE else None), []
        if tonight:
            as_of, orders = night.as_of, account.place_orders(night)
            benchmark.choose(session, is_tradable)
        if as_of:
            account.note_positions(session, orders)
    return {
        "days": conform(pd.DataFrame(account.days), ACCOUNT_DAYS),
        "trades": conform(pd.DataFrame(account.trades, columns=TRADES.names), TRADES),
        "positions": pa.concat_tables([POSITIONS.empty_table(), *account.positions]),
        "decisions": decisions_table(tonight, orders, settings) if tonight else DECISIONS.empty_table(),
    }


def _nights(signals: pa.Table, market: Market) -> Iterator[Night]:
    grid = Grid.on(signals, "as_of", market.dates, market.tickers)
    cells = {name: grid.values(name) for name in SIGNAL_VALUES}
    cells |= {name: getattr(market, name) for name in ("close", "traded_value", "median_traded_value")}
    horizons, tickers = np.zeros(len(market.dates), int), market.tickers.to_numpy()
    horizons[grid.row_dates] = grid.table["horizon"].to_numpy()
    for session, day in enumerate(market.dates):
        yield Night(day, int(horizons[session]), tickers, **{name: values[session] for name, values in cells.items()})


class _Account:
    def __init__(self, market: Market, settings: AccountSettings) -> None:
        self.market, self.settings = market, settings
        self.cash = self.worth = settings.capital
        self.shares = np.zeros(len(market.tickers), np.int64)
        self.nights_without_forecast = np.zeros(len(market.tickers), int)
        self.days: list[dict[str, Any]] = []
        self.trades: list[tuple[Any, ...]] = []
        self.positions: list[pa.Table] = []

    def place_orders(self, night: Night) -> list[Order]:
        self.nights_without_forecast = np.where(night.has_forecast, 0, self.nights_without_forecast + 1)
        abandoned = np.flatnonzero((self.shares > 0) & (self.nights_without_forecast >= NIGHTS_WITHOUT_FORECAST))
        reason = note("long without a forecast", nights=NIGHTS_WITHOUT_FORECAST)
        closing = [Order(int(stock), -int(self.shares[stock]), reason) for stock in abandoned]
        return closing + decide(night, self.shares, self.cash, self.settings)

    def note_positions(self, session: int, orders: list[Order]) -> None:
        wanted = self.shares.copy()
        for order in orders:
            wanted[order.stock] += order.shares
        stocks = np.flatnonzero(wanted)
        weights = wanted[stocks] * self.market.close[session, stocks] / self.worth
        as_of = np.full(len(stocks), self.market.dates[session].to_datetime64())
        self.positions.append(pa.table([as_of, self.market.tickers[stocks], weights, wanted[stocks]], schema=POSITIONS))

    def live_through(self, session: int, orders: list[Order], **labels: Any) -> None:
        market, before, shares_before = self.market, self.worth, self.shares.copy()
        self._adjust(session)
        traded = costs = 0.0
        for order in orders:
            # A split overnight changes the order with the holding.
            if order.shares < 0:
                value, cost = self._sell(session, order.stock, -order.shares / shares_before[order.stock])
            else:
                value, cost = self._buy(session, order.stock, order.shares)
            traded, costs = traded + value, costs + cost
        at_open, at_close = (np.nansum(self.shares * prices[session]) for prices in (market.open, market.close))
        self.worth = self.cash + at_close
        has_stopped = market.has_ended[session] & ~market.has_ended[session - 1]
        figures = {
            "net": self.worth / before - 1,
            "gross": (self.worth + costs) / before - 1,
            "invested": at_open / (self.cash + at_open),
            "turnover": traded / before,
            "stopped": self.shares[has_stopped] @ market.close[session, has_stopped] / self.worth,
            "holdings": np.count_nonzero(self.shares),
            "doubtful_moves": market.is_doubtful[session, (self.shares > 0) | (shares_before > 0)].sum(),
        }
        self.days.append({"date": market.dates[session], "worth": self.worth, "cash": self.cash, **figures, **labels})

    def _adjust(self, session: int) -> None:
        """Splits and dividends. Whatever is not a whole share is paid in cash, so the worth stays as it is."""
        for stock in np.flatnonzero((self.shares > 0) & (self.market.adjustment[session] != 1)):
            due = self.shares[stock] * self.market.adjustment[session, stock]
            shares, price = self._after_adjustment(session, stock, self.shares[stock]), self.market.open[session, stock]
            self.shares[stock], self.cash = shares, self.cash + max(due - shares, 0) * price

    def _after_adjustment(self, session: int, stock: Any, shares: int) -> int:
        factor = self.market.adjustment[session, stock]
        if 1 <= factor <= MAX_DIVIDEND:
            return shares
        return int(min(round(shares * factor), shares * factor * (1 + ROUNDING)))

    def _sell(self, session: int, stock: int, part: float) -> tuple[float, float]:
        """A stock that will never trade again is cashed at its last close, once the account has given up on it."""
        is_abandoned = self.nights_without_forecast[stock] >= NIGHTS_WITHOUT_FORECAST
        can_sell = self.market.can_sell[session, stock] or (is_abandoned and self.market.has_ended[session, stock])
        shares = round(part * self.shares[stock]) if can_sell else 0
        return self._fill(session, stock, -shares, self.settings.sell_rate(self.market.dates[session]))

    def _buy(self, session: int, stock: int, ordered: int) -> tuple[float, float]:
        """Buys as much of the order as the cash pays for at the open."""
        if not self.market.can_buy[session, stock]:
            return 0, 0
        rate, lot = self.settings.buy_rate, self.settings.lot
        affordable = self.cash / (self.market.open[session, stock] * (1 + rate))
        lots = int(min(self._after_adjustment(session, stock, ordered), affordable) // lot)
        return self._fill(session, stock, lots * lot, rate)

    def _fill(self, session: int, stock: int, shares: int, rate: float) -> tuple[float, float]:
        """The value traded, and its cost."""
        if not shares:
            return 0, 0
        price = self.market.open[session, stock]
        value, side = abs(shares) * price, "buy" if shares > 0 else "sell"
        self.shares[stock] += shares
        # A purchase with all of the cash may overshoot it by a float's last digit.
        self.cash = max(self.cash - shares * price - value * rate, 0)
        day, ticker = self.market.dates[session], self.market.tickers[stock]
        self.trades.append((day, ticker, side, abs(shares), price, value * rate))
        return value, value * rate


class _Benchmark:
    """The tradable tickers in equal parts, bought at the open like the account's stocks, and free of costs."""

    def __init__(self, market: Market) -> None:
        self.market, self.next_reset = market, 0
        self.weights, self.cash = np.zeros(len(market.tickers)), 1.0
        self.chosen: Array | None = None

    def choose(self, session: int, is_tradable: Array) -> None:
        if session >= self.next_reset:
            self.chosen, self.next_reset = is_tradable, session + BENCHMARK_SESSIONS

    def live_through(self, session: int) -> float:
        values = self.weights * self.market.growth_overnight[session]
        if self.chosen is not None and (bought := self.chosen & self.market.can_buy[session]).any():
            values, self.cash, self.chosen = bought * (self.cash + values.sum()) / bought.sum(), 0, None
        values = values * self.market.growth_in_session[session]
        worth = self.cash + values.sum()
        self.weights = values / worth
        return float(worth - 1)
