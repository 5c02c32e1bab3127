"""The jumps that flip single terms, pairs and groups while shifting the other coefficients."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import pymc_smoothmix as smx
from pymc_smoothmix.inference.modes.laplace import expand_at_state
from pymc_smoothmix.kernels.chain import SAMPLE
from pymc_smoothmix.kernels.moves import term_jumps
from pymc_smoothmix.kernels.selection import local_jump
from tests.cases import CASES, build_case_model, mark_slow_except, sample_fit
from tests.inference.enumerated_regression import KNOWN_SIGMA, enumerate_models, get_indicators
from tests.inference.newton_geweke import (
    apply_prior_moves,
    apply_term_jumps,
    build_default_prior_model,
    compute_long_chain_z_score,
    compute_short_chains_z_score,
    set_fixed_curvature,
)
from tests.kernels.interpreter import call_interpreted, interpret_moves
from tests.monte_carlo import MAX_Z_SCORE, compute_max_abs_z, compute_one_sample_z

pytestmark = pytest.mark.filterwarnings("ignore:overflow")


def scan_terms(chain):
    apply_prior_moves(chain)
    return apply_term_jumps(chain, chain.schedules[0].term_jumps, 1)


def jump_by_group(chain):
    """Two flips keep the parity of a pair, so one draw in four also scans single terms."""
    if chain.samplers[0].rng.random() < 0.25:
        scan_terms(chain)
    return apply_term_jumps(chain, chain.schedules[0].group_jump, 4)


@pytest.mark.parametrize(
    ("case", "move"),
    mark_slow_except(
        [
            *product([*CASES, "panel", "learnt inclusion"], [scan_terms]),
            *product(["poisson regression", "beta reference", "learnt inclusion"], [jump_by_group]),
        ],
        ("poisson regression", scan_terms),
        ("learnt inclusion", jump_by_group),
    ),
)
def test_move_preserves_joint_distribution(case, move):
    assert compute_long_chain_z_score(case, move, 4000) < MAX_Z_SCORE


@pytest.mark.parametrize(
    ("case", "move"),
    mark_slow_except(
        product(["hierarchy", "mixture", "large factor"], [scan_terms, jump_by_group]),
        ("hierarchy", scan_terms),
    ),
)
def test_move_preserves_joint_distribution_under_learnt_scales_and_heredity(case, move):
    assert compute_short_chains_z_score(build_default_prior_model(case), move, 2000) < MAX_Z_SCORE


def omit_attempt_ratio(monkeypatch):
    monkeypatch.setattr(term_jumps, "_compute_log_attempt_ratio", lambda *_: 0.0)


def omit_proposal_ratio(monkeypatch):
    monkeypatch.setattr(local_jump, "compute_log_proposal", lambda *_: 0.0)


@pytest.mark.parametrize(
    ("plant_error", "move"),
    mark_slow_except(
        product([None, omit_attempt_ratio], [scan_terms, jump_by_group]),
        (omit_attempt_ratio, scan_terms),
    ),
)
def test_omitted_attempt_ratio_is_detected(plant_error, move, monkeypatch):
    case = "poisson regression"
    smx.NewtonSelection(model=build_case_model(case))  # compiles before the kernels are patched
    interpret_moves(monkeypatch)
    if plant_error:
        plant_error(monkeypatch)
    # This error distorts the inclusion odds, most clearly far from even odds.
    z = compute_long_chain_z_score(case, move, 1500, inclusion=0.15)
    print(f"z = {z:.1f}")
    assert z > MAX_Z_SCORE if plant_error else z < MAX_Z_SCORE


@pytest.mark.slow
@pytest.mark.parametrize("move", [scan_terms, jump_by_group])
@pytest.mark.parametrize("plant_error", [None, omit_proposal_ratio])
def test_omitted_proposal_ratio_is_detected(plant_error, move, monkeypatch):
    model = build_case_model("poisson regression", inclusion=0.2, keep=())
    smx.NewtonSelection(model=model)  # compiles before the kernels are patched
    interpret_moves(monkeypatch)
    if plant_error:
        plant_error(monkeypatch)
    z = compute_short_chains_z_score(model, move, 300)
    print(f"z = {z:.1f}")
    assert z > MAX_Z_SCORE if plant_error else z < MAX_Z_SCORE


def build_substitute_groups_model():
    """Return a model in which a + b ≈ c + d explains y, so a change of model takes four flips."""
    rng = np.random.default_rng(3)
    a, b, c, noise, error = rng.normal(size=(5, 300))
    frame = pd.DataFrame({"a": a, "b": b, "c": 3 * c, "d": a + b - 3 * c + 0.1 * noise})
    priors = KNOWN_SIGMA | {"mu": KNOWN_SIGMA["mu"] | {"inclusion": 1e-3, "shrinkage": 3000}}
    return smx.smooth_mixture("y ~ .", frame.assign(y=a + b + 0.06 * noise + error), priors=priors)


def test_default_fit_weights_models_that_differ_in_four_terms_as_enumeration_does():
    model = build_substitute_groups_model()
    models, probabilities = enumerate_models(model, lambda size: size * logit(1e-3))
    expected = probabilities @ models
    assert 0.05 < min(expected) < 0.4  # two models of unequal mass
    included = get_indicators(sample_fit(model, 2000))
    assert compute_max_abs_z(compute_one_sample_z(included, expected)) < MAX_Z_SCORE
    assert np.abs(np.diff(included[..., 0])).mean() > min(expected) / 2


def test_tables_after_a_jump_equal_those_of_the_proposed_point(monkeypatch):
    """The reverse attempt probability must depend on that point alone, not on the path to it."""
    chain = smx.NewtonSelection(model=build_default_prior_model("mixture"), rng=1).chain
    (sampler,), update_tables, errors = chain.samplers, term_jumps.update_tables, []
    set_fixed_curvature(chain, expand_at_state(sampler.joint).curvature)

    def update_and_compare(slab, tables, point):
        update_tables(slab, tables, point)
        expected = term_jumps.tabulate_evidence(
            slab, point, np.arange(1, slab.indicator_index.max() + 1)
        )
        errors.append(max(np.abs(1.0 * a - b).max() for a, b in zip(tables, expected, strict=True)))

    monkeypatch.setattr(term_jumps, "update_tables", update_and_compare)
    for _ in range(10):
        call_interpreted(chain.schedules[0].term_jumps, SAMPLE)
    assert len(errors) > 10
    assert max(errors) < 1e-9
