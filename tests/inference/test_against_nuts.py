"""Compare posterior means and dispersions with those of PyMC's samplers on the same `pm.Model`."""

import numpy as np
import pandas as pd
import pytest

import pymc_smoothmix as smx
from models.reproductions.two_part_design import simulate_scenario
from tests import reference
from tests.cases import (
    FAMILY_CASES,
    FEATURE_CASES,
    WEIGHTED_CASES,
    build_case_model,
    make_small_frame,
    sample_fit,
)
from tests.inference.nuts_comparison import compare_fits, sample_with_nuts
from tests.monte_carlo import (
    MAX_Z_SCORE,
    compute_location_and_scale_z,
    compute_max_abs_z,
    compute_two_sample_z,
)

slow = pytest.mark.slow  # NUTS compiles each model separately


def simulate_three_groups(family, means, dispersion):
    rng = np.random.default_rng(4)
    x, z = rng.normal(size=(2, 240))
    group = (np.outer([-1, 0, 1], z) + rng.gumbel(size=(3, 240))).argmax(axis=0)
    eta = np.take(means, group) + 0.15 * x, dispersion + 0.2 * x
    return pd.DataFrame({"x": x, "z": z, "y": reference.draw_response(family, rng, *eta)})


@pytest.mark.parametrize(
    ("family", "dispersion_name", "sharing", "means", "dispersion"),
    [
        pytest.param("gaussian", "sigma", "separate", [-2, 0, 2], -1.0, marks=slow),
        pytest.param("gaussian", "sigma", "hierarchical", [-2, 0, 2], -1.0, marks=slow),
        pytest.param("negative_binomial", "alpha", "proportional", [0.5, 3, 5], 3.0, marks=slow),
        pytest.param("beta", "kappa", "reference", [-2, 0, 2], 4.5, marks=slow),
    ],
)
def test_three_gated_components_match_nuts(family, dispersion_name, sharing, means, dispersion):
    model = smx.smooth_mixture(
        "y ~ x",
        simulate_three_groups(family, means, dispersion),
        family=family,
        components=3,
        formulas={dispersion_name: "~ x"},
        gate="~ z",
        sharing=sharing,
        select=False,
    )
    schemes = ["adaptive", "given_allocations", "summed_out"]
    fits = [sample_fit(model, 2000, newton_selection={"scheme": scheme}) for scheme in schemes]
    nuts_fit = sample_with_nuts(model, fits[0])
    for fit in fits:
        assert compare_fits(fit, nuts_fit) < MAX_Z_SCORE


@slow
def test_selection_matches_nuts_with_binary_gibbs():
    frame = make_small_frame("generalized_poisson", 40)
    model = smx.smooth_mixture(
        "y ~ x + w", frame, family="generalized_poisson", formulas={"phi": "~ w"}
    )
    fit = sample_fit(model, 4000)
    assert compare_fits(fit, sample_with_nuts(model, fit, 2000)) < MAX_Z_SCORE


@slow
@pytest.mark.parametrize("case", FAMILY_CASES | FEATURE_CASES | WEIGHTED_CASES)
def test_other_families_and_observation_arguments_match_nuts(case):
    """Compare label-invariant quantities, since 40 rows do not identify the labels."""
    model = build_case_model(case, rows=40, select=case == "learnt inclusion")
    fit = sample_fit(model, 3000)

    def extract_label_invariants(fit):
        experts = [c.values for name, c in fit.coefficients.items() if not name.startswith("gate")]
        summaries = [f(c, axis=2) for c in experts for f in (np.nanmean, np.nanstd)]
        quantities = np.dstack([fit.log_likelihood.values, *summaries])
        return quantities[..., quantities.any(axis=(0, 1))]  # A parameter may be in one component.

    z = compare_fits(fit, sample_with_nuts(model, fit), extract_label_invariants)
    print(f"z = {z:.1f}")
    assert z < MAX_Z_SCORE


def simulate_regimes():
    """Simulate three series with a low- and a high-variance state, and a response gated by z."""
    rng = np.random.default_rng(6)
    x, z, noise = rng.normal(size=(3, 300))
    state = (rng.random(300) < 0.07).cumsum() % 2
    spike = np.where(rng.random(300) < 0.3, 2.5, 0)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "series": np.arange(300) // 100,
            "y": 0.5 * x + 6 * state + spike + (0.3 + 0.2 * state) * noise,
            "count": rng.poisson(np.exp(0.3 * x + 2 * state)),
            "gated": 0.5 * x
            + 0.4 * noise
            + 3 * (np.outer([-1, 0, 1], z) + rng.normal(size=(3, 300))).argmax(axis=0),
        }
    )


