import pandas as pd

from flows.cli.simulation import HEADLINES
from flows.engine.runner import Runner
from tests.flows.service.harness import finish, set_up_simulated
from tests.tasks.embed.tiny_bert import save_tiny_bert


def test_a_backtest_on_two_dask_workers_gives_the_forecasts_of_one_process(world, up, tmp_path):
    from flows.backtest import run_backtest
    from flows.config.layers import load_pipeline
    from flows.engine.run import Run
    from storage.cache import StageCache

    words = " ".join(["Simulated firm ,", *(line.replace(",", "") for lines in HEADLINES.values() for line in lines)])
    model = save_tiny_bert(tmp_path / "bert", words.split())
    top = 'news = "news.csv"\nplugins = ["research.py"]\nfeatures.inputs = ["+wide"]'
    set_up_simulated(world.home, "spread", top, f"[text]\nmodel = '{model}'\ndevice = 'cpu'\n")
    own = "train.models=+linear"
    span = "2025-05-28", "2025-06-04"
    flags = "--start", span[0], "--end", span[1], "--all-models", "--output", tmp_path / "dask.parquet"
    process = world.shell.start(
        "afterbell", "backtest", "spread", "--set", "dask.cluster=local:2", "--set", own, *flags
    )
    alone = Run(load_pipeline("spread", world.home, overrides=own), "backtest", Runner(StageCache(tmp_path / "cache")))
    run_backtest(alone, *span, output=str(tmp_path / "alone.parquet"), all_models=True)
    done = finish(process)

    assert done.returncode == 0 and "RuntimeWarning" not in done.stdout, done.stdout
    expected = pd.read_parquet(tmp_path / "alone.parquet")
    assert expected["trained_through"].nunique() == 2 and "linear" in set(expected["model"])
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "dask.parquet"), expected, atol=1e-5, rtol=0)
    tasks = up.tasks(up.runs("spread")[0])
    assert {"embed shard 2025-05-28 1 of 2", "embed shard 2025-05-28 2 of 2"} <= tasks.keys()
    assert {task["state_type"] for task in tasks.values()} == {"COMPLETED"}
    assert tasks["embed shard 2025-06-02 1 of 2"]["start_time"] < tasks["forecast 2025-05-28"]["start_time"]


def test_a_local_cluster_that_lacks_a_worker_is_started_again(monkeypatch):
    from flows.engine.on_prefect import dask

    sizes, start = [0, 1], dask._local_cluster
    monkeypatch.setattr(dask, "_local_cluster", lambda _: start(sizes.pop(0)))
    monkeypatch.setattr(dask, "JOIN_SECONDS", 1)
    with dask.on_dask("local:1") as (_, lanes):
        assert (lanes, sizes) == (1, [])
