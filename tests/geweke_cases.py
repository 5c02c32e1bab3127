"""A table of Geweke's models on a few rows, and fits constructed from given parameter values."""

import arviz as az
import numpy as np

import pymc_smoothmix as smx
from pymc_smoothmix.distributions.inspection import view_mixture
from tests import geweke_reference
from tests.cases import PRIORS, make_small_frame

STATE_PRIORS = {
    "mu": {"mean": 0.5, "sd": 1, "state_spread": 1.5},
    "sigma": {"scale": 1.2, "df": 8, "state_df": 5},
}
COMPONENT_PRIORS = {
    "mu": {"mean": 0.5, "sd": 1, "component_spread": 1.2},
    "sigma": {"scale": 1.2, "df": 8, "component_df": 6},
}
INFORMATIVE_PRIORS = {name: STATE_PRIORS[name] | COMPONENT_PRIORS[name] for name in STATE_PRIORS}
# Well-separated components around a known mean, so that the zero-mean constraints matter.
SEPARATED_PRIORS = INFORMATIVE_PRIORS | {"mu": {"mean": 0.5, "sd": 0.2, "component_spread": 4}}
STATIONARY_SERIES_OPTIONS = {"series": "g", "missing": "drop", "initial": "stationary"}
# The default priors, with a minimum σ that is often active.
MIN_SIGMA_OPTIONS = {"priors": {"sigma": {"resolution": 0.3}}}
FREE_SERIES_OPTIONS = {"series": "g", "missing": "drop"}
COMPOUND_OPTIONS = {
    "states": 2,
    "components": 2,
    "priors": INFORMATIVE_PRIORS,
} | STATIONARY_SERIES_OPTIONS
PROBIT_OPTIONS = {"priors": COMPONENT_PRIORS | {"gate": {"sd": 1}}, "varying": "~ w"}
SELECTION_OPTIONS = {"formula": "y ~ x * w", "select": True}
COUNT_PRIORS = PRIORS["negative_binomial"]

CASES = {
    "normal": (smx.normal_mixture, {"components": 3, "priors": COMPONENT_PRIORS}),
    "markov": (
        smx.markov_mixture,
        {"states": 3, "priors": STATE_PRIORS} | STATIONARY_SERIES_OPTIONS,
    ),
    "markov switching": (
        smx.markov_mixture,
        {"sharing": "reference", "priors": STATE_PRIORS} | STATIONARY_SERIES_OPTIONS,
    ),
    "compound": (smx.compound_markov_mixture, COMPOUND_OPTIONS),
    "compound 3 states": (
        smx.compound_markov_mixture,
        COMPOUND_OPTIONS
        | {"states": 3, "priors": INFORMATIVE_PRIORS | {"transition": {"persistence": 1}}},
    ),
    "compound uncorrelated": (
        smx.compound_markov_mixture,
        COMPOUND_OPTIONS
        | {"components": 3, "serial_correlation": False, "priors": SEPARATED_PRIORS},
    ),
    "compound 1 state": (smx.compound_markov_mixture, COMPOUND_OPTIONS | {"states": 1}),
    "probit 2": (smx.smoothly_mixing_regression, PROBIT_OPTIONS),
    "probit 3": (smx.smoothly_mixing_regression, PROBIT_OPTIONS | {"components": 3}),
    "probit 4": (
        smx.smoothly_mixing_regression,
        PROBIT_OPTIONS | {"components": 4, "varying": "~ 1"},
    ),
    "default normal": (smx.normal_mixture, MIN_SIGMA_OPTIONS),
    "default markov": (smx.markov_mixture, MIN_SIGMA_OPTIONS | FREE_SERIES_OPTIONS),
    "default compound": (smx.compound_markov_mixture, MIN_SIGMA_OPTIONS | FREE_SERIES_OPTIONS),
    "default probit": (smx.smoothly_mixing_regression, MIN_SIGMA_OPTIONS | {"varying": "~ w"}),
    "selected normal": (smx.normal_mixture, SELECTION_OPTIONS | {"priors": COMPONENT_PRIORS}),
    "selected markov": (
        smx.markov_mixture,
        SELECTION_OPTIONS | {"sharing": "reference", "priors": STATE_PRIORS} | FREE_SERIES_OPTIONS,
    ),
    "selected compound": (smx.compound_markov_mixture, COMPOUND_OPTIONS | SELECTION_OPTIONS),
    "selected probit": (
        smx.smoothly_mixing_regression,
        SELECTION_OPTIONS | {"components": 3, "varying": "~ w", "priors": COMPONENT_PRIORS},
    ),
    "markov groups": (
        smx.markov_mixture,
        {"formula": "y ~ x + (1 | g)", "family": "bernoulli"} | FREE_SERIES_OPTIONS,
    ),
    "default markov gaussian": (
        smx.markov_mixture,
        {"priors": "unit_information", "select": True} | FREE_SERIES_OPTIONS,
    ),
    "markov counts": (
        smx.markov_mixture,
        {
            "family": "negative_binomial",
            "sharing": "separate",
            "select": True,
            "priors": COUNT_PRIORS,
        }
        | STATIONARY_SERIES_OPTIONS,
    ),
}
MARKOV_CASE_IDS = [
    name for name, (_, options) in CASES.items() if "series" in options and "1 " not in name
]


def make_case_frame(case, row_count=8):
    """Return three interleaved series. If the case drops missing values, y is NaN in one row."""
    options = CASES[case][1]
    data = make_small_frame(options.get("family", "gaussian"), row_count)
    return data.assign(y=data.y.where(data.index != 3)) if "missing" in options else data


def build_geweke_model(case, data=None):
    factory, options = CASES[case]
    data = make_case_frame(case) if data is None else data
    return factory(data=data, **{"formula": "y ~ x"} | options)


def make_fit_from_points(model, *points):
    """Return a `Fit` whose draws are `points`.

    Learnt scales do not affect the likelihood, so the points may omit them.
    """
    view = view_mixture(model)
    scales = {
        term.variable_names["scale"]: term.prior.scales.mode
        for term in view.spec.slab_terms
        if term.prior.scales
    }
    points = [scales | {"precision_rate": 1.0} | point for point in points]
    idata = az.from_dict(
        {
            "posterior": {name: np.array([[p[name] for p in points]]) for name in view.variables},
            "observed_data": {view.observed.name: view.get_response()},
        },
        coords={dim: list(labels) for dim, labels in model.coords.items()},
        dims={name: list(dims) for name, dims in model.named_vars_to_dims.items()},
    )
    return smx.Fit(model, idata)


def draw_prior_points(model, point_count, seed=0):
    rng = np.random.default_rng(seed)
    spec = view_mixture(model).spec
    return [geweke_reference.draw_prior(spec, rng) for _ in range(point_count)]


def make_two_state_point(
    means=(-1, 1), sds=(2, 0.5), transition=((0.8, 0.2), (0.1, 0.9)), slopes=()
):
    """Return a point of `markov_mixture`, with `slopes` on the standardised covariates."""
    return {
        "transition": np.array(transition),
        "initial": geweke_reference.compute_stationary_distribution(np.array(transition)),
        "precision_rate": np.array(1.0),
        "precision": np.array(1.0),
        "state_precision": np.array(sds, dtype=float) ** -2,
        "mu_common": np.array([0.0, *slopes]),
        "mu_offset": np.array(means, dtype=float)[:, None],
    }
