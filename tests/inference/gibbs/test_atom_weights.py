"""Frequency weights under `TwoPartGibbs`, against exact enumeration and against repeated rows.

A continuous model never generates tied rows, so Geweke's test cannot be applied to weights.
"""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pymc_smoothmix as smx
from pymc_smoothmix.kernels.conjugate.scale_regression import update_scale_slopes
from pymc_smoothmix.kernels.moves.dirichlet_process import update_atoms
from pymc_smoothmix.kernels.multilevel.atoms import load_atoms
from tests import two_part_reference as reference
from tests.cases import get_spec, mark_slow_except
from tests.inference.gibbs.bound_moves import find_move, patch_context
from tests.monte_carlo import (
    MAX_Z_SCORE,
    compute_location_and_scale_z,
    compute_max_abs_z,
    compute_one_sample_z,
)

pytestmark = pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")

ATOM_COUNT = 3
# The last row has more observations than there are atoms, so it takes a multinomial draw.
WEIGHTED_FRAME = pd.DataFrame(
    {"y": [-1.0, 3.0, 1.2], "t": [0.5, 0, 1], "z": [0, 2, 1.5], "f": [1, 2, 4]}
)


def sample_two_chains(model):
    options = {"draws": 3000, "tune": 200, "chains": 2, "two_part_gibbs": {"sweeps": 2}}
    if "atom_mean" not in model.named_vars:
        del options["two_part_gibbs"]
    return smx.fit(model, cores=1, random_seed=1, progressbar=False, **options)


def build_enumerable_model():
    return smx.dirichlet_process_mixture(
        "y ~ 1",
        WEIGHTED_FRAME,
        formulas={"sigma": "~ z"},
        atoms=ATOM_COUNT,
        select=False,
        priors={"preset": "fixed", "atoms": reference.INFORMATIVE_PRIORS["atoms"]},
        offset="t",
        weights="f",
    )


@cache
def enumerate_posterior():
    """Return P(1, 2 or 3 occupied atoms), E[δ] and E[δ²], summing over all 3⁷ allocations."""
    spec = get_spec(build_enumerable_model())
    rows = WEIGHTED_FRAME.loc[WEIGHTED_FRAME.index.repeat(WEIGHTED_FRAME.f)]
    prior, slope_sd = spec.atoms.prior, spec.slab_terms[1].prior.precision.item() ** -0.5
    deviations, z = (rows.y - rows.t).to_numpy() - prior.mean, stats.zscore(rows.z.to_numpy())
    slopes, concentration = np.linspace(-5, 5, 51) * slope_sd, np.linspace(0.005, 12, 600)
    hyperprior = stats.gamma.pdf(concentration, 2, scale=1 / 2)

    @cache
    def compute_evidence(members):
        """Return the marginal likelihood (slope,) of the observations of one atom."""
        evidence, squared_scale = [], prior.rate / prior.shape
        for inverse_scale in np.exp(-np.outer(slopes, z[list(members)])):
            # The deviations are divided by their scales, which conditions the matrix better.
            matrix = np.eye(len(members)) + prior.variance_ratio * np.outer(*[inverse_scale] * 2)
            scaled = deviations[list(members)] * inverse_scale
            density = stats.multivariate_t.pdf(
                scaled, None, squared_scale * matrix, 2 * prior.shape
            )
            evidence.append(density * inverse_scale.prod())
        return np.array(evidence)

    @cache
    def compute_allocation_prior(*counts):
        tail_counts = np.cumsum(counts[::-1])[::-1][1:, None]
        terms = special.beta(1 + np.array(counts)[:-1, None], concentration + tail_counts)
        return np.prod(concentration * terms, axis=0) @ hyperprior

    mass = np.zeros((ATOM_COUNT, len(slopes)))
    for allocation in map(np.array, product(range(ATOM_COUNT), repeat=len(rows))):
        counts = np.bincount(allocation, minlength=ATOM_COUNT)
        atoms = (tuple(np.flatnonzero(allocation == k)) for k in np.flatnonzero(counts))
        evidence = np.prod(list(map(compute_evidence, atoms)), axis=0)
        mass[np.count_nonzero(counts) - 1] += evidence * compute_allocation_prior(*counts)
    mass *= stats.norm.pdf(slopes, 0, slope_sd)
    mass /= mass.sum()
    return np.array([*mass.sum(axis=1), *(mass.sum(axis=0) @ slopes**k for k in (1, 2))])


def compute_enumeration_z():
    """Compare both the sampler's count of occupied atoms and that of `Fit.occupied_atoms`."""
    fit = sample_two_chains(build_enumerable_model())
    slope, z_scores = fit.idata["posterior"]["sigma_slab"].values[..., 0], []
    for occupied_counts in (
        fit.idata["sample_stats"]["occupied_atoms"].values,
        (fit.draws.residuals.atom_row_counts > 0).sum(axis=1),
    ):
        indicators = occupied_counts.reshape(2, -1, 1) == np.arange(1, ATOM_COUNT + 1)
        draws = np.dstack([indicators, slope, slope**2])
        z_scores.append(compute_one_sample_z(draws, enumerate_posterior()))
    return compute_max_abs_z(z_scores)


