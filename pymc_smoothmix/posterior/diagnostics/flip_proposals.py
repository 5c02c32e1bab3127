"""Proposals that flip one inclusion indicator, and Laplace approximations of their odds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.model.terms.slab import SlabEffects
from pymc_smoothmix.posterior.diagnostics.quadratic_model import (
    QuadraticModel,
    TermChange,
    get_slope_sharing_matrix,
)


class FlipProposal(NamedTuple):
    """A change to one draw that removes or adds one term. `TermChange` defines the last fields."""

    term: int
    draw: int
    is_removal: bool
    log_prior_odds: float  # of the flipped state against the current one
    step: Floats  # (component, 1 + column)
    quadratic_change: float
    log_prior_change: float
    information: Floats  # (coefficient removed or added,)


def compute_prior_log_odds(effects: SlabEffects, models: Sequence[QuadraticModel]) -> float:
    """Return the prior log odds that one indicator is 1, given the other indicators."""
    if effects.prior.inclusion_beta is None:
        return logit(effects.prior.inclusion)
    design = effects.design
    first_columns = 1 + design.term_starts[np.isin(design.terms, effects.selectable_terms)]
    distinct_models = models[:1] if effects.coefficient_sets.shares_indicators else models
    included = np.array([np.isin(first_columns, model.active) for model in distinct_models])
    alpha, beta = effects.prior.inclusion_beta
    return np.log((alpha + included.sum()) / (beta + (~included).sum()))


def propose_flip(
    effects: SlabEffects,
    coefficients: Floats,
    models: Sequence[QuadraticModel],
    log_odds: float,
    term: int,
    draw: int,
) -> FlipProposal:
    """Flip `term` in `coefficients` (component, 1 + column), whose prior log odds are `log_odds`.

    `models` has one entry for each coefficient set. An included term is removed from all sets. An
    excluded term is added to the set that gains most, or to all sets if they share indicators.
    """
    columns = 1 + np.flatnonzero(effects.design.term_indices == term)
    shares_indicators = effects.coefficient_sets.shares_indicators
    changes: dict[int, TermChange]
    if is_removal := bool(coefficients[:, columns].any()):
        changes = {
            set_index: model.remove_term(columns)
            for set_index, model in enumerate(models)
            if np.isin(columns, model.active).all()
        }
        # Where sets overlap, the draws show only how many distinct slopes the components have.
        set_count = min(len(changes), len(set(coefficients[:, columns[0]]) - {0}))
        if shares_indicators:
            log_odds = -log_odds
        else:  # Every other pattern of sets that includes the term also counts against removal.
            log_odds = -set_count * log_odds - (len(models) - 1) * np.log(2)
    else:
        changes = {set_index: model.add_term(columns) for set_index, model in enumerate(models)}
        if not shares_indicators:
            best_set = max(changes, key=lambda set_index: changes[set_index].quadratic_change)
            changes = {best_set: changes[best_set]}
        set_count = len(changes)
    sharing_matrix = get_slope_sharing_matrix(effects, len(coefficients))
    step = sharing_matrix[:, list(changes)] @ np.array([change.step for change in changes.values()])
    if is_removal:
        step[:, columns] = -coefficients[:, columns]
    information = np.sort(np.concatenate([change.information for change in changes.values()]))
    return FlipProposal(
        term,
        draw,
        is_removal,
        log_odds,
        step,
        sum(change.quadratic_change for change in changes.values()),
        sum(change.log_prior_change for change in changes.values()),
        information[: set_count * len(columns)],
    )


def compute_flip_log_odds(effects: SlabEffects, proposal: FlipProposal, gain: float) -> float:
    """Return the posterior log odds of the flipped state, given its `gain` in log-likelihood.

    Under a normal slab, Laplace's method gives log BF = ½χ² − ½β′Qβ − ½·log det(I + Q⁻¹H) for d
    coefficients with prior precision Q and information H. If the slab's scale is learnt, log BF is
    the larger of ½χ² − ½d·log n and ½(χ² − d − d·log(χ²/d)) − ½·log n, where n is the geometric
    mean of the eigenvalues of I + Q⁻¹H.
    """
    if not np.isfinite(gain):
        return -np.inf
    dimension, information = len(proposal.information), proposal.information
    sign, chi_squared = 1, 2 * gain
    if proposal.is_removal:
        # A draw's log-likelihood is d/2 below the maximum on average. H is scaled down if the
        # actual loss is smaller than the quadratic model predicts.
        sign, chi_squared = -1, dimension - 2 * gain
        calibration = np.clip(chi_squared / (dimension + 2 * proposal.quadratic_change), 0, 1)
        information = 1 + (information - 1) * calibration
    occam_penalty = np.log(information).sum() / 2
    log_bayes_factor = chi_squared / 2 - occam_penalty
    if not effects.prior.scales:
        return proposal.log_prior_odds + proposal.log_prior_change + sign * log_bayes_factor
    ratio = max(chi_squared / dimension, 1)
    shrinkage_log_factor = dimension * (ratio - 1 - np.log(ratio)) / 2 - occam_penalty / dimension
    # The second formula omits the width of the scale's posterior, which the margin covers.
    margin = 1 + np.log(dimension) / 2
    return proposal.log_prior_odds + sign * max(log_bayes_factor, shrinkage_log_factor) - margin
