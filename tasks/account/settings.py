"""Settings of the account, and what its trades cost."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from tasks.settings import Settings

BASIS_POINT = 1e-4
# In basis points of a sale on KOSPI or KOSDAQ, from each day on. docs/orders.md gives the sources.
KOREAN_SALES_TAX = {
    datetime.min: 30,
    datetime(2019, 6, 3): 25,
    datetime(2021, 1, 1): 23,
    datetime(2023, 1, 1): 20,
    datetime(2024, 1, 1): 18,
    datetime(2025, 1, 1): 15,
    datetime(2026, 1, 1): 20,
}
# Beyond this, a count of shares may not fit the tables.
MAX_MONEY = 1e15


class AccountSettings(Settings):
    capital: float = Field(200_000, gt=0, le=MAX_MONEY)
    """The cash that a backtest and the paper account start with, in the prices' currency."""
    holdings: int = Field(50, ge=1, le=10_000)
    """How many stocks to hold, in about equal parts. It is never more than half of the tradable tickers."""
    buy_bps: float = Field(5, ge=0, le=1000)
    """What a purchase costs, in basis points of its value: fees, spread and impact."""
    sell_bps: float = Field(5, ge=0, le=1000)
    """What a sale costs, before `sales_tax`."""
    sales_tax: Literal["none", "korea"] = "none"
    """A tax that each sale pays as well, at the rate of its date."""
    min_traded_value: float = Field(1_000_000, ge=0)
    """A ticker is tradable, and so can be bought, if its median traded value over 20 sessions is at least this."""
    max_volume_share: float = Field(0.02, gt=0, le=1)
    """The largest order, as a share of a day's traded value."""
    lot: int = Field(1, ge=1, le=1_000_000)
    """Shares are bought in multiples of this."""

    @property
    def buy_rate(self) -> float:
        return self.buy_bps * BASIS_POINT

    def sell_rate(self, day: datetime) -> float:
        if self.sales_tax == "none":
            return self.sell_bps * BASIS_POINT
        since = max(start for start in KOREAN_SALES_TAX if start <= day)
        return (self.sell_bps + KOREAN_SALES_TAX[since]) * BASIS_POINT
