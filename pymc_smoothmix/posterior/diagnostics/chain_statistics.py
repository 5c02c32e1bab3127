"""Bulk ESS and rank-normalised split R-hat (Vehtari et al., 2021), vectorised over quantities.

The values equal those of ArviZ, which loops over the quantities in Python.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import ndtri

from pymc_smoothmix.array_types import Bools, Floats

MIN_DRAWS = 4
_CHUNK_SIZE = 2**17  # draws × quantities in each temporary array


class ChainStatistics(NamedTuple):
    """Bulk ESS and R-hat, each (quantity,).

    Both are NaN for a constant, for a non-finite quantity, and for chains under `MIN_DRAWS` long.
    """

    ess: Floats
    r_hat: Floats


def compute_chain_statistics(draws: Floats) -> ChainStatistics:
    """Return bulk ESS and R-hat of `draws` (chain, draw, quantity).

    The R-hat of a single chain compares its two halves.
    """
    chain_count, draw_count, quantity_count = draws.shape
    ess, r_hat = np.full((2, quantity_count), np.nan)
    if draw_count < MIN_DRAWS:
        return ChainStatistics(ess, r_hat)
    half_length, chunk_length = draw_count // 2, max(1, _CHUNK_SIZE // (chain_count * draw_count))
    varying = np.flatnonzero(find_varying_quantities(draws))
    for start in range(0, len(varying), chunk_length):
        chunk = varying[start : start + chunk_length]
        values = draws[..., chunk].transpose(2, 0, 1).astype(float)
        halves = np.concatenate([values[..., :half_length], values[..., -half_length:]], axis=1)
        scores, median = _normalize_ranks(halves)
        folded_scores, _ = _normalize_ranks(np.abs(halves - median[:, None, None]))
        with np.errstate(divide="ignore", invalid="ignore"):
            ess[chunk] = _compute_ess(scores)
            # A binary quantity can be constant once folded, which gives NaN.
            r_hat[chunk] = np.fmax(_compute_r_hat(scores), _compute_r_hat(folded_scores))
    return ChainStatistics(ess, r_hat)


def find_varying_quantities(draws: Floats) -> Bools:
    """Return which quantities of `draws` (chain, draw, quantity) are finite and not constant."""
    minimum, maximum = draws.min(axis=(0, 1)).astype(float), draws.max(axis=(0, 1)).astype(float)
    with np.errstate(invalid="ignore"):
        return maximum - minimum > 1e-14 * np.maximum(np.abs(minimum), np.abs(maximum))


def _normalize_ranks(values: Floats) -> tuple[Floats, Floats]:
    """Return normal scores of the average ranks (quantity, chain, draw), and the medians."""
    pooled = values.reshape(len(values), -1)
    draw_count, order = pooled.shape[1], pooled.argsort(axis=1)
    order += draw_count * np.arange(len(pooled))[:, None]
    ordered = pooled.take(order)
    is_tie_start = np.ones(pooled.shape, dtype=bool)
    is_tie_start[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    tie_starts = np.flatnonzero(is_tie_start)
    tie_lengths = np.diff(tie_starts, append=pooled.size)
    # An average rank is a multiple of ½, so a lookup table replaces most calls of `ndtri`.
    table = ndtri((np.arange(2 * draw_count - 1) / 2 + 5 / 8) / (draw_count + 1 / 4))
    tie_scores = table[2 * (tie_starts % draw_count) + tie_lengths - 1]
    scores = np.empty(pooled.size)
    scores[order.ravel()] = tie_scores.repeat(tie_lengths)
    median = (ordered[:, draw_count // 2] + ordered[:, draw_count // 2 - 1]) / 2
    return scores.reshape(values.shape), median


def _compute_r_hat(values: Floats) -> Floats:
    """Return R-hat (quantity,) of `values` (quantity, chain, draw)."""
    between_variance = values.mean(axis=2).var(axis=1, ddof=1)
    within_variance = values.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between_variance / within_variance + 1 - 1 / values.shape[2])


def _compute_ess(values: Floats) -> Floats:
    """Return the ESS of `values` (quantity, chain, draw), by Geyer's initial monotone sequence."""
    quantity_count, chain_count, draw_count = values.shape
    means, fft_length = values.mean(axis=2), fft.next_fast_len(2 * draw_count, real=True)
    spectrum = fft.rfft(values - means[..., None], fft_length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    autocovariance = fft.irfft(power, fft_length)[:, :draw_count] / draw_count
    within_variance = autocovariance[:, :1] * draw_count / (draw_count - 1)
    pooled_variance = autocovariance[:, :1] + means.var(axis=1, ddof=1, keepdims=True)
    correlation = 1 - (within_variance - autocovariance) / pooled_variance
    correlation[:, 0] = 1

    pair_count = max((draw_count - 1) // 2, 1)
    even_lags = correlation[:, : 2 * pair_count : 2]
    pair_sums = even_lags + correlation[:, 1 : 2 * pair_count : 2]
    is_summed = np.logical_and.accumulate(pair_sums > 0, axis=1)
    is_summed[:, -1] = False
    cutoff = np.arange(quantity_count), is_summed.sum(axis=1)
    remainder = np.where(
        pair_sums[cutoff] >= 0, even_lags[cutoff], np.maximum(even_lags[cutoff], 0)
    )
    monotone_sums = np.minimum.accumulate(pair_sums, axis=1)
    autocorrelation_time = 2 * (monotone_sums * is_summed).sum(axis=1) - 1 + remainder
    total_count = chain_count * draw_count
    return total_count / np.maximum(autocorrelation_time, 1 / np.log10(total_count))
