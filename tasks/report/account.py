"""An account's worth over time, its figures by year, and its latest orders."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from storage.tables import Refs
from tasks.account.metrics import drawdowns
from tasks.account.orders import orders_table
from tasks.report.evidence import POINTS, records
from tasks.report.packing import Json, iso_days, numbers, spaced


def describe_account(account: Refs, names: Mapping[str, str]) -> Json:
    """The account's worth, figures and orders. Empty if it has not begun."""
    if not (account["days"].rows or account["positions"].rows):
        return {}
    days, decisions = account["days"].read(), account["decisions"].arrow()
    return {
        "worth": _worth(days) if len(days) else None,
        "periods": records(account["metrics"].read()),
        "orders": records(orders_table(decisions, names).to_pandas()),
        "ordered_on": iso_days(decisions["as_of"].to_numpy()[:1]),
    }


def _worth(days: pd.DataFrame) -> Json:
    """Compounded from the first night. The points drawn include both ends of the worst loss."""
    dates = np.append(days["as_of"].to_numpy()[:1], days["date"].to_numpy())
    own, benchmark = (np.cumprod(1 + np.append(0, days[name])) for name in ("net", "benchmark"))
    trough = drawdowns(days["net"].to_numpy()).argmax()
    peak = own[: trough + 1].argmax()
    points = np.union1d(spaced(len(dates), POINTS), [peak, trough])
    worst_loss = np.where((points >= peak) & (points <= trough) & (peak < trough), own[points], np.nan)
    lines = {"own": own[points], "benchmark": benchmark[points], "worst_loss": worst_loss}
    ends = iso_days(dates[[peak, trough]])
    return {"days": iso_days(dates[points]), "loss_days": ends, **{name: numbers(ys - 1) for name, ys in lines.items()}}
