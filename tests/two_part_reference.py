"""An independent implementation of the models with atoms, and tables of small cases."""

import numpy as np
from scipy import special, stats

import pymc_smoothmix as smx
from tests import group_reference, reference
from tests.inference.newton_geweke import draw_prior_point
from tests.multilevel_cases import make_grouped_frame

INFORMATIVE_PRIORS = {
    "participation": {"mean": 0.6, "sd": 0.15},
    "atoms": {"mean": 0.5, "spread": 2, "shape": 3, "rate": 1.5},
}
PENALTY_PRIOR = {"penalty_shape": 3, "penalty_rate": 1}
LASSO_PRIORS = INFORMATIVE_PRIORS | {
    "participation": INFORMATIVE_PRIORS["participation"] | PENALTY_PRIOR,
    "amount": PENALTY_PRIOR,
}
_ROW_DATA = {"exposure": "t", "weights": "f"}
CASES = {
    "dirichlet process": {"atoms": 5, "priors": LASSO_PRIORS},
    "normal probit": {"errors": "normal", "link": "probit", "priors": LASSO_PRIORS},
    "spike cloglog": {
        "atoms": 3,
        "link": "cloglog",
        "slopes": "spike_and_slab",
        "priors": INFORMATIVE_PRIORS,
    },
    "default": {"atoms": 3, "priors": {"atoms": {"resolution": 0.5}}},
    "groups": {"atoms": 3, "formulas": {"amount": "~ x + w + (1 | half)"}, "priors": LASSO_PRIORS},
    "smooth": {"atoms": 3, "formulas": {"amount": "~ s(x, k=4)"}, "priors": INFORMATIVE_PRIORS},
    "no terms": {"atoms": 3, "formulas": {"amount": "~ 1", "participation": "~ 1"}},
    "smooth mixture": {"errors": "smooth_mixture", "formulas": {"sigma": "~ w"}},
    "scale and exposure": {
        "atoms": 3,
        "formulas": {"sigma": "~ x + w"},
        "exposure": "t",
        "priors": LASSO_PRIORS | {"sigma": {"penalty_shape": 3, "penalty_rate": 0.3}},
    },
    "weighted": {"atoms": 3, "formulas": {"sigma": "~ w"}} | _ROW_DATA,
    "weighted normal": {"errors": "normal", "formulas": {"sigma": "~ w"}} | _ROW_DATA,
    "weighted smooth mixture": {"errors": "smooth_mixture"} | _ROW_DATA,
}
_SCALE_PRIORS = {"atoms": INFORMATIVE_PRIORS["atoms"], "sigma": {"shrinkage": 8}}
_SCALE_ARGUMENTS = {"atoms": 3, "formulas": {"sigma": "~ x + w"}, "priors": _SCALE_PRIORS}
# Arguments of `dirichlet_process_mixture`.
MIXTURE_CASES = {
    "density": {"formula": "y ~ 1", "atoms": 4},
    "scale and offset": _SCALE_ARGUMENTS | {"offset": "t"},
    "scale and groups": _SCALE_ARGUMENTS | {"formula": "y ~ x + (1 | half)", "offset": "t"},
    "smooth scale": _SCALE_ARGUMENTS | {"formulas": {"sigma": "~ s(w, k=4)"}},
    "weighted regression": _SCALE_ARGUMENTS | {"offset": "t", "weights": "f"},
}
INVERSE_LINKS = {"logit": special.expit, "probit": special.ndtr, "cloglog": stats.gumbel_l.cdf}


def make_real_frame(row_count=12):
    """Return rows with a real y, and the columns of `add_observation_columns`."""
    return make_grouped_frame("gaussian", row_count)


def make_frame(row_count=12):
    data = make_real_frame(row_count)
    return data.assign(y=np.exp(data.y / 2) * (data.index % 3 > 0))


def build_model(case, row_count=12, **overrides):
    """Build the model of a case of `CASES` or `MIXTURE_CASES`."""
    if case in CASES:
        factory, arguments = smx.two_part, {"data": make_frame(row_count)} | CASES[case]
    else:
        factory = smx.dirichlet_process_mixture
        arguments = {"data": make_real_frame(row_count)} | MIXTURE_CASES[case]
    return factory(**{"formula": "y ~ x + w"} | arguments | overrides)


def get_column(spec, matrices, name, default):
    """Return the column `name` (row,) of the observation matrix, or `default` if there is none."""
    names = spec.observation_spec.column_names
    return matrices[-1][:, names.index(name)] if name in names else default


