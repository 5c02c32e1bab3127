"""Intervals cover fixed true slopes far outside a unit-information slab, in every family."""

import numpy as np
import pandas as pd
import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.families.registry import FAMILIES
from tests import reference
from tests.cases import sample_fit

SLOPE_MULTIPLES = (3, 10, 30, 30)  # in units of the slab's sd
REPLICATION_COUNT = 100
# The other parameters on their link scales.
OTHER_PARAMETERS = {"sigma": 0.0, "nu": 2.0, "skew": 0.3, "alpha": 2.0, "phi": -3.0, "psi": 1.5}
OTHER_PARAMETERS |= {"lam": 2.0, "lower": -2.0, "upper": 2.0}


def simulate_regression(family, multiple, rng, row_count=1000):
    """Return data and the true slope of a standardised x.

    The slab of `priors="fixed"` has an sd of at most 2 for a probability and 1 under a log link.
    For a location parameter it is sd(y), which no slope can exceed, so the noise sd is the unit.
    """
    first_parameter, *other_parameters = FAMILIES[family].parameters
    x = np.linspace(-(3**0.5), 3**0.5, row_count)
    slope = multiple * (2 if first_parameter.link.name == "logit" else 1)
    values = OTHER_PARAMETERS | {"kappa": 3.0}
    eta = slope * (x - 0.8)
    if FAMILIES[family].support.is_discrete and first_parameter.link.name == "log":
        eta = 5 + slope * (x - x.max())
    elif family == "beta":
        # The slab's sd is ½ here. A large kappa prevents y from rounding to 0 or 1.
        x, slope = np.sign(x), multiple / 2
        eta, values["kappa"] = slope * x, slope + 3
    elif family == "inverse_gaussian":
        # Its relative noise is √(mu/lam), which a slope of 30 would put below rounding error.
        slope, eta = slope / 5, eta / 5
    other_etas = [np.full(row_count, values[parameter.name]) for parameter in other_parameters]
    trials = [np.full(row_count, 10)] if FAMILIES[family].data_names else []
    y = reference.draw_response(family, rng, eta, *other_etas, *trials)
    return pd.DataFrame({"x": x, "y": y}), slope


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_cover_steep_slopes(family):
    rng, is_covered = np.random.default_rng(0), []
    # In the first 100 hurdle Poisson data sets, maximum likelihood too covers only 79 times.
    multiples = np.resize(SLOPE_MULTIPLES, 300 if family == "hurdle_poisson" else REPLICATION_COUNT)
    for multiple in multiples:
        data, slope = simulate_regression(family, multiple, rng)
        trials = 10 if FAMILIES[family].data_names else None
        fit = sample_fit(
            smx.smooth_mixture("y ~ x", data, family=family, trials=trials), 300, chains=1
        )
        draws = fit.coefficients[f"{FAMILIES[family].parameters[0].name}_coefficients"][..., 1]
        lower, upper = np.quantile(draws, [0.055, 0.945])
        is_covered.append(lower < slope < upper)
    print(
        family,
        pd.Series(is_covered).groupby(multiples).mean().to_dict(),
        np.mean(is_covered),
    )
    assert np.mean(is_covered) >= 0.8


@pytest.mark.slow
def test_inverse_gaussian_avoids_the_plateau_when_y_spans_15_orders_of_magnitude():
    data, slope = simulate_regression("inverse_gaussian", 50, np.random.default_rng(0))
    fit = sample_fit(smx.smooth_mixture("y ~ x", data, family="inverse_gaussian"), 100, chains=4)
    np.testing.assert_allclose(fit.coefficients["mu_coefficients"][..., 1], slope, atol=1e-3)
