import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone

from tasks.cluster import kmeans
from tasks.cluster.kmeans import FastTimeSeriesKMeans, TimeSeriesKMeans
from tasks.dtw import warping
from tasks.progress import watched_by

pytestmark = pytest.mark.filterwarnings("error")

METRICS = ["euclidean", "dtw", "softdtw"]


def walks(count=21, length=30, seed=0, dimensions=1):
    return np.random.default_rng(seed).normal(size=(count, length, dimensions)).cumsum(axis=1)


def both(series, **params):
    return FastTimeSeriesKMeans(**params).fit(series), TimeSeriesKMeans(**params).fit(series)


@pytest.fixture
def unpolished(monkeypatch):
    monkeypatch.setattr(FastTimeSeriesKMeans, "_polish", lambda *_: None)


@pytest.mark.parametrize(
    "params",
    [
        {"metric": "euclidean"},
        {"metric": "euclidean", "n_init": 3, "dtw_inertia": True},
        {"metric": "dtw"},
        {"metric": "dtw", "init": "random", "n_init": 2, "tol": 0.5},
        {"metric": "dtw", "metric_params": {"sakoe_chiba_radius": 4, "n_jobs": 3}},
        {"metric": "dtw", "metric_params": {"global_constraint": "sakoe_chiba"}},
        {"metric": "dtw", "metric_params": {"global_constraint": "itakura", "itakura_max_slope": 2.0}},
    ],
    ids=str,
)
def test_the_same_seed_gives_tslearns_fit_until_the_polish(params, unpolished):
    ours, theirs = both(walks(), random_state=1, **params)
    assert ours.labels_.tolist() == theirs.labels_.tolist()
    assert (ours.n_iter_, ours.n_features_in_) == (theirs.n_iter_, theirs.n_features_in_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-5)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-9)


@pytest.mark.parametrize("metric", ["dtw", "softdtw"])
def test_inertia_is_within_a_percent_of_tslearns_from_the_same_centres(metric, unpolished):
    for seed in range(4):
        series = walks(12 + 5 * seed, 17 + 7 * seed, seed)
        ours, theirs = both(series, metric=metric, init=series[:3], max_iter=4)
        assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=0.01)


@pytest.mark.parametrize("band", [None, {"sakoe_chiba_radius": 5}], ids=str)
@pytest.mark.parametrize(("count", "length"), [(9, 6), (30, 40), (24, 300)])
def test_a_polished_fit_is_no_worse_than_tslearns_and_its_inertia_is_true(count, length, band):
    for seed in range(3):
        series = walks(count, length, seed)
        ours, theirs = both(series, metric="dtw", metric_params=band, init=series[:3])
        assert ours.inertia_ <= theirs.inertia_ * (1 + 1e-4)
        theirs.cluster_centers_ = ours.cluster_centers_
        distances = theirs.transform(series)
        assert ours.labels_.tolist() == distances.argmin(axis=1).tolist()
        assert ours.inertia_ == pytest.approx(np.mean(distances.min(axis=1) ** 2), rel=1e-4)


@pytest.mark.parametrize("unit", [0.1, 3])
def test_a_long_soft_fit_stops_early_within_a_percent_of_going_on(unit, monkeypatch):
    series = walks(24, 300) * unit
    model = FastTimeSeriesKMeans(3, 50, metric="softdtw", init=series[:3])
    early = clone(model).fit(series)
    monkeypatch.setattr(kmeans, "LEAST_GAIN", 0)
    assert early.n_iter_ < model.fit(series).n_iter_
    assert early.inertia_ <= model.inertia_ * 1.01


@pytest.mark.parametrize("metric", ["dtw", "softdtw"])
def test_series_of_unequal_length_are_fitted_predicted_and_transformed_as_in_tslearn(metric, unpolished):
    series, unseen = walks(), walks(5, 41, seed=1)
    for number, row in enumerate([*series, *unseen]):
        row[20 + number % 11 :] = np.nan
    ours, theirs = both(series, metric=metric, init="random", random_state=0, max_iter=2)
    assert ours.labels_.tolist() == theirs.labels_.tolist() == ours.predict(series).tolist()
    theirs.cluster_centers_ = ours.cluster_centers_
    np.testing.assert_allclose(ours.transform(unseen), theirs.transform(unseen), rtol=1e-4)
    assert ours.predict(unseen).tolist() == theirs.predict(unseen).tolist()


@pytest.mark.parametrize("unit", [1e-4, 1e3])
def test_soft_dtw_gives_tslearns_labels_for_series_far_from_gammas_scale(unit):
    series = walks() * unit
    ours, theirs = both(series, metric="softdtw", init=series[:3], max_iter=2)
    assert ours.labels_.tolist() == theirs.labels_.tolist()


