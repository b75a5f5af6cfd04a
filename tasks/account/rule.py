"""The trading rule: from one night's forecasts, the holdings and the cash to the orders for the next open.

The account is split into equal slots, and stays invested: with no view it is a broad basket that seldom trades. A
holding with no forecast is left alone, and is no part of what is split.
"""

from collections import deque
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from storage.notes import Note, note
from tasks.account.settings import AccountSettings
from tasks.arrays.grid import Array

MIN_TRADABLE = 10
# A swap must be expected to gain this many times its costs. The best of many forecasts is partly the luckiest.
HURDLE = 1.5
# No stock is bought whose volatility is over this multiple of the tradable tickers' median. Those are the ones that
# get suspended, and then can't be sold at any price.
MAX_VOLATILITY = 2.0
# A cluster may have this much more of the account than it has of the tradable tickers.
CLUSTER_TILT = 0.25
# A stock is cut back at this many slots, and a cluster at this many times its limit.
OVERWEIGHT = 2.0
# In slots: the dearest lot, the least that starts a position, and the size under which idle cash adds to one.
MAX_LOT, MIN_PURCHASE, UNDERWEIGHT = 1.5, 0.5, 0.75


@dataclass(frozen=True)
class Night:
    """What is known at one close. Each array has a value for each ticker, or NaN."""

    as_of: datetime
    horizon: int
    tickers: Array
    expected_excess: Array
    volatility: Array
    score: Array
    cluster: Array
    close: Array
    traded_value: Array
    median_traded_value: Array

    @property
    def has_forecast(self) -> Array:
        has_forecast: Array = ~np.isnan(self.expected_excess + self.close)
        return has_forecast

    def is_tradable(self, settings: AccountSettings) -> Array:
        """Prices that come with no volume pass the floor."""
        is_tradable: Array = self.has_forecast & ~(self.median_traded_value < settings.min_traded_value)
        return is_tradable


@dataclass(frozen=True)
class Order:
    # A position among the night's tickers.
    stock: int
    # Negative for a sale.
    shares: int
    reason: Note


def decide(night: Night, shares: Array, cash: float, settings: AccountSettings) -> list[Order]:
    """The sales, then the purchases from the best down. At the closes, the cash and the sales pay for the purchases."""
    if night.is_tradable(settings).sum() < MIN_TRADABLE:
        return []
    plan = _Plan(night, shares, cash, settings)
    plan.cut_back()
    plan.buy_the_best()
    plan.top_up()
    return sorted(plan.orders.values(), key=lambda order: order.shares > 0)


