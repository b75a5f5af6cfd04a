"""What a fit is made from, and what it leaves."""

import pyarrow as pa

from storage.schemas.common import DAY
from storage.schemas.forecasts import QUANTILES
from storage.schemas.market import PANEL

# The panel up to the cutoff, as known then. `close` is null unless the source's levels are free of hindsight.
HISTORY_BARS = [name for name in PANEL.names if name != "known_on"]
HISTORY = pa.schema([*map(PANEL.field, HISTORY_BARS), ("is_member", pa.bool_())])
# The columns that later bars decide.
HINDSIGHT = ("settled_return", "doubtful_return")

# Key: ticker. The index is compounded from returns; `mean` and `deviation` are null if it can't be standardised.
SCREEN = pa.schema(
    [
        ("ticker", pa.string()),
        ("split_date", DAY),  # the last session of the first part
        ("cutoff", DAY),
        ("mean", pa.float64()),
        ("deviation", pa.float64()),
        ("last_index", pa.float64()),
        ("peak_z", pa.float64()),
        ("threshold", pa.float64()),
        ("crossed_on", DAY),  # null unless it is an outlier
    ]
)

# Key: date, ticker.
ZSCORES = pa.schema([("date", DAY), ("ticker", pa.string()), ("z", pa.float32()), ("is_member", pa.bool_())])

# Key: date, ticker. Only fitted tickers make the mean lines; the others take the nearest.
CLUSTERS = pa.schema(
    [
        ("on", pa.string()),  # returns or prices
        ("date", DAY),  # the last session that the clustering saw. It is in force from the next
        ("ticker", pa.string()),
        ("cluster", pa.int16()),
        ("is_fitted", pa.bool_()),
        ("distances", pa.list_(pa.float32())),
    ]
)

# Key: date, cluster. On prices the level is a z-score, and on returns a log return above the market's so far.
CLUSTER_MEANS = pa.schema([("date", DAY), ("cluster", pa.int16()), ("level", pa.float32())])

# Sorted by its key: date, ticker. Float16 columns follow, named "daily.GROUP.NAME" or "summary.GROUP.NAME".
FEATURES = pa.schema(
    [
        ("date", DAY),
        ("ticker", pa.string()),
        ("is_usable", pa.bool_()),  # can be trained on, or forecast from
        ("log_return", pa.float32()),
        ("settled_return", pa.float32()),  # null where it was not yet known
        ("held_return", pa.float32()),  # the same for an account, where a doubtful loss counts
        ("log_open", pa.float32()),  # ln(open / close)
        ("is_locked", pa.bool_()),  # at a price limit all day
        ("volatility", pa.float32()),
        ("is_tradable", pa.bool_()),
    ]
)

# What a forecast row says of its ticker. Key: date, ticker.
QUOTES = pa.schema(
    [
        ("date", DAY),
        ("ticker", pa.string()),
        ("close", pa.float64()),
        ("cluster", pa.int16()),
        ("is_outlier", pa.bool_()),
    ]
)

# Key: group. `t_statistic` is that of its surest gain, for the groups that must earn their place.
FEATURE_GROUPS = pa.schema([("group", pa.string()), ("is_used", pa.bool_()), ("t_statistic", pa.float32())])

# A row for each direction that text vectors are projected on: (vector . weights) - offset. A readout serves the text of
# its `is_market` and `is_after_close` from `since` until the next one's. A component has none of the three.
PROJECTION = pa.schema(
    [
        ("name", pa.string()),
        ("is_market", pa.bool_()),
        ("is_after_close", pa.bool_()),
        ("since", DAY),
        ("weights", pa.list_(pa.float64())),
        ("offset", pa.float64()),
    ]
)

# Key: model, step.
CURVES = pa.schema(
    [("model", pa.string()), ("step", pa.int32()), ("training_loss", pa.float32()), ("validation_loss", pa.float32())]
)

# A model's raw outputs on validation, beside what happened. Key: horizon, date, ticker.
OUTPUT_NAMES = (*QUANTILES, "mean", "excess", "score")
MEAN, EXCESS, SCORE = map(OUTPUT_NAMES.index, ("mean", "excess", "score"))
VALIDATION = pa.schema(
    [("horizon", pa.int16()), ("date", DAY), ("ticker", pa.string())]
    + [("is_tradable", pa.bool_())]
    + [(name, pa.float32()) for name in ("unit", "realized", "realized_excess", *OUTPUT_NAMES)]
)

# How the members are blended at each horizon: the fields of `tasks.forecast.ensemble.Ensemble`. Key: horizon.
BLEND = pa.struct([("output", pa.int8()), ("members", pa.list_(pa.int16())), ("weights", pa.list_(pa.float64()))])
ENSEMBLES = pa.schema(
    [
        ("horizon", pa.int16()),
        ("is_core", pa.list_(pa.bool_())),
        ("blends", pa.list_(BLEND)),
        ("range_member", pa.int16()),
        ("range_share", pa.float64()),
    ]
)
