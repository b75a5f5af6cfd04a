"""Any outside signal as forecast rows, so that it gets the scores and the account of afterbell's own."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from storage.cache import Outputs
from storage.errors import DataError
from storage.notes import note, note_rows
from storage.schemas.forecasts import ENSEMBLE, FORECASTS
from storage.tables import Ref, conform
from tasks.arrays.grid import Array, Grid
from tasks.arrays.trailing import day_mean, day_ranks, lag
from tasks.features.market import Market
from tasks.features.own import suspect_look_ahead
from tasks.forecast.shrinkage import MIN_T_STATISTIC
from tasks.history.cutoff import warm_up_start
from tasks.history.membership import read_members
from tasks.sources.calendar import sessions_after
from tasks.stage import stage

# A signal's worth is not judged on fewer sessions.
MIN_SESSIONS = 20
COLUMNS = ["date", "ticker", "close", "traded_value", "log_return", "log_open"]


@stage("signal")
def forecast_from_signal(
    signal: Ref, panel: Ref, members: Ref, sessions: Ref, horizons: list[int], first: pd.Timestamp, last: pd.Timestamp
) -> Outputs:
    """Rows from `first` to `last`, for the members' bars that have a score. Earlier scores show its worth."""
    rows = signal.read(filters=pc.field("date") <= last).dropna(subset="ticker")
    if "score" not in rows:
        raise DataError(f"scores needs a column of numbers called score, and has {', '.join(rows.columns)}.")
    if rows.duplicated(["date", "ticker"]).any():
        day, ticker = rows.loc[rows.duplicated(["date", "ticker"]), ["date", "ticker"]].iloc[0]
        raise DataError(f"scores has several rows for {ticker} on {day:%Y-%m-%d}: keep one horizon of one model.")
    bars, _ = read_members(panel, members, 0, COLUMNS, warm_up_start(min(first, rows["date"].min())), last, last)
    market = Market(grid := Grid.of(bars), grid.dates)

    def cells(name: str) -> Array:
        values = rows.pivot(index="date", columns="ticker", values=name).reindex(index=grid.dates, columns=grid.tickers)
        return market.of_members(np.where(np.isfinite(values), values, np.nan))

    scores = cells("score")
    is_kept = ~np.isnan(scores) & (grid.dates >= first)[:, None]
    if not is_kept.any():
        raise DataError(f"No score from {first:%Y-%m-%d} to {last:%Y-%m-%d} is for a ticker and a session with a bar.")
    days, tickers = np.nonzero(is_kept)
    frame = pd.DataFrame({"as_of": grid.dates[days], "ticker": grid.tickers[tickers], "model": ENSEMBLE})
    frame = frame.assign(close=grid.values("close")[is_kept], score=scores[is_kept])

    def at(horizon: int) -> pd.DataFrame:
        excess = cells("expected_excess") if "expected_excess" in rows else _expected_excess(scores, market, horizon)
        targets = sessions_after(sessions, grid.dates[days], horizon)
        volatility = market.volatility[is_kept] * np.sqrt(horizon)
        return frame.assign(
            horizon=horizon, target_date=targets, expected_excess=excess[is_kept], volatility=volatility
        )

    forecasts = pd.concat(map(at, horizons))
    blank = {name: None for name in FORECASTS.names if name not in forecasts}
    notes = suspect_look_ahead("the score", scores, market.returns)
    if unused := int(
        (rows["date"] >= first).sum() - rows.loc[rows["date"] >= first, "score"].isna().sum() - len(frame)
    ):
        notes.append(note("scores unused", count=unused))
    return {"forecasts": conform(forecasts.assign(**blank), FORECASTS), "notes": note_rows(notes)}


def _expected_excess(scores: Array, market: Market, horizon: int) -> Array:
    """Each rank times what a unit of rank has earned from the next open so far, shrunk as afterbell's own is."""
    ranks = day_ranks(np.where(market.is_tradable, scores, np.nan))
    opens = np.nancumsum(market.returns, axis=0) + np.nan_to_num(market.panel.values("log_open"))
    # Each row has what became known at its own open.
    earned, ranked = np.expm1(opens - lag(opens, horizon)), lag(ranks, horizon + 1)
    earned = np.where(np.isnan(ranked), np.nan, earned)
    slopes = pd.Series(day_mean(ranked * (earned - day_mean(earned)))[:, 0]).expanding(MIN_SESSIONS)
    # Overlapping holdings repeat each other.
    evidence = slopes.mean() / (slopes.sem() * np.sqrt(horizon))
    trusted = (slopes.mean() * (1 - (MIN_T_STATISTIC / evidence) ** 2)).where(evidence > MIN_T_STATISTIC, 0)
    expected: Array = trusted.to_numpy()[:, None] * np.where(np.isnan(ranks), day_ranks(scores), ranks)
    return expected