def test_weights_scale_and_offset_match_enumeration():
    assert compute_enumeration_z() < MAX_Z_SCORE


def halve_multinomial_frequencies(context):
    regression, *others = context
    rows = regression.atoms.rows
    frequency = np.where(rows.frequency > ATOM_COUNT, rows.frequency // 2, rows.frequency)
    atoms = regression.atoms._replace(rows=rows._replace(frequency=frequency))
    return regression._replace(atoms=atoms), *others


@pytest.mark.parametrize(
    ("move", "edit_context"),
    [
        (update_atoms, halve_multinomial_frequencies),
        (update_scale_slopes, lambda c: c._replace(frequency=np.ones_like(c.frequency))),
    ],
    ids=["atoms", "scale"],
)
def test_planted_error_in_the_weights_is_detected(move, edit_context, monkeypatch):
    patch_context(monkeypatch, move, edit_context)
    assert compute_enumeration_z() > MAX_Z_SCORE


REPEATED_ROW_CASES = {
    "weighted": {"priors": {"atoms": {"resolution": 1}}},
    "weighted normal": {},
    "weighted smooth mixture": {
        "formulas": {"sigma": "~ 1"},
        "priors": {"sigma": {"resolution": 1}},
    },
    "weighted regression": {"priors": {"atoms": {"resolution": 2}}},
    "scale and groups": {"weights": "f", "priors": {"atoms": {"resolution": 2}}},
}
"""Overrides of the cases. A minimum sd keeps the atoms off the ties, where chains mix slowly."""


def build_weighted_and_repeated_models(case, **overrides):
    frame = (reference.make_frame if case in reference.CASES else reference.make_real_frame)(30)
    repeated = frame.loc[frame.index.repeat(frame.f)]
    return (
        reference.build_model(case, data=frame, **overrides),
        reference.build_model(case, data=repeated, **overrides | {"weights": None}),
    )


def compute_repeated_rows_z(case):
    """Compare the log-likelihoods of the first rows, and the total, which ignore the labels."""
    quantities = []
    models = build_weighted_and_repeated_models(case, **REPEATED_ROW_CASES[case])
    rows = get_spec(models[0]).data.frame.iloc[:8]
    for fit in map(sample_two_chains, models):
        mixture = fit.draws.build_mixture(fit.spec.build_matrices(rows))
        pointwise = mixture.compute_log_likelihood(mixture.rows, rows.y.to_numpy())
        quantities.append(np.dstack([fit.log_likelihood, pointwise.reshape(2, -1, len(rows))]))
    return compute_max_abs_z(compute_location_and_scale_z(*quantities))


@pytest.mark.parametrize("case", mark_slow_except(REPEATED_ROW_CASES, "weighted"))
def test_weighted_rows_have_the_posterior_of_repeated_rows(case):
    assert compute_repeated_rows_z(case) < MAX_Z_SCORE


@pytest.mark.slow
def test_planted_error_in_the_weights_of_the_term_moves_is_detected(monkeypatch):
    def ignore_weights(context):
        data = context.experts.data._replace(weight=np.ones(len(context.y)))
        return context._replace(experts=context.experts._replace(data=data))

    patch_context(monkeypatch, load_atoms, ignore_weights)
    assert compute_repeated_rows_z("scale and groups") > MAX_Z_SCORE


@pytest.mark.parametrize("case", ["weighted", "weighted normal", "weighted regression"])
def test_weighted_rows_have_the_default_priors_of_repeated_rows(case):
    overrides = {"priors": "default"} | ({} if "normal" in case else {"atoms": None})
    weighted, repeated = map(get_spec, build_weighted_and_repeated_models(case, **overrides))
    assert weighted.atoms.count == repeated.atoms.count
    np.testing.assert_allclose(weighted.atoms.prior, repeated.atoms.prior, rtol=1e-9)
    for first, second in zip(weighted.slab_terms, repeated.slab_terms, strict=True):
        np.testing.assert_allclose(first.design.center, second.design.center)
        np.testing.assert_allclose(first.prior.precision, second.prior.precision, rtol=1e-5)


def test_sampler_memory_does_not_grow_with_the_weights():
    frame = reference.make_real_frame(30).assign(f=10**12)
    model = smx.dirichlet_process_mixture("y ~ x", frame, atoms=5, weights="f")
    (sampler,) = smx.TwoPartGibbs(model=model, rng=1).chain.samplers
    sampler.sweep()
    atoms = find_move(sampler.sweep, update_atoms).context[0].atoms
    assert len(atoms.allocations.row) == 5 * 30
    assert atoms.moments[:, 0].sum() == 30 * 10**12


@pytest.mark.slow
def test_rows_that_set_data_gives_weight_zero_are_ignored():
    frame = reference.make_real_frame(30)
    draws = []
    for ignored_y in (0.0, 50.0):
        model = reference.build_model("scale and groups", 30, weights="f")
        rows = pd.concat([frame, frame.iloc[:1].assign(y=ignored_y, f=0)], ignore_index=True)
        smx.set_data(model, rows)
        draws.append(sample_two_chains(model).coefficients["mu_coefficients"].values[:, :, 0])
    assert compute_max_abs_z(compute_location_and_scale_z(*draws)) < MAX_Z_SCORE
