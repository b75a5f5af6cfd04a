"""The rule's orders as tables: first as fields, and then as the user reads them."""

from collections.abc import Mapping

import pandas as pd
import pyarrow as pa

from storage.notes import Note
from storage.schemas.account import DECISIONS, ORDERS
from storage.tables import conform
from tasks.account.rule import Night, Order
from tasks.account.settings import AccountSettings
from tasks.messages import in_words


def decisions_table(night: Night, orders: list[Order], settings: AccountSettings) -> pa.Table:
    rates, rows = {"buy": settings.buy_rate, "sell": settings.sell_rate(night.as_of)}, []
    for order in orders:
        side, shares, price = "buy" if order.shares > 0 else "sell", abs(order.shares), night.close[order.stock]
        trade = {"side": side, "shares": shares, "price": price, "value": shares * price}
        labels = {"as_of": night.as_of, "ticker": night.tickers[order.stock]}
        rows.append(labels | trade | {"cost": shares * price * rates[side]} | order.reason.row())
    return pa.Table.from_pylist(rows, DECISIONS)


def orders_table(decisions: pa.Table, names: Mapping[str, str]) -> pa.Table:
    rows = decisions.to_pylist()
    for row in rows:
        row["name"] = names.get(row["ticker"])
        row["reason"] = in_words(Note.from_row(row | {"is_warning": False, "known_on": None}))
    return conform(pd.DataFrame(rows), ORDERS)
