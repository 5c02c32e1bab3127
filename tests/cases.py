"""A table of small smooth mixtures that parametrizes the tests shared by all models."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.distributions.inspection import view_mixture
from pymc_smoothmix.inference.samplers.kernel_data import build_kernel_data
from pymc_smoothmix.kernels.moves.block_sweep import BlockSweep
from pymc_smoothmix.model.arguments.common import resolve_family
from tests import reference

GUMBEL = smx.Family(pm.Gumbel, {"mu": "identity", "beta": "log"})

# Informative priors, so that with few rows a chain mixes over the whole prior. Their scales are
# fixed, because tests that average over one long chain require light tails.
PRIORS = {
    "gaussian": {
        "mu": {"mean": 0, "sd": 1, "shrinkage": 8},
        "sigma": {"mean": 1.5, "sd": 0.5, "shrinkage": 1},
    },
    "poisson": {"mu": {"mean": 1.5, "sd": 0.8, "shrinkage": 2}},
    "negative_binomial": {
        "mu": {"mean": 4, "sd": 2, "shrinkage": 2},
        "alpha": {"mean": 2, "sd": 1, "shrinkage": 2},
    },
    "generalized_poisson": {
        "mu": {"mean": 2, "sd": 1, "shrinkage": 1},
        "phi": {"mean": 0.2, "sd": 0.1, "shrinkage": 0.2},
    },
    "beta": {
        "mu": {"mean": 0.4, "sd": 0.1, "shrinkage": 2},
        "kappa": {"mean": 6, "sd": 2, "shrinkage": 1},
    },
}
_SHAPE_PRIOR = {"mean": 2, "sd": 0.6, "shrinkage": 1}
_PROBABILITY_PRIOR = {"mean": 0.6, "sd": 0.15, "shrinkage": 2}
PRIORS |= {
    "student_t": PRIORS["gaussian"] | {"nu": {"mean": 6, "sd": 3, "shrinkage": 1}},
    "lognormal": PRIORS["gaussian"],
    "gamma": {"mu": _SHAPE_PRIOR, "alpha": _SHAPE_PRIOR},
    "weibull": {"mu": _SHAPE_PRIOR, "alpha": _SHAPE_PRIOR},
    "bernoulli": {"p": _PROBABILITY_PRIOR},
    "binomial": {"p": _PROBABILITY_PRIOR},
    "beta_binomial": PRIORS["beta"],
    "Gumbel": {"mu": PRIORS["gaussian"]["mu"], "beta": _SHAPE_PRIOR},
}
PRIORS["split_t"] = PRIORS["student_t"] | {"skew": _SHAPE_PRIOR}
PRIORS |= {
    "pareto": PRIORS["gamma"],
    "inverse_gaussian": {"mu": _SHAPE_PRIOR, "lam": _SHAPE_PRIOR},
    "ordered_beta": PRIORS["beta"] | {"lower": PRIORS["beta"]["mu"], "upper": _PROBABILITY_PRIOR},
    "ordinal(1 to 4)": {"p": _PROBABILITY_PRIOR, "gap_1": _SHAPE_PRIOR, "gap_2": _SHAPE_PRIOR},
    "gaussian+student_t": PRIORS["student_t"],
    "gamma+inverse_gaussian+gamma": PRIORS["gamma"] | {"lam": _SHAPE_PRIOR},
}
PRIORS |= {
    name: PRIORS[name.removeprefix("zero_inflated_").removeprefix("hurdle_")]
    | {"psi": _PROBABILITY_PRIOR}
    for name in reference.DISTRIBUTIONS
    if name.startswith(("zero", "hurdle"))
}

CASES = {
    "poisson regression": {"family": "poisson", "formula": "y ~ x + w + g", "keep": "w"},
    "gaussian separate": {"family": "gaussian", "components": 3, "formulas": {"sigma": "~ w"}},
    "negative binomial proportional": {
        "family": "negative_binomial",
        "components": 3,
        "formulas": {"alpha": "~ x"},
        "sharing": "proportional",
    },
    "beta reference": {
        "family": "beta",
        "components": 3,
        "formulas": {"kappa": "~ w"},
        "sharing": "reference",
    },
    "poisson published": {
        "family": "poisson",
        "components": 3,
        "sharing": "reference",
        "preset": "published",
    },
    "poisson probit": {"family": "poisson", "components": 3, "gate_link": "probit"},
    "generalized poisson": {
        "family": "generalized_poisson",
        "components": 2,
        "formulas": {"phi": "~ w"},
        "gate": "~ 1",
        "select": "phi",
    },
}

# Two components of each family that is not in CASES, with a covariate for every parameter.
FAMILY_CASES = {
    name: {
        "family": GUMBEL if name == "Gumbel" else name.split("+") if "+" in name else name,
        "components": max(name.count("+") + 1, 2),
        "formulas": dict.fromkeys(list(PRIORS[name])[1:], "~ w"),
        "trials": "n" if name in ("binomial", "beta_binomial") else None,
    }
    for name in PRIORS
    if all(name != case["family"] for case in CASES.values())
}

_TWO_COMPONENTS = {"components": 2, "gate": "~ z"}
FEATURE_CASES = {
    "links": {"family": "gamma", "links": {"mu": "softplus", "alpha": "softplus"}}
    | _TWO_COMPONENTS,
    "exposure": {"family": "poisson", "exposure": "t"} | _TWO_COMPONENTS,
    "censored": {"family": "gaussian", "censored": ("-t", "t")} | _TWO_COMPONENTS,
    "truncated": {"family": "poisson", "truncated": (1, "n + 3")} | _TWO_COMPONENTS,
    "censored and truncated": {
        "family": "gamma",
        "censored": (None, "t + 1"),
        "truncated": ("t / 9", None),
    }
    | _TWO_COMPONENTS,
    "panel": {"family": "poisson", "groups": "id", "components": 3, "gate": "~ z"},
    "probit panel": {"family": "gaussian", "groups": "id", "gate_link": "probit"} | _TWO_COMPONENTS,
    "learnt inclusion": {"family": "poisson", "settings": {"inclusion": (2, 3)}} | _TWO_COMPONENTS,
    "slabs": {
        "family": "poisson",
        "formula": "y ~ w + tps(x, knots=2)",
        "settings": {"shrinkage": [1, 4], "slab_variance": {"tps(x, knots=2)": 0.1}},
    }
    | _TWO_COMPONENTS,
}
WEIGHTED_CASES = {
    "weighted": FEATURE_CASES["truncated"] | {"weights": "f"},
    "weighted panel": FEATURE_CASES["panel"] | {"weights": "f"},
}
ALL_CASES = CASES | FAMILY_CASES | FEATURE_CASES | WEIGHTED_CASES


def mark_slow_except(cases, *fast_cases):
    """Return `cases` as pytest parameters, all marked slow except `fast_cases`."""
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]),
            marks=[] if case in fast_cases else pytest.mark.slow,
        )
        for case in cases
    ]


def make_small_frame(family, row_count, seed=0):
    """Simulate correlated covariates x and w, a factor g, and a response y from `family`."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    frame = pd.DataFrame({"x": 3 + 2 * x, "w": 0.7 * x + 0.7 * rng.normal(size=row_count)})
    frame["g"] = np.resize(["a", "b", "c"], row_count)
    other_parameter_count = len(PRIORS[family]) - 1
    eta = [
        0.3 + 0.5 * x,
        *np.full(
            (other_parameter_count, row_count), -1.0 if family == "generalized_poisson" else 0.7
        ),
    ]
    if family == "ordered_beta":  # Distant cutpoints leave most rows strictly between 0 and 1.
        eta[2:] = np.full(row_count, -2.0), np.full(row_count, 2.0)
    trials = [np.resize([5, 12, 8], row_count)] if family in ("binomial", "beta_binomial") else []
    if "+" in family:
        trials = [np.arange(row_count) % (family.count("+") + 1)]
    frame["y"] = reference.draw_response(family, rng, *eta, *trials)
    return frame


