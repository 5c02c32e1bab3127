"""Hierarchical sharing shrinks the components' slopes together only as far as the data allow."""

import numpy as np
import pandas as pd
import pytest

import pymc_smoothmix as smx
from tests.cases import make_small_frame, sample_fit


def fit_two_lines(intercepts, slopes, minority_fraction, **options):
    """Fit two regressions on x, among five noise terms, and return the fit."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 6)), columns=["x", *"abcde"])
    component = (rng.random(400) < minority_fraction).astype(int)
    frame["y"] = rng.normal(np.take(intercepts, component) + np.take(slopes, component) * frame.x)
    return sample_fit(
        smx.smooth_mixture("y ~ .", frame, components=2, gate="~ 1", **options), 1000, 2
    )


def get_slopes(fit):
    return fit.summary().loc["mu"].xs("x", level="term").sort_values("mean")


def test_crossing_lines_keep_their_slopes():
    fit = fit_two_lines([0, 0], [-3, 3], 0.5, sharing="hierarchical")
    slopes = get_slopes(fit)
    assert (np.abs(slopes["mean"] - [-3, 3]) < 3 * slopes["sd"]).all()
    assert slopes["sd"].max() < 0.1  # least squares on 200 rows has 0.07
    assert fit.inclusion().loc["mu", "probability"].drop("x").max() < 0.5


def test_small_component_borrows_strength_where_slopes_are_equal():
    arguments = [0, 10], [1, 1], 0.03
    pooled = get_slopes(fit_two_lines(*arguments, select=False, sharing="hierarchical"))
    separate = get_slopes(fit_two_lines(*arguments, select=False, sharing="separate"))
    assert pooled["sd"].max() < 0.7 * separate["sd"].max()
    assert (np.abs(pooled["mean"] - 1) < 3 * pooled["sd"]).all()


def test_conjugate_markov_mixture_rejects_hierarchical_sharing():
    with pytest.raises(ValueError, match="unit_information"):
        smx.markov_mixture("y ~ x", make_small_frame("gaussian", 50), sharing="hierarchical")


@pytest.mark.parametrize("priors", ["fixed", {"mu": {"shrinkage": 5}}])
def test_hierarchical_sharing_with_a_fixed_scale_is_rejected(priors):
    with pytest.raises(ValueError, match="slopes of 'mu', which `priors` fixes"):
        smx.sagm("y ~ x", make_small_frame("gaussian", 50), sharing="hierarchical", priors=priors)
