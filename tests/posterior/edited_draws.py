"""Fits with constructed or selected draws, so that no test depends on a sampler failure."""

from functools import cache

import numpy as np

import pymc_smoothmix as smx
from tests.cases import make_small_frame, sample_fit


@cache
def sample_regression(**options):
    """Return a converged Poisson regression in which x is decisive and w is not."""
    frame = make_small_frame("poisson", 500)
    return sample_fit(smx.smooth_mixture("y ~ x + w", frame, family="poisson", **options), 1000, 4)


def copy_raw_draws(fit):
    """Return a deep copy of the sampler's output, without the arrays that `Fit` derives."""
    idata = fit.draws.raw_idata.drop_nodes("log_likelihood", errors="ignore").copy(deep=True)
    idata["posterior"] = idata["posterior"].to_dataset()[[v.name for v in fit.model.free_RVs]]
    return idata


def edit_draws(fit, edit):
    """Return a new fit after `edit` has modified a dict of the raw arrays in place."""
    idata = copy_raw_draws(fit)
    edit({name: array.values for name, array in idata["posterior"].items()})
    return smx.Fit(fit.model, idata)


def condition_draws(fit, is_selected):
    """Return a new fit whose draws are resampled from those where `is_selected` (draw,) is true."""
    indices = np.random.default_rng(0).choice(np.flatnonzero(is_selected), len(is_selected))

    def resample(draws):
        for values in draws.values():
            values[:] = values.reshape(-1, *values.shape[2:])[indices].reshape(values.shape)

    return edit_draws(fit, resample)
