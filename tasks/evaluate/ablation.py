"""What a feature group adds: the ensemble with it against the ensemble without, day by day."""

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.schemas.evaluation import ABLATION
from storage.schemas.forecasts import ENSEMBLE
from storage.tables import conform
from tasks.arrays.significance import critical_t, t_statistic

# Each metric's daily figure, and whether more of it is better (1) or worse (-1).
COMPARED = {
    "rank_ic": ("rank_ic", 1),
    "pinball": ("mean_pinball", -1),
    "squared_error": ("mean_squared_error", -1),
    "long_short_net": ("long_short_net", 1),
}
# On each side, shared among a group's rows.
FINDING_RATE = 0.025


def compare_runs(default: pd.DataFrame, without: dict[str, pd.DataFrame]) -> pa.Table:
    rows = []
    for group, other in sorted(without.items()):
        pairs = default[default["model"] == ENSEMBLE].merge(other, on=["model", "horizon", "date"])
        rate = FINDING_RATE / (len(COMPARED) * max(pairs["horizon"].nunique(), 1))
        # The same forecasts with it as without: no fit let the group in.
        unused = {"finding": "not used"} if pairs["pinball_x"].equals(pairs["pinball_y"]) else {}
        for horizon, series in pairs.groupby("horizon"):
            for metric, (column, sign) in COMPARED.items():
                paired = series[[f"{column}_x", f"{column}_y"]].dropna()
                if len(paired):
                    figures = _compare(paired, sign, int(horizon), rate) | unused
                    rows.append({"group": group, "horizon": horizon, "metric": metric, **figures})
    return conform(pd.DataFrame(rows), ABLATION)


def _compare(paired: pd.DataFrame, sign: int, horizon: int, rate: float) -> dict[str, object]:
    with_group, without_group = paired.to_numpy().T
    gains = sign * (with_group - without_group)
    t = t_statistic(gains, horizon)
    is_clear = np.abs(t) > critical_t(len(gains), horizon, rate)
    return {
        "sessions": len(gains),
        "with_group": with_group.mean(),
        "without_group": without_group.mean(),
        "gain": gains.mean(),
        "t": t,
        "finding": ("adds" if t > 0 else "costs") if is_clear else "no detectable effect",
    }
