"""A small model for the tests of `smx.fit`, and control of the backend that samples it."""

import numpy as np
import pymc as pm

import pymc_smoothmix as smx
from pymc_smoothmix.api.backends import compiled_chains
from tests import known_mixture
from tests.cases import make_small_frame

# Any option of `pm.sample` selects that backend, even with its default value.
PYMC_OPTIONS = known_mixture.QUIET_OPTIONS | {"discard_tuned_samples": True}
BACKEND_OPTIONS = {"compiled": known_mixture.QUIET_OPTIONS, "pymc": PYMC_OPTIONS}


def build_model(**options):
    return smx.smooth_mixture("y ~ x", make_small_frame("poisson", 50), family="poisson", **options)


def record_runs(monkeypatch, backend, edit=lambda index, intercept: None, repeat_count=1):
    """Return a list that collects the intercepts (chain, draw) of each run of `backend`.

    Each draw is first repeated `repeat_count` times, which lowers the ESS and keeps the
    distribution. Then `edit` may modify the intercepts in place.
    """
    target = {"compiled": (compiled_chains, "build_inference_data"), "pymc": (pm, "sample")}
    runs, build_idata = [], getattr(*target[backend])

    def build_and_edit(*arguments, **options):
        idata = build_idata(*arguments, **options)
        indices = np.arange(idata["posterior"].sizes["draw"]) // repeat_count * repeat_count
        for array in idata["posterior"].values():
            array.values[:] = array.values[:, indices]
        intercept = idata["posterior"]["mu_intercept"].values[..., 0]
        edit(len(runs), intercept)
        runs.append(intercept)
        return idata

    monkeypatch.setattr(*target[backend], build_and_edit)
    return runs


def get_intercept(fit):
    return fit.idata.posterior["mu_intercept"].values[..., 0]


def interrupt_at(chain, index):
    def interrupt(trace, draw):
        if (draw.chain, draw.draw_idx) == (chain, index):
            raise KeyboardInterrupt

    return interrupt