def test_seeds_may_be_of_unequal_length(unpolished):
    series = walks()
    series[1:, 20:], series[10:, 12:] = np.nan, np.nan
    ours, theirs = both(series, metric="dtw", random_state=0)
    assert ours.labels_.tolist() == theirs.labels_.tolist()


def test_series_of_two_dimensions_are_fitted_as_in_tslearn():
    ours, theirs = both(walks(dimensions=2), metric="dtw", random_state=0)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)


def test_soft_dtw_finds_tight_groups_from_any_seed():
    time = np.linspace(-1.7, 1.7, 100)
    series = np.repeat([time, -time, time**2 - 1], 4, axis=0) + walks(12, 100)[:, :, 0] / 200
    for seed in range(8):
        labels = FastTimeSeriesKMeans(3, 2, metric="softdtw", random_state=seed).fit_predict(series).reshape(3, 4)
        assert sorted(labels.tolist()) == [[0] * 4, [1] * 4, [2] * 4]


@pytest.mark.parametrize("metric", METRICS)
def test_an_empty_cluster_restarts_at_the_farthest_series(metric):
    levels = np.array([0, 0.1, 0.2, 10, 10.1, 30])[:, None, None] * np.ones((8, 1))
    model = FastTimeSeriesKMeans(metric=metric, init=levels[[0, 3, 0]] + [[[0]], [[0]], [[999]]], max_iter=3)
    assert model.fit(levels).labels_.tolist() == [0, 0, 0, 1, 1, 2]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize(("distinct", "copies"), [(1, 1), (1, 9), (2, 1), (2, 5)])
def test_too_few_distinct_series_get_a_cluster_each(metric, init, distinct, copies):
    series = np.repeat(walks(distinct) * 5, copies, axis=0)
    model = FastTimeSeriesKMeans(4, 3, metric=metric, init=init, random_state=0).fit(series)
    labels = model.labels_.reshape(distinct, copies)
    assert (labels == labels[:, :1]).all() and len(np.unique(labels)) == distinct
    assert np.isfinite(model.cluster_centers_).all() and model.cluster_centers_.shape == (4, 30, 1)


@pytest.mark.parametrize("metric", METRICS)
def test_flat_series_make_one_cluster(metric):
    assert FastTimeSeriesKMeans(metric=metric).fit_predict(np.zeros((5, 9))).tolist() == [0] * 5


@pytest.mark.parametrize("metric", ["dtw", "softdtw"])
def test_any_number_of_threads_gives_the_same_bytes_even_in_fits_at_once(metric, monkeypatch):
    monkeypatch.setattr(warping, "CELLS_PER_PIECE", 1)
    model, series = FastTimeSeriesKMeans(2, 3, metric=metric, random_state=0), walks(150)

    def fit(n_jobs):
        return clone(model).set_params(n_jobs=n_jobs).fit(series).cluster_centers_.tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fit, [2, 7, -1, None])) == {fit(1)}


def test_progress_reaches_its_total_when_the_fit_converges_early():
    totals, steps = [], []
    with watched_by(lambda label, total, stack: totals.append(total) or steps.append):
        model = FastTimeSeriesKMeans(metric="dtw", max_iter=40, random_state=0).fit(walks())
    assert totals == [40] and steps == [1] * model.n_iter_ + [40 - model.n_iter_]


@pytest.mark.parametrize("gap", [0, 7, slice(None)])
def test_a_gap_inside_a_series_is_refused_by_its_number(gap):
    series, model = walks(), FastTimeSeriesKMeans(metric="dtw", random_state=0).fit(walks())
    series[4, gap] = np.nan
    for use in model.predict, model.fit:
        with pytest.raises(ValueError, match="Series 4 has NaN"):
            use(series)


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({"n_clusters": 0}, "n_clusters"),
        ({"init": "best"}, "init"),
        ({"metric": "dtw", "init": np.array([[[1.0], [np.nan], [2.0]]] * 3)}, "Starting centre 0"),
        ({"metric": "cosine"}, "metric"),
        ({"metric": "dtw", "metric_params": {"sakoe_chiba_radius": -1}}, "sakoe_chiba_radius"),
        ({"metric": "softdtw", "metric_params": {"gamma": -1}}, "gamma"),
    ],
)
def test_a_wrong_parameter_is_named(params, named):
    with pytest.raises(ValueError, match=named):
        FastTimeSeriesKMeans(**params).fit(walks())


def test_a_euclidean_fit_compiles_nothing_and_warns_of_nothing():
    script = """
import numpy
from numba.core.event import install_recorder
with install_recorder("numba:compile") as compiled:
    from tasks.cluster.kmeans import FastTimeSeriesKMeans
    FastTimeSeriesKMeans().fit(numpy.eye(9))
print(len(compiled.buffer))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("0\n", "")
