"""tslearn's k-means for time series, on compiled kernels that make DTW affordable for a whole exchange."""

import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from joblib import cpu_count, effective_n_jobs

from tasks.arrays.grid import Array
from tasks.progress import progress

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "h5py not installed")
    from tslearn.clustering import TimeSeriesKMeans
    from tslearn.clustering.kmeans import _k_init_metric, _kmeans_plusplus
    from tslearn.clustering.utils import _check_full_length
    from tslearn.preprocessing import TimeSeriesResampler

if TYPE_CHECKING:
    from tasks.dtw.warping import Warping

DBA_ROUNDS = 30
# Longer series creep on for most of a fit's time. They stop at these shares, of the inertia and of a cluster's cost.
LONGEST_FITTED_IN_FULL = 256
LEAST_GAIN, LEAST_DBA_GAIN = 3e-4, 1e-3


class FastTimeSeriesKMeans(TimeSeriesKMeans):
    """`TimeSeriesKMeans`, with the same constructor and fitted attributes. It differs in these ways:

    - `n_jobs=None` uses every core. The result is the same for any number.
    - An empty cluster restarts at the series farthest from its centre. With fewer distinct series than clusters, the
      spare clusters stay empty. Either way `labels_` is set.
    - Soft-DTW is seeded by plain DTW. It is negative between close series, so its square would favour them as seeds.
    - A DTW fit ends by polishing its centres, which usually lowers the inertia by a few percent, and never raises it.
    - Series of over 256 points also stop once a round changes the inertia by under 0.03%.
    - `max_iter_barycenter` also bounds DBA's 30 rounds.
    - NaN anywhere but at a series' end is an error.

    Euclidean distance, series of several dimensions and Itakura's constraint use tslearn's own arithmetic.
    """

    cluster_centers_: Array

    def fit(self, X: Any, y: Any = None) -> Self:
        if not isinstance(self.n_clusters, Integral) or self.n_clusters < 1:
            raise ValueError(f"n_clusters must be a whole number from 1, not {self.n_clusters!r}.")
        super().fit(X, y)
        return self

    def _fit_one_init(self, X: Array, x_squared_norms: Array | None, rs: np.random.RandomState) -> Self:
        _check_no_gaps(X)
        with progress("Clustering", self.max_iter) as advance:
            self.cluster_centers_ = _check_full_length(self._seeds(X, x_squared_norms, rs))
            self._assign(X)
            self._iter = 0
            while self._iter < self.max_iter:
                before = self.inertia_
                self._update_centroids(X)
                self._assign(X)
                self._iter += 1
                advance(1)
                if self.verbose:
                    print(f"Round {self._iter}: inertia {self.inertia_:.3f}")
                if abs(before - self.inertia_) < max(self.tol, LEAST_GAIN * before * self._is_long(X)):
                    break
            if self._iter and self.metric == "dtw" and self._has_kernels(X):
                self._polish(X)
            advance(self.max_iter - self._iter)
        return self

    def _seeds(self, X: Array, squared_norms: Array | None, rs: np.random.RandomState) -> Array:
        if hasattr(self.init, "__array__"):
            _check_no_gaps(centres := np.array(self.init, float), "Starting centre")
            return centres
        if self.init == "random":
            return X[rs.choice(len(X), self.n_clusters, replace=self.n_clusters > len(X))]
        if self.init != "k-means++":
            raise ValueError(f"init must be 'k-means++', 'random' or an array of centres, not {self.init!r}.")
        if self.metric == "euclidean":
            return X[_kmeans_plusplus(X.reshape(len(X), -1), self.n_clusters, squared_norms, np.ones(len(X)), rs)[1]]
        band = {name: value for name, value in self._given_params().items() if name != "gamma"}
        seeds: Array = _k_init_metric(X, self.n_clusters, lambda centres, X: self._dtw(X, centres, band).T, rs)
        return seeds

    def _dtw(self, X: Array, centres: Array, band: dict[str, Any]) -> Array:
        plain = FastTimeSeriesKMeans(metric="dtw", metric_params=band, n_jobs=self.n_jobs)
        plain.cluster_centers_ = centres
        return plain._transform(X)

    def _transform(self, X: Array, only_to_rank: bool = False) -> Array:
        _check_no_gaps(X)
        if not self._has_kernels(X):
            return np.asarray(super()._transform(X))
        with self._warping(X) as warping:
            costs = warping.costs(self.cluster_centers_[:, :, 0], only_to_rank)
        return np.sqrt(costs) if self.metric == "dtw" else costs

    def _assign(self, X: Array, update_class_attributes: bool = True) -> Array:
        distances = self._transform(X, only_to_rank=True)
        if not update_class_attributes:
            return distances.argmin(axis=1)
        for _ in range(self.n_clusters):
            if not self._restart_an_empty_cluster(X, distances):
                break
            distances = self._transform(X, only_to_rank=True)
        self.labels_ = labels = distances.argmin(axis=1)
        if self.dtw_inertia and self.metric != "dtw":
            distances = self._dtw(X, self.cluster_centers_, {})
        self.inertia_ = float(np.sum(distances[np.arange(len(X)), labels] ** 2) / len(X))
        return labels

    def _restart_an_empty_cluster(self, X: Array, distances: Array) -> bool:
        """Moves a series to an empty cluster. Only a cluster whose series differ can give one up."""
        labels = distances.argmin(axis=1)
        found, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
        if len(found) == self.n_clusters:
            return False
        is_same = np.isclose(X, X[firsts[places]], rtol=0, atol=0, equal_nan=True).all(axis=(1, 2))
        donors = np.flatnonzero(np.isin(labels, labels[~is_same]))
        if not len(donors):
            return False
        farthest = X[donors[distances[donors].min(axis=1).argmax()]]
        resampler = TimeSeriesResampler(self.cluster_centers_.shape[1])
        self.cluster_centers_[np.setdiff1d(range(self.n_clusters), found)[0]] = resampler.fit_transform([farthest])[0]
        return True

    def _update_centroids(self, X: Array) -> None:
        if not self._has_kernels(X):
            self._update_with_tslearn(X)
            return
        centres = self.cluster_centers_[:, :, 0]
        with self._warping(X) as warping:
            if warping.gamma:
                centres[:] = warping.soft_averaged(centres, self.labels_, self.max_iter_barycenter)
            else:
                rounds = min(self.max_iter_barycenter, DBA_ROUNDS)
                centres[:] = warping.averaged(centres, self.labels_, rounds, LEAST_DBA_GAIN * self._is_long(X))

    def _polish(self, X: Array) -> None:
        """Rounding can send a fit to a worse local minimum than tslearn's. This more than makes up for it."""
        before = self.cluster_centers_, self.labels_, self.inertia_
        with self._warping(X) as warping:
            self.cluster_centers_ = warping.polished(self.cluster_centers_[:, :, 0], self.labels_)[:, :, None]
        self._assign(X)
        if self.inertia_ >= before[-1]:
            self.cluster_centers_, self.labels_, self.inertia_ = before

    def _update_with_tslearn(self, X: Array) -> None:
        """It can't average an empty cluster, so it is shown the others only."""
        found, labels = np.unique(self.labels_, return_inverse=True)
        peer = TimeSeriesKMeans(**self.get_params() | {"n_clusters": len(found)})
        peer.cluster_centers_, peer.labels_ = self.cluster_centers_[found], labels
        peer._update_centroids(X)
        self.cluster_centers_[found] = peer.cluster_centers_

    def _given_params(self) -> dict[str, Any]:
        return {name: value for name, value in self._get_metric_params().items() if value is not None}

    def _has_kernels(self, X: Array) -> bool:
        given = self._given_params()
        known = {"global_constraint", "sakoe_chiba_radius"} | ({"gamma"} if self.metric == "softdtw" else set())
        is_known = given.keys() <= known and given.get("global_constraint", "sakoe_chiba") == "sakoe_chiba"
        return self.metric in ("dtw", "softdtw") and X.shape[2] == 1 and is_known

    def _is_long(self, X: Array) -> bool:
        return self._has_kernels(X) and X.shape[1] > LONGEST_FITTED_IN_FULL

    @contextmanager
    def _warping(self, X: Array) -> Iterator[Warping]:
        from tasks.dtw.warping import Warping

        given = self._given_params()
        radius = given.get("sakoe_chiba_radius", 1 if "global_constraint" in given else None)
        gamma = given.get("gamma", 1.0) if self.metric == "softdtw" else 0.0
        with ThreadPoolExecutor(cpu_count() if self.n_jobs is None else effective_n_jobs(self.n_jobs)) as pool:
            yield Warping(np.ascontiguousarray(X[:, :, 0], float), radius, gamma, pool)


def _check_no_gaps(X: Array, kind: str = "Series") -> None:
    is_missing = np.asarray((~np.isfinite(X)).any(axis=2))
    has_gap = is_missing[:, 0] | (is_missing[:, :-1] > is_missing[:, 1:]).any(axis=1)
    if has_gap.any():
        raise ValueError(f"{kind} {has_gap.argmax()} has NaN at its start or inside it. Only its end may be NaN.")
