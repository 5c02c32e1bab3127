"""Checks for MCMC failures: stuck blocks, transients, different modes and frozen indicators."""

from typing import NamedTuple

import arviz_stats as azs
import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.messages import format_values
from pymc_smoothmix.posterior.diagnostics.convergence import MIN_ESS, Convergence
from pymc_smoothmix.posterior.diagnostics.findings import Finding
from pymc_smoothmix.posterior.diagnostics.frozen_indicators import (
    FrozenTerm,
    find_conflicting_terms,
    find_frozen_terms,
)
from pymc_smoothmix.posterior.diagnostics.transients import measure_draw_transients
from pymc_smoothmix.posterior.draws import PosteriorDraws

_MAX_ROW_R_HAT = 1.2  # Monte Carlo error alone does not reach this among the retained rows.
_MIN_WITHIN_CHAIN_ESS = 30
_MAX_UNVISITED_MASS = 0.1
_MIN_MOVE_RATE = 0.02
_MIN_INDICATOR_DRAWS = MIN_ESS  # In a shorter run, an indicator may be constant by chance.


class _Discrepancy(NamedTuple):
    """The log-likelihood, total or pointwise, whose mean differs most between the chains."""

    r_hat: float
    values: Floats  # (chain, draw)


def report_sampling_failures(draws: PosteriorDraws, statistics: Convergence) -> list[Finding]:
    """Return the sampling failures, given the ESS and R-hat in `statistics`.

    A specific cause replaces the finding "too short", because more draws would not remove it.
    """
    if findings := _report_stuck_blocks(draws) or _report_transients(draws):
        return findings
    discrepancy = _find_largest_discrepancy(draws)
    return [
        *_report_different_modes(draws, statistics, discrepancy),
        *_report_conflicting_indicators(draws),
    ] or [*_report_frozen_indicators(draws), *_report_slow_mixing(statistics, discrepancy)]


def count_divergences(draws: PosteriorDraws) -> int:
    """Return the number of NUTS's divergent transitions.

    They mark a region that NUTS cannot enter. The statistic `hamiltonian_divergences` is not
    counted: that move rejects a divergent trajectory, and the other moves cover such regions.
    """
    is_divergent = draws.sample_stats.get("diverging")
    return 0 if is_divergent is None else int(is_divergent.sum())


def _report_stuck_blocks(draws: PosteriorDraws) -> list[Finding]:
    """Report each predictor with an intercept that is free but rarely changes in some chain."""
    # In `draws.parameters`, a conjugate σ is constant while its precision moves beyond the bound.
    variables = draws.read_values(draws.view.variables, np.arange(draws.draw_count))
    findings = []
    for predictor in draws.spec.predictors:
        values = predictor.compute_coefficients(variables)
        intercepts = values[..., 0].reshape(draws.chain_count, -1, values.shape[1])
        move_counts = (np.diff(intercepts, axis=1) != 0).sum(axis=1)
        is_stuck = move_counts < _MIN_MOVE_RATE * (intercepts.shape[1] - 50)
        is_free = np.ptp(intercepts, axis=(0, 1)) > 0
        if len(chains := np.flatnonzero((is_stuck & is_free).any(axis=1))):
            message = (
                f"the coefficients of {predictor.name!r} rarely change in chain "
                f"{format_values(chains)}. Increase `tune`, and check for extreme covariate values."
            )
            findings.append(Finding("stuck block", message))
    return findings


def _report_transients(draws: PosteriorDraws) -> list[Finding]:
    if not (lengths := measure_draw_transients(draws)).any():
        return []
    log_likelihood, chain = draws.sampled_log_likelihood, lengths.argmax()
    distance = np.abs(log_likelihood[chain, : lengths[chain]] - np.median(log_likelihood)).max()
    message = (
        f"chain {chain} is not stationary in its first {lengths[chain]:,} draw(s), where its "
        f"log-likelihood is up to {distance:,.0f} from the median. Increase `tune`, or call "
        "`smx.fit` without `tune` and `draws`, so that it discards such draws."
    )
    return [Finding("transient", message)]


