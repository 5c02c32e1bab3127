"""A two-component model with known parameters, whose predictions have closed forms."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import special, stats

import pymc_smoothmix as smx
from tests.cases import sample_fit

# Two normal components with means −2 + x and 3 + 2x + 1{g = b}; the second has log odds x/2.
TRUE_VALUES = {
    "mu": {"Intercept": [-2, 3], "x": [1, 2], "g[T.b]": [0, 1]},
    "sigma": {"Intercept": np.log([0.5, 1])},
    "gate": {"x": [0, 0.5]},
}
QUIET_OPTIONS = {"cores": 1, "progressbar": False, "random_seed": 1}


def get_true_parameters(x, b=0):
    """Return the weights, means and sds (component, …); `b` is the indicator of g = "b"."""
    x = np.asarray(x, dtype=float)
    weight = special.expit(0.5 * x)
    return (
        np.array([1 - weight, weight]),
        np.array([x - 2, 3 + 2 * x + b]),
        np.array([0.5 + 0 * x, 1 + 0 * x]),
    )


def compute_true_cdf(y, weight, mean, sd):
    return (weight * stats.norm.cdf(y, mean, sd)).sum(axis=0)


def build_model(data, **options):
    return smx.smooth_mixture("y ~ x + g", data, components=2, gate="~ x", select=False, **options)


@cache
def simulate_data(row_count=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=row_count), "g": np.resize(["a", "b"], row_count)})
    return smx.simulate(
        build_model(frame.assign(y=np.arange(row_count))), TRUE_VALUES, random_seed=1
    ).data


@cache
def get_sampled_fit():
    return sample_fit(build_model(simulate_data()), 400, chains=4)


@cache
def get_fit_at_true_values():
    """Return a fit whose draws all equal `TRUE_VALUES`, with swapped labels in its second chain."""
    fit = get_sampled_fit()
    idata = fit.idata.isel(chain=[0, 1], draw=range(40), missing_dims="ignore").copy(deep=True)
    mu, _, gate = fit.spec.predictors
    slopes = np.array([[1, 0], [2, 1]])
    point = {
        "mu_intercept": np.array([-2, 3]) + slopes @ mu.design.center,
        "mu_slab": slopes * mu.design.scale,
        "sigma_intercept": np.log([0.5, 1]),
        "gate_intercept": 0.5 * gate.design.center,
        "gate_slab": 0.5 * gate.design.scale[None],
    }
    for name, value in point.items():
        idata.posterior[name].values[:] = np.array(
            [value, -value if "gate" in name else value[::-1]]
        )[:, None]
    return smx.Fit(fit.model, idata)
