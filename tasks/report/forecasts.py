"""The last session's forecasts, and each ticker's recent past."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from storage.schemas.forecasts import ENSEMBLE, QUANTILES
from storage.tables import Ref, Refs
from tasks.arrays.grid import Grid
from tasks.evaluate.outcomes import read_moves
from tasks.messages import skip_reasons
from tasks.report.packing import Json, iso_days, numbers, pack_series
from tasks.sources.files.tickers import TickerIndex

FIGURES = ["expected_return", "prob_up", "score", *QUANTILES]
PRICE_SESSIONS = 90
PRICE_SEARCH = pd.DateOffset(months=6)
EARLIER_FIGURES = ["q10", "q90", "expected_return", "realised_return"]
# About 4.5 MB. With more tickers or horizons than fit, fewer earlier nights are shown.
MAX_EARLIER_NUMBERS = 1_700_000


def read_forecasts(forecasts: Ref, as_of: pd.Timestamp) -> pd.DataFrame:
    return forecasts.read(filters=[("model", "=", ENSEMBLE), ("as_of", "=", as_of)]).sort_values(["ticker", "horizon"])


def describe_tickers(rows: pd.DataFrame, names: Mapping[str, str]) -> Json:
    quotes = rows.drop_duplicates("ticker")
    return {
        "ticker": quotes["ticker"].tolist(),
        "name": [names.get(ticker, "") for ticker in quotes["ticker"]],
        "close": numbers(quotes["close"], 10),
        "cluster": numbers(quotes["cluster"]),
        "is_outlier": quotes["is_outlier"].eq(True).tolist(),
    }


def describe_absent(tables: Refs, tickers: pd.Index, names: Mapping[str, str], day: pd.Timestamp) -> list[Json]:
    """Every ticker that the prices or the listings have had and that has no forecast, with the reason."""
    priced = pc.unique(tables["panel"].arrow(["ticker"], [("date", "<=", day)])["ticker"]).to_pylist()
    reasons = dict.fromkeys([*priced, *names], "the universe does not list it on this day")
    reasons |= skip_reasons(tables["skipped"].read())
    whole = tables["quality"].read().query("ticker.notna() and date.isna()")
    reasons |= {row.ticker: f"{row.kind}, {row.action}" for row in whole[~whole["ticker"].isin(priced)].itertuples()}
    absent = sorted(reasons.keys() - set(tickers))
    return [{"ticker": ticker, "name": names.get(ticker, ""), "reason": reasons[ticker]} for ticker in absent]


def describe_watchlist(watchlist: list[str], tickers: pd.Index, absent: list[Json]) -> Json:
    """The positions of those that have a forecast, and why the others have none."""
    reasons = {row["ticker"]: row for row in absent}
    index = TickerIndex([*tickers, *reasons])
    wanted = pd.Index([index.find(text) or text for text in watchlist], dtype="str").unique()
    unknown = {"name": "", "reason": "it is not in the prices"}
    return {
        "found": tickers.get_indexer(wanted.intersection(tickers)).tolist(),
        "absent": [reasons.get(ticker, {"ticker": ticker, **unknown}) for ticker in wanted.difference(tickers)],
    }


def describe_forecasts(rows: pd.DataFrame, tickers: pd.Index, horizon: int) -> Json:
    chosen = rows[rows["horizon"] == horizon].set_index("ticker").reindex(tickers)
    order = chosen.sort_values(["score", "expected_return"], ascending=False, kind="stable").index
    return {
        **{name: numbers(chosen[name]) for name in FIGURES},
        "rank": (order.get_indexer(tickers) + 1).tolist(),
        # With too few tickers to rank, the score only repeats the return.
        "is_ranked": bool((chosen["score"] != chosen["expected_return"]).any()),
    }


def describe_prices(panel: Ref, tickers: pd.Index, as_of: pd.Timestamp) -> Json:
    """Adjusted log prices, relative to the last, from the returns that were settled by `as_of`."""
    grid = Grid.of(read_moves(panel, as_of - PRICE_SEARCH, as_of))
    returns = grid.values("settled_return")[-PRICE_SESSIONS:]
    levels = np.nancumsum(returns, axis=0)
    levels = np.where(np.isnan(returns), np.nan, levels - levels[-1])
    levels[-1] = 0
    return {"days": iso_days(grid.dates[-PRICE_SESSIONS:]), "levels": pack_series(levels, grid.tickers, tickers)}


def describe_earlier(recent: Ref | None, tickers: pd.Index, horizons: list[int]) -> Json:
    """By horizon: the forecasts whose outcomes are in."""
    if recent is None:
        return {}
    scored = recent.arrow(["as_of", "ticker", "horizon", *EARLIER_FIGURES], pc.field("realised_return").is_valid())
    nights = max(MAX_EARLIER_NUMBERS // max(len(tickers) * len(horizons) * len(EARLIER_FIGURES), 1), 1)
    described = {}
    for horizon in horizons:
        grid = Grid.of(scored.filter(pc.field("horizon") == horizon).rename_columns({"as_of": "date"}))
        if len(grid.dates):
            series = {name: pack_series(grid.values(name)[-nights:], grid.tickers, tickers) for name in EARLIER_FIGURES}
            described[str(horizon)] = {"days": iso_days(grid.dates[-nights:]), **series}
    return described
