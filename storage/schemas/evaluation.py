"""How forecasts fared. A figure that does not apply to a model is null; docs/evaluation.md defines each."""

import pyarrow as pa

from storage.schemas.common import DAY, NOTES
from storage.schemas.forecasts import FORECASTS, QUANTILES
from storage.schemas.market import PANEL

WHOLE_SPAN = "all"
# The fewest that a verdict rests on, and whose returns are scaled to a year.
MIN_SESSIONS = 60
SESSIONS_A_YEAR = 252
# The rank IC among each third of the tickers, by median traded value.
LIQUIDITY_THIRDS = ("rank_ic_thin", "rank_ic_middle", "rank_ic_liquid")
INTERVALS = {50: ("q25", "q75"), 80: ("q10", "q90"), 90: ("q05", "q95")}

_SERIES = [("model", pa.string()), ("horizon", pa.int16())]


def _figures(*names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, pa.float64()) for name in names]


RECEIPT = pa.schema([("as_of", DAY), ("revision", pa.int32()), ("path", pa.string())])

# The panel's columns that scores are made from, as they were known on some day. Sorted by its key: date, ticker.
MOVES = pa.schema(
    PANEL.field(name)
    for name in (
        *("date", "ticker", "close", "traded_value", "settled_return", "doubtful_return", "known_on"),
        *("log_open", "log_high", "log_low"),
    )
)
# With the median over the last 20 sessions, in which a halt counts as zero. It is null for prices with no volume.
REALISED = MOVES.append(pa.field("median_traded_value", pa.float32()))
# What the orders of one night are sized by. Key: ticker.
LIQUIDITY = pa.schema(map(REALISED.field, ("date", "ticker", "traded_value", "median_traded_value")))

# A scored bar that later prices changed: its log return before and after, and that from its open to its close.
CORRECTED_OUTCOMES = pa.schema(
    [
        *(("date", DAY), ("ticker", pa.string()), ("found_on", DAY)),
        *_figures("old_return", "new_return", "old_open_to_close", "new_open_to_close"),
    ]
)

# Sums over a day's rows. Each line starts with the count or the baseline for the rest of it.
DAY_SUMS = (
    *("rows", "unscored_rows"),
    *("mean_rows", "squared_error", "squared_return", "squared_price_error", "squared_price_move"),
    *("direction_rows", "direction_hits", "direction_ups"),
    *("quantile_rows", "pinball", *(f"within_{n}" for n in INTERVALS), *(f"below_{name}" for name in QUANTILES)),
    *("ewma_pinball", "pinball_beside_ewma"),
    *("volatility_rows", "qlike"),
    *("probability_rows", "brier", "ups"),
)
# Simple returns before costs, from the open after `date` to the following open.
DAY_BOOKS = ("long_short_gross", "long_short_turnover", "long_only_gross", "long_only_turnover", "market_return")

# All that the metrics and the verdict need. `date` is the forecasts' as_of, and `scored_on` the last session that
# the evaluation saw. Sorted by its key: model, horizon, date.
DAY_SCORES = pa.schema(
    [
        *(*_SERIES, ("date", DAY), ("scored_on", DAY)),
        *_figures("rank_ic", "rank_ic_open", *LIQUIDITY_THIRDS, *DAY_SUMS, *DAY_BOOKS),
    ]
)

# Key: model, horizon, period. `period` is "all", a year ("2024") or a month ("2024-03"), as `unit` says.
# Portfolio returns are a year's worth (null under 60 sessions), turnover a day's, and drawdowns are positive shares.
METRICS = pa.schema(
    [
        *_SERIES,
        ("unit", pa.string()),  # all, year or month
        ("period", pa.string()),
        ("start", DAY),
        ("end", DAY),
        ("sessions", pa.int32()),
        ("rows", pa.int64()),
        *_figures("rank_ic", "rank_ic_t", "rank_ic_open", "rank_ic_open_t", *LIQUIDITY_THIRDS, "r2_vs_zero", "r2_t"),
        *_figures("direction_accuracy", "direction_base_rate", "direction_t", "price_rmse", "last_close_rmse"),
        *_figures("pinball", "pinball_vs_ewma", *(f"coverage_{n}" for n in INTERVALS)),
        *_figures("qlike", "brier", "brier_base_rate"),
        *_figures("long_short_gross", "long_short_net", "long_short_t", "long_short_sharpe"),
        *_figures("long_short_turnover", "long_short_drawdown", "break_even_bps"),
        *_figures("long_only_gross", "long_only_net", "long_only_excess", "long_only_t", "long_only_sharpe"),
        *_figures("long_only_turnover", "long_only_drawdown", "market_return"),
    ]
)

