"""Forecasts, as written by a run and as published."""

from typing import TYPE_CHECKING, Literal, get_args

import pyarrow as pa

from storage.schemas.common import DAY, INSTANT

# The settings import this module, and a command checks them before it starts anything else.
if TYPE_CHECKING:
    import pandas as pd

QUANTILES = {"q05": 0.05, "q10": 0.1, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q90": 0.9, "q95": 0.95}
ENSEMBLE = "ensemble"
# Each fills only the columns that it forecasts, and leaves the others null.
Baseline = Literal["zero", "reversal", "ridge", "ewma", "har", "ar", "arma"]
BASELINES: tuple[str, ...] = get_args(Baseline)

# Key: as_of, ticker, horizon, model.
FORECASTS = pa.schema(
    [
        ("as_of", DAY),
        ("target_date", DAY),
        ("horizon", pa.int16()),
        ("ticker", pa.string()),
        ("model", pa.string()),
        ("close", pa.float64()),
        ("predicted_close", pa.float64()),
        *[(name, pa.float32()) for name in ("expected_return", "volatility", "prob_up", *QUANTILES, "score")],
        ("expected_excess", pa.float32()),  # null in what was published before there was such a column
        ("cluster", pa.int16()),
        ("is_outlier", pa.bool_()),
        ("trained_through", DAY),
    ]
)

PUBLISHED = pa.schema([*FORECASTS, ("published_at", INSTANT), ("run_id", pa.string()), ("settings_hash", pa.string())])

# The members that got no forecast on the last session forecast. Key: ticker.
# `reason` is one of a few phrases, and `last_bar_on` is null unless the ticker did not trade.
SKIPPED = pa.schema([("ticker", pa.string()), ("reason", pa.string()), ("last_bar_on", DAY)])

# What `--output` and Python give. Rank 1 is the day's best score, and the two closes bound the 80% range.
EXPORTED = pa.schema(
    [*FORECASTS, ("name", pa.string()), ("rank", pa.int32()), ("low_close", pa.float64()), ("high_close", pa.float64())]
)

# By how much a group of features moved a ticker's score, largest first. Key: ticker, group.
REASONS = pa.schema([("as_of", DAY), ("ticker", pa.string()), ("group", pa.string()), ("push", pa.float32())])

# What a feature adds on validation: rank IC, and the share of the pinball loss that it saves. Key: feature.
IMPORTANCE = pa.schema(
    [("feature", pa.string()), ("group", pa.string())]
    + [(name, pa.float32()) for name in ("rank_ic", "rank_ic_t", "pinball", "pinball_t")]
)


def role_of(model: str) -> str:
    return "ensemble" if model == ENSEMBLE else "baseline" if model in BASELINES else "member"


def reading_order(model: str) -> tuple[bool, int, str]:
    """A sort key: the ensemble, its members, then the baselines."""
    return model != ENSEMBLE, BASELINES.index(model) if model in BASELINES else -1, model


def with_ranks(frame: pd.DataFrame) -> pd.DataFrame:
    """One model's rows, with a `rank` of 1 for the best score of each session and horizon."""
    return frame.assign(rank=frame.groupby(["as_of", "horizon"])["score"].rank(method="min", ascending=False))
