import json
import os
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from tasks.dtw import warping as module
from tasks.dtw.warping import Warping

with warnings.catch_warnings(action="ignore"):
    from tslearn.barycenters import dtw_barycenter_averaging_petitjean
    from tslearn.metrics import cdist_dtw, cdist_soft_dtw


def walks(rng, count, length):
    return rng.normal(size=(count, length)).cumsum(axis=1)


def warping(series, radius=None, gamma=0.0):
    return Warping(np.array(series, float), radius, gamma, ThreadPoolExecutor(2))


def random_case(seed):
    """Sizes on both sides of a strip and a block, with and without a band, of equal and unequal lengths."""
    rng = np.random.default_rng(seed)
    length = int(rng.choice([1, 2, 7, 8, 9, 16, 23, 41, 90]))
    series = walks(rng, rng.choice([1, 3, 16, 17, 35]), length)
    if seed % 3 == 0:
        for row in series[1:]:
            row[rng.integers(1, length + 1) :] = np.nan
    centres = walks(rng, rng.integers(1, 4), length if seed % 2 else rng.integers(1, 60))
    return series, centres, [None, 0, 1, 5, 30][seed % 5]


def band(radius):
    return {} if radius is None else {"global_constraint": "sakoe_chiba", "sakoe_chiba_radius": radius}


def test_the_worked_example_costs_one():
    assert warping([[1, 2, 3]]).costs(np.array([[1.0, 2, 2, 4]])) == 1


def test_dtw_is_tslearns_for_any_sizes_and_band():
    for seed in range(150):
        series, centres, radius = random_case(seed)
        expected = cdist_dtw(series, centres, **band(radius))
        np.testing.assert_allclose(warping(series, radius).costs(centres) ** 0.5, expected, 1e-5, err_msg=str(seed))


def test_soft_dtw_is_tslearns_for_any_sizes_band_and_gamma():
    for seed in range(80):
        (series, centres, radius), gamma = random_case(seed), [1.0, 0.01, 20.0, 0.5][seed // 5 % 4]
        expected = cdist_soft_dtw(series, centres, gamma=gamma, **band(radius))
        np.testing.assert_allclose(warping(series, radius, gamma).costs(centres), expected, 1e-4, err_msg=str(seed))


@pytest.mark.parametrize(("level", "unit"), [(0, 1), (1e9, 1), (0, 1e-30), (0, 1e30)])
def test_long_series_keep_their_precision_at_any_level_and_scale(level, unit):
    series = level + unit * walks(np.random.default_rng(0), 3, 1121)
    np.testing.assert_allclose(warping(series).costs(series[:1]) ** 0.5, cdist_dtw(series, series[:1]), 1e-5)


def test_small_gaps_after_a_large_one_are_not_rounded_away():
    series = np.full((1, 20_000), 2e-4)
    series[0, 0] = 1
    assert warping(series, radius=2).costs(np.zeros((1, 20_000))) == pytest.approx(1 + 19_999 * 4e-8, rel=1e-6)


def test_nearly_identical_series_keep_their_precision():
    rng = np.random.default_rng(0)
    centre = walks(rng, 1, 200)
    series = centre + rng.normal(size=(9, 200)) * np.logspace(-8, 0, 9)[:, None]
    np.testing.assert_allclose(warping(series).costs(centre) ** 0.5, cdist_dtw(series, centre), 1e-4)


def test_soft_dtw_keeps_its_precision_where_it_crosses_zero():
    centre = np.sin(np.arange(300) / 20)[None]
    series = centre + np.linspace(0, 3, 60)[:, None]
    expected = cdist_soft_dtw(series, centre)
    assert expected.min() < 0 < expected.max()
    np.testing.assert_allclose(warping(series, gamma=1.0).costs(centre), expected, 1e-4)


def test_soft_dtw_takes_numbers_too_large_for_float32():
    series = 1e20 * walks(np.random.default_rng(0), 3, 20)
    np.testing.assert_allclose(warping(series[1:], gamma=1.0).costs(series[:1]), cdist_dtw(series[1:], series[:1]) ** 2)


@pytest.mark.parametrize("has_ties", [False, True])
def test_a_round_of_dba_is_tslearns(has_ties):
    for seed in range(60):
        series, centres, radius = random_case(seed)
        series, centres = (series.round(), centres.round()) if has_ties else (series, centres)
        labels = np.arange(len(series)) % len(centres)
        found = warping(series, radius).averaged(centres, labels, rounds=1)
        for cluster in np.unique(labels):
            expected = dtw_barycenter_averaging_petitjean(
                series[labels == cluster], init_barycenter=centres[cluster], max_iter=1, metric_params=band(radius)
            )
            np.testing.assert_allclose(found[cluster], expected[:, 0], atol=1e-9, err_msg=str(seed))


def test_the_soft_gradient_is_the_slope_of_tslearns_soft_dtw():
    for seed in range(30):
        (series, centres, radius), gamma = random_case(seed), [1.0, 0.1, 5.0][seed // 5 % 3]
        series = series[: 17 if series.shape[1] < 10 else 2]

        def total(centre, series=series, gamma=gamma, radius=radius):
            return cdist_soft_dtw(series, centre[None], gamma=gamma, **band(radius)).sum()

        cost, gradient = warping(series, radius, gamma).soft_cost(centres[0], np.arange(len(series)))
        expected = approx_fprime(centres[0], total, 1e-7)
        assert cost == pytest.approx(total(centres[0]), rel=1e-4)
        np.testing.assert_allclose(gradient, expected, atol=1e-3 * np.abs(expected).max(), err_msg=str(seed))


def test_a_band_makes_a_long_series_affordable():
    """Unbanded, its paths would take 80 GB."""
    series = np.arange(200_000.0)[None] % 50
    moved = warping(series, radius=3).averaged(series + 0.25, np.array([0]), rounds=1)
    np.testing.assert_array_equal(moved, series)


SCRIPT = """
import json, numpy as np
from tasks.dtw.kernels import add_alignments
from tasks.dtw.warping import Warping
series = np.sin(np.arange(5 * 37.0) ** 2).reshape(5, 37)
found = Warping(series, 9, 0.0, None).averaged(series[:1], np.zeros(5, int), 2)
print(json.dumps([found.tolist(), len(add_alignments.stats.cache_hits), add_alignments.stats.cache_path]))
"""


def test_an_old_cpu_and_an_unwritable_package_give_the_same_result_and_compile_once(tmp_path):
    package = shutil.copytree(Path(module.__file__).parent, tmp_path / "tasks/dtw", ignore=lambda *_: ["__pycache__"])
    shutil.copytree(Path(module.__file__).parents[1] / "arrays", package.parent / "arrays")
    (package.parent / "__init__.py").touch()
    (package / "__pycache__").touch()  # Unlike a permission, a file in the way also stops root.
    env = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": "", "HOME": str(tmp_path / "home")}
    env["XDG_CACHE_HOME"] = env["HOME"]
    cold, warm = (
        json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=env)) for _ in "12"
    )

    series = np.sin(np.arange(5 * 37.0) ** 2).reshape(5, 37)
    expected = dtw_barycenter_averaging_petitjean(series, init_barycenter=series[0], max_iter=2, metric_params=band(9))
    np.testing.assert_allclose(cold[0], expected.T, atol=1e-9)
    assert (cold[1], warm[:2]) == (0, [cold[0], 1])
    assert Path(warm[2]).is_relative_to(env["HOME"])
