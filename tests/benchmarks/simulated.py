"""Models of simulated data, of any family and size, on which no default was tuned."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import pymc_smoothmix as smx
from pymc_smoothmix.families.registry import FAMILIES
from tests import reference

CONSTANT_ETAS = {
    "sigma": -0.5,
    "phi": -3,
    "skew": 0.5,
    "kappa": 3,
    "psi": 1.5,
    "alpha": 1.2,
    "nu": 2,
    "lam": 3,
    "lower": -2,
    "upper": 4,
}


def make_model_builder(
    family, row_count=2000, term_count=5, component_count=2, select=False, seed=0
):
    """Simulate data, and return a function without arguments that builds the model.

    The covariates are correlated, and every parameter after the first is constant. The component
    intercepts are 2 apart. Up to four covariates affect each mean, and two affect the gate.
    """
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, term_count)) + 0.7 * rng.normal(size=(row_count, 1))
    frame, component_indices = pd.DataFrame(x).add_prefix("x"), np.arange(component_count)
    utility = np.outer(x[:, 0] - 0.5 * x[:, 1], component_indices) / max(component_count - 1, 1)
    component = (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)
    if family == "markov":
        regime_states = rng.integers(component_count, size=row_count)
        component = regime_states[np.cumsum(rng.random(row_count) < 0.05)]
        y = rng.normal(0, 2.0**component)
        return partial(smx.markov_mixture, "y ~ 1", {"y": y}, states=component_count)
    slopes = rng.choice([-0.2, 0, 0.1, 0.3], size=(component_count, min(term_count, 4)))
    mean = 2.0 * component + (x[:, : slopes.shape[1]] * slopes[component]).sum(axis=1)
    if family == "two_part":
        y = np.exp(rng.normal(mean, 0.6)) * (rng.random(row_count) < expit(1 + x[:, 0]))
        return partial(smx.two_part, "y ~ .", frame.assign(y=y))
    other_etas = [
        np.full(row_count, CONSTANT_ETAS[parameter.name])
        for parameter in FAMILIES[family].parameters[1:]
    ]
    if trials := "n" if FAMILIES[family].data_names else None:
        frame["n"] = rng.integers(10, 30, row_count)
    trial_counts = [frame["n"].to_numpy()] if trials else []
    frame["y"] = reference.draw_response(family, rng, mean, *other_etas, *trial_counts)
    options = {"family": family, "components": component_count, "trials": trials, "select": select}
    return partial(smx.smooth_mixture, "y ~ .", frame, **options)
