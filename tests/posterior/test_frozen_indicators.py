"""A constant indicator is `ok` only if the evidence is decisive."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import logit

import pymc_smoothmix as smx
from pymc_smoothmix.model.terms.slab import SlabEffects
from pymc_smoothmix.posterior.diagnostics import frozen_indicators
from pymc_smoothmix.posterior.reports.inclusion import compute_inclusion_by_predictor
from tests.cases import build_case_model, make_small_frame, mark_slow_except, sample_fit
from tests.posterior.edited_draws import condition_draws, edit_draws, sample_regression


def get_indicator(fit, parameter, term):
    predictor = fit.spec.predictors[fit.spec.get_predictor_index(parameter)]
    included = compute_inclusion_by_predictor(fit.draws)[predictor]
    return included[:, predictor.design.terms.index(term)]


def find_frozen_terms(fit):
    terms = frozen_indicators.find_frozen_terms(fit.draws)
    return {term.name: term.other_state_probability for term in terms}


def simulate_marginal_term(row_count=300, t_statistic=2.5):
    """Return data in which z, correlated with x and the factor g, has exactly `t_statistic`."""
    rng = np.random.default_rng(0)
    g, x = np.arange(row_count) % 10, rng.normal(size=row_count)
    z = 2 * x + g + rng.normal(size=row_count)
    basis = np.linalg.qr(np.column_stack([np.eye(10)[g], x, z, rng.normal(size=row_count)])).Q
    y = 3 * x + g + t_statistic * basis[:, -2] + np.sqrt(row_count - 12) * basis[:, -1]
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g})


@cache
def sample_marginal_term(**settings):
    model = smx.smooth_mixture(
        "y ~ x + z + C(g)", simulate_marginal_term(), priors={"mu": settings}
    )
    return sample_fit(model, 1000)


@pytest.mark.parametrize("state", [True, False])
def test_frozen_indicator_is_reported_with_odds_that_match_mcmc(state):
    fit = sample_marginal_term(shrinkage=300)  # a normal slab, whose odds have no safety margin
    is_in_state = get_indicator(fit, "mu", "z") == state
    frozen = condition_draws(fit, is_in_state)
    assert fit.diagnosis.ok
    assert frozen.convergence.meets_thresholds
    assert not frozen.convergence.ok
    assert frozen.diagnosis.kinds == ["frozen indicator"]
    assert "`draws`" not in repr(frozen)
    estimates = find_frozen_terms(frozen)
    assert list(estimates) == ["mu: z"]
    assert logit(estimates["mu: z"]) == pytest.approx(-logit(is_in_state.mean()), abs=1)


def test_recommended_keep_argument_gives_converged_fits():
    fit, frame = sample_marginal_term(), simulate_marginal_term()
    message = condition_draws(fit, get_indicator(fit, "mu", "z")).verdict
    (term,) = re.findall(r"keep='(.*?)'", message)
    fits = {
        "with": sample_fit(smx.smooth_mixture("y ~ x + z + C(g)", frame, keep=term), 1000),
        "without": sample_fit(smx.smooth_mixture("y ~ x + C(g)", frame), 1000),
    }
    assert all(fit.diagnosis.ok for fit in fits.values())
    assert smx.compare(fits).index[0] == "with"


def test_conflicting_indicators_do_not_recommend_more_draws():
    def set_conflicting_indicators(draws):
        draws["mu_included"][:, :, 0, 1] = [[0], [1], [1], [1]]
        # An excluded slope follows its prior. Including a large one would look like a transient.
        draws["mu_slab"][:, :, 0, 1] = 0.01

    fit = edit_draws(sample_regression(), set_conflicting_indicators)
    assert fit.diagnosis.kinds == ["frozen indicator"]
    assert "`draws`" not in repr(fit)


MODEL_BUILDERS = {
    "gaussian separate": lambda: build_case_model("gaussian separate", rows=100),
    "negative binomial proportional": lambda: build_case_model(
        "negative binomial proportional", rows=100
    ),
    "poisson probit": lambda: build_case_model("poisson probit", rows=100),
    "weighted panel": lambda: build_case_model("weighted panel", rows=100),
    "censored": lambda: build_case_model("censored", rows=100),
    "learnt inclusion": lambda: build_case_model("learnt inclusion", rows=100),
    "markov": lambda: smx.markov_mixture(
        "y ~ x + w", make_small_frame("poisson", 100), family="poisson", select=True
    ),
    "two-part": lambda: smx.two_part(
        "y ~ x + w", make_small_frame("hurdle_lognormal", 100), slopes="spike_and_slab"
    ),
}


@pytest.mark.parametrize(
    "case", mark_slow_except(MODEL_BUILDERS, "gaussian separate", "weighted panel")
)
def test_odds_are_conservative_and_detect_a_frozen_majority_state(case):
    fit, checked_count = sample_fit(MODEL_BUILDERS[case](), 1000), 0
    for parameter, term in fit.inclusion().index:
        for state in (True, False):
            is_in_state = get_indicator(fit, parameter, term) == state
            if not 0.05 < (expected := 1 - is_in_state.mean()) < 0.95:
                continue
            estimates = find_frozen_terms(condition_draws(fit, is_in_state))
            estimate = estimates.get(f"{parameter}: {term}", 0)
            assert logit(estimate) < logit(expected) + 1.5
            assert estimate or expected < 0.5
            checked_count += 1
    assert checked_count >= 2


def test_perfect_separation_is_decisive():
    x = np.random.default_rng(0).normal(size=60)
    model = smx.smooth_mixture("y ~ x", {"x": x, "y": 1 * (x > 0)}, family="bernoulli")
    fit = sample_fit(model, 1000)
    assert fit.inclusion().probability["p", "x"] == 1
    assert not find_frozen_terms(fit)


def test_decisively_excluded_term_is_ok():
    priors = {"mu": {"inclusion": 1e-6}}
    model = smx.smooth_mixture(
        "y ~ x + w", make_small_frame("poisson", 500), family="poisson", priors=priors
    )
    fit = sample_fit(model, 1000)
    assert fit.inclusion().probability.tolist() == [1, 0]
    assert fit.diagnosis.ok


def test_indicator_fixed_by_the_user_is_not_frozen():
    fit = sample_marginal_term()
    frozen = condition_draws(fit, get_indicator(fit, "mu", "z"))
    fixed = pm.do(fit.model, {"mu_included": np.ones((1, 3), dtype=np.int64)})
    assert smx.Fit(fixed, frozen.draws.raw_idata).diagnosis.ok


@pytest.mark.parametrize(("child_and_parent", "is_flagged"), [((0, 1), False), ((1, 0), True)])
def test_parent_required_by_heredity_is_not_frozen(child_and_parent, is_flagged, monkeypatch):
    fit = sample_marginal_term()
    frozen = condition_draws(fit, get_indicator(fit, "mu", "z"))
    monkeypatch.setattr(SlabEffects, "heredity", np.array([child_and_parent]))
    assert ("mu: z" in find_frozen_terms(frozen)) == is_flagged


@pytest.mark.parametrize(("has_learnt_scale", "expected"), [(False, True), (True, False)])
def test_occam_penalty_of_a_multi_column_term_depends_on_the_prior(has_learnt_scale, expected):
    """χ² is 90 for 29 columns and 300 rows: log BF is −38 by BIC and +11 with a learnt scale."""
    rng, g = np.random.default_rng(0), np.arange(300) % 30
    noise = pd.Series(rng.normal(size=300))
    noise -= noise.groupby(g).transform("mean")
    y = noise / noise.std() + np.sqrt(0.35) * (-1) ** g
    priors = "default" if has_learnt_scale else "fixed"
    model = smx.smooth_mixture("y ~ C(g)", {"y": y, "g": g}, priors=priors)

    def set_least_squares(draws):
        design = fit.draws.training_mixture.matrices[0]
        coefficients = np.linalg.lstsq(design, y)[0]
        covariance_root = np.linalg.cholesky(np.linalg.inv(design.T @ design))
        values = coefficients + rng.normal(size=(2, 20, 30)) @ covariance_root.T
        draws["mu_intercept"][..., 0], draws["mu_slab"][:, :, 0] = values[..., 0], values[..., 1:]
        draws["mu_included"][:], draws["sigma_intercept"][:] = 1, 0

    fit = sample_fit(model, 20, tune=0)
    assert bool(find_frozen_terms(edit_draws(fit, set_least_squares))) == expected