# Each day's own figures, not accumulated. Returns are simple. Sorted by its key: model, horizon, date.
DAILY = pa.schema(
    [
        *_SERIES,
        ("date", DAY),
        *_figures("rank_ic", "rank_ic_open", "coverage_80", "coverage_90"),
        *_figures("long_short_gross", "long_short_net", "long_only_net", "market_return"),
    ]
)

# The share of outcomes that fell at or below each quantile. Key: model, horizon, level.
CALIBRATION = pa.schema([*_SERIES, *_figures("level", "observed"), ("rows", pa.int64())])

# The ensemble's forecasts in up to ten groups by size, against what happened. `quantity` is expected_return,
# volatility or prob_up. Key: horizon, quantity, bin.
BINS = pa.schema(
    [
        ("horizon", pa.int16()),
        ("quantity", pa.string()),
        ("bin", pa.int16()),
        ("rows", pa.int64()),
        *_figures("predicted", "realised"),
    ]
)

# The ensemble's latest forecasts, with the outcome where it is in. Key: as_of, ticker, horizon.
RECALLED = ["as_of", "ticker", "horizon", "expected_return", "q10", "q90"]
RECENT = pa.schema([*map(FORECASTS.field, RECALLED), ("realised_return", pa.float32())])

# Sessions since the first publication that have no forecast in the live record. Key: date.
MISSED = pa.schema([("date", DAY), ("reason", pa.string())])

# The live record's nights: the method that forecast each, and whether its prices were those of today's tickers.
LIVE_NIGHTS = pa.schema([("date", DAY), ("method", pa.string()), ("is_same_data", pa.bool_())])

# A backtest's ranking, from which its portfolios can be traded again. Key: as_of, ticker, horizon.
SCORES = pa.schema(map(FORECASTS.field, ("as_of", "ticker", "horizon", "score")))

# What a backtest was run on, in one row: the members that traded at its end, digests of a sample of its stories and
# of the user's own figures, the `evaluate.portfolio_share` of its day scores, and a digest of its other tables.
BACKTEST_DATA = pa.schema(
    [
        *(("tickers", pa.list_(pa.string())), ("stories", pa.list_(pa.uint64())), ("figures", pa.list_(pa.uint64()))),
        *(("portfolio_share", pa.float64()), ("digest", pa.string())),
    ]
)

# How many other backtests luck had its chance in, in one row.
OTHER_TRIES = pa.schema([("settings", pa.int32()), ("spans", pa.int32())])

# A note for each statement, in reading order. `basis` is live, backtest or none, the same on every row. `topic` is
# "basis", "after costs", "close to close", "intervals" or "warning". `has_skill` is null but on a topic's finding.
VERDICT = pa.schema([("basis", pa.string()), ("topic", pa.string()), ("has_skill", pa.bool_()), *NOTES])

# The ensemble with and without a feature group, on the days both have. `gain` and `t` are positive where the group
# helps, whichever way the metric runs. `finding` is adds, costs, no detectable effect or not used.
# Key: group, horizon, metric.
ABLATION = pa.schema(
    [
        ("group", pa.string()),
        ("horizon", pa.int16()),
        ("metric", pa.string()),
        ("sessions", pa.int32()),
        *_figures("with_group", "without_group", "gain", "t"),
        ("finding", pa.string()),
    ]
)
