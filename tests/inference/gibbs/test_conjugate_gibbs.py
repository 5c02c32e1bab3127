"""The Gibbs sweeps of Geweke's mixtures: exact path probabilities, invariance, and the step."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax

import pymc_smoothmix as smx
from pymc_smoothmix.distributions.inspection import view_mixture
from pymc_smoothmix.distributions.priors import compute_support_point
from pymc_smoothmix.kernels.conjugate import regression, selection
from pymc_smoothmix.kernels.hmm import markov_chain
from pymc_smoothmix.kernels.moves import allocations, gibbs, probit_gate
from tests import geweke_reference as reference
from tests.cases import mark_slow_except, sample_fit
from tests.geweke_cases import CASES, MARKOV_CASE_IDS, build_geweke_model, draw_prior_points
from tests.inference.gibbs.bound_moves import find_move, patch_context
from tests.inference.gibbs.conjugate_geweke import (
    apply_sweep,
    compute_geweke_z,
    create_chain,
    get_markov_chain,
)
from tests.kernels.interpreter import interpret_moves
from tests.monte_carlo import MAX_Z_SCORE


@pytest.mark.parametrize("case", MARKOV_CASE_IDS)
def test_paths_are_drawn_with_their_exact_probabilities(case):
    model, draw_count = build_geweke_model(case), 20_000
    view, (point,) = view_mixture(model), draw_prior_points(model, 1)
    point["transition"] = (point["transition"] + 1) / (len(point["transition"]) + 1)
    data = view.get_response(), view.get_matrices(), view.get_sequence_index()
    paths, log_joint = reference.compute_path_log_joint(view.spec, point, *data)
    (sampler,) = create_chain(model, 1).samplers
    sampler.state.set_values(point)
    path = get_markov_chain(sampler).path
    drawn_paths = np.empty((draw_count, len(path)), dtype=int)
    for drawn_path in drawn_paths:
        sampler.compute_log_likelihood()  # also redraws the path
        drawn_path[...] = path
    path_indices = np.ravel_multi_index(drawn_paths.T, paths.max(axis=0) + 1)
    counts = np.bincount(path_indices, minlength=len(paths))
    expected = draw_count * softmax(log_joint)
    is_frequent = expected > 20
    counts, expected = (
        np.append(values[is_frequent], values[~is_frequent].sum()) for values in (counts, expected)
    )
    chi_square = ((counts - expected) ** 2 / np.maximum(expected, 1)).sum()
    assert chi_square < len(counts) + MAX_Z_SCORE * np.sqrt(2 * len(counts))


def test_long_compound_series_neither_overflows_nor_underflows():
    """With overlapping components, the scaled emission density of a state exceeds 1."""
    y = np.sin(np.arange(20_000))
    model = smx.compound_markov_mixture("y ~ 1", {"y": y}, components=3)
    (sampler,) = create_chain(model, 1).samplers
    point = {prior.name: compute_support_point(prior) for prior in sampler.spec.priors}
    sampler.state.set_values(point | {"precision": 1.0})
    expected = stats.norm.logpdf(y, np.median(y)).sum()
    assert sampler.compute_log_likelihood() == pytest.approx(expected)
    assert get_markov_chain(sampler).path[-10_000:].mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    "case",
    mark_slow_except(
        CASES,
        "selected compound",
        "selected probit",
        "markov",
        "compound",
        "probit 3",
        "markov counts",
        "default markov",
        "default probit",
    ),
)
def test_sweep_preserves_joint_distribution(case):
    assert compute_geweke_z(case, apply_sweep, 2000) < MAX_Z_SCORE


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_sweep_preserves_joint_distribution_over_many_draws(case):
    assert compute_geweke_z(case, apply_sweep, 40_000) < MAX_Z_SCORE


def apply_gate_update(chain):
    """Draw the allocations and then the gate, with the components fixed."""
    (sampler,) = chain.samplers
    sampler.compute_log_likelihood()  # also redraws the allocations
    find_move(sampler.sweep, probit_gate.update_probit_gate)()
    sampler.state.reload()
    return 1.0


@pytest.mark.parametrize(
    "case",
    mark_slow_except(
        ["probit 2", "probit 3", "probit 4", "default probit", "selected probit"],
        "probit 3",
        "default probit",
    ),
)
def test_gate_update_preserves_joint_distribution(case):
    assert compute_geweke_z(case, apply_gate_update, 4000) < MAX_Z_SCORE


def omit_initial_probability(monkeypatch):
    interpret_moves(monkeypatch)
    for module in (gibbs, allocations):
        monkeypatch.setattr(module, "compute_log_initial_probability", lambda _: 0.0)


def omit_evidence(monkeypatch):
    interpret_moves(monkeypatch)
    monkeypatch.setattr(gibbs, "compute_log_evidence", lambda _: 0.0)


def omit_minimum_sigma(monkeypatch):
    interpret_moves(monkeypatch)
    monkeypatch.setattr(regression, "_compute_cap_correction", lambda *_: 0.0)


def draw_initial_distribution_from_prior(monkeypatch):
    def draw_transition(rng, hidden_chain, *arguments):
        acceptance = markov_chain.draw_transition(rng, hidden_chain, *arguments)
        hidden_chain.initial[0] = rng.dirichlet(hidden_chain.initial_concentration)
        return acceptance

    interpret_moves(monkeypatch)
    monkeypatch.setattr(gibbs, "draw_transition", draw_transition)


def draw_maximum_utility_unconditionally(monkeypatch):
    def draw_utilities(rng, eta, allocation):
        utilities = eta + rng.normal(size=eta.shape)
        return np.minimum(utilities, utilities[allocation, np.arange(len(allocation))])

    interpret_moves(monkeypatch)
    monkeypatch.setattr(probit_gate, "draw_utilities", draw_utilities)


def omit_gate_prior_precision(monkeypatch):
    def edit_context(gate):
        return gate._replace(precision_factor=np.zeros(1))

    patch_context(monkeypatch, probit_gate.update_probit_gate, edit_context)


def replace_heredity_prior(monkeypatch):
    interpret_moves(monkeypatch)
    monkeypatch.setattr(selection, "compute_log_heredity", lambda _, included: included.sum())


def omit_gate_determinant(monkeypatch):
    def compute_log_evidence(context):
        return 0.5 * np.sum(probit_gate._factorize_posterior(*context)[2] ** 2)

    interpret_moves(monkeypatch)
    monkeypatch.setattr(probit_gate, "_compute_log_evidence", compute_log_evidence)


def increase_gate_precision_shape(monkeypatch):
    def edit_context(gate):
        return gate._replace(gamma_parameters=gate.gamma_parameters + np.array([0.5, 0]))

    patch_context(monkeypatch, probit_gate.update_probit_gate, edit_context)


@pytest.mark.parametrize(
    ("plant_error", "case", "apply_move"),
    [
        (omit_initial_probability, "markov switching", apply_sweep),
        (omit_initial_probability, "markov counts", apply_sweep),
        pytest.param(omit_evidence, "compound uncorrelated", apply_sweep, marks=pytest.mark.slow),
        (replace_heredity_prior, "selected normal", apply_sweep),
        (omit_gate_determinant, "selected probit", apply_sweep),
        (omit_minimum_sigma, "default markov", apply_sweep),
        (draw_initial_distribution_from_prior, "default markov", apply_sweep),
        (draw_maximum_utility_unconditionally, "probit 3", apply_sweep),
        (omit_gate_prior_precision, "probit 3", apply_gate_update),
        (increase_gate_precision_shape, "default probit", apply_gate_update),
    ],
)
def test_planted_error_is_detected(plant_error, case, apply_move, monkeypatch):
    create_chain(build_geweke_model(case), 0)  # compiles the unpatched kernels
    plant_error(monkeypatch)
    draw_count = 4000 if apply_move is apply_gate_update else 2000  # as without the error
    assert compute_geweke_z(case, apply_move, draw_count) > MAX_Z_SCORE


@pytest.mark.slow
def test_interpreted_sweep_preserves_joint_distribution(monkeypatch):
    case = "compound uncorrelated"
    create_chain(build_geweke_model(case), 0)  # compiles the unpatched kernels
    interpret_moves(monkeypatch)
    assert compute_geweke_z(case, apply_sweep, 2000) < MAX_Z_SCORE


@pytest.mark.parametrize("case", ["compound", "probit 3", "markov counts"])
def test_seeded_draws_do_not_depend_on_core_count(case):
    first, second = (
        sample_fit(build_geweke_model(case), 20, tune=20, cores=cores) for cores in (1, 2)
    )
    assert first.idata["posterior"].to_dataset().equals(second.idata["posterior"].to_dataset())


def test_modified_model_is_rejected():
    with build_geweke_model("markov") as model:
        pm.Potential("ordered", -model["state_precision"][0])
    with pytest.raises(ValueError, match="'ordered' depends on its coefficients"):
        sample_fit(model)
    with pytest.raises(ValueError, match="'transition' is no longer a free variable"):
        sample_fit(pm.do(build_geweke_model("markov"), {"transition": np.full((3, 3), 1 / 3)}))
    with pytest.raises(ValueError, match="does not sample this model"):
        smx.NewtonSelection(model=build_geweke_model("markov"))


def test_initial_values_determine_the_state_labels():
    model = smx.markov_mixture("y ~ 1", {"y": np.repeat([0.0, 10.0], 30) + np.sin(np.arange(60))})
    for offsets in ([[-5.0], [5.0]], [[5.0], [-5.0]]):
        fit = sample_fit(model, 10, chains=1, tune=10, initvals={"mu_offset": np.array(offsets)})
        first, second = fit.draws.raw_idata["posterior"]["mu_offset"].values[0, -1, :, 0]
        assert np.sign(first - second) == np.sign(offsets[0][0])