SERIES_OPTIONS, GATE_OPTIONS = {"series": "series"}, {"components": 3, "gate": "~ z"}
MARKOV_AND_PROBIT_CASES = {
    "compound": (smx.compound_markov_mixture, "y", SERIES_OPTIONS),
    "normal": (smx.normal_mixture, "gated", {"components": 3}),
    "markov": (smx.markov_mixture, "y", SERIES_OPTIONS | {"sharing": "separate"}),
    "markov counts": (smx.markov_mixture, "count", SERIES_OPTIONS | {"family": "poisson"}),
    "smoothly mixing": (smx.smoothly_mixing_regression, "gated", GATE_OPTIONS | {"varying": "~ x"}),
    "probit": (
        smx.smooth_mixture,
        "gated",
        GATE_OPTIONS | {"gate_link": "probit", "select": False},
    ),
}


@slow
@pytest.mark.parametrize("name", MARKOV_AND_PROBIT_CASES)
def test_markov_chains_and_probit_gates_match_nuts(name):
    factory, response, options = MARKOV_AND_PROBIT_CASES[name]
    model = factory("y ~ x", simulate_regimes().assign(y=lambda d: d[response]), **options)
    fit = sample_fit(model, 3000)
    z = compare_fits(fit, sample_with_nuts(model, fit))
    print(f"z = {z:.1f}")
    assert z < MAX_Z_SCORE


@slow
@pytest.mark.parametrize(
    "options",
    [
        {"atoms": 6},
        {"errors": "normal", "link": "probit"},
        {"errors": "normal", "link": "cloglog", "slopes": "spike_and_slab"},
    ],
    ids=str,
)
def test_two_part_model_matches_nuts(options):
    model = smx.two_part("y ~ x1 + x2", simulate_scenario("II", 150, seed=0), **options)
    fit = sample_fit(model, 3000)
    nuts_fit = sample_with_nuts(model, fit, 1500)
    z = compare_fits(fit, nuts_fit)
    print(f"z = {z:.1f}")
    assert z < MAX_Z_SCORE


def make_ill_conditioned_designs():
    rng = np.random.default_rng(5)
    x = rng.normal(size=80)
    frame = pd.DataFrame({"x": x, "y": np.where(x > 0, 3, -3) + rng.normal(size=80)}).assign(copy=x)
    with_outlier = frame.copy()
    with_outlier.loc[x.argmax(), "x"] = 1000
    return {
        "perfect separation": (frame, "y ~ 1", "~ x"),
        "gate covariate outlier at 1,000 sd": (with_outlier, "y ~ 1", "~ x"),
        "five rows": (frame[:5], "y ~ x", "~ x"),
        "duplicate column": (frame, "y ~ x + copy", "~ x + copy"),
    }


@slow
@pytest.mark.parametrize("name", make_ill_conditioned_designs())
def test_predictions_match_nuts_on_ill_conditioned_designs(name):
    frame, formula, gate = make_ill_conditioned_designs()[name]
    model = smx.smooth_mixture(formula, frame, components=2, gate=gate, select=False)
    fit = sample_fit(model, 3000)
    nuts_fit = sample_with_nuts(model, fit, 3000)
    densities = [np.exp(f.idata.log_likelihood["y"].values[..., :5]) for f in (fit, nuts_fit)]
    assert compute_max_abs_z(compute_location_and_scale_z(*densities)) < MAX_Z_SCORE


@slow
@pytest.mark.parametrize("count_argument", ["components", "states"])
def test_predictions_match_nuts_with_redundant_components(count_argument):
    factory = smx.markov_mixture if count_argument == "states" else smx.smooth_mixture
    model = factory("y ~ 1", {"y": np.random.default_rng(0).normal(size=60)}, **{count_argument: 5})
    fit = sample_fit(model, 4000)
    nuts_fit = sample_with_nuts(model, fit, 1500)
    densities = [np.exp(f.idata.log_likelihood["y"].values[..., :10]) for f in (fit, nuts_fit)]
    assert compute_max_abs_z(compute_two_sample_z(*densities)) < MAX_Z_SCORE


@pytest.mark.parametrize("name", make_ill_conditioned_designs())
def test_ill_conditioned_designs_converge_and_extrapolate_to_finite_values(name):
    frame, formula, gate = make_ill_conditioned_designs()[name]
    fit = sample_fit(
        smx.smooth_mixture(formula, frame, components=2, gate=gate),
        10_000 if "outlier" in name else 1000,
    )
    assert fit.convergence.r_hat < 1.05
    extrapolation = fit.predict(pd.DataFrame({"x": [-1e6, 1e6], "copy": [-1e6, 1e6]}))
    assert np.isfinite(
        [
            extrapolation.mean(),
            extrapolation.logpdf(0),
            extrapolation.cdf(0),
            extrapolation.quantile(0.9),
        ]
    ).all()
