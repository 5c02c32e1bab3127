"""The order in which relabelled components are numbered."""

import numpy as np
import pytest

import pymc_smoothmix as smx
from tests.cases import sample_fit


@pytest.mark.parametrize(("low_count", "expected"), [(1, [0, 1]), (30, [1, 0])])
def test_components_are_ordered_by_their_weighted_mean(low_count, expected):
    """Component 0 holds the rows near 0, and component 1 those on both sides of it."""
    y = np.concatenate([np.linspace(-0.2, 0.2, 20), np.linspace(5, 20, 20), [-6, -9, -12]])
    data = {"y": y, "count": [2] * 40 + [low_count] * 3}
    model = smx.smooth_mixture("y ~ 1", data, components=2, weights="count")
    idata = sample_fit(model, 5, chains=1, tune=0).draws.raw_idata
    idata.posterior["mu_intercept"].values[:] = 0
    idata.posterior["sigma_intercept"].values[:] = np.log([0.1, 10])
    idata.posterior["gate_intercept"].values[:] = 0
    assert smx.Fit(model, idata).draws.component_labels[0].tolist() == expected