class _Plan:
    """The account as it would be after the orders so far. A stock gets one order at most."""

    def __init__(self, night: Night, shares: Array, cash: float, settings: AccountSettings) -> None:
        self.night, self.settings, self.cash = night, settings, cash
        self.orders: dict[int, Order] = {}
        self.shares = np.where(night.has_forecast, shares, 0)
        self.price = np.nan_to_num(night.close)
        self.sell_rate = settings.sell_rate(night.as_of)
        is_tradable = night.is_tradable(settings)
        is_wild = night.volatility > MAX_VOLATILITY * np.median(night.volatility[is_tradable])
        self.may_buy = is_tradable & ~is_wild

        # Where validation bore out no expected excess, all are zero, and the score decides.
        stocks = np.flatnonzero(self.may_buy | (self.shares > 0))
        self.best_first = stocks[np.lexsort((-night.score[stocks], -night.expected_excess[stocks]))]
        self.held = self.best_first[self.shares[self.best_first] > 0].tolist()

        worth, slots = cash + self.shares @ self.price, min(settings.holdings, is_tradable.sum() // 2)
        self.slot, self.free_slots = worth / slots, slots - len(self.held)
        # Group 0 is the stocks in no cluster.
        self.group = np.nan_to_num(night.cluster + 1).astype(int)
        market_shares = np.bincount(self.group, is_tradable) / is_tradable.sum()
        self.group_limit = np.maximum((market_shares + CLUSTER_TILT) * worth, MAX_LOT * self.slot)
        self.group_limit[0] = np.inf
        self.group_value = np.bincount(self.group, self.shares * self.price)

    def cut_back(self) -> None:
        """Sells what is over a limit, whatever it is expected to earn."""
        for stock in reversed(self.held):
            group = self.group[stock]
            if self.free_slots < 0:
                self._sell(stock, "too many holdings")
            elif self._value(stock) > OVERWEIGHT * self.slot:
                self._sell(stock, "stock too large", keep=self._nearest_lots(stock, self.slot))
            elif self.group_value[group] > OVERWEIGHT * self.group_limit[group]:
                self._sell(stock, "cluster too large")

    def buy_the_best(self) -> None:
        """Fills the free slots, and then swaps the weakest holdings for stocks that are clearly better."""
        expected, hurdle = self.night.expected_excess, HURDLE * (self.settings.buy_rate + self.sell_rate)
        weakest = deque(stock for stock in reversed(self.held) if stock not in self.orders)
        is_new = self.may_buy & (self.shares == 0) & (self.price * self.settings.lot <= MAX_LOT * self.slot)
        for stock in self.best_first[is_new[self.best_first]].tolist():
            if stock in self.orders or not (wanted := self._purchase_size(stock)):
                continue
            needed = self._outlay(stock, max(MIN_PURCHASE * wanted, self.settings.lot))
            replaced, funds = list[int](), self.cash
            for other in weakest:
                if self._has_room(replaced, funds, needed) or expected[stock] - expected[other] <= hurdle:
                    break
                replaced.append(other)
                funds += self._sale_size(other) * self.price[other] * (1 - self.sell_rate)
            if not self._has_room(replaced, funds, needed):
                return
            if self._fits_its_cluster(stock, wanted, replaced):
                for _ in replaced:
                    self._sell(weakest.popleft(), "replaced", other=self.night.tickers[stock])
                if replaced:
                    self._buy(stock, wanted, "replaces", other=self.night.tickers[replaced[0]])
                else:
                    self._buy(stock, wanted, "fills a slot")

    def top_up(self) -> None:
        """Puts idle cash, such as a deposit or dividends, into the holdings that are well under a slot."""
        if self.cash < self.slot:
            return
        for stock in self.held:
            if stock not in self.orders and self.may_buy[stock] and self._value(stock) < UNDERWEIGHT * self.slot:
                wanted = self._purchase_size(stock)
                if self._outlay(stock, wanted) <= self.cash and self._fits_its_cluster(stock, wanted, []):
                    self._buy(stock, wanted, "tops up")

    def _has_room(self, replaced: list[int], funds: float, needed: float) -> bool:
        return bool(self.free_slots + len(replaced) > 0 and funds >= needed)

    def _fits_its_cluster(self, stock: int, shares: int, replaced: list[int]) -> bool:
        group = self.group[stock]
        freed = sum(self._sale_size(other) * self.price[other] for other in replaced if self.group[other] == group)
        return bool(self.group_value[group] - freed + shares * self.price[stock] <= self.group_limit[group])

    def _purchase_size(self, stock: int) -> int:
        largest = self.settings.max_volume_share * self.night.median_traded_value[stock]
        wanted = self._nearest_lots(stock, self.slot - self._value(stock))
        return self._whole_lots(np.fmin(wanted, largest / self.price[stock]))

    def _sale_size(self, stock: int, keep: int = 0) -> int:
        """A stock that is back from a halt has no median to go by, and a holder can always offer one lot."""
        traded = np.fmax(self.night.median_traded_value[stock], self.night.traded_value[stock])
        wanted, largest = int(self.shares[stock]) - keep, self.settings.max_volume_share * traded / self.price[stock]
        if wanted > largest:
            return min(wanted, max(self._whole_lots(largest), self.settings.lot))
        return wanted

    def _buy(self, stock: int, wanted: int, kind: str, **figures: Any) -> None:
        if shares := min(wanted, self._whole_lots(self.cash / self._outlay(stock, 1))):
            self.free_slots -= int(self.shares[stock] == 0)
            self.cash -= self._outlay(stock, shares)
            self._add(stock, shares, kind, figures)

    def _sell(self, stock: int, kind: str, keep: int = 0, **figures: Any) -> None:
        """A stock on its way out frees its slot, even if the volume makes that take days."""
        shares = self._sale_size(stock, keep)
        self.free_slots += not keep
        self.cash += shares * self.price[stock] * (1 - self.sell_rate)
        self._add(stock, -shares, kind, figures)

    def _add(self, stock: int, shares: int, kind: str, figures: dict[str, Any]) -> None:
        self.shares[stock] += shares
        self.group_value[self.group[stock]] += shares * self.price[stock]
        reason = note(kind, expected=self.night.expected_excess[stock], horizon=self.night.horizon, **figures)
        self.orders[stock] = Order(stock, shares, reason)

    def _value(self, stock: int) -> float:
        return float(self.shares[stock] * self.price[stock])

    def _outlay(self, stock: int, shares: float) -> float:
        return float(shares * self.price[stock] * (1 + self.settings.buy_rate))

    def _nearest_lots(self, stock: int, value: float) -> int:
        return int(round(value / self.price[stock] / self.settings.lot) * self.settings.lot)

    def _whole_lots(self, shares: float) -> int:
        return max(int(shares // self.settings.lot), 0) * self.settings.lot
