import subprocess
import sys

from tests.flows.desk import small_market

SCRIPT = """
import logging, os, sys
from pathlib import Path
import numpy, scipy.linalg, threadpoolctl, torch

def state():
    blas = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    return blas, torch.get_num_threads(), dict(os.environ), logging.root.level, [*logging.root.handlers]

threadpoolctl.threadpool_limits(3, "blas")
torch.set_num_threads(3)
before = state()

from flows.config.layers import load_pipeline
from flows.engine.run import running_inline
from flows.nightly import run_night

with running_inline(load_pipeline("us", Path(sys.argv[1])), "trial") as run:
    run_night(run)
blas, *rest = state()
assert ({path: blas[path] for path in before[0]}, *rest) == before
assert run.results.files.report.exists() and "prefect" not in sys.modules
"""


def test_an_inline_run_needs_no_prefect_and_leaves_the_callers_process_as_it_was(desk):
    desk.put(*small_market())
    done = subprocess.run([sys.executable, "-c", SCRIPT, desk.home], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
