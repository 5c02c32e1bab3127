"""A list of families, one for each component."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import pymc_smoothmix as smx
from pymc_smoothmix.families.codegen import family_kernels
from pymc_smoothmix.families.graphs import depends_on
from pymc_smoothmix.kernels.chain import SAMPLE
from pymc_smoothmix.kernels.moves import family_swap
from tests import reference
from tests.cases import GUMBEL, build_case_model, get_spec, mark_slow_except, sample_fit
from tests.geweke_cases import make_fit_from_points
from tests.inference.newton_geweke import (
    compute_long_chain_z_score,
    compute_short_chains_z_score,
    sweep_blocks,
)
from tests.kernels.interpreter import interpret_moves
from tests.markov_reference import draw_prior_points, make_frame
from tests.monte_carlo import MAX_Z_SCORE

RNG = np.random.default_rng(0)
LOSSES = pd.DataFrame({"x": RNG.normal(size=300), "g": np.arange(300) % 10})
LOSSES["y"] = np.where(RNG.random(300) < 0.7, RNG.lognormal(1, 0.3, 300), 30 * RNG.pareto(2, 300))


def compute_likelihood_differences(model):
    """Return the sampler's log-likelihood minus the model's, at three draws from the prior."""
    chain, differences = smx.NewtonSelection(model=model).chain, []
    joint = chain.samplers[0].joint
    for point in draw_prior_points(model, 3):
        chain.set_values(point)
        expected = pm.logp(pm.do(model, point)["y"], get_spec(model).data.y).sum()
        actual = joint.evaluate_likelihood(joint.get_coefficients())[0]
        differences.append(actual - expected.eval(mode="FAST_COMPILE"))
    return differences


@pytest.mark.parametrize("is_rounded", [False, True])
def test_sampler_keeps_the_constant_terms_and_each_family_has_its_own_bound(is_rounded):
    data = LOSSES.assign(y=LOSSES.y.round() + 1) if is_rounded else LOSSES
    priors = {"preset": "fixed"} | ({"sigma": {"resolution": 2.0}} if is_rounded else {})
    model = smx.smooth_mixture("y ~ x", data, family=["pareto", "lognormal"], priors=priors)
    assert ("sigma is at least 1.5" in repr(model)) == is_rounded
    np.testing.assert_allclose(compute_likelihood_differences(model), 0, atol=1e-7)


@pytest.mark.slow
def test_dropping_the_constant_terms_is_detected(monkeypatch):
    def depends_on_parameters(graph, inputs):
        return depends_on(graph, [variable for variable in inputs if variable.name != "member"])

    def clear_kernels():
        family_kernels._get_compiler.cache_clear()
        family_kernels.compile_sampler_kernels.cache_clear()
        family_kernels.compile_gradient_kernel.cache_clear()

    case = "gamma+inverse_gaussian+gamma"
    build_case_model(case)
    monkeypatch.setattr(family_kernels, "depends_on", depends_on_parameters)
    clear_kernels()
    try:
        assert compute_long_chain_z_score(case, sweep_blocks, 3000, scheme="both") > MAX_Z_SCORE
    finally:
        clear_kernels()


def compute_swap_z_score(case):
    def move(chain):
        chain.schedules[0].family_swap(SAMPLE)

    return compute_short_chains_z_score(build_case_model(case, rows=20), move, 600)


@pytest.mark.parametrize(
    "case",
    mark_slow_except(["gaussian+student_t", "gamma+inverse_gaussian+gamma"], "gaussian+student_t"),
)
def test_family_swap_preserves_joint_distribution(case):
    assert compute_swap_z_score(case) < MAX_Z_SCORE


def test_accepting_every_swap_is_detected(monkeypatch):
    smx.NewtonSelection(model=build_case_model("gaussian+student_t"))  # compiles before the patch
    interpret_moves(monkeypatch)
    monkeypatch.setattr(family_swap, "accept_or_reject", lambda _, __, proposed, ___: (proposed, 1))
    assert compute_swap_z_score("gaussian+student_t") > MAX_Z_SCORE


def test_predictions_match_scipy():
    model = smx.smooth_mixture("y ~ 1", LOSSES, family=["pareto", "lognormal"], priors="fixed")
    point = {"mu_intercept": [2.0, 1.0], "sigma_intercept": [-1.0], "alpha_intercept": [1.5]}
    fit = make_fit_from_points(model, point | {"gate_intercept": [0.8]})
    weights = special.softmax(fit.draws.parameters.coefficients[-1][0, :, 0])
    alpha, predictive = np.exp(1.5), fit.predict(LOSSES[:2])
    pareto = stats.lomax(alpha, scale=np.exp(2) / stats.lomax.median(alpha))
    members, y = (pareto, stats.lognorm(np.exp(-1), scale=np.e)), LOSSES.y[:2]
    np.testing.assert_allclose(predictive.pdf(), weights @ [x.pdf(y) for x in members])
    np.testing.assert_allclose(predictive.cdf(), weights @ [x.cdf(y) for x in members])
    np.testing.assert_allclose(predictive.mean(), weights @ [x.mean() for x in members])
    np.testing.assert_allclose(predictive.exceedance(1e5), weights @ [x.sf(1e5) for x in members])
    draws = predictive.sample(2000, random_seed=0).iloc[0]
    assert stats.kstest(draws, lambda y: weights @ [x.cdf(y) for x in members]).pvalue > 1e-4


@pytest.mark.slow
def test_evidence_matches_average_over_the_prior():
    model = build_case_model("gamma+inverse_gaussian+gamma", select=False)
    evidence, spec = sample_fit(model, 1000).estimate_log_evidence(random_seed=0), get_spec(model)
    rng = np.random.default_rng(0)
    points = [reference.draw_prior(spec, rng) for _ in range(20_000)]
    likelihoods = np.exp(make_fit_from_points(model, *points).log_likelihood.values[0])
    error = np.hypot(evidence.se, stats.sem(likelihoods) / likelihoods.mean())
    assert evidence.ok
    assert abs(evidence.value - np.log(likelihoods.mean())) < 3 * error


def test_labels_permute_within_a_family_only():
    data = {"y": np.repeat([0.0, 10, 20], 20) + np.random.default_rng(0).normal(size=60)}
    model = smx.smooth_mixture("y ~ 1", data, family=["gaussian", "student_t", "gaussian"])
    point = {"sigma_intercept": np.zeros(3), "nu_intercept": [2.0], "gate_intercept": np.zeros(2)}
    points = (point | {"mu_intercept": means} for means in ([10.0, 0, 20], [20.0, 0, 10]))
    fit = make_fit_from_points(model, *points)
    np.testing.assert_allclose(fit.coefficients["mu_coefficients"][0, ..., 0], [[10, 0, 20]] * 2)
    assert fit.coefficients["nu_component"].values.tolist() == [1]


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param(
            {"formulas": {"alpha": "~ (1 | g)", "sigma": "~ s(x)"}}, marks=pytest.mark.slow
        ),
        pytest.param({"censored": (None, LOSSES.y.max())}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_fit_recovers_body_and_tail_and_round_trips_through_saving(options, tmp_path):
    model = smx.smooth_mixture("y ~ x", LOSSES, family=["pareto", "lognormal"], **options)
    fit = sample_fit(model, 200)
    table = fit.summary().xs("Intercept", level="term")
    expected = {("mu", 0): np.log(30 * (2**0.5 - 1)), ("mu", 1): 1, ("alpha", 0): np.log(2)}
    for key, value in (expected | {("sigma", 1): np.log(0.3)}).items():
        assert abs(table.loc[key, "mean"] - value) < 3 * table.loc[key, "sd"]
    assert ("sigma", 0) not in table.index
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(smx.load(tmp_path / "fit.nc").effects("x"), fit.effects("x"))
    assert smx.simulate(model, random_seed=0).data.y.gt(0).all()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"autoregressive": 1, "transition": "~ z"}], ids=str)
def test_markov_states_can_have_different_families(options, tmp_path):
    data, families = make_frame(60), ["gaussian", GUMBEL]
    fit = sample_fit(smx.markov_mixture("y ~ x", data[:57], family=families, **options), 100)
    fit.save(tmp_path / "fit.nc")
    loaded = smx.load(tmp_path / "fit.nc", family=families)
    forecast = loaded.forecast(1, data[57:], paths=1)
    assert forecast.logpdf(data.y[57])[1] == pytest.approx(fit.predict(data[57:]).logpdf()[57])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": ["lognormal", "poisson"]}, "lognormal and poisson.*base measure"),
        ({"family": ["gamma", "hurdle_gamma"]}, "base measure"),
        ({"family": ["gamma", "pareto"], "components": 3}, "lists 2 families"),
        ({"family": ["gamma", "pareto"], "links": "softplus"}, "cannot take `links`"),
        ({"family": ["binomial", "poisson"], "trials": 9}, "cannot take `trials`"),
        ({"family": ["lognormal", "pareto"], "priors": {"mu": {"sd": 1}}}, "different links"),
    ],
)
def test_invalid_list_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        smx.smooth_mixture("y ~ x", LOSSES, **options)
