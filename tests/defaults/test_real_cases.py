"""Default fits of the less common families and options converge, and match maximum likelihood."""

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.discrete.truncated_model import TruncatedLFNegativeBinomialP, TruncatedLFPoisson
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pymc_smoothmix as smx
from tests.cases import get_spec
from tests.real_cases import REAL_CASES
from tests.reference_families import DISTRIBUTIONS

pytestmark = pytest.mark.slow
OPTIMIZER_OPTIONS = {"disp": False, "method": "bfgs", "maxiter": 1000}


@pytest.mark.parametrize("case", REAL_CASES)
def test_default_fit_converges(case):
    fit = smx.fit(REAL_CASES[case].build_model(), random_seed=1, progressbar=False)
    print(case, fit.log_likelihood.shape, fit.verdict)
    assert fit.diagnosis.ok


def maximize_scipy_likelihood(spec, x):
    """Maximize the reference log-likelihood, for the models that statsmodels lacks."""
    y, frame, distribution = spec.data.y, spec.data.frame, DISTRIBUTIONS[spec.family.name]

    def compute_log_likelihood(theta):
        eta = x @ theta[: x.shape[1]], *theta[x.shape[1] :]
        terms = distribution.log_density(y, *eta)
        if "end" in frame:
            mass = distribution.cdf(frame.end.values, *eta) - distribution.cdf(
                frame.lower.values, *eta
            )
            terms = np.log(mass, out=terms, where=(frame.lower < frame.end).values)
        return terms.sum()

    centers = [term.prior.intercept_mean for term in spec.slab_terms]
    start = np.insert(centers, 1, np.zeros(x.shape[1] - 1))
    statsmodels_model = GenericLikelihoodModel(
        y, x, compute_log_likelihood, extra_params_names=spec.family.parameter_names[1:]
    )
    return statsmodels_model.fit(start, **OPTIMIZER_OPTIONS)


def fit_reference(case, spec, x):
    """Return the estimates and standard errors of the slopes of the design `x`."""
    kind, y, slopes = case.partition(",")[0], spec.data.y, slice(1, x.shape[1])
    if kind == "ordinal":
        result, slopes = (
            OrderedModel(y, x[:, 1:], distr="logit").fit(**OPTIMIZER_OPTIONS),
            slice(x.shape[1] - 1),
        )
    elif kind.startswith("hurdle"):
        model_type = TruncatedLFPoisson if "Poisson" in kind else TruncatedLFNegativeBinomialP
        result = model_type(y, x).fit(**OPTIMIZER_OPTIONS)
    elif kind == "inverse Gaussian":
        family = sm.families.InverseGaussian(sm.families.links.Log())
        result = sm.GLM(y, x, family).fit(scale="dev")
    elif kind == "survey":
        family = sm.families.Binomial() if "abortion" in case else sm.families.Gaussian()
        result = sm.GLM(y, x, family, var_weights=spec.data.weight).fit(cov_type="HC0")
    else:
        result = maximize_scipy_likelihood(spec, x)
    return result.params[slopes], result.bse[slopes]


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize(
    "case",
    [
        name
        for name, case in REAL_CASES.items()
        if " and " not in name and case.factory is smx.smooth_mixture
    ],
)
def test_slopes_match_maximum_likelihood(case):
    model = REAL_CASES[case].build_model(select=False)
    spec, fit = get_spec(model), smx.fit(model, random_seed=1, progressbar=False)
    estimates, standard_errors = fit_reference(case, spec, spec.build_matrices(spec.data.frame)[0])
    draws = fit.draws.parameters.coefficients[0][:, 0, 1:]
    distances = (draws.mean(axis=0) - estimates) / standard_errors
    ratios = draws.std(axis=0) / standard_errors
    print(case, distances.round(2), ratios.round(2))
    assert np.abs(distances).max() < 0.5
    np.testing.assert_allclose(ratios, 1, atol=0.15)
