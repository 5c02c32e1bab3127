"""Custom families, defined by a PyMC distribution or by a log density."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import pymc_smoothmix as smx
from pymc_smoothmix.families.numerics.bounded_evaluator import BoundedFamilyEvaluator
from pymc_smoothmix.families.numerics.evaluator import FamilyEvaluator
from pymc_smoothmix.families.numerics.information import compute_fisher_information
from tests.cases import GUMBEL, make_small_frame, mark_slow_except, sample_fit
from tests.monte_carlo import (
    MAX_Z_SCORE,
    compute_location_and_scale_z,
    compute_max_abs_z,
    compute_one_sample_z,
)

LOCATION_SCALE_LINKS = {"mu": "identity", "b": "log"}


def compute_laplace_log_density(y, mu, b):
    return -pt.abs(y - mu) / b - pt.log(2 * b)


def compute_log_logistic_log_density(y, median, shape):
    z = shape * pt.log(y / median)
    return pt.log(shape / y) + z - 2 * pt.softplus(z)


def compute_geometric_log_mass(y, p):
    return pt.log(p) + y * pt.log1p(-p)


def compute_bounded_geometric_log_mass(y, rate):
    return pt.switch(y < 30, -rate * y - pt.log(pt.exp(-rate * pt.arange(30)).sum()), -np.inf)


def make_zero_inflated_poisson(psi, mu):
    """Return a SciPy distribution on the counts below 60, which hold nearly all the mass."""
    counts = np.arange(60)
    return stats.rv_discrete(
        values=(counts, psi * stats.poisson.pmf(counts, mu) + (1 - psi) * (counts == 0))
    )


# For each case: a factory of the family, its parameter values, and the equivalent in SciPy.
CUSTOM_FAMILIES = {
    "gumbel": (lambda: GUMBEL, [1e4, 0.5], stats.gumbel_r(1e4, 0.5)),
    "laplace": (
        lambda: smx.Family(
            log_density=compute_laplace_log_density, links=LOCATION_SCALE_LINKS, support="reals"
        ),
        [-3e6, 200],
        stats.laplace(-3e6, 200),
    ),
    "log-logistic": (
        lambda: smx.Family(
            log_density=compute_log_logistic_log_density,
            links={"median": "log", "shape": "softplus"},
            support="positive",
        ),
        [40, 3],
        stats.fisk(3, scale=40),
    ),
    "geometric": (
        lambda: smx.Family(
            log_density=compute_geometric_log_mass, links={"p": "cloglog"}, support="counts"
        ),
        [0.1],
        stats.geom(0.1, loc=-1),
    ),
    "wald": (
        lambda: smx.Family(pm.Wald, {"mu": "log", "lam": "log"}),
        [2, 5],
        stats.invgauss(2 / 5, scale=5),
    ),
    "skew normal": (
        lambda: smx.Family(pm.SkewNormal, {"mu": "identity", "sigma": "log", "alpha": "identity"}),
        [1, 2, 3],
        stats.skewnorm(3, 1, 2),
    ),
    "inverse gamma": (
        lambda: smx.Family(lambda b, a: pm.InverseGamma.dist(a, b), {"b": "log", "a": "log"}),
        [2, 5],
        stats.invgamma(5, scale=2),
    ),
    "truncated": (
        lambda: smx.Family(
            lambda mu, b: pm.TruncatedNormal.dist(mu, b, lower=2, upper=5), LOCATION_SCALE_LINKS
        ),
        [4, 1.5],
        stats.truncnorm(-4 / 3, 2 / 3, 4, 1.5),
    ),
    "beta-binomial": (
        lambda: smx.Family(lambda a, b: pm.BetaBinomial.dist(a, b, 30), {"a": "log", "b": "log"}),
        [3, 4],
        stats.betabinom(30, 3, 4),
    ),
    # Its graph is not elementwise, so PyTensor compiles it.
    "right-bounded geometric": (
        lambda: smx.Family(
            log_density=compute_bounded_geometric_log_mass, links={"rate": "log"}, support="counts"
        ),
        [0.1],
        stats.boltzmann(0.1, 30),
    ),
    "zero-inflated": (
        lambda: smx.Family(pm.ZeroInflatedPoisson, {"mu": "log", "psi": "logit"}),
        [3, 0.7],
        make_zero_inflated_poisson(0.7, 3),
    ),
}


@pytest.mark.parametrize("name", mark_slow_except(CUSTOM_FAMILIES, "gumbel", "laplace"))
def test_density_cdf_mean_quantiles_draws_and_information_match_scipy(name):
    make_family, theta, reference = CUSTOM_FAMILIES[name]
    family = pickle.loads(pickle.dumps(make_family()))
    evaluator, is_discrete = FamilyEvaluator(family), family.support.is_discrete
    point = np.array(
        [p.link.forward(v) for p, v in zip(family.parameters, theta, strict=True)], float
    )
    levels = np.array([0.001, 0.2, 0.45, 0.8, 0.999])
    y, eta = reference.ppf(levels), point[:, None].repeat(5, axis=1)
    log_density = reference.logpmf if is_discrete else reference.logpdf
    np.testing.assert_allclose(evaluator.compute_log_density(y, eta), log_density(y), rtol=1e-9)
    np.testing.assert_allclose(evaluator.compute_cdf(y, eta), reference.cdf(y), atol=1e-6)
    np.testing.assert_allclose(
        evaluator.compute_quantile(levels, eta), y, atol=1e-4 * reference.std()
    )
    np.testing.assert_allclose(
        evaluator.compute_mean(eta),
        reference.mean(),
        atol=1e-6 * (reference.std() + abs(reference.mean())),
    )
    expected_shortfall = reference.expect(
        lambda v: y[1] - v, lb=max(reference.support()[0], y[0] - 40 * reference.std()), ub=y[1]
    )
    shortfalls = y * evaluator.compute_cdf(y, eta) - evaluator.compute_partial_mean(y, eta)
    assert shortfalls[1] == pytest.approx(expected_shortfall, abs=1e-5 * reference.std())

    draws = evaluator.draw_response(point[:, None].repeat(4000, axis=1), np.random.default_rng(0))
    probabilities = reference.cdf(y[1:4])
    z = ((draws[:, None] <= y[1:4]).mean(axis=0) - probabilities) / np.sqrt(
        probabilities * (1 - probabilities) / 4000
    )
    assert compute_max_abs_z(z) < MAX_Z_SCORE
    for index, information in enumerate(compute_fisher_information(family, point)):
        step = 1e-4 * information**-0.5 * np.eye(len(point))[index]
        forward, backward = (
            evaluator.compute_log_density(draws, point + sign * step) for sign in (1, -1)
        )
        squared_scores = ((forward - backward) / (2 * step[index])) ** 2
        assert (
            abs(squared_scores.mean() - information)
            < MAX_Z_SCORE * stats.sem(squared_scores) + 1e-3 * information
        )


def test_count_family_supports_censoring_and_truncation():
    family, y = smx.Family(pm.Poisson, {"mu": "log"}), np.arange(1.0, 6)
    eta = np.repeat([[np.log(3)], [-np.inf], [5], [1], [np.inf]], len(y), axis=1)
    mass = np.append(stats.poisson.pmf(y[:-1], 3), stats.poisson.sf(4, 3))
    actual = BoundedFamilyEvaluator(family).compute_log_density(y, eta)
    np.testing.assert_allclose(actual, np.log(mass / stats.poisson.sf(0, 3)))


def test_undefined_mean_is_not_finite():
    family = CUSTOM_FAMILIES["log-logistic"][0]()
    eta = np.array([[0, 0], family.parameters[1].link.forward(np.array([0.9, 2]))])
    np.testing.assert_allclose(
        FamilyEvaluator(family).compute_mean(eta), [np.inf, np.pi / 2], rtol=1e-6
    )


@pytest.mark.parametrize(
    ("name", "make_family"),
    [
        ("poisson", lambda: smx.Family(pm.Poisson, {"mu": "log"})),
        pytest.param(
            "gaussian",
            lambda: smx.Family(pm.Normal, {"mu": "identity", "sigma": "log"}),
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "zero_inflated_poisson",
            lambda: smx.Family(pm.ZeroInflatedPoisson, {"mu": "log", "psi": "logit"}),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_pymc_distribution_gives_same_posterior_as_builtin_family(name, make_family):
    frame = make_small_frame(name, 200)
    priors = {"psi": {"mean": 0.6, "sd": 0.2}} if "zero" in name else {}
    fits = (
        sample_fit(smx.smooth_mixture("y ~ x + w", frame, family=family, priors=priors), 1500)
        for family in (name, make_family())
    )
    draws = [fit.coefficients["mu_coefficients"].values[:, :, 0] for fit in fits]
    assert compute_max_abs_z(compute_location_and_scale_z(*draws)) < MAX_Z_SCORE


@pytest.mark.slow
def test_mean_is_accurate_for_pymc_hurdle_and_for_large_counts():
    hurdle = smx.Family(pm.HurdleLogNormal, {"mu": "identity", "sigma": "log", "psi": "logit"})
    assert FamilyEvaluator(hurdle).compute_mean(np.array([[0.5], [0], [0]])) == pytest.approx(
        np.e / 2
    )
    counts = smx.Family(
        log_density=compute_geometric_log_mass, links={"p": "logit"}, support="counts"
    )
    assert FamilyEvaluator(counts).compute_mean(np.array([[-15.0]])) == pytest.approx(
        np.exp(15), rel=1e-3
    )


@pytest.mark.parametrize("model_type", mark_slow_except(["family", "custom model"], "family"))
def test_inclusion_probability_under_nonsmooth_density_matches_quadrature(model_type):
    rng = np.random.default_rng(0)
    x = stats.zscore(rng.normal(size=300))
    y = 0.15 * x + rng.laplace(size=300)
    if model_type == "family":
        priors = {
            "mu": {"mean": 0, "sd": 1, "slab_variance": {"x": 1}},
            "b": {"mean": 1, "sd": 1e-5},
        }
        model = smx.smooth_mixture(
            "y ~ x", {"x": x, "y": y}, family=CUSTOM_FAMILIES["laplace"][0](), priors=priors
        )
    else:
        with pm.Model() as model:
            slope = smx.SpikeSlab("mu", x[:, None], sd=1)
            pm.Laplace("y", pm.Normal("a") + x * slope, 1, observed=y)
    idata = pm.sample(
        2000,
        model=model,
        chains=2,
        cores=1,
        quiet=True,
        random_seed=1,
        compute_convergence_checks=False,
    )

    grid = np.linspace(-0.6, 0.6, 241)  # both priors are standard normal
    residuals = y - grid[:, None, None] - grid[:, None] * x  # (intercept, slope, row)
    log_joint = -abs(residuals).sum(axis=-1) - grid[:, None] ** 2 / 2
    log_evidence_included = special.logsumexp(log_joint + stats.norm.logpdf(grid), b=0.005)
    log_odds = log_evidence_included - special.logsumexp(log_joint[:, 120])  # grid[120] is 0
    included = idata.posterior["mu_included"].values.reshape(2, -1, 1)
    assert compute_max_abs_z(compute_one_sample_z(included, special.expit(log_odds))) < MAX_Z_SCORE
    assert abs(np.diff(included, axis=1)).sum() > 100


def test_posterior_is_equivariant_to_response_scale():
    frame = make_small_frame("Gumbel", 150)
    fits = [
        sample_fit(
            smx.smooth_mixture("y ~ x + w", frame.assign(y=scale * (frame.y + 50)), family=GUMBEL)
        )
        for scale in (1, 1e8)
    ]
    draws = [fit.coefficients["mu_coefficients"].values[:, :, 0] for fit in fits]
    assert compute_max_abs_z(compute_location_and_scale_z(draws[0], draws[1] / 1e8)) < MAX_Z_SCORE


@pytest.mark.slow
def test_log_density_family_supports_posterior_predictive_and_multiprocessing():
    family = smx.Family(
        log_density=lambda y, mu, b: compute_laplace_log_density(y, mu, b),
        links=LOCATION_SCALE_LINKS,
        support="reals",
    )
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": (x := rng.normal(size=200)), "y": 2 * x + rng.laplace(size=200)})
    model = smx.smooth_mixture("y ~ x", frame, family=family)
    fit = sample_fit(model, 100, cores=2, mp_ctx="spawn")
    y = pm.sample_posterior_predictive(fit.idata, model=model, random_seed=0, progressbar=False)
    assert abs(y.posterior_predictive["y"].values - 2 * x).mean() == pytest.approx(1, abs=0.25)
    cv = smx.cross_validate(model, 2, draws=300, cores=2, random_seed=0, progressbar=False)
    assert cv.elpd == pytest.approx(stats.laplace.logpdf(frame.y - 2 * x).sum(), abs=8)


def test_unnormalized_density_is_rejected():
    family = smx.Family(
        log_density=lambda y, mu: y * pt.log(mu) - pt.gammaln(y + 1) - 2 * mu,
        links={"mu": "log"},
        support="counts",
    )
    with pytest.raises(ValueError, match=r"integrates to 0\.\d+ .* normalising constant"):
        smx.smooth_mixture("y ~ x", make_small_frame("poisson", 30), family=family)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"links": LOCATION_SCALE_LINKS}, "either"),
        (
            {"log_density": compute_laplace_log_density, "links": LOCATION_SCALE_LINKS},
            "`support` must be one of",
        ),
        ({"distribution": pm.Laplace}, "`links` must name"),
        ({"distribution": pm.Laplace, "links": {"mu": "identity", "b": "exp"}}, "Unknown link"),
        (
            {"distribution": lambda mu, b: pm.Normal.dist(mu), "links": LOCATION_SCALE_LINKS},
            "not depend",
        ),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        smx.Family(**arguments)