def add_observation_columns(frame):
    """Add trials n, an exposure or bound t, weights f, groups id and a group-level covariate z."""
    row_count = len(frame)
    groups = np.arange(row_count) % max(row_count // 3, 3)
    exposure, weights = (
        np.resize([0.5, 1, 2, 1.5], row_count),
        np.resize([1, 4, 1, 2, 1], row_count),
    )
    return frame.assign(
        n=np.resize([5, 12, 8], row_count), t=exposure, f=weights, id=groups, z=np.sin(groups)
    )


def clip_response_to_bounds(frame, arguments):
    """Clip y to the `truncated` and `censored` bounds in `arguments`."""
    for argument_name in ("truncated", "censored"):
        bounds = (
            frame.eval(bound) if isinstance(bound, str) else bound
            for bound in arguments.get(argument_name, ())
        )
        frame = frame.assign(y=frame.y.clip(*bounds))
    return frame


def build_case_model(case, rows=8, inclusion=0.4, **overrides):
    """Build the model of `ALL_CASES[case]` on `rows` simulated rows."""
    arguments = {"formula": "y ~ x + w"} | ALL_CASES[case] | overrides
    family = resolve_family(arguments["family"], None).name
    priors = {name: dict(settings) for name, settings in PRIORS[family].items()}
    priors["gate"] = {"sd": 1}
    select = arguments.get("select", True)
    for name, settings in priors.items():
        if select is True or (select and name in select):
            settings["inclusion"] = 0.6 if name == "gate" else inclusion
    priors[next(iter(priors))] |= arguments.pop("settings", {})
    priors["preset"] = arguments.pop("preset", "default")
    frame = clip_response_to_bounds(
        add_observation_columns(make_small_frame(family, rows)), arguments
    )
    return smx.smooth_mixture(**{"data": frame, "priors": priors} | arguments)


def build_three_cluster_model():
    """Build a two-component model of three symmetric clusters, which has two equal modes."""
    noise = np.random.default_rng(0).normal(size=90)
    half = np.append(8 + noise[:60], noise[60:])
    return smx.smooth_mixture("y ~ 1", {"y": [*half, *-half]}, components=2)


def set_response(sampler, y):
    """Replace the response of a Newton sampler by `y`, which is in the order of `sampler.rows`."""
    data, _ = build_kernel_data(sampler.spec, y, sampler.rows.matrices)
    get_block_sweep(sampler).context.experts.data.response[...] = data.response
    sampler.state.invalidate_cache()


def get_block_sweep(sampler):
    """Return a Newton sampler's last pass over the blocks, whose context is a `BlockSweep`."""
    # With further factors, the sweeps only initialise the chain.
    move = sampler.sweep if sampler.sweep._callees else sampler.search_functions[-1]
    while not isinstance(move.context, BlockSweep):
        move = move._callees[-1]
    return move


def get_spec(model):
    return view_mixture(model).spec


def sample_fit(model, draws=500, chains=2, seed=1, **kwargs):
    """Run `pm.sample` without output or convergence checks, and return a `Fit`."""
    options = {"cores": 1, "quiet": True, "compute_convergence_checks": False} | kwargs
    return smx.Fit(model, pm.sample(draws, chains=chains, model=model, random_seed=seed, **options))
