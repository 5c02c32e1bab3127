"""The smooth mixtures in optimised plain PyMC, with the same priors.

Only the prior hyperparameters and the standardised design matrices come from our model spec.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

INVERSE_LINKS = {"identity": lambda eta: eta, "log": pt.exp, "logit": pt.sigmoid}


def _make_log_density(make_distribution):
    return lambda y, **theta: pm.logp(make_distribution(**theta), y)


def _compute_split_t_log_density(y, mu, sigma, nu, skew):
    z = (y - mu) / (sigma * pt.switch(y > mu, skew, 1))
    return pm.logp(pm.StudentT.dist(nu), z) + pt.log(2 / (sigma * (1 + skew)))


def _compute_generalized_poisson_log_density(y, mu, phi):
    theta = mu / (1 + phi * mu)
    return y * pt.log(theta) + (y - 1) * pt.log1p(phi * y) - theta * (1 + phi * y)


def _make_hurdle_log_density(name):
    """Return an explicit hurdle log-density, which is faster than PyMC's hurdle distributions."""

    def log_density(y, psi, **theta):
        positive = LOG_DENSITIES[name](np.where(y > 0, y, 1), **theta)
        return (y > 0) * (pt.log(psi) + positive) + (y == 0) * pt.log1p(-psi)

    return log_density


def _compute_pareto_log_density(y, mu, alpha):
    scale = mu / pt.expm1(np.log(2) / alpha)
    return pt.log(alpha / scale) - (alpha + 1) * pt.log1p(y / scale)


def _compute_ordered_beta_log_density(y, mu, kappa, lower, upper):
    odds, lower_odds, is_interior = mu / (1 - mu), lower / (1 - lower), y % 1 > 0
    zero, one = lower_odds / (odds + lower_odds), odds / (odds + lower_odds + upper / (1 - upper))
    beta = LOG_DENSITIES["beta"](np.where(is_interior, y, 0.5), mu=mu, kappa=kappa)
    mass = pt.switch(is_interior, 1 - zero - one, pt.switch(y > 0, one, zero))
    return pt.log(mass) + is_interior * beta


def _compute_ordinal_log_density(y, p, **gaps):
    """For one component whose gaps have no covariates."""
    cutpoints = pt.cumsum(pt.concatenate([[0.0], *gaps.values()]))
    return pm.logp(pm.OrderedLogistic.dist(pm.math.logit(p), cutpoints), y - y.min())


def _compute_interval_log_probability(spec, **theta):
    """For the Weibull and lognormal, whose intervals may start at 0 or end at infinity."""
    lower, upper = spec.data.frame.lower.values, spec.data.frame.end.values

    def compute_survival(y):
        if spec.family.name == "lognormal":
            return pt.erfc((np.log(y) - theta["mu"]) / (theta["sigma"] * 2**0.5)) / 2
        log_scale = pt.log(theta["mu"]) - pt.gammaln(1 + 1 / theta["alpha"])
        return pt.exp(-pt.exp(theta["alpha"] * (np.log(y) - log_scale)))

    has_lower, has_upper, is_exact = lower > 0, upper < np.inf, lower == upper
    mass = pt.switch(has_lower, compute_survival(np.where(has_lower, lower, 1)), 1)
    mass -= (has_upper & ~is_exact) * compute_survival(np.where(has_upper, upper, 1))
    if not is_exact.any():
        return pt.log(mass)
    return pt.switch(is_exact, LOG_DENSITIES[spec.family.name](spec.data.y, **theta), pt.log(mass))


LOG_DENSITIES = {
    "pareto": _compute_pareto_log_density,
    "inverse_gaussian": _make_log_density(pm.Wald.dist),
    "ordered_beta": _compute_ordered_beta_log_density,
    "ordinal": _compute_ordinal_log_density,
    "positive_poisson": lambda y, mu: y * pt.log(mu) - pt.log(pt.expm1(mu)),
    "positive_negative_binomial": lambda y, mu, alpha: (
        pm.logp(pm.NegativeBinomial.dist(mu, alpha), y) - pt.log1mexp(-alpha * pt.log1p(mu / alpha))
    ),
    "hurdle_poisson": _make_hurdle_log_density("positive_poisson"),
    "hurdle_negative_binomial": _make_hurdle_log_density("positive_negative_binomial"),
    "gaussian": _make_log_density(pm.Normal.dist),
    "student_t": _make_log_density(pm.StudentT.dist),
    "split_t": _compute_split_t_log_density,
    "lognormal": _make_log_density(pm.LogNormal.dist),
    "gamma": _make_log_density(lambda mu, alpha: pm.Gamma.dist(alpha, alpha / mu)),
    "weibull": _make_log_density(
        lambda mu, alpha: pm.Weibull.dist(alpha, mu / pt.exp(pt.gammaln(1 + 1 / alpha)))
    ),
    "beta": _make_log_density(lambda mu, kappa: pm.Beta.dist(mu * kappa, (1 - mu) * kappa)),
    "poisson": _make_log_density(pm.Poisson.dist),
    "negative_binomial": _make_log_density(pm.NegativeBinomial.dist),
    "generalized_poisson": _compute_generalized_poisson_log_density,
    "bernoulli": _make_log_density(pm.Bernoulli.dist),
    "binomial": _make_log_density(pm.Binomial.dist),
    "beta_binomial": _make_log_density(
        lambda mu, kappa, n: pm.BetaBinomial.dist(mu * kappa, (1 - mu) * kappa, n)
    ),
    "zero_inflated_poisson": _make_log_density(pm.ZeroInflatedPoisson.dist),
    "zero_inflated_negative_binomial": _make_log_density(pm.ZeroInflatedNegativeBinomial.dist),
    "hurdle_gamma": _make_hurdle_log_density("gamma"),
    "hurdle_lognormal": _make_hurdle_log_density("lognormal"),
}


