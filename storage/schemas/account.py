"""The account: what its rule reads, what it traded and what it earned. docs/orders.md defines each figure."""

import pyarrow as pa

from storage.schemas.common import DAY
from storage.schemas.forecasts import FORECASTS

# The ensemble's forecasts at each night's longest horizon. Key: as_of, ticker.
SIGNAL_VALUES = ("expected_excess", "volatility", "score", "cluster")
SIGNALS = pa.schema(map(FORECASTS.field, ("as_of", "ticker", "horizon", *SIGNAL_VALUES)))

# What is wanted after the next open, as decided on `as_of`. `weight` is its share of the account at that close.
# Key: as_of, ticker.
POSITIONS = pa.schema([("as_of", DAY), ("ticker", pa.string()), ("weight", pa.float64()), ("shares", pa.int64())])

# `side` is buy or sell, and `cost` is in the prices' currency.
_TRADE = [("side", pa.string()), ("shares", pa.int64()), ("price", pa.float64())]
TRADES = pa.schema([("date", DAY), ("ticker", pa.string()), *_TRADE, ("cost", pa.float64())])

# Simple returns from the previous close to that of `date`: after costs, before them, and the tradable tickers' mean.
RETURNS = pa.schema([("date", DAY), *((name, pa.float64()) for name in ("net", "gross", "benchmark"))])

# The returns, with the account at that close. `as_of` is the last night that had forecasts, `invested` the share of
# the account in stocks after the open, and `turnover` the share bought plus the share sold. `stopped` is the share in
# stocks whose bars ended on the session before. Key: date.
ACCOUNT_DAYS = pa.schema(
    [
        *RETURNS,
        ("as_of", DAY),
        *((name, pa.float64()) for name in ("worth", "cash", "invested", "turnover", "stopped")),
        *((name, pa.int32()) for name in ("holdings", "doubtful_moves")),
    ]
)

# Key: period, which is "all" or a year. The first line of figures is over the period, and the next two are a year's
# worth, and null under 60 sessions.
ACCOUNT_METRICS = pa.schema(
    [
        *(("period", pa.string()), ("start", DAY), ("end", DAY), ("sessions", pa.int32())),
        *((name, pa.float64()) for name in ("total_return", "benchmark_total_return", "drawdown")),
        *((name, pa.float64()) for name in ("net", "benchmark", "costs", "alpha", "information_ratio")),
        *((name, pa.float64()) for name in ("excess", "excess_error", "excess_at_double_costs")),
        *((name, pa.float64()) for name in ("excess_t", "alpha_t", "turnover", "holdings", "invested", "stopped")),
        ("doubtful_moves", pa.int32()),
    ]
)

# What to trade at the next open: the sales, then the purchases from the best down. `price` is the last close.
ORDERS = pa.schema(
    [
        *(("ticker", pa.string()), ("name", pa.string()), *_TRADE),
        *(("value", pa.float64()), ("cost", pa.float64()), ("reason", pa.string())),
    ]
)

# The same, before it is named and put into words. `kind` and `figures` are those of a note.
DECISIONS = pa.schema(
    [
        *(("as_of", DAY), ("ticker", pa.string()), *_TRADE),
        *(("value", pa.float64()), ("cost", pa.float64()), ("kind", pa.string()), ("figures", pa.string())),
    ]
)
