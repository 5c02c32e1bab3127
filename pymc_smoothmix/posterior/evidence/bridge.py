"""Bridge sampling (Meng and Wong, 1996) for a target that is a sum of strata.

The target is Σ_k p_k, and its integral is Z = Σ_k Z_k. A sampler gives n_k draws from p_k/Z_k, and
the counts n_k need not be proportional to Z_k; they may be 0. With n_0 draws from a normalised
proposal q, the pooled draws come from

    m = n_0·q + Σ_k (n_k/Z_k)·p_k,    so that    Z ≈ Σ_i Σ_k p_k(x_i)/m(x_i).

The n_k/Z_k are the intercepts of a multinomial logistic regression of each draw's source (Geyer,
1994). For one stratum this is the optimal bridge.
"""

from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from pymc_smoothmix.array_types import Floats, Ints


class BridgeEstimate(NamedTuple):
    """The estimate of log Z."""

    value: float
    se: float
    # The effective number of draws in the region where the proposal and the target overlap.
    overlap_count: float
    # The fraction of Z in the strata without draws, which importance sampling alone estimates.
    unvisited_fraction: float


def solve_bridge(target_ratios: Floats, strata: Ints, proposal_ratios: Floats) -> BridgeEstimate:
    """Estimate log Z from the log ratios log(p_k/q).

    `target_ratios` (chain, draw, stratum) are at Markov chain draws from the `strata` (chain,
    draw), and `proposal_ratios` (draw, stratum) at independent draws from q. The standard error is
    the delta method's, with the autocorrelation of the chains and the differences between them.
    """
    chain_draw_count, proposal_count = strata.size, len(proposal_ratios)
    ratios = np.concatenate([*target_ratios, proposal_ratios])
    total_ratios = logsumexp(ratios, axis=1)
    # Autocorrelated draws are down-weighted, which keeps the bridge near its optimum.
    chain_totals = total_ratios[:chain_draw_count].reshape(strata.shape)
    efficiency = min(1.0, float(array_stats.ess(chain_totals, method="bulk")) / chain_draw_count)
    weights = np.append(np.full(chain_draw_count, efficiency), np.ones(proposal_count))

    visited, sources = np.unique(strata.ravel(), return_inverse=True)
    is_source = np.zeros((len(ratios), len(visited)))
    is_source[np.arange(chain_draw_count), sources] = 1
    log_mixture, probabilities, information = _regress_sources(
        ratios[:, visited], is_source, weights
    )
    log_terms = np.log(weights / proposal_count) + total_ratios - log_mixture
    terms = softmax(log_terms)

    sensitivity = np.linalg.lstsq(information, terms @ probabilities)[0]
    influence = terms - weights * ((is_source - probabilities) @ sensitivity)
    chain_error = array_stats.mcse(influence[:chain_draw_count].reshape(strata.shape))
    proposal_variance = proposal_count * influence[chain_draw_count:].var(ddof=1)
    target_probability = probabilities.sum(axis=1)
    return BridgeEstimate(
        float(logsumexp(log_terms)),
        float(np.sqrt((chain_draw_count * chain_error) ** 2 + proposal_variance)),
        float(weights @ (target_probability * (1 - target_probability))),
        float(1 - terms @ np.nan_to_num(softmax(ratios, axis=1))[:, visited].sum(axis=1)),
    )


def _regress_sources(
    ratios: Floats, is_source: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Fit the logistic regression with offsets `ratios` (draw, stratum) and q as the reference.

    Return log(m/(n_0·q)) (draw,), P(source) (draw, stratum) and the Fisher information.
    """
    counts = weights @ is_source

    def evaluate(intercepts: Floats) -> tuple[Floats, Floats, Floats]:
        log_mixture = np.logaddexp(0, logsumexp(ratios + intercepts, axis=1))
        probabilities = np.exp(ratios + intercepts - log_mixture[:, None])
        weighted = weights[:, None] * probabilities
        information = np.diag(weighted.sum(axis=0)) - weighted.T @ probabilities
        return log_mixture, probabilities, information

    def compute_loss(intercepts: Floats) -> tuple[float, Floats]:
        log_mixture, probabilities, _ = evaluate(intercepts)
        loss = weights @ log_mixture - counts @ (intercepts - start)
        return loss, weights @ probabilities - counts

    start = -np.array([np.median(r[s > 0]) for r, s in zip(ratios.T, is_source.T, strict=True)])
    result = minimize(
        compute_loss, start, method="trust-exact", jac=True, hess=lambda x: evaluate(x)[2]
    )
    return evaluate(result.x)
