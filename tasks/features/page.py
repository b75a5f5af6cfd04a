"""docs/features.md, made from the definitions beside the features' code."""

from collections import defaultdict
from itertools import chain

import numpy as np
import pandas as pd

from storage.schemas.fit import HISTORY, PROJECTION, SCREEN
from storage.tables import conform
from tasks.arrays.grid import Grid
from tasks.features.clusters import path_features
from tasks.features.market import Market
from tasks.features.readout import TARGETS
from tasks.features.table import FITTED_GROUPS, PRICE_GROUPS, FitInputs, kind_of

INTRODUCTION = """\
# Features

Every built-in feature, by its group in `features.inputs`. The [method](method.md#features) says how they are used.
`make docs/features.md` writes this page from the code.

- **Volatility** is RiskMetrics' EWMA of the ticker's log returns.
- **The market's return** is the members' mean return, in volatilities. A **residual** is a ticker's return less that.
- **Relative** means less the members' mean of the day.
- A **mean** over time is exponentially weighted. A number in a name is its half-life in sessions, or as its row says.
- An **event** is how far a day's gap, residual and volume together stand out from the other members'.
- Text from **after the close**, which the price has not answered, has features of its own.

Each is scaled to about unit size. One that is unknown is zero.
"""


def features_page() -> str:
    market, fit = _one_bar()
    groups = {group: compute(market) for group, compute in PRICE_GROUPS.items()}
    groups |= {group: compute(market, fit) for group, compute in FITTED_GROUPS.items()}
    groups["cluster"] = chain(groups["cluster"], path_features(market, fit.screen, fit.clusters))
    lines = [INTRODUCTION]
    for group, features in groups.items():
        names = defaultdict(list)
        for feature in features:
            names[feature.definition].append(f"`{feature.name}`")
        lines += [f"## `{group}` ({kind_of(group)})\n", "| feature | definition |", "|---|---|"]
        lines += [*(f"| {', '.join(alike)} | {definition} |" for definition, alike in names.items()), ""]
    return "\n".join(lines)


def _one_bar() -> tuple[Market, FitInputs]:
    """The least that every group runs on."""
    day = pd.Timestamp("2020-01-02")
    keys = pd.DataFrame({"ticker": ["A"], "date": day, "split_date": day, "cutoff": day, "crossed_on": pd.NaT})
    history = conform(keys.reindex(columns=HISTORY.names, fill_value=1), HISTORY)
    screen = keys.reindex(columns=SCREEN.names, fill_value=1)
    clusters = keys.assign(on="returns", cluster=0, is_fitted=True, distances=[np.ones(1)])
    projection = pd.DataFrame({"name": [*TARGETS, "vector_0"], "weights": [np.ones(1)] * 3}, columns=PROJECTION.names)
    market = Market(Grid.of(history), pd.DatetimeIndex([day]))
    return market, FitInputs(screen, clusters, None, projection)