def build_plain_model(spec, tune_pseudo_prior=True):
    """Build a model with separate slopes for each component, using our variable names.

    By default an excluded slope has a pseudo-prior of the posterior's scale (Carlin and Chib),
    which lets it re-enter the model far more often. Without `tune_pseudo_prior` it follows its
    slab, as in the textbook formulation.
    """
    y, component_count = spec.data.y, spec.component_count
    matrices = spec.build_matrices(spec.data.frame)
    y = y.astype(int) if spec.family.support.is_discrete else y
    with pm.Model() as model:
        eta = {
            predictor.name: declare_linear_predictor(predictor, matrix[:, 1:], tune_pseudo_prior)
            for predictor, matrix in zip(spec.predictors, matrices, strict=False)
        }
        gate = eta.pop("gate", None)
        trials = {"n": matrices[-1].astype(int)} if spec.family.has_trials else {}

        def compute_log_density(family, components):
            theta = {
                p.name: INVERSE_LINKS[p.link.name](eta[p.name][:, components])
                for p in family.parameters
            }
            theta |= {
                name: value[:, 0] if components == 0 else value for name, value in trials.items()
            }
            if spec.observation_spec.has_intervals:
                return _compute_interval_log_probability(spec, **theta)
            response = y if isinstance(components, int) else y[:, None]
            return LOG_DENSITIES[family.name.partition("(")[0]](response, **theta)

        if component_count == 1:
            log_likelihoods = compute_log_density(spec.family, 0)
        else:  # Equivalent to `pm.Mixture`, which does not accept mixtures as components.
            if members := spec.family.members:
                columns = [
                    compute_log_density(family, int(mask.argmax())) for family, mask in members
                ]
                log_densities = pt.stack(columns, axis=1)
            else:
                log_densities = compute_log_density(spec.family, slice(None))
            log_joint = pt.special.log_softmax(gate, axis=1) + log_densities
            log_likelihoods = pt.logsumexp(log_joint, axis=1)
        if spec.observation_spec.is_weighted:
            log_likelihoods *= spec.data.weight
        pm.Potential("y", log_likelihoods.sum())
    return model


def convert_initial_point(spec, point):
    """Convert one of our posterior draws to the variables of the plain model."""
    scales = [name for name in point if name.endswith("_scale")]
    inverses = {name.replace("_scale", "_inverse_scale"): 1 / point[name] for name in scales}
    return {name: value for name, value in point.items() if name not in scales} | inverses


def declare_linear_predictor(predictor, x, tune_pseudo_prior):
    """Declare the coefficients of `predictor`, and return η (row, component)."""
    name, effects = predictor.name, predictor.fixed_effects
    prior, sharing_matrix = effects.prior, effects.coefficient_sets.sharing_matrix
    set_count, column_count = sharing_matrix.shape[1], x.shape[1]
    scale = np.ones(1 + column_count)
    if prior.scales:
        # Every term here has one column, so 1/τ is half-normal.
        inverse_scale = pm.HalfNormal(f"{name}_inverse_scale", shape=len(prior.scales.labels))
        estimated_scale = pm.Deterministic(f"{name}_scale", 1 / inverse_scale)
        scale = pt.concatenate([estimated_scale, [1]])[prior.scales.scale_of_column]
    intercept = pm.Normal(
        f"{name}_intercept", prior.intercept_mean, prior.intercept_sd * scale[0], shape=set_count
    )
    if not column_count:
        return intercept[None] @ sharing_matrix.T
    if predictor.selectable_terms:
        shape = (
            column_count
            if effects.coefficient_sets.shares_indicators
            else (set_count, column_count)
        )
        included = pm.Bernoulli(f"{name}_included", prior.inclusion, shape=shape)
        pseudo_precision = (
            prior.pseudo_prior_sd**-2 if tune_pseudo_prior else np.diag(prior.precision)
        )
        mask = included[..., None]
        tau = (
            mask * mask.mT * prior.precision + (1 - mask) * np.eye(column_count) * pseudo_precision
        )
    else:
        included, tau = 1, prior.precision
    # The density is explicit because pm.MvNormal(tau=) fails on a batch of vectors.
    slab = pm.Flat(f"{name}_slab", shape=(set_count, column_count))
    cholesky_factor = pt.linalg.cholesky(tau) / (included * scale[1:] + 1 - included)[..., None]
    whitened = (slab[..., None] * cholesky_factor).sum(axis=-2)
    log_diagonal = pt.log(pt.diagonal(cholesky_factor, axis1=-2, axis2=-1))
    pm.Potential(f"{name}_prior", (log_diagonal - whitened**2 / 2).sum())
    return (intercept + x @ (slab * included).T) @ sharing_matrix.T
