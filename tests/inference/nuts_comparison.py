"""Sample a model with PyMC's own step methods, and compare the result with another fit."""

import numpy as np

from pymc_smoothmix.inference.steps.base import use_builtin_samplers
from tests.cases import sample_fit
from tests.monte_carlo import compute_location_and_scale_z, compute_max_abs_z


def sample_with_nuts(model, initial_fit, draws=1000):
    """Start from the last draw of `initial_fit`, since NUTS does not search for the mode."""
    start = {rv.name: initial_fit.idata.posterior[rv.name].values[0, -1] for rv in model.free_RVs}
    with use_builtin_samplers():
        fit = sample_fit(model, draws, tune=500, initvals=start, target_accept=0.95)
    assert "diverging" in fit.idata.sample_stats
    return fit


def extract_quantities(fit):
    """Return the relabelled coefficients and the log-likelihood (chain, draw, quantity)."""
    arrays = [*fit.coefficients.values(), fit.idata.log_likelihood["y"].sum("row")]
    return np.concatenate([a.values.reshape(*a.shape[:2], -1) for a in arrays], axis=-1)


def compare_fits(first, second, extract=extract_quantities):
    """Return the maximum absolute z-score of the differences in location and scale."""
    return compute_max_abs_z(compute_location_and_scale_z(extract(first), extract(second)))
