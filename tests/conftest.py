import multiprocessing
import os
import sys

import pytest

import pymc_smoothmix as smx
from tests import cases, geweke_cases


def pytest_configure():
    # Otherwise every worker after the first `pm.sample` would import PyMC and load the kernels.
    if sys.platform == "linux":
        multiprocessing.set_start_method("fork", force=True)


@pytest.fixture(scope="session", autouse=True)
def _precompile_kernels():
    """Compile different kernels in two xdist workers, which then share them by the disk cache."""
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    if worker == "gw0":
        smx.NewtonSelection(model=cases.build_case_model("poisson regression"))
    elif worker == "gw1":
        smx.ConjugateGibbs(model=geweke_cases.build_geweke_model("markov"))
