"""Detect inclusion indicators that are constant only because the sampler cannot flip them.

A constant indicator has an MCSE of 0, whether the evidence is decisive or the move was never
accepted. To distinguish these cases, the likelihood is evaluated at a few draws with the term
removed or added. Both approximations understate the odds of the flipped state: the proposal is not
optimised, and the log odds are averaged over the draws.

In this module a term is a term of a formula, and `effects` is the prior over one predictor's terms.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import batched
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.model.terms.slab import SlabEffects
from pymc_smoothmix.posterior.diagnostics.flip_proposals import (
    FlipProposal,
    compute_flip_log_odds,
    compute_prior_log_odds,
    propose_flip,
)
from pymc_smoothmix.posterior.diagnostics.quadratic_model import (
    build_quadratic_model,
    compute_row_derivatives,
    get_slope_sharing_matrix,
)
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.reports.inclusion import compute_inclusion_by_predictor
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture
from pymc_smoothmix.prediction.thinning import select_evenly_spaced

MAX_OTHER_STATE_PROBABILITY = 0.05
_DRAW_COUNT = 8
_STEP_FRACTIONS = (0.25, 0.5, 1.0, 2.0)  # multiples of the Newton step that adds a term
_BATCH_SIZE = 256  # proposals evaluated in one pass over the rows


class FrozenTerm(NamedTuple):
    """A term whose indicator is constant although its other state is probable."""

    name: str  # "parameter: term"
    formula_term: str  # the name that the argument `keep` accepts
    is_included: bool
    other_state_probability: float


def find_conflicting_terms(draws: PosteriorDraws) -> list[FrozenTerm]:
    """Return the terms whose indicator is constant within every chain but differs between them."""
    terms = []
    for effects, included in _iter_selectable_effects(draws):
        by_chain = included.reshape(draws.chain_count, -1, included.shape[1])
        is_constant = (by_chain == by_chain[:, :1]).all(axis=(0, 1))
        fraction = by_chain[:, 0].mean(axis=0)
        for term in np.flatnonzero(is_constant & (fraction > 0) & (fraction < 1)).tolist():
            terms.append(_describe_term(effects, term, True, 1 - fraction[term]))
    return terms


def find_frozen_terms(draws: PosteriorDraws) -> list[FrozenTerm]:
    """Return the constant terms whose other state has over 5% probability, most probable first."""
    if draws.spec.knot_priors:  # The odds below assume a constant inclusion probability.
        return []
    terms, draw_indices = [], select_evenly_spaced(draws.draw_count, _DRAW_COUNT + 1)[1:]
    for effects, included in _iter_selectable_effects(draws):
        if not _has_quadratic_model(draws.spec, effects):
            continue
        is_constant = (included == included[0]).all(axis=0)
        is_selectable = np.isin(effects.design.terms, effects.selectable_terms)
        is_flippable = _find_flippable_terms(effects, included[draw_indices])
        is_candidate = is_constant & is_selectable & is_flippable
        is_candidate &= 2 * is_candidate.sum(axis=0) >= len(draw_indices)
        if not is_candidate.any():
            continue
        row_mixture = draws.training_mixture.select_draws(draw_indices)
        unit_mixture = draws.unit_mixture.select_draws(draw_indices)
        log_odds = defaultdict(list)
        proposals = _propose_flips(row_mixture, draws.y, effects, is_candidate)
        for batch in batched(proposals, _BATCH_SIZE, strict=False):
            gains = _evaluate_gains(unit_mixture, draws.unit_y, effects, batch)
            for proposal, gain in zip(batch, gains, strict=True):
                log_odds[proposal.term].append(compute_flip_log_odds(effects, proposal, gain))
        for term, values in log_odds.items():
            has_all_draws = len(values) == is_candidate[:, term].sum()
            probability = expit(np.mean(values))
            if has_all_draws and probability > MAX_OTHER_STATE_PROBABILITY:
                terms.append(_describe_term(effects, term, included[0, term], probability))
    return sorted(terms, key=lambda term: -term.other_state_probability)


def _has_quadratic_model(spec: ModelSpec, effects: SlabEffects) -> bool:
    """Return whether every set has all columns, and acts on each row through one field of η."""
    has_field = spec.get_predictor_index(effects.name) < spec.field_predictor_count
    return has_field and not spec.mixing.order and effects.coefficient_sets.column_mask is None


def _iter_selectable_effects(draws: PosteriorDraws) -> Iterator[tuple[SlabEffects, Bools]]:
    """Yield the effects that have selectable terms, with their indicators (draw, term)."""
    inclusion = compute_inclusion_by_predictor(draws)
    for effects in draws.spec.slab_terms:
        if effects.selectable_terms:
            predictor = draws.spec.predictors[draws.spec.get_predictor_index(effects.name)]
            yield effects, inclusion[predictor][:, : len(effects.design.terms)]


def _describe_term(
    effects: SlabEffects, term: int, is_included: bool, probability: float
) -> FrozenTerm:
    name = f"{effects.name}: {effects.design.terms[term]}"
    return FrozenTerm(name, effects.design.parent_terms[term], is_included, float(probability))


def _find_flippable_terms(effects: SlabEffects, included: Bools) -> Bools:
    """Return where heredity allows flipping a single indicator of `included` (draw, term)."""
    terms = np.array([effects.design.terms.index(term) for term in effects.selectable_terms])
    is_flippable = np.ones_like(included)
    for child, parent in terms[effects.heredity]:
        is_flippable[:, parent] &= ~included[:, child]
        is_flippable[:, child] &= included[:, parent]
    return is_flippable


def _propose_flips(
    mixture: PosteriorMixture, y: Floats, effects: SlabEffects, is_candidate: Bools
) -> Iterator[FlipProposal]:
    """Yield a proposal for each candidate (draw, term), unless it is an implausible addition."""
    predictor_index = mixture.spec.get_predictor_index(effects.name)
    sharing_matrix = get_slope_sharing_matrix(effects, mixture.component_count)
    score, information = compute_row_derivatives(mixture, y, effects)
    min_log_odds = 2 * logit(MAX_OTHER_STATE_PROBABILITY)
    for draw, coefficients in enumerate(mixture.parameters.coefficients[predictor_index]):
        # If an information matrix is exactly singular, the terms are not checked.
        with suppress(np.linalg.LinAlgError):
            models = [
                build_quadratic_model(
                    effects,
                    set_index,
                    mixture.matrices[predictor_index],
                    (score[set_index, :, draw], information[set_index, :, draw]),
                    set_values,
                    (coefficients[sharing_matrix[:, set_index] != 0] != 0).all(axis=0),
                )
                for set_index, set_values in enumerate(
                    np.linalg.pinv(sharing_matrix) @ coefficients
                )
            ]
            prior_log_odds = compute_prior_log_odds(effects, models)
            for term in np.flatnonzero(is_candidate[draw]).tolist():
                proposal = propose_flip(effects, coefficients, models, prior_log_odds, term, draw)
                optimistic_gain = 2 * proposal.quadratic_change
                if (
                    proposal.is_removal
                    or compute_flip_log_odds(effects, proposal, optimistic_gain) > min_log_odds
                ):
                    yield proposal


def _evaluate_gains(
    mixture: PosteriorMixture, y: Floats, effects: SlabEffects, proposals: Sequence[FlipProposal]
) -> Floats:
    """Return the change in log-likelihood (proposal,). An addition uses its best step length."""
    proposal_indices, steps = [], []
    for index, proposal in enumerate(proposals):
        for fraction in (1.0,) if proposal.is_removal else _STEP_FRACTIONS:
            proposal_indices.append(index)
            steps.append(fraction * proposal.step)
    source_draws = np.array([proposals[index].draw for index in proposal_indices])
    # `select_draws` copies the coefficients and evaluates nothing, so they can be edited in place.
    perturbed = mixture.select_draws(np.append(np.arange(mixture.draw_count), source_draws))
    coefficients = perturbed.parameters.coefficients[mixture.spec.get_predictor_index(effects.name)]
    coefficients[mixture.draw_count :] += np.array(steps)
    gains = np.full(len(proposals), -np.inf)
    with np.errstate(all="ignore"):
        _, total = perturbed.compute_log_scores(perturbed.rows, y)
        np.fmax.at(gains, proposal_indices, total[mixture.draw_count :] - total[source_draws])
    return gains
