"""Stacking of chains that have not mixed (Yao, Vehtari and Gelman, 2022).

The fraction of draws that such chains spend in each mode is arbitrary. With p_ic the leave-one-out
density of unit i under chain c, predictions instead give the chains the weights w that maximise

    Σ_i log Σ_c w_c·p_ic + Σ_c log w_c.

The second sum is a Dirichlet(2) prior, which equalises the weights of chains that predict alike.
"""

import numpy as np
import xarray as xr
from scipy.special import softmax

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.posterior.reading import SAMPLE_DIMS, replace_posterior
from pymc_smoothmix.prediction.mixtures.base import log_mean_exp
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture
from pymc_smoothmix.prediction.thinning import select_evenly_spaced

STACKING_WEIGHT = "stacking_weight"
"""The variable (chain,) of `sample_stats` that holds the weights of a stacked fit."""

_MIN_LOG_DENSITY = -1e10  # keeps the importance ratios finite
_MAX_ITERATIONS = 2000
_TOLERANCE = 1e-7


def compute_stacking_weights(mixture: PosteriorMixture, y: Floats, chain_count: int) -> Floats:
    """Return w (chain,). `mixture` has a row for each training unit."""
    chains = np.arange(mixture.draw_count).reshape(chain_count, -1)
    thinned = chains[:, select_evenly_spaced(chains.shape[1])]
    log_densities = [estimate_loo_densities(mixture.select_draws(draws), y) for draws in thinned]
    return optimize_stacking_weights(np.array(log_densities), mixture.row_weights, pseudo_count=1)


def optimize_stacking_weights(
    log_densities: Floats, row_weights: Floats, pseudo_count: float
) -> Floats:
    """Return w (chain,) for `log_densities` (chain, unit), by the EM algorithm.

    The prior is Dirichlet(1 + `pseudo_count`).
    """
    densities = softmax(log_densities, axis=0)
    weights = np.full(len(densities), 1 / len(densities))
    for _ in range(_MAX_ITERATIONS):
        counts = pseudo_count + weights * (densities @ (row_weights / (weights @ densities)))
        previous, weights = weights, counts / counts.sum()
        if np.abs(weights - previous).max() < _TOLERANCE:
            break
    return weights


def estimate_loo_densities(mixture: PosteriorMixture, y: Floats) -> Floats:
    """Return log p(y_i | other y) (unit,) by truncated importance sampling (Ionides, 2008).

    Unlike Pareto smoothing, this is vectorised over the units, and is defined for a frozen chain.
    """
    result = np.empty(len(y))
    for rows, log_density in mixture.condition_on("others").iter_log_densities(mixture.rows, y):
        log_density = np.fmax(log_density, _MIN_LOG_DENSITY)
        max_log_ratio = log_mean_exp(-log_density) + np.log(mixture.draw_count) / 2
        log_ratio = np.minimum(-log_density, max_log_ratio[:, None])
        result[rows] = log_mean_exp(log_ratio + log_density) - log_mean_exp(log_ratio)
    return result


def get_stacking_weights(idata: xr.DataTree) -> Floats | None:
    """Return the weights (chain,) that `idata` records, or None if its chains are not stacked."""
    statistics = idata.children.get("sample_stats")
    if statistics is None or STACKING_WEIGHT not in statistics:
        return None
    weights = statistics.dataset[STACKING_WEIGHT].values
    return weights / weights.sum()


def extract_draws(idata: xr.DataTree, draw_indices: Ints) -> xr.DataTree:
    """Return the data of `idata`, and one chain of these draws of its concatenated chains."""
    posterior = idata["posterior"].to_dataset()
    indices = dict(zip(SAMPLE_DIMS, divmod(draw_indices, posterior.sizes["draw"]), strict=True))
    selected = posterior.drop_vars(indices).isel(
        {dim: xr.Variable("sample", values) for dim, values in indices.items()}
    )
    selected = selected.rename(sample="draw").expand_dims(chain=[0])
    return replace_posterior(idata, selected.assign_coords(draw=np.arange(len(draw_indices))))