def _find_largest_discrepancy(draws: PosteriorDraws) -> _Discrepancy:
    if draws.chain_count == 1 or draws.spec.component_count == 1:
        return _Discrepancy(1.0, draws.log_likelihood.values)
    log_likelihoods = draws.row_log_likelihoods
    values = np.column_stack([log_likelihoods.total, log_likelihoods.terms])
    values = values.reshape(draws.chain_count, -1, values.shape[1])
    between_variance = values.mean(axis=1).var(axis=0, ddof=1)
    within_variance = values.var(axis=1).mean(axis=0)
    # This R-hat compares only the chains' means. The 1e-12 makes it 1 for a constant.
    r_hat = np.sqrt(1 + between_variance / (within_variance + 1e-12))
    return _Discrepancy(r_hat.max(), values[..., r_hat.argmax()])


def _report_different_modes(
    draws: PosteriorDraws, statistics: Convergence, discrepancy: _Discrepancy
) -> list[Finding]:
    """Report chains that each mix well but disagree, or known modes that no chain visited."""
    if (
        discrepancy.r_hat > _MAX_ROW_R_HAT
        and min(azs.ess(chain[None]) for chain in discrepancy.values) > _MIN_WITHIN_CHAIN_ESS
    ):
        means = ", ".join(f"{mean:.1f}" for mean in draws.log_likelihood.values.mean(axis=1))
        message = (
            f"the chains are in different posterior modes, with mean log-likelihoods {means}. "
            "A summary would average over the modes, and more draws will not help. Try another "
            "number of `components`, fewer terms in the gate, or more informative priors."
        )
    elif statistics.meets_thresholds and (mass := _get_unvisited_mass(draws)) > _MAX_UNVISITED_MASS:
        message = (
            f"warm-up found other modes with roughly {mass:.0%} of the posterior, which no chain "
            "reached. Increase `chains`, or try another number of `components` or more informative "
            "priors."
        )
    else:
        return []
    return [Finding("different modes", message)]


def _get_unvisited_mass(draws: PosteriorDraws) -> float:
    """Return the minimum over chains of the posterior mass in known modes that it never visited."""
    masses = draws.sample_stats.get("unvisited_mass")
    return 0.0 if masses is None else float(np.nan_to_num(masses.min()))


def _report_conflicting_indicators(draws: PosteriorDraws) -> list[Finding]:
    if draws.draw_count < _MIN_INDICATOR_DRAWS or not (terms := find_conflicting_terms(draws)):
        return []
    evidence = (
        f"the chains disagree on whether {format_values([term.name for term in terms])} is "
        "included, and the indicator is constant within each chain"
    )
    return [_describe_frozen_indicator(evidence, terms[0])]


def _report_frozen_indicators(draws: PosteriorDraws) -> list[Finding]:
    if draws.draw_count < _MIN_INDICATOR_DRAWS or not (terms := find_frozen_terms(draws)):
        return []
    # The Bayes factors assume the specified prior, and indicators that the user has not fixed.
    if draws.view.find_modification():
        return []
    worst = terms[0]
    evidence = (
        f"the indicator of {format_values([term.name for term in terms])} never changes, although "
        f"{'excluding' if worst.is_included else 'including'} {worst.name!r} has a posterior "
        f"probability of roughly {worst.other_state_probability:.0%}"
    )
    return [_describe_frozen_indicator(evidence, worst)]


def _describe_frozen_indicator(evidence: str, term: FrozenTerm) -> Finding:
    message = (
        f"{evidence}. The sampler cannot estimate this inclusion probability. Fit once with "
        f"`keep={term.formula_term!r}` and once without the term, and compare the fits with "
        "`smx.compare`."
    )
    return Finding("frozen indicator", message)


def _report_slow_mixing(statistics: Convergence, discrepancy: _Discrepancy) -> list[Finding]:
    if not statistics.meets_thresholds:
        return [Finding("too short", statistics.threshold_message)]
    if discrepancy.r_hat > _MAX_ROW_R_HAT:
        message = "the chains disagree on the log-likelihood of some rows. Increase `draws`."
        return [Finding("too short", message)]
    return []
