import numpy as np
import pandas as pd
import pytest

from tests.tasks.panels import clusters_of, members_of, random_returns


def planted():
    """Three tickers each that rise, peak, fall and dip, in that order."""
    returns, time = random_returns() / 5, np.linspace(0, 1, 300)
    wave = np.cos(np.pi * time / 0.7)
    return returns + 0.004 * np.repeat([np.ones(300), wave, -np.ones(300), -wave], 3, axis=0).T


@pytest.mark.parametrize("settings", [{}, {"metric": "dtw"}, {"metric": "dtw", "band": 10}, {"metric": "softdtw"}])
def test_planted_clusters_are_found_and_numbered_by_their_rise(cache, settings):
    clusters = clusters_of(cache, planted(), **settings)["clusters"].read()
    assert clusters["cluster"].tolist() == [3, 3, 3, 1, 1, 1, 0, 0, 0, 2, 2, 2]


def test_means_run_to_the_cutoff_and_distances_cover_the_first_part(cache):
    returns = planted()
    returns["LATE"], returns["NEW"] = returns["T00"], returns["T00"]
    returns.iloc[:105, -2], returns.iloc[:160, -1] = np.nan, np.nan
    refs = clusters_of(cache, returns)
    z = refs["zscores"].read().pivot(index="date", columns="ticker", values="z")
    means = refs["means"].read().pivot(index="date", columns="cluster", values="z")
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
    refs = clusters_of(cache, returns, members)
    z = refs["zscores"].read().pivot(index="date", columns="ticker", values="z")
    line = refs["means"].read().query("cluster == 3")["z"]
    np.testing.assert_allclose(line, np.where(z.index < left, (z["T00"] + z["T02"]) / 2, z["T02"]), atol=1e-5)


def test_identical_tickers_make_one_cluster(cache):
    returns = random_returns()
    returns[:] = returns[["T00"] * 12].to_numpy()
    clusters = clusters_of(cache, returns)["clusters"].read()
    assert len(clusters) == 12 and np.allclose(np.stack(clusters["distances"]), 0, atol=1e-4)
