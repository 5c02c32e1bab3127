"""The posterior is invariant to units, to row and column order, and to dtypes."""

import numpy as np
import pandas as pd
import pytest

import pymc_smoothmix as smx
from tests import known_mixture
from tests.cases import mark_slow_except, sample_fit
from tests.monte_carlo import MAX_Z_SCORE, compute_max_abs_z, compute_two_sample_z

# Name to (factory, transform of a two-normal mixture into the model's support).
MODELS = {
    "gaussian": (
        lambda formula, data: smx.smooth_mixture(formula, data, components=2),
        lambda y: y,
    ),
    "student_t": (
        lambda formula, data: smx.smooth_mixture(formula, data, components=2, family="student_t"),
        lambda y: y,
    ),
    "gamma": (
        lambda formula, data: smx.smooth_mixture(formula, data, components=2, family="gamma"),
        lambda y: np.exp(y / 3),
    ),
    "normal mixture": (
        lambda formula, data: smx.normal_mixture(formula, data, components=2),
        lambda y: y,
    ),
    "two-part": (smx.two_part, lambda y: np.exp(y / 3) * (y > -2)),
}


def change_representation(frame, rng):
    """Return a rescaled, shuffled and recast frame, the scale of y, and a reordered formula."""
    y_scale, x_scale = 10.0 ** rng.uniform(-8, 8, 2)
    frame = frame.assign(x=x_scale * (frame.x + rng.normal(0, 100)), y=y_scale * frame.y)
    dtypes = {
        "x": rng.choice(["Float64", "double[pyarrow]", "object"]),
        "g": rng.choice(["category", "string"]),
    }
    frame = (
        frame.astype(dtypes)
        .sample(frac=1, random_state=rng)
        .sample(frac=1, axis=1, random_state=rng)
    )
    return frame, y_scale, "y ~ " + " + ".join(rng.permutation(["x", "g"]))


@pytest.mark.parametrize(
    ("name", "seed"), mark_slow_except([(n, s) for n in MODELS for s in range(2)], ("gaussian", 0))
)
def test_posterior_is_invariant_to_data_representation(name, seed):
    factory, transform_response = MODELS[name]
    frame = known_mixture.simulate_data()[:150].assign(y=lambda d: transform_response(d.y))
    changed_frame, y_scale, formula = change_representation(frame, np.random.default_rng(seed))
    fits = (
        sample_fit(factory("y ~ x + g", frame), 800),
        sample_fit(factory(formula, changed_frame), 800, seed=2),
    )
    first, second = (fit.idata.log_likelihood["y"].values for fit in fits)
    second = (
        second[..., pd.Index(changed_frame.index).get_indexer(frame.index)]
        + np.log(y_scale) * (frame.y != 0).values
    )
    assert compute_max_abs_z(compute_two_sample_z(first[..., :20], second[..., :20])) < MAX_Z_SCORE
