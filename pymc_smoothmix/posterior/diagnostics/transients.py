"""Detect draws that a chain made before it was stationary, from the total log-likelihood.

Rank-normalised ESS and R-hat are insensitive to a few such draws, however extreme they are, but
those draws can dominate a posterior standard deviation.
"""

import math

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.posterior.draws import PosteriorDraws

_MIN_DRAWS = 20
_MIN_MARGIN = 5.0  # in units of log-likelihood
_MARGIN_SDS = 3.0
_MAX_DEFICIT = 20.0
_MAX_INFORMATION_PER_PARAMETER = 10.0  # log(prior sd / posterior sd)


def measure_draw_transients(draws: PosteriorDraws, start: int = 0) -> Ints:
    """Return the length (chain,) of each chain's transient, in its draws from index `start` on."""
    coefficients, transition, weight, *_ = draws.parameters
    parameter_count = sum(np.count_nonzero(values, axis=(1, 2)).max() for values in coefficients)
    parameter_count += sum(values[0].size for values in (transition, weight) if values is not None)
    parameter_count += sum(math.prod(term.shape) for term in draws.spec.group_terms)
    # Draws that are stretched for a survey design violate the bounds on a posterior's tails.
    return measure_transients(draws.sampled_log_likelihood[:, start:], parameter_count)


def measure_transients(log_likelihood: Floats, parameter_count: int) -> Ints:
    """Return how many initial draws (chain,) to discard, from `log_likelihood` (chain, draw)."""
    if log_likelihood.shape[1] < _MIN_DRAWS or not np.isfinite(log_likelihood).all():
        return np.zeros(len(log_likelihood), dtype=np.int64)
    return np.maximum(
        _measure_initial_excursions(log_likelihood),
        _measure_deep_excursions(log_likelihood, parameter_count),
    )


def _measure_initial_excursions(log_likelihood: Floats) -> Ints:
    """Return the number of draws (chain,) before a chain first crosses its median.

    The number is 0 unless one of those draws is far outside the range of all chains' second
    halves: a stationary chain is unlikely to start in a region that no chain returns to.
    """
    second_half = log_likelihood[:, log_likelihood.shape[1] // 2 :]
    margin = max(_MIN_MARGIN, _MARGIN_SDS * float(np.median(second_half.std(axis=1))))
    sign = np.sign(log_likelihood - np.median(second_half, axis=1, keepdims=True))
    is_initial = np.logical_and.accumulate(sign == sign[:, :1], axis=1)
    lower, upper = second_half.min() - margin, second_half.max() + margin
    is_outside = (log_likelihood < lower) | (log_likelihood > upper)
    return is_initial.sum(axis=1) * (is_initial & is_outside).any(axis=1)


def _measure_deep_excursions(log_likelihood: Floats, parameter_count: int) -> Ints:
    """Return the number of draws (chain,) up to a chain's last implausibly low log-likelihood.

    The posterior mass where log L < E[log L] − KL(posterior ‖ prior) − t is at most e^−t. The
    largest of the medians of a chain's four quarters estimates E[log L].
    """
    quarters = np.array_split(log_likelihood, 4, axis=1)
    expected = np.max([np.median(quarter, axis=1) for quarter in quarters], axis=0)
    max_deficit = _MAX_DEFICIT + _MAX_INFORMATION_PER_PARAMETER * parameter_count
    is_below = log_likelihood < expected[:, None] - max_deficit
    return np.where(is_below, np.arange(1, log_likelihood.shape[1] + 1), 0).max(axis=1)
