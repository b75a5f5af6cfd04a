import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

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
