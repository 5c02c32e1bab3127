"""Variational Bayes for the two-part model, against Monte Carlo integration and Gibbs sampling."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_smoothmix as smx
from models.reproductions.two_part_design import ERROR_SAMPLERS, FORMULA, simulate_scenario
from pymc_smoothmix.distributions.inspection import view_mixture
from pymc_smoothmix.inference.variational.approximation import fit_variational_approximation
from tests import two_part_reference as reference
from tests.cases import sample_fit
from tests.monte_carlo import MAX_Z_SCORE


def fit_approximation(model):
    view = view_mixture(model)
    return fit_variational_approximation(view.spec, view.get_response(), view.get_matrices(), False)


@pytest.mark.parametrize("scenario", ERROR_SAMPLERS)
def test_elbo_is_non_decreasing(scenario):
    approximation = fit_approximation(
        smx.two_part(FORMULA, simulate_scenario(scenario, 300, seed=0))
    )
    tolerance = 1e-12 * abs(approximation.elbo[-1])
    assert approximation.has_converged
    assert np.diff(approximation.elbo).min() >= -tolerance
    # The unaccelerated updates must also be monotone, since no acceptance test guards them.
    residual_groups = np.array_split(np.sort(approximation.amount.z), 4)
    initial_states = (
        approximation.participation.initialize_state(),
        approximation.amount.initialize_state(np.zeros(5), residual_groups),
    )
    for part, state in zip(
        (approximation.participation, approximation.amount), initial_states, strict=True
    ):
        elbo_trace = []
        for _ in range(40):
            elbo, state = part.update_state(state)
            elbo_trace.append(elbo)
        assert np.diff(elbo_trace).min() >= -tolerance
        assert elbo_trace[-1] > elbo_trace[0] + 10


def draw_lasso_log_ratios(lasso, state, rng, draw_count):
    """Draw the coefficients θ from q. Return θ and log p − log q of (θ, τ², g) for each draw."""
    q, term, intercept_count = lasso.unpack_state(state), lasso.term, lasso.intercept_count
    shape, rate, _ = lasso.compute_penalty_factor(q)
    factors = (
        stats.multivariate_normal(q.mean, q.covariance_root.T @ q.covariance_root),
        stats.invgauss(q.precision / q.shape, scale=q.shape),
        stats.gamma(shape, scale=1 / rate),
    )
    theta = factors[0].rvs(draw_count, random_state=rng)
    precision, g = (
        factor.rvs((draw_count, lasso.slope_count), random_state=rng) for factor in factors[1:]
    )
    slope_log_ratios = (
        stats.norm.logpdf(theta[:, intercept_count:], 0, precision**-0.5)
        + stats.expon.logpdf(1 / precision, scale=2 / g)
        - 2 * np.log(precision)
        + stats.gamma.logpdf(g, term.penalty_shape, scale=1 / term.penalty_rate)
        - factors[1].logpdf(precision)
        - factors[2].logpdf(g)
    )
    # The Cauchy intercept's precision λ has the prior Ga(½, ½), and an exponential factor.
    mean, sd = term.prior.intercept_mean, term.prior.intercept_sd
    q_lambda = stats.expon(
        scale=2 / (1 + ((theta[:, :intercept_count] - mean) ** 2).mean(axis=0) / sd**2)
    )
    variates = q_lambda.rvs((draw_count, intercept_count), random_state=rng)
    intercept_log_ratios = stats.norm.logpdf(
        theta[:, :intercept_count], mean, sd / np.sqrt(variates)
    )
    intercept_log_ratios += stats.gamma.logpdf(variates, 0.5, scale=2) - q_lambda.logpdf(variates)
    log_ratios = slope_log_ratios.sum(axis=1) + intercept_log_ratios.sum(axis=1)
    return theta, log_ratios - factors[0].logpdf(theta)


def test_elbo_matches_monte_carlo_estimate():
    data = simulate_scenario("II", 120, seed=0)
    approximation = fit_approximation(smx.two_part("y ~ x1 + x3", data, atoms=4))
    rng, draw_count = np.random.default_rng(0), 20_000

    # The Pólya–Gamma factors integrate to the bound of Jaakkola and Jordan.
    theta, total = draw_lasso_log_ratios(
        approximation.participation.lasso, approximation.optima[0].state, rng, draw_count
    )
    eta = theta @ approximation.participation.x
    xi = np.sqrt((eta**2).mean(axis=0))
    bound = (approximation.participation.is_positive - 0.5) * eta - np.log(2 * np.cosh(xi / 2))
    total += (bound - np.tanh(xi / 2) / (4 * xi) * (eta**2 - xi**2)).sum(axis=1)

    amount, state = approximation.amount, approximation.optima[1].state
    atom_factors, prior = amount.compute_atom_factors(state), amount.atoms.prior
    psi, lasso_log_ratios = draw_lasso_log_ratios(amount.lasso, state, rng, draw_count)
    q_h = stats.gamma(atom_factors.precision.shape, scale=1 / atom_factors.precision.rate)
    q_remainder = stats.beta(atom_factors.stick_b, atom_factors.stick_a)
    q_c = stats.gamma(atom_factors.concentration.shape, scale=1 / atom_factors.concentration.rate)
    h, remainder, c = (
        q.rvs((draw_count, n), random_state=rng) for q, n in ((q_h, 4), (q_remainder, 3), (q_c, 1))
    )
    q_mean = stats.norm(atom_factors.mean, np.sqrt(atom_factors.variance_ratio / h))
    mean = q_mean.rvs(random_state=rng)
    log_ratios = (
        stats.gamma.logpdf(h, prior.shape, scale=1 / prior.rate) - q_h.logpdf(h),
        stats.norm.logpdf(mean, 0, np.sqrt(prior.variance_ratio / h)) - q_mean.logpdf(mean),
        stats.beta.logpdf(remainder, c, 1) - q_remainder.logpdf(remainder),
        stats.gamma.logpdf(c, prior.concentration_shape, scale=1 / prior.concentration_rate)
        - q_c.logpdf(c),
    )
    total += lasso_log_ratios + sum(ratio.sum(axis=1) for ratio in log_ratios)
    is_occupied = atom_factors.row_counts > 0
    assert is_occupied.sum() == 2
    log_weight = np.log(np.append(1 - remainder, np.ones((draw_count, 1)), 1))
    log_weight[:, 1:] += np.log(remainder).cumsum(axis=1)
    residual = (amount.z - psi @ amount.x)[..., None]
    log_joint = log_weight[:, None, is_occupied] + stats.norm.logpdf(
        residual, mean[:, None, is_occupied], h[:, None, is_occupied] ** -0.5
    )
    responsibilities = special.softmax(log_joint.mean(axis=0), axis=-1)
    log_jacobian = -np.log(data.y[data.y > 0]).sum()
    row_terms = responsibilities * log_joint + special.entr(responsibilities)
    total += row_terms.sum(axis=(1, 2)) + log_jacobian
    assert stats.sem(total) < 0.05
    assert approximation.elbo[-1] == pytest.approx(total.mean(), abs=MAX_Z_SCORE * stats.sem(total))


@pytest.mark.parametrize(
    ("scenario", "draws"),
    [("II", 3000), *(pytest.param(name, 30_000, marks=pytest.mark.slow) for name in ("I", "III"))],
)
def test_linear_response_sds_match_gibbs(scenario, draws):
    """In I and III the lowest ratio is near 0.91, with a standard error of 0.01 at 3,000 draws."""
    model = smx.two_part(FORMULA, simulate_scenario(scenario, 1000, seed=0))
    gibbs = sample_fit(model, draws, two_part_gibbs={"sweeps": 5}).summary()
    options = {"method": "variational", "draws": max(draws, 5000), "random_seed": 1}
    corrected, uncorrected = (
        smx.fit(model, correct=correct, **options).summary() for correct in (True, False)
    )
    ratio = corrected["sd"] / gibbs["sd"]
    print(f"corrected {ratio.min():.2f} to {ratio.max():.2f}")
    assert (abs(ratio - 1) < 0.1).all()
    assert (uncorrected["sd"] / gibbs["sd"]).min() < 0.85
    assert (abs(corrected["mean"] - gibbs["mean"]) < 0.35 * gibbs["sd"]).all()


def test_fit_supports_loo_and_reports_elbo_instead_of_r_hat():
    model = smx.two_part("y ~ x", reference.make_frame(60), formulas={"participation": "~ 1"})
    fit = smx.fit(model, method="variational", draws=50, random_seed=1)
    assert fit.convergence.ok
    assert "ELBO" in repr(fit)
    assert "R-hat" not in repr(fit)
    assert set(fit.idata["posterior"]) >= {rv.name for rv in model.free_RVs}
    assert az.loo(smx.Fit(model, fit.idata).idata).n_data_points == 60
    options = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    from_pymc = pm.compute_log_likelihood(
        fit.idata, model=model, extend_inferencedata=False, **options
    )
    np.testing.assert_allclose(from_pymc["y"], fit.idata["log_likelihood"]["y"])


@pytest.mark.parametrize("case", ["normal probit", "spike cloglog", "smooth mixture"])
def test_unsupported_model_is_rejected(case):
    with pytest.raises(ValueError, match="needs the logit link, the lasso"):
        smx.fit(reference.build_model(case), method="variational")
