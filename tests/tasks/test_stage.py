import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from flows.engine.runner import Runner
from tasks.stage import stage


@stage("factors", is_volatile=True)
def find_factors():
    ranks = np.random.default_rng(0).normal(size=(600, 300))
    return {"factors": pa.table({"largest": np.linalg.eigh(ranks @ ranks.T)[1][:, -1]})}


def test_a_stage_rounds_alike_on_any_number_of_threads(cache):
    results = []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            results.append(find_factors.execute(cache)[0]["factors"].arrow())
    assert results[0] == results[1]


@stage("double")
def double(number: int):
    return {"numbers": pa.table({"number": [2 * number]})}


def test_calls_that_run_together_are_each_cached_apart(cache):
    runner = Runner(cache)
    alone = runner.run(double, 1)
    together = runner.run_together(double, {"a/b": double.bind(1), "c": double.bind(2)})
    assert together["a/b"] == alone and together["c"]["numbers"].arrow()["number"].to_pylist() == [4]
    assert runner.run_together(double, {"other": double.bind(2)}) == {"other": together["c"]}
    assert [done.is_cached for done in runner.completed] == [False, False, True]
