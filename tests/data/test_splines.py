"""Thin-plate splines: basis columns, knot locations and knot selection."""

import numpy as np
import pandas as pd
import pytest

import pymc_smoothmix as smx
from tests.cases import get_spec, sample_fit

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.uniform(0, 10, 200), "z": RNG.normal(size=200)})
FRAME["g"], FRAME["y"] = np.resize(list("abc"), 200), np.sin(FRAME.x) + RNG.normal(0, 0.2, 200)


def build_spec_and_mean_term(formula, frame=FRAME, **options):
    spec = get_spec(smx.smooth_mixture(formula, frame, **options))
    return spec, spec.slab_terms[0]


def test_basis_has_linear_terms_and_one_radial_function_per_knot():
    spec, mu = build_spec_and_mean_term("y ~ tps(x, z, knots=[[2, 0], [7, 1]])")
    assert mu.design.columns[:2] == ("x", "z")
    assert [name.rpartition("[")[2] for name in mu.selectable_terms[2:]] == ["2, 0]", "7, 1]"]
    r = np.hypot((FRAME.x - 7) / FRAME.x.std(ddof=0), (FRAME.z - 1) / FRAME.z.std(ddof=0))
    column = spec.build_matrices(spec.data.frame)[0][:, -1]
    np.testing.assert_allclose(
        column * mu.design.scale[-1] + mu.design.center[-1], r**2 * np.log(r)
    )


@pytest.mark.parametrize("terms", ["tps(x)", "g * tps(log(x), knots=3)", "x + tps(x, z, knots=12)"])
def test_basis_is_invariant_to_row_subset_row_order_and_units(terms):
    spec, _ = build_spec_and_mean_term(f"y ~ {terms}")
    matrix = spec.build_matrices(spec.data.frame)[0]
    for rows in ([7], [150, 3, 9]):
        frame = spec.data.prepare_frame(FRAME.iloc[rows])
        # BLAS rounds the product with an orthogonalising basis differently for each shape.
        np.testing.assert_allclose(spec.build_matrices(frame)[0], matrix[rows], atol=1e-12)
    other_spec, _ = build_spec_and_mean_term(
        f"y ~ {terms}", FRAME[::-1].assign(z=1e6 * FRAME.z + 5)
    )
    np.testing.assert_allclose(
        other_spec.build_matrices(other_spec.data.frame)[0][::-1], matrix, atol=1e-6
    )


def test_keep_split_and_slab_variance_refer_to_parent_terms():
    formula = "y ~ g + tps(x, knots=3)"
    assert build_spec_and_mean_term(formula, keep="tps(x,knots=3)")[1].selectable_terms == (
        "g",
        "x",
    )
    assert build_spec_and_mean_term(formula, split="g")[1].selectable_terms[:2] == (
        "g[T.b]",
        "g[T.c]",
    )
    priors = {"mu": {"slab_variance": {"tps(x, knots=3)": 10}, "size": 2}}
    prior, default_prior = (
        build_spec_and_mean_term(formula, priors=priors)[1].prior,
        build_spec_and_mean_term(formula)[1].prior,
    )
    np.testing.assert_array_equal(prior.precision[3:], np.eye(6)[3:] / 10)
    np.testing.assert_array_equal(prior.precision[:3, :3], default_prior.precision[:3, :3])
    assert prior.inclusion == 2 / 5


def test_knot_selection_recovers_sine_function():
    fit = sample_fit(smx.smooth_mixture("y ~ tps(x, knots=15)", FRAME))
    assert np.std(fit.predict().mean() - np.sin(FRAME.x)) < 0.07
    assert 3 < fit.inclusion().probability.sum() < 12


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("tps(x, knots=0)", "number from 1"),
        ("tps(x, knots=[1, 1])", "distinct"),
        ("tps(x, z, x * z)", "one or two"),
    ],
)
def test_invalid_spline_arguments_raise(terms, message):
    with pytest.raises(ValueError, match=message):
        build_spec_and_mean_term(f"y ~ {terms}")


@pytest.mark.slow
def test_sagm_recovers_mean_and_variance_of_motorcycle_data():
    data = smx.datasets.motorcycle()
    fit = sample_fit(smx.sagm("accel ~ tps(times)", data, components=1), 5000, chains=4)
    assert fit.convergence.ok
    lower, median, upper = fit.predict({"times": [8, 21, 31]}).quantile([0.1, 0.5, 0.9]).T.values
    assert (abs(median - [-2, -115, 30]) < [2, 15, 20]).all()
    assert (upper - lower)[2] > 8 * (upper - lower)[0]
