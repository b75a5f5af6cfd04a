"""How far the clusters agree with a listing's industries, as adjusted mutual information.

python -m benchmarks.industries jp FOLDER data_j.xls 2022-12-30 [SETTING=VALUE ...]
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

from flows.config.layers import load_pipeline
from flows.engine.run import running_inline
from flows.steps import fit, load
from tasks.cluster.description import describe_members, latest_clusters


def main(market: str, prices: str, listing: str, day: str, *settings: str) -> None:
    overrides, cutoff = [f"prices={prices}", f"universe.members={listing}", *settings], pd.Timestamp(day)
    with (
        tempfile.TemporaryDirectory() as home,
        running_inline(load_pipeline(market, Path(home), overrides=overrides), "trial") as run,
    ):
        sessions = load.calendar(run)
        inputs = load.panel(run, sessions, load.prices(run, sessions, fetch_through=None), None)
        history = fit.history(run, inputs, None, cutoff)
        clusters = fit.cluster(run, history, fit.outliers(run, history))["clusters"].read()
        latest = latest_clusters(clusters)
        print(describe_members(latest, inputs.panel, inputs.members, cutoff).round(2).to_string())
        rows = latest.join(inputs.members.read().groupby("ticker")["industry"].last()).dropna(subset="industry")

    agreement = adjusted_mutual_info_score(rows["industry"], rows["cluster"])
    print(f"Adjusted mutual information with {rows['industry'].nunique()} industries: {agreement:.3f}")
    changes = clusters.pivot(index="date", columns="ticker", values="cluster").diff().stack().dropna()
    if len(changes):
        print(f"Tickers that keep their number from one clustering to the next: {changes.eq(0).mean():.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
