"""DTW k-means beside tslearn's, from the same starting centres: time, inertia and peak memory.

    python -m benchmarks.dtw FOLDER                                    # dtw, 256 tickers by 1,120 sessions
    python -m benchmarks.dtw FOLDER --metric softdtw --max-iter 2 --barycentre-steps 5
    python -m benchmarks.dtw FOLDER --tickers 3500 --sessions 1600 --stage   # the cluster stage, with no peer

FOLDER holds price files. Tickers beyond those it has are simulated. The cluster stage fits on the first 70% of the
history, so 1,120 sessions stand for a history of 1,600. Each side runs in its own process, and is timed once compiled.
"""

import argparse
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.processes import in_new_process, peak_megabytes
from storage.cache import StageCache
from storage.schemas.fit import HISTORY
from storage.tables import Refs, conform
from tasks.arrays.grid import Array
from tasks.cluster.kmeans import DBA_ROUNDS, FastTimeSeriesKMeans, TimeSeriesKMeans
from tasks.cluster.settings import ClusterSettings
from tasks.outliers.settings import OutlierSettings
from tasks.sources.files.listing import scan_files
from tasks.sources.files.prices import read_price_files
from tasks.sources.files.settings import ColumnSettings, FileSettings

MIN_COVERAGE = 0.9
PEER_JOBS = 2
SIMULATED_BLOCK = 20


def read_prices(folder: Path, sessions: int) -> Array:
    """Tickers by their last sessions, for those that cover them."""
    bars = pa.concat_tables(read_price_files(scan_files(folder), [], ColumnSettings(), FileSettings())["bars"])
    rows = bars.select(["date", "ticker", "adj_close", "close"]).to_pandas().drop_duplicates(["date", "ticker"])
    rows["price"] = rows["adj_close"].fillna(rows["close"])
    prices = rows[rows["price"] > 0].pivot(index="date", columns="ticker", values="price")
    prices = prices[prices.notna().mean(axis=1) > 0.5].iloc[-sessions:]
    prices = prices.loc[:, (prices.notna().mean() >= MIN_COVERAGE) & (prices.std() > 0)]
    if len(prices) < sessions or prices.empty:
        raise SystemExit(f"No ticker in {folder} covers {sessions:,} sessions: ask for fewer.")
    return prices.ffill().bfill().to_numpy(float).T


def simulate(prices: Array, count: int, rng: np.random.Generator) -> Array:
    """Each month of a new ticker is that month of a random real one, which keeps the market's common moves."""
    returns = np.diff(np.log(prices), prepend=np.log(prices[:, :1]))
    days = np.arange(returns.shape[1])
    donors = rng.integers(len(prices), size=(count, len(days) // SIMULATED_BLOCK + 1))
    return np.exp(returns[donors[:, days // SIMULATED_BLOCK], days].cumsum(axis=1))


def measure(kind: type, series: Array, params: dict[str, Any]) -> dict[str, float]:
    from tslearn.clustering import kmeans

    # tslearn ignores max_iter_barycenter for dtw.
    rounds = min(params["max_iter_barycenter"], DBA_ROUNDS)
    bounded = partial(kmeans.dtw_barycenter_averaging_petitjean, max_iter=rounds)
    with patch.object(kmeans, "dtw_barycenter_averaging_petitjean", bounded):
        started = time.perf_counter()
        kind(**params | {"init": params["init"][:, :16], "max_iter": 1}).fit(params["init"][:, :16])
        warm, cpu = time.perf_counter(), time.process_time()
        model = kind(**params).fit(series)
    return {
        "seconds": time.perf_counter() - warm,
        "CPU seconds": time.process_time() - cpu,
        "warm-up seconds": warm - started,
        "rounds": model.n_iter_,
        "inertia": model.inertia_,
        "peak MB": peak_megabytes(),
    }


def screen(prices: Array, cache: StageCache) -> Refs:
    from tasks.outliers.task import find_outliers

    days = pd.bdate_range("2018-01-01", periods=prices.shape[1], name="date")
    returns = pd.DataFrame(np.log(prices.T), days, pd.RangeIndex(len(prices), name="ticker").astype(str)).diff()
    rows = (
        returns.stack()
        .reset_index(name="log_return")
        .assign(is_suspect=False, is_member=True)
        .reindex(columns=HISTORY.names)
    )
    history = cache.put("history", None, {"history": conform(rows, HISTORY)})[0]["history"]
    return find_outliers.execute(cache, history, OutlierSettings())[0]


def measure_stage(screened: Refs, cache: StageCache, settings: ClusterSettings, seed: int) -> str:
    from tasks.cluster.task import cluster_tickers

    started = time.perf_counter()
    refs, _ = cluster_tickers.execute(cache, screened["zscores"], screened, settings, seed)
    seconds, sizes = time.perf_counter() - started, refs["clusters"].read()["cluster"].value_counts().tolist()
    return f"{seconds:.1f} s, peak {peak_megabytes():,.0f} MB; clusters of {sizes}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tickers", type=int, default=256)
    parser.add_argument("--sessions", type=int, default=1120)
    parser.add_argument("--clusters", type=int, default=4)
    parser.add_argument("--metric", choices=["dtw", "softdtw"], default="dtw")
    parser.add_argument("--band", type=int, default=0, help="the Sakoe-Chiba radius; 0 is no limit")
    parser.add_argument("--max-iter", type=int, default=100, help="the most rounds of k-means, on both sides")
    parser.add_argument("--barycentre-steps", type=int, default=100, help="the most steps a round, on both sides")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stage", action="store_true", help="time the whole cluster stage, with no peer")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    rng = np.random.default_rng(args.seed)
    real = rng.permutation(in_new_process(read_prices, args.folder, args.sessions))[: args.tickers]
    prices = np.vstack([real, simulate(real, args.tickers - len(real), rng)])
    print(f"{args.metric}: {len(real):,} real and {len(prices) - len(real):,} simulated tickers by {args.sessions:,}")
    if not args.stage:
        compare(prices, args)
        return
    settings = ClusterSettings(
        on="prices", n_clusters=args.clusters, metric=args.metric, max_iter=args.max_iter, band=args.band
    )
    with TemporaryDirectory() as folder:
        cache = StageCache(Path(folder))
        print(in_new_process(measure_stage, in_new_process(screen, prices, cache), cache, settings, args.seed))


def compare(prices: Array, args: argparse.Namespace) -> None:
    series = ((prices - prices.mean(axis=1, keepdims=True)) / prices.std(axis=1, keepdims=True))[:, :, None]
    band = {"global_constraint": "sakoe_chiba", "sakoe_chiba_radius": args.band} if args.band else None
    seeding = FastTimeSeriesKMeans(args.clusters, max_iter=0, metric="dtw", metric_params=band, random_state=args.seed)
    params = {
        "n_clusters": args.clusters,
        "metric": args.metric,
        "metric_params": band,
        "max_iter": args.max_iter,
        "max_iter_barycenter": args.barycentre_steps,
        "init": seeding.fit(series).cluster_centers_,
    }
    results = {"afterbell": in_new_process(measure, FastTimeSeriesKMeans, series, params)}
    results["tslearn"] = in_new_process(measure, TimeSeriesKMeans, series, params | {"n_jobs": PEER_JOBS})
    table = pd.DataFrame(results)
    table["tslearn / afterbell"] = table["tslearn"] / table["afterbell"]
    print(table.to_string(float_format="{:,.3f}".format))


if __name__ == "__main__":
    main()
