"""Compare inclusion probabilities with exact sums over all models and allocations."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special, stats

import pymc_smoothmix as smx
from tests.cases import sample_fit
from tests.monte_carlo import MAX_Z_SCORE, compute_max_abs_z, compute_one_sample_z

SCHEMES = ["adaptive", "given_allocations", "summed_out"]


def standardize(columns):
    columns = np.asarray(columns, dtype=float)
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)


def compute_normal_log_density(y, covariance):
    """Return log N(y; 0, covariance (…, row, row)), up to a constant."""
    return -0.5 * (np.linalg.slogdet(covariance)[1] + np.linalg.solve(covariance, y) @ y)


def compute_slab_covariance(x, included, unit_information):
    """Return the covariance (row, row) of xβ under a unit-information slab on `included`."""
    x = x[:, np.array(included, dtype=bool)]
    return x @ np.linalg.solve(unit_information * x.T @ x / len(x), x.T)


def get_indicators(fit, *names):
    posterior = fit.draws.raw_idata.posterior
    draws = [posterior[f"{name}_included"].values for name in names]
    return np.concatenate([d.reshape(*d.shape[:2], -1) for d in draws], axis=-1)


@pytest.mark.parametrize("scheme", SCHEMES[:2])
def test_regression_with_factor_kept_term_and_collinear_columns_matches_enumeration(scheme):
    rng = np.random.default_rng(3)
    a, kept, noise = rng.normal(size=(3, 60))
    frame = pd.DataFrame(
        {"a": a, "b": a + 0.25 * noise, "kept": kept, "g": np.resize(list("pqr"), 60)}
    )
    frame["y"] = 0.5 * a + 0.6 * (frame.g == "q") + rng.normal(size=60)
    priors = {"mu": {"mean": 0, "sd": 2, "inclusion": 0.3}, "sigma": {"mean": 1, "sd": 1}}
    priors["preset"] = "fixed"
    model = smx.smooth_mixture("y ~ a + b + kept + g", frame, keep="kept", priors=priors)

    x = standardize(np.column_stack([frame[["a", "b", "kept"]], frame.g == "q", frame.g == "r"]))
    sigma_prior = stats.norm(-np.log(2) / 2, np.sqrt(np.log(2)))
    log_sigma = np.linspace(-2, 2, 201)
    models, evidence = np.array(list(itertools.product([0, 1], repeat=3))), []
    for a_in, b_in, g_in in models:
        prior_covariance = 4 + compute_slab_covariance(
            x, [a_in, b_in, 1, g_in, g_in], np.exp(-2 * sigma_prior.mean())
        )
        covariance = prior_covariance + np.exp(2 * log_sigma)[:, None, None] * np.eye(60)
        evidence.append(
            special.logsumexp(
                compute_normal_log_density(frame.y.values, covariance)
                + sigma_prior.logpdf(log_sigma)
            )
        )
    expected = special.softmax(evidence + models.sum(axis=1) * special.logit(0.3)) @ models

    fit = sample_fit(model, 8000, newton_selection={"scheme": scheme})
    assert (
        compute_max_abs_z(compute_one_sample_z(get_indicators(fit, "mu"), expected)) < MAX_Z_SCORE
    )
    assert fit.diagnosis.ok
    table = fit.inclusion().loc["mu"]
    assert (
        abs(table.probability[["a", "b", "g"]] - expected)
        < MAX_Z_SCORE * table.mcse[["a", "b", "g"]]
    ).all()
    assert table.loc["kept"].tolist() == [1, 0]


@pytest.mark.parametrize("scheme", SCHEMES[:2])
def test_default_prior_with_interaction_and_factor_matches_enumeration(scheme):
    """Enumerate the hereditary models, and average each over Monte Carlo draws of the scales."""
    rng = np.random.default_rng(3)
    a, noise = rng.normal(size=(2, 40))
    frame = pd.DataFrame({"a": a + 3, "b": a + noise, "g": np.resize(list("pqr"), 40)})
    frame["y"] = 0.4 * a * (1 + frame.b) + 0.5 * (frame.g == "q") + rng.normal(size=40)
    priors = {"mu": {"mean": 0, "sd": 2, "inclusion": (2, 2)}, "sigma": {"mean": 1, "sd": 1e-5}}
    model = smx.smooth_mixture("y ~ a + b + g + a:b", frame, priors=priors)

    x = standardize(np.column_stack([frame[["a", "b"]], frame.g == "q", frame.g == "r"]))
    product = standardize(frame.a * frame.b)
    residual = product - x[:, :2] @ np.linalg.lstsq(x[:, :2], product)[0]
    x, term_of_column = np.column_stack([x, standardize(residual)]), [0, 1, 2, 2, 3]
    scales = 1 / np.abs(rng.normal(size=(400_000, 4)))
    scales[:, 2] = np.abs(rng.standard_cauchy(len(scales))) / np.sqrt(2)
    inverse = np.linalg.inv(np.eye(40) + 4)
    models = np.array([m for m in itertools.product([0, 1], repeat=4) if m[3] <= m[0] * m[1]])
    log_masses = []
    for included in models:
        columns = included[term_of_column] == 1
        design, tau = x[:, columns], scales[:, term_of_column][:, columns]
        prior = design.T @ design / 40 / (tau[:, :, None] * tau[:, None])
        posterior, shift = prior + design.T @ inverse @ design, design.T @ inverse @ frame.y.values
        log_evidence = np.linalg.slogdet(prior)[1] - np.linalg.slogdet(posterior)[1]
        log_evidence += np.linalg.solve(posterior, shift) @ shift
        excluded_count = 3 + included[0] * included[1] - included.sum()
        log_masses.append(
            special.logsumexp(log_evidence / 2)
            + special.betaln(2 + included.sum(), 2 + excluded_count)
        )
    expected = special.softmax(log_masses) @ models

    fit = sample_fit(model, 8000, newton_selection={"scheme": scheme})
    is_included = fit.coefficients["mu_coefficients"].values[:, :, 0, [1, 2, 3, 5]] != 0
    assert compute_max_abs_z(compute_one_sample_z(is_included, expected)) < MAX_Z_SCORE
    assert ((expected > 0.05) & (expected < 0.99)).sum() >= 3, "the test needs uncertain terms"


FRAME = pd.DataFrame(
    {
        "x": [-1.4, -0.8, -0.1, 0.3, 0.9, 1.6],
        "w": [0.2, -1.5, 0.9, -0.4, -0.3, 1.2],
        "y": [-2.9, -1.4, -1.9, 2.2, 1.1, 3.4],
    }
)
SIGMA, INTERCEPT_SD, GATE_SD = 0.7, 1.5, 1.5
ALLOCATIONS = np.array(list(itertools.product(range(3), repeat=6)))


def compute_gate_log_probabilities(included, is_symmetric):
    """Return log P(allocation) for `ALLOCATIONS`, by Gauss–Hermite quadrature of the log odds."""
    nodes, weights = special.roots_hermitenorm(16)
    grid = np.array(list(itertools.product(nodes, repeat=4))).reshape(-1, 2, 2)
    weight = np.prod(list(itertools.product(weights / weights.sum(), repeat=4)), axis=1)
    correlation = [[1, 0.5], [0.5, 1]] if is_symmetric else np.eye(2)
    # (node, component, coefficient), relative to component 0.
    gamma = GATE_SD * linalg.cholesky(correlation, lower=True) @ grid
    eta = gamma[..., :1] + gamma[..., 1:] * np.array(included)[:, None] * standardize(FRAME.x)
    omega = special.softmax(np.pad(eta, [(0, 0), (1, 0), (0, 0)]), axis=1)
    first, last = (
        np.einsum("na,nb,nc->nabc", *omega[..., rows].transpose(2, 0, 1)).reshape(-1, 27)
        for rows in (slice(0, 3), slice(3, 6))
    )
    return np.log(((weight[:, None] * first).T @ last).ravel())


def compute_expert_log_evidence(included, sharing, is_symmetric):
    """Return log p(y | allocation) for `ALLOCATIONS`, with the coefficients integrated out."""
    same_component = [np.einsum("si,sj->sij", *[k == ALLOCATIONS] * 2) for k in range(3)]
    all_rows = np.ones((6, 6))
    masks_by_set = {
        "separate": same_component,
        "proportional": [all_rows],
        "reference": [*same_component[0 if is_symmetric else 1 :], all_rows],
    }[sharing]
    covariance = SIGMA**2 * np.eye(6) + INTERCEPT_SD**2 * sum(same_component)
    for mask, terms in zip(masks_by_set, np.reshape(included, (-1, 2)), strict=True):
        covariance = covariance + mask * compute_slab_covariance(
            standardize(FRAME[["x", "w"]]), terms, SIGMA**-2
        )
    return compute_normal_log_density(FRAME.y.values, covariance)


@pytest.mark.parametrize(
    ("sharing", "preset", "schemes"),
    [
        pytest.param("separate", "fixed", SCHEMES, marks=pytest.mark.slow),
        pytest.param("proportional", "fixed", SCHEMES, marks=pytest.mark.slow),
        ("reference", "fixed", SCHEMES[:1]),
        pytest.param("reference", "fixed", SCHEMES[1:], marks=pytest.mark.slow),
        pytest.param("reference", "published", SCHEMES, marks=pytest.mark.slow),
    ],
)
def test_three_gated_components_match_enumeration(sharing, preset, schemes, monkeypatch):
    # The enumeration gives each label's inclusion probability under the symmetric posterior.
    monkeypatch.setattr("pymc_smoothmix.inference.steps.base.find_reference", lambda *_: None)
    priors = {
        "preset": preset,
        "mu": {"mean": 0, "sd": INTERCEPT_SD},
        "sigma": {"mean": SIGMA, "sd": 1e-5},  # nearly fixed, which makes the rest conjugate
        "gate": {"sd": GATE_SD},
    }
    model = smx.smooth_mixture(
        "y ~ x + w", FRAME, components=3, gate="~ x", sharing=sharing, priors=priors
    )

    is_symmetric = preset == "fixed"
    set_count = {"separate": 3, "proportional": 1, "reference": 4 if is_symmetric else 3}[sharing]
    expert_models = np.array(list(itertools.product([0, 1], repeat=2 * set_count)))
    gate_models = np.array(list(itertools.product([0, 1], repeat=1 if is_symmetric else 2)))
    experts = np.array(
        [compute_expert_log_evidence(included, sharing, is_symmetric) for included in expert_models]
    )
    gates = np.array(
        [
            compute_gate_log_probabilities(np.resize(included, 2), is_symmetric)
            for included in gate_models
        ]
    )
    posterior = special.softmax(special.logsumexp(experts[:, None] + gates, axis=-1))
    expected = np.concatenate(
        [posterior.sum(axis=1) @ expert_models, posterior.sum(axis=0) @ gate_models]
    )

    for scheme in schemes:
        fit = sample_fit(model, 8000, newton_selection={"scheme": scheme})
        draws = get_indicators(fit, "mu", "gate")
        assert compute_max_abs_z(compute_one_sample_z(draws, expected)) < MAX_Z_SCORE
        assert compute_max_abs_z(compute_one_sample_z(draws, 0.5)) > MAX_Z_SCORE, (
            "the posterior must differ from the prior"
        )
