"""Tests of `Fit.estimate_log_evidence` against exact answers, and of what it rejects or flags."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

import pymc_smoothmix as smx
from pymc_smoothmix.posterior.evidence import estimation
from tests import cases, geweke_cases, multilevel_cases
from tests.known_mixture import QUIET_OPTIONS
from tests.monte_carlo import MAX_Z_SCORE
from tests.posterior.edited_draws import copy_raw_draws, edit_draws
from tests.posterior.evidence import exact_evidence

EQUAL, UNEQUAL = (10, 10), (1, 50)


@cache
def fit_model(model):
    return smx.fit(model, **QUIET_OPTIONS)


def assert_matches(evidence, exact):
    assert evidence.ok
    assert abs(evidence.value - exact) < 3 * evidence.se < 0.1


@pytest.mark.parametrize(
    "build",
    [
        pytest.param(lambda: exact_evidence.build_gated_mixture("overlapping", EQUAL), id="gate"),
        pytest.param(exact_evidence.build_markov_mixture, id="markov"),
        pytest.param(exact_evidence.build_conjugate_mixture, id="conjugate"),
    ],
)
def test_evidence_matches_enumeration(build):
    model, exact = build()
    assert_matches(fit_model(model).estimate_log_evidence(random_seed=1), exact)


def select_labellings(fit, fractions):
    """Return a chain for each of `fractions`, with that fraction of its draws in labelling 1.

    Within a labelling the draws are the sampler's, so this is what a chain gives that switches
    labels at the wrong rate, or never.
    """
    idata = copy_raw_draws(fit)
    pooled = idata["posterior"].to_dataset().stack(sample=["chain", "draw"], create_index=False)
    pooled = pooled.drop_vars(["chain", "draw"]).rename(sample="draw")
    labelling = pooled["mu_intercept"].argmax("mu_intercept_owner").values
    is_second = np.arange(200) < 200 * np.array(fractions)[:, None]
    indices = np.empty(is_second.shape, dtype=int)
    for value, mask in enumerate([~is_second, is_second]):
        indices[mask] = np.flatnonzero(labelling == value)[: mask.sum()]
    shuffled = np.random.default_rng(0).permuted(indices, axis=1)
    idata["posterior"] = xr.concat([pooled.isel(draw=chain) for chain in shuffled], "chain")
    return smx.Fit(fit.model, idata.drop_nodes("sample_stats"))


def estimate_without_diagnosis(fit):
    """Return the estimate as if the edited draws of `fit` had passed the convergence checks."""
    return estimation.estimate_log_evidence(fit.draws, True, np.random.default_rng(1))


@pytest.mark.parametrize("fractions", [[0, 0, 0, 0], [0, 0, 0.1, 1], [0.5] * 4])
def test_evidence_does_not_depend_on_label_switching(fractions):
    model, exact = exact_evidence.build_gated_mixture("separated", EQUAL)

    def switch_labels(arrays):
        is_second = np.random.default_rng(0).random((4, 1000)) < np.array(fractions)[:, None]
        is_switched = arrays["mu_intercept"].argmax(axis=2) != is_second
        for name in ("mu_intercept", "mu_included", "mu_slab"):
            arrays[name][is_switched] = arrays[name][is_switched][:, ::-1]
        arrays["gate_intercept"][is_switched] *= -1

    assert_matches(estimate_without_diagnosis(edit_draws(fit_model(model), switch_labels)), exact)


@pytest.mark.parametrize("fractions", [[0, 0, 0.1, 1], [0.5] * 4])
def test_non_exchangeable_prior_allows_labellings_in_the_wrong_proportions(fractions):
    """The posterior probability of labelling 1 is about 0.2."""
    model, exact = exact_evidence.build_gated_mixture("separated", UNEQUAL)
    assert_matches(
        estimate_without_diagnosis(select_labellings(fit_long_chains(model), fractions)), exact
    )


@pytest.mark.parametrize("fraction", [0, 1])
def test_unvisited_labelling_of_a_non_exchangeable_prior_is_flagged(fraction):
    model, _ = exact_evidence.build_gated_mixture("separated", UNEQUAL)
    evidence = estimate_without_diagnosis(select_labellings(fit_long_chains(model), [fraction] * 4))
    assert "no chain visited" in evidence.failure_reason


@cache
def fit_long_chains(model):
    return smx.fit(model, draws=2000, **QUIET_OPTIONS)


def test_evidence_follows_the_units_of_y_and_the_models_name():
    frame = cases.make_small_frame("gaussian", 40)
    model = smx.smooth_mixture("y ~ x", frame)
    scaled_model = smx.smooth_mixture("y ~ x", frame.assign(y=100 * frame.y), name="scaled")
    original, scaled = (
        fit_model(m).estimate_log_evidence(random_seed=1) for m in (model, scaled_model)
    )
    difference = original.value - scaled.value - 40 * np.log(100)
    assert abs(difference) < MAX_Z_SCORE * np.hypot(original.se, scaled.se)


def fit_markov_mixture():
    return fit_model(exact_evidence.build_markov_mixture()[0])


def test_seed_fixes_the_estimate():
    first, same, other = (
        fit_markov_mixture().estimate_log_evidence(random_seed=seed) for seed in (1, 1, 2)
    )
    assert first == same != other


def test_unconverged_chains_are_flagged():
    def shift_first_chain(arrays):
        arrays["mu_intercept"][0] += 3

    with pytest.warns(smx.ConvergenceWarning, match="have not converged"):
        evidence = edit_draws(fit_markov_mixture(), shift_first_chain).estimate_log_evidence()
    assert not evidence.ok
    assert "NOT reliable" in repr(evidence)


def test_proposal_without_overlap_is_flagged():
    def shift_first_halves(arrays):
        arrays["mu_intercept"][:, :500] += 40

    evidence = estimate_without_diagnosis(edit_draws(fit_markov_mixture(), shift_first_halves))
    assert "overlaps the posterior" in evidence.failure_reason


def test_selection_relative_to_a_reference_component_is_flagged():
    evidence = estimate_without_diagnosis(
        cases.sample_fit(cases.build_case_model("poisson published"), 100)
    )
    assert "only 2 of the 6 labellings" in evidence.failure_reason


def test_probability_of_zero_is_rejected():
    def set_zero(arrays):
        arrays["transition"][0, 0, 0] = 0, 1

    with pytest.raises(ValueError, match="a probability is 0"):
        estimate_without_diagnosis(edit_draws(fit_markov_mixture(), set_zero))


def build_edited_model():
    with smx.smooth_mixture("y ~ x", cases.make_small_frame("gaussian", 20)) as model:
        pm.Potential("penalty", -(model["mu_intercept"].sum() ** 2))
    return model


def build_model_with_many_levels():
    frame = cases.make_small_frame("gaussian", 1200).assign(g=np.arange(1200) // 2)
    return smx.smooth_mixture("y ~ 1 + (1 | g)", frame)


def build_two_part_model():
    return smx.two_part("y ~ x", cases.make_small_frame("hurdle_lognormal", 40))


def build_normal_mixture(count):
    return smx.normal_mixture("y ~ 1", cases.make_small_frame("gaussian", 40), components=count)


@pytest.mark.parametrize(
    ("build", "draw_count", "message"),
    [
        (build_edited_model, 200, "'penalty' depends on its coefficients"),
        (build_model_with_many_levels, 200, "60[0-9] free values"),
        (build_two_part_model, 200, "Dirichlet process"),
        (lambda: build_normal_mixture(7), 200, "more than 720 labellings"),
        (lambda: build_normal_mixture(2), 199, "needs 200 draws"),
    ],
)
def test_unsupported_fit_is_rejected(build, draw_count, message):
    model = build()
    point = pm.initial_point.make_initial_point_fn(
        model=model, return_transformed=False, jitter_rvs=set()
    )(0)
    fit = geweke_cases.make_fit_from_points(model, *[point] * draw_count)
    with pytest.raises(ValueError, match=message):
        fit.estimate_log_evidence()


def test_variational_fit_is_rejected():
    model = smx.two_part("y ~ x", cases.make_small_frame("hurdle_lognormal", 40), errors="normal")
    with pytest.raises(ValueError, match="variational"):
        smx.fit(model, method="variational", **QUIET_OPTIONS).estimate_log_evidence()


def build_default_mixture(**arguments):
    return smx.smooth_mixture("y ~ x * w", cases.make_small_frame("gaussian", 6), **arguments)


PRIOR_AVERAGE_MODELS = {
    "learnt scales": lambda: build_default_mixture(components=2),
    "hierarchical": lambda: build_default_mixture(components=3, sharing="hierarchical"),
    "two parts": lambda: smx.two_part(
        "y ~ x", cases.make_small_frame("hurdle_lognormal", 8), errors="normal"
    ),
    "groups": lambda: multilevel_cases.build_multilevel_model("separate", 6),
    **{
        name: lambda name=name: cases.build_case_model(name, 6)
        for name in (
            "beta reference",
            "learnt inclusion",
            "censored and truncated",
            "weighted panel",
        )
    },
    **{
        name: lambda name=name: geweke_cases.build_geweke_model(name)
        for name in ("selected compound", "selected probit", "default markov", "markov counts")
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PRIOR_AVERAGE_MODELS)
def test_evidence_matches_likelihood_averaged_over_the_prior(name):
    """The reference uses the model's random draws, where the bridge uses its logp."""
    model = PRIOR_AVERAGE_MODELS[name]()
    fit, draw_count = fit_model(model), 100_000
    arrays = pm.draw(model.free_RVs, draw_count, random_seed=1)
    values = {
        rv.name: array.astype(float) for rv, array in zip(model.free_RVs, arrays, strict=True)
    }
    with np.errstate(all="ignore"):
        log_likelihood = estimation.ParameterSpace(fit.draws).compute_log_likelihood(values)
    log_likelihood = np.nan_to_num(log_likelihood, nan=-np.inf)
    reference = logsumexp(log_likelihood) - np.log(draw_count)
    reference_se = stats.sem(np.exp(log_likelihood - reference))
    evidence = fit.estimate_log_evidence(random_seed=1)
    print(f"\n{name}: {evidence}; prior average {reference:.2f} (se {reference_se:.2g})")
    assert evidence.ok
    assert abs(evidence.value - reference) < MAX_Z_SCORE * np.hypot(evidence.se, reference_se)


@pytest.mark.slow
def test_standard_error_matches_sd_over_seeds():
    model, exact = exact_evidence.build_gated_mixture("overlapping", UNEQUAL)
    estimates = [
        smx.fit(model, **QUIET_OPTIONS | {"random_seed": seed}).estimate_log_evidence(
            random_seed=seed
        )
        for seed in range(40)
    ]
    z_scores = [(evidence.value - exact) / evidence.se for evidence in estimates]
    print(f"\n{stats.describe(z_scores)}")
    assert abs(np.mean(z_scores)) < MAX_Z_SCORE / np.sqrt(40)
    assert abs(np.std(z_scores) - 1) < MAX_Z_SCORE / np.sqrt(80)
