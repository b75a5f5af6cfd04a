import numpy as np
import pandas as pd
import pytest

from tasks.cluster.description import describe_members, latest_clusters
from tests.tasks.panels import clusters_of, comoving_returns, members_of, panel_of, random_returns


def planted():
    """Three tickers each that rise, peak, fall and dip, in that order."""
    returns, time = random_returns() / 5, np.linspace(0, 1, 300)
    wave = np.cos(np.pi * time / 0.7)
    return returns + 0.004 * np.repeat([np.ones(300), wave, -np.ones(300), -wave], 3, axis=0).T


@pytest.mark.parametrize(
    "settings", [{"on": "prices"}, {"metric": "dtw"}, {"metric": "dtw", "band": 10}, {"metric": "softdtw"}]
)
def test_planted_clusters_are_found_and_numbered_by_their_rise(cache, settings):
    clusters = clusters_of(cache, planted(), **settings)["clusters"].read()
    assert clusters["cluster"].tolist() == [3, 3, 3, 1, 1, 1, 0, 0, 0, 2, 2, 2]


def test_means_run_to_the_cutoff_and_distances_cover_the_first_part(cache):
    returns = planted()
    returns["LATE"], returns["NEW"] = returns["T00"], returns["T00"]
    returns.iloc[:105, -2], returns.iloc[:160, -1] = np.nan, np.nan
    refs = clusters_of(cache, returns, on="prices")
    z = refs["zscores"].read().pivot(index="date", columns="ticker", values="z")
    means = refs["means"].read().pivot(index="date", columns="cluster", values="level")
    clusters = refs["clusters"].read().set_index("ticker")

    np.testing.assert_allclose(means[clusters.loc["T00", "cluster"]], z[["T00", "T01", "T02"]].mean(axis=1), atol=1e-5)
    whole = np.linalg.norm(means[:210].sub(z["T04"][:210], axis=0), axis=0)
    np.testing.assert_allclose(clusters.loc["T04", "distances"], whole, rtol=1e-4)
    half = np.linalg.norm(means[105:210].sub(z["LATE"][105:210], axis=0), axis=0)
    np.testing.assert_allclose(clusters.loc["LATE", "distances"], half * np.sqrt(2), rtol=1e-4)
    assert not clusters.loc["LATE", "is_fitted"] and "NEW" not in clusters.index


def test_a_mean_line_has_a_ticker_until_it_leaves_and_never_one_that_joins_after_the_first_part(cache):
    returns, left = planted(), "2022-12-01"
    stayers = [ticker for ticker in returns if ticker not in ("T00", "T01")]
    members = pd.concat([members_of([*stayers, "T00"]), members_of([*stayers, "T01"], left)])
    refs = clusters_of(cache, returns, members, on="prices")
    z = refs["zscores"].read().pivot(index="date", columns="ticker", values="z")
    line = refs["means"].read().query("cluster == 3")["level"]
    np.testing.assert_allclose(line, np.where(z.index < left, (z["T00"] + z["T02"]) / 2, z["T02"]), atol=1e-5)


@pytest.mark.parametrize("on", ["returns", "prices"])
def test_identical_tickers_make_one_cluster(cache, on):
    returns = random_returns()
    returns[:] = returns[["T00"] * 12].to_numpy()
    clusters = latest_clusters(clusters_of(cache, returns, on=on)["clusters"].read())
    assert len(clusters) == 12 and clusters["cluster"].nunique() == 1


def labels_of(refs):
    return refs["clusters"].read().pivot(index="date", columns="ticker", values="cluster")


def test_tickers_that_move_together_share_a_cluster_of_the_size_that_the_universe_calls_for(cache):
    labels = labels_of(clusters_of(cache, comoving_returns(400))).iloc[-1].to_numpy().reshape(3, 12)
    assert (labels == labels[:, :1]).all() and sorted(labels[:, 0]) == [0, 1, 2]


def test_a_later_fit_has_the_same_past_clusters_and_numbers_though_its_history_starts_later(cache):
    returns = comoving_returns(2450)
    early, late = (labels_of(clusters_of(cache, returns[:sessions])) for sessions in (1000, 2450))
    pd.testing.assert_frame_equal(late.loc[early.index[:-1]], early[:-1])
    assert late.iloc[-1].tolist() == early.iloc[-1].tolist()


def test_a_cluster_is_described_by_its_most_traded_members_and_its_main_industry(cache):
    panel = panel_of(comoving_returns(200))
    panel["traded_value"] = panel["ticker"].str[1:].astype(float)
    members = members_of(panel["ticker"].unique())
    members.loc[11, "name"], members.loc[:8, "industry"], members.loc[9, "industry"] = "Acme", "Steel", "Banks"
    refs = clusters_of(cache, panel, members)
    latest = latest_clusters(refs["clusters"].read())
    described = describe_members(latest, refs["panel"], refs["members"], panel["date"].max())
    assert described.loc[latest.loc["T00", "cluster"]].tolist() == [12, "Acme, T10, T09", "Steel", 0.75]
    assert described.loc[latest.loc["T12", "cluster"]].tolist() == [12, "T23, T22, T21", "", 0]
