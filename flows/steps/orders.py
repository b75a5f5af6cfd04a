"""Tomorrow's orders for the user's own holdings, from the pipeline's folder alone."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flows.config.layers import Pipeline
from storage.errors import DataError, SettingsError
from storage.forecasts import ForecastStore, Publication
from storage.notes import Note, note, warning
from storage.schemas.account import ORDERS, SIGNAL_VALUES
from tasks.account.holdings import read_holdings
from tasks.account.orders import decisions_table, orders_table
from tasks.account.rule import MIN_TRADABLE, Night, decide
from tasks.account.settings import MAX_MONEY, AccountSettings
from tasks.arrays.grid import Array
from tasks.publish.task import read_record, read_verdict, read_warnings

# Whole lots leave some cash over. More than this share of the account is worth a warning.
MAX_IDLE_SHARE = 0.25


@dataclass(frozen=True)
class Orders:
    as_of: pd.Timestamp
    # ORDERS. Stale forecasts give none.
    table: pa.Table
    # VERDICT, as the last night reached it.
    verdict: pa.Table
    notes: list[Note]
    is_stale: bool


def next_orders(
    pipeline: Pipeline,
    holdings: pd.DataFrame | Path | str | None = None,
    cash: float | None = None,
    now: datetime | None = None,
) -> Orders:
    """The orders on the last publication. `cash` defaults to none beside holdings, and else to `account.capital`."""
    folder, settings, now = pipeline.folder, pipeline.config.account, now or datetime.now(UTC)
    if cash is None:
        cash = settings.capital if holdings is None else 0
    if not 0 <= cash <= MAX_MONEY:
        raise SettingsError(f"The cash can't be {cash:g}: give an amount from 0 to {MAX_MONEY:g}.")
    publication, verdict = _last_publication(pipeline), read_verdict(folder)
    as_of, sessions = publication.as_of, read_record(folder, "sessions")
    following = sessions[sessions["date"] > as_of].head(1)
    if (following["close"] <= now).any():
        stale = warning("stale orders", as_of=as_of, name=pipeline.name)
        return Orders(as_of, ORDERS.empty_table(), verdict, [stale], is_stale=True)

    night = _read_night(pipeline, publication)
    names = dict.fromkeys(night.tickers, "") | dict(read_record(folder, "members")[["ticker", "name"]].to_numpy())
    source = Path(holdings).expanduser() if isinstance(holdings, str) else holdings
    held = {} if source is None else read_holdings(source, names, pipeline.config.files)
    # A fraction of a share stays where it is.
    shares = np.array([held.get(ticker, 0) for ticker in night.tickers], np.int64)
    table = orders_table(decisions_table(night, decide(night, shares, cash, settings), settings), names)

    notes = [*_describe(table.to_pandas(), night, shares, cash, settings), *read_warnings(folder)]
    if kept := sorted(held.keys() - set(night.tickers[night.has_forecast])):
        notes.append(warning("holdings kept", tickers=", ".join(kept)))
    if (following["open"] <= now).any():
        notes.append(warning("open has passed", day=following["date"].item()))
    return Orders(as_of, table, verdict, notes, is_stale=False)


def _last_publication(pipeline: Pipeline) -> Publication:
    if not (publications := ForecastStore(pipeline.folder).publications()):
        raise DataError(
            f"Nothing is published for {pipeline.name} yet, and a trial gives no orders. "
            f"Run: afterbell run {pipeline.name}"
        )
    return publications[-1]


def _read_night(pipeline: Pipeline, publication: Publication) -> Night:
    rows, liquidity = publication.read_ensemble(), read_record(pipeline.folder, "liquidity")
    horizon = pc.max(rows["horizon"]).as_py()
    rows = rows.filter(pc.field("horizon") == horizon).to_pandas()
    rows = rows.merge(liquidity[liquidity["date"] == publication.as_of], on="ticker").sort_values("ticker")
    if rows["expected_excess"].isna().all():
        raise DataError(
            f"The run that published {publication.as_of:%Y-%m-%d} stopped early, or was of an earlier release, and "
            f"left too little to size orders by. Run: afterbell run {pipeline.name}"
        )
    figures = *SIGNAL_VALUES, "close", "traded_value", "median_traded_value"
    columns = {name: rows[name].to_numpy(float) for name in figures}
    return Night(publication.as_of, horizon, rows["ticker"].to_numpy(), **columns)


def _describe(orders: pd.DataFrame, night: Night, shares: Array, cash: float, settings: AccountSettings) -> list[Note]:
    if (tradable := night.is_tradable(settings).sum()) < MIN_TRADABLE:
        return [warning("too few tradable", needed=MIN_TRADABLE, tradable=tradable)]
    cost = orders["cost"].sum()
    left = cash - cost - orders["value"].where(orders["side"] == "buy", -orders["value"]).sum()
    notes = [note("cash after", cost=cost, cash=left)] if len(orders) else []
    if left > MAX_IDLE_SHARE * (worth := cash + shares @ night.close):
        notes.append(warning("cash idle", share=left / worth))
    return notes or [note("nothing to trade")]
