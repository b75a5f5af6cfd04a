"""The clusters in force after a fit, and what each is made of."""

import pandas as pd

from storage.tables import Ref

BEST_KNOWN = 3
# The best-known members are those that were traded most over this time.
RECENT = pd.DateOffset(months=3)
# More lines than this can't be told apart.
MAX_LINES = 6


def latest_clusters(clusters: pd.DataFrame) -> pd.DataFrame:
    """The last clustering's rows of CLUSTERS, by ticker."""
    return clusters[clusters["date"] == clusters["date"].max()].set_index("ticker")


def describe_members(latest: pd.DataFrame, panel: Ref, members: Ref, day: pd.Timestamp) -> pd.DataFrame:
    """By cluster: `size`, the `best_known` members' names, and any main `industry` with its `industry_share`."""
    recent = panel.read(["ticker", "traded_value"], [("date", ">", day - RECENT), ("date", "<=", day)])
    listings = members.read().sort_values("date", kind="stable")
    listed = (
        listings[listings["date"] <= max(day, listings["date"].min())].groupby("ticker")[["name", "industry"]].last()
    )
    rows = latest[["cluster"]].join(listed).assign(value=recent.groupby("ticker")["traded_value"].sum())
    rows = rows.sort_values("value", ascending=False, kind="stable")
    rows["name"] = rows["name"].mask(rows["name"] == "").fillna(rows.index.to_series())

    def describe(cluster: pd.DataFrame) -> dict[str, object]:
        counts = cluster["industry"].value_counts()
        return {
            "size": len(cluster),
            "best_known": ", ".join(cluster["name"].head(BEST_KNOWN)),
            "industry": counts.index[0] if len(counts) else "",
            "industry_share": counts.iloc[0] / len(cluster) if len(counts) else 0.0,
        }

    described = {number: describe(cluster) for number, cluster in rows.groupby("cluster")}
    return pd.DataFrame(described.values(), list(described), ["size", "best_known", "industry", "industry_share"])


def lines_to_draw(means: Ref) -> pd.DataFrame:
    """Sessions by clusters: the mean lines or, of many, those that end furthest from zero."""
    lines = means.read().pivot(index="date", columns="cluster", values="level")
    return lines[lines.iloc[-1].abs().nlargest(MAX_LINES).index.sort_values()] if len(lines) else lines
