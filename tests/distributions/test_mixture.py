"""The logp and random draws of smooth mixtures, against the reference implementation."""

import numpy as np
import pymc as pm
import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.distributions.inspection import view_mixture
from tests import reference
from tests.cases import (
    ALL_CASES,
    CASES,
    FAMILY_CASES,
    FEATURE_CASES,
    build_case_model,
    make_small_frame,
    mark_slow_except,
    sample_fit,
)
from tests.monte_carlo import (
    MAX_Z_SCORE,
    compute_location_and_scale_z,
    compute_max_abs_z,
    compute_one_sample_z,
)

# Python mode: these graphs run a few times each, and compiling them would take far longer.
PYTHON_MODE = {"mode": "FAST_COMPILE"}


@pytest.mark.parametrize(
    "case",
    mark_slow_except(
        ALL_CASES, *CASES, "censored", "weighted", "weighted panel", "slabs", "learnt inclusion"
    ),
)
def test_logp_matches_reference_joint_density(case):
    model, rng = build_case_model(case, rows=20), np.random.default_rng(0)
    view, logp = view_mixture(model), model.compile_logp(jacobian=False, **PYTHON_MODE)
    for _ in range(5):
        point = reference.draw_prior(view.spec, rng)
        row_log_likelihoods = reference.compute_log_likelihood(
            view.spec, point, view.get_response(), view.get_matrices()
        )
        values = reference.transform_point(point)
        assert logp(values) == pytest.approx(
            row_log_likelihoods.sum() + reference.compute_log_prior(view.spec, point)
        )


@pytest.mark.parametrize("gate_link", ["logit", "probit"])
def test_predictive_draws_allocate_each_group_to_one_component(gate_link):
    model = pm.do(
        build_case_model("probit panel", gate_link=gate_link), {"mu_intercept": [-100.0, 100.0]}
    )
    idata = pm.sample_prior_predictive(20, model=model, random_seed=0, compile_kwargs=PYTHON_MODE)
    is_upper = idata.prior_predictive["y"].values[0] > 0
    np.testing.assert_array_equal(is_upper[:, 3:], is_upper[:, :-3])  # Row i is in group i mod 3.
    assert (is_upper[:, 0] != is_upper[:, 1]).any()


@pytest.mark.parametrize(
    "case", mark_slow_except(CASES | FAMILY_CASES | FEATURE_CASES, "poisson regression")
)
def test_prior_predictive_draws_match_reference(case):
    model, rng = build_case_model(case), np.random.default_rng(0)
    view = view_mixture(model)
    idata = pm.sample_prior_predictive(1000, model=model, random_seed=0, compile_kwargs=PYTHON_MODE)
    names = [rv.name for rv in model.free_RVs]

    def compute_statistics(point, y):
        log_likelihood = reference.compute_log_likelihood(view.spec, point, y, view.get_matrices())
        values = [point[name].ravel() for name in names]
        return np.concatenate(
            [
                *values,
                np.arcsinh(y),
                np.arcsinh(log_likelihood),
                [reference.compute_log_prior(view.spec, point)],
            ]
        )

    prior = {name: idata.prior[name].values[0] for name in names}
    actual = [
        compute_statistics({name: prior[name][draw] for name in names}, y)
        for draw, y in enumerate(idata.prior_predictive["y"].values[0])
    ]
    points = [reference.draw_prior(view.spec, rng) for _ in range(1000)]
    expected = [
        compute_statistics(p, reference.simulate_response(view.spec, p, view.get_matrices(), rng))
        for p in points
    ]
    assert (
        compute_max_abs_z(compute_location_and_scale_z(np.array([actual]), np.array([expected])))
        < MAX_Z_SCORE
    )


@pytest.mark.slow
def test_pymc_log_likelihood_and_posterior_predictive_match_fit():
    model = build_case_model("generalized poisson", rows=40)
    fit = sample_fit(model, 1500)
    computed = pm.compute_log_likelihood(
        fit.idata, model=model, extend_inferencedata=False, progressbar=False
    )
    np.testing.assert_allclose(computed["y"], fit.idata.log_likelihood["y"], rtol=1e-9)

    # The row count equals the component count, so that a transposed axis raises no shape error.
    new_data = make_small_frame("poisson", 2, seed=9).drop(columns="y")
    smx.set_data(model, new_data)
    y = pm.sample_posterior_predictive(
        fit.idata, model=model, predictions=True, random_seed=0, progressbar=False
    )
    draws, predictive = y.predictions["y"].values, fit.predict(new_data)
    statistics = np.concatenate([draws, draws <= 1], axis=-1)
    assert (
        compute_max_abs_z(
            compute_one_sample_z(statistics, [*predictive.mean(), *predictive.cdf(1)])
        )
        < MAX_Z_SCORE
    )


def test_counts_above_int32_range_do_not_overflow():
    y = [3_000_000_000, 3_000_050_000, 2_999_990_000]
    model = smx.smooth_mixture("y ~ 1", {"y": y}, family="poisson")
    assert sample_fit(model).predict().mean().iloc[0] == pytest.approx(np.mean(y), rel=1e-5)