class TruncatedGamma:
    @staticmethod
    def rvs(shape, scale, upper, size, random_state):
        uniforms = random_state.uniform(0, stats.gamma.cdf(upper, shape, scale=scale), size)
        return stats.gamma.ppf(uniforms, shape, scale=scale)

    @staticmethod
    def logpdf(value, shape, scale, upper):
        gamma = stats.gamma(shape, scale=scale)
        return gamma.logpdf(value) - gamma.logcdf(upper)


def _iter_scipy_priors(part, point):
    """Yield (prior, SciPy distribution, its parameters) for `part.priors`, parents first."""
    for prior in group_reference.list_other_priors(part):
        if prior.name == "atom_mean":
            atom_prior = part.atoms.prior
            sd = np.sqrt(atom_prior.variance_ratio / point["atom_precision"])[:, None]
            yield prior, stats.norm, (atom_prior.mean, sd)
        elif prior.name == "stick":
            yield prior, stats.expon, (0, 1 / point["concentration"])
        elif prior.name.endswith("_slopes"):
            yield prior, stats.laplace, (0, point[prior.name.replace("slopes", "penalty")] ** -0.5)
        elif prior.name.endswith("_intercept"):
            factor = np.prod([point[name] for name in prior.parents])
            yield prior, stats.norm, (prior.mean, (factor * prior.precision[0]) ** -0.5)
        elif prior.upper < np.inf:
            yield prior, TruncatedGamma, (prior.alpha, 1 / prior.rate, prior.upper)
        else:
            yield prior, stats.gamma, (prior.alpha, 0, 1 / prior.rate)


def draw_prior(part, rng):
    point = draw_prior_point(part, rng)
    for prior, distribution, parameters in _iter_scipy_priors(part, point):
        point[prior.name] = np.array(
            distribution.rvs(*parameters, size=prior.shape, random_state=rng)
        )
    return point


def compute_log_prior(part, point):
    terms = (
        distribution.logpdf(point[prior.name], *parameters).sum()
        for prior, distribution, parameters in _iter_scipy_priors(part, point)
    )
    return reference.compute_log_prior(part, point) + sum(terms)


def compute_linear_predictor(term, point, matrix):
    """Return x′b (row,), including the intercept if there is one."""
    name, slopes = term.name, np.zeros((1, 0))
    if f"{name}_slab" in point:
        slopes = point[f"{name}_slab"] * reference.compute_column_masks(term, point)
    slopes = point.get(f"{name}_slopes", slopes)
    return matrix[:, 1:] @ slopes[0] + point.get(f"{name}_intercept", [0])[0]


def compute_participation_probability(part, point, matrix, exposure=1.0):
    """Return P(y > 0) (row,), where periods of unit exposure are independent."""
    eta = compute_linear_predictor(part.terms[0], point, matrix)
    probability = INVERSE_LINKS[part.family.name.split("_")[-1]](eta)
    with np.errstate(divide="ignore"):
        return -np.expm1(exposure * np.log1p(-probability))


def compute_amount_parameters(part, point, matrices):
    """Return the mixture weights, means and sds (component, row or 1) of the normal mixture."""
    if "atom_mean" not in point:
        mean, log_sd, gate = reference.compute_linear_predictors(part, point, matrices)
        return special.softmax(gate, axis=0), mean, np.exp(log_sd)
    stick_fractions = np.append(1 - np.exp(-point.get("stick", np.zeros(0))), 1)
    weight = stick_fractions * np.cumprod(np.append(1, 1 - stick_fractions[:-1]))
    location, scale = (
        compute_linear_predictor(predictor.fixed_effects, point, matrix)
        for predictor, matrix in zip(part.predictors, matrices, strict=False)
    )
    name = part.predictors[0].name
    mean = point["atom_mean"] + location + get_column(part, matrices, "offset", 0.0)
    mean = mean + group_reference.compute_group_contribution(part, name, point, matrices)
    return weight[:, None], mean, point["atom_precision"][:, None] ** -0.5 * np.exp(scale)


def compute_response_distribution(spec, point, matrices):
    """Return P(y > 0) (row,), and the weights and SciPy distribution of y given y > 0."""
    amount, sigma, participation, *gate = matrices
    weight, mean, sd = compute_amount_parameters(spec.amount, point, [amount, sigma, *gate])
    exposure = np.exp(get_column(spec, matrices, "offset", 0.0))
    p = compute_participation_probability(spec.participation, point, participation, exposure)
    return p, weight, stats.lognorm(sd, scale=np.exp(mean))


def compute_log_likelihood(spec, point, y, matrices):
    """Return the pointwise log-likelihood (row,)."""
    p, weight, distribution = compute_response_distribution(spec, point, matrices)
    amount_log_density = special.logsumexp(
        distribution.logpdf(np.where(y > 0, y, 1)), b=weight, axis=0
    )
    return np.where(y > 0, np.log(p) + amount_log_density, np.log1p(-p))
