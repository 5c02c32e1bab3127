"""PSIS leave-one-out cross-validation through ArviZ, extended to frequency weights and big data."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import arviz_stats as azs
import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDData

from pymc_smoothmix.posterior.arviz_export import build_log_likelihood_group, build_posterior_group
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.multilevel.loo import compute_group_loo
from pymc_smoothmix.prediction.mixtures.base import log_mean_exp

LOO_CHUNK_SIZE = 2**24
"""The maximum number of log-likelihood values (draws × units) passed to ArviZ in one call."""

MAX_POINTWISE_COUNT = 10_000_000
"""Weighted rows are not expanded into pointwise results if their weights sum to more than this."""

PARETO_K_WARNING_PREFIX = "Estimated shape parameter"
"""The start of ArviZ's warning about a high Pareto k."""


def compute_loo(
    draws: PosteriorDraws,
    get_idata: Callable[[], xr.DataTree],
    groups: str | None,
    options: dict[str, Any],
) -> Any:
    """Return the result of `Fit.loo`, with `options` for `az.loo`.

    `get_idata` returns the draws with the full pointwise log-likelihood. It is called only for
    unweighted units, if that array is small or if an option cannot be applied in chunks.
    """
    if draws.spec.data.has_lagged_response:
        raise ValueError(
            "Leave-one-out is undefined when the covariates include lags of y, because other rows "
            "depend on the omitted one. Use `smx.compare`, which scores by leave-future-out, or "
            "`smx.backtest`."
        )
    if draws.spec.observation_spec.is_survey:
        if groups is not None or options:
            raise ValueError(
                "With `survey_weights`, `loo` takes no options. To leave out whole clusters, use "
                "`smx.cross_validate(model, groups=...)`."
            )
        return _compute_survey_loo(draws)
    if groups is not None:
        return compute_group_loo(draws, groups, options)
    options = {"pointwise": True} | options
    fits_one_chunk = len(draws.unit_y) * draws.draw_count <= LOO_CHUNK_SIZE
    needs_full_array = bool(options.keys() - {"pointwise", "reff"})
    if draws.unit_mixture.observation_weights is None and (fits_one_chunk or needs_full_array):
        return azs.loo(get_idata(), **options)
    return _compute_chunked_loo(draws, **options)


def _compute_survey_loo(draws: PosteriorDraws) -> ELPDData:
    """Return the weighted scores. Omitting a row divides the uncorrected posterior by its p^w."""
    mixture = draws.sampled_mixture
    weights, (scores, in_sample, pareto_k) = mixture.row_weights, np.empty((3, len(draws.y)))
    for rows, log_density in mixture.iter_log_densities(mixture.rows, draws.y):
        # ArviZ negates its argument.
        log_weights, pareto_k[rows] = array_stats.psislw(weights[rows, None] * log_density)
        scores[rows] = log_mean_exp(log_weights + log_density) - log_mean_exp(log_weights)
        in_sample[rows] = log_mean_exp(log_density)
    max_good_k = min(1 - 1 / np.log10(draws.draw_count), 0.7)
    return ELPDData(
        elpd=float(weights @ scores),
        se=float(np.linalg.norm(weights * (scores - np.average(scores, weights=weights)))),
        p=float(weights @ (in_sample - scores)),
        n_samples=draws.draw_count,
        n_data_points=len(weights),
        scale="log",
        warning=_warn_of_high_k(pareto_k, max_good_k, "row"),
        good_k=max_good_k,
        elpd_i=xr.DataArray(weights * scores, {"row": draws.unit_coordinate}),
        pareto_k=xr.DataArray(pareto_k, {"row": draws.unit_coordinate}),
    )


def _warn_of_high_k(pareto_k: Any, max_good_k: float, unit_name: Any) -> bool:
    """Warn if some unit's score is unreliable, and return whether one is."""
    if count := int((pareto_k > max_good_k).sum()):
        warnings.warn(
            f"{PARETO_K_WARNING_PREFIX} of Pareto distribution is above {max_good_k:.2f} for "
            f"{count:,} {unit_name}s. Their scores are unreliable.",
            stacklevel=5,
        )
    return bool(count)


def _compute_chunked_loo(draws: PosteriorDraws, pointwise: bool, **options: Any) -> Any:
    """Return `az.loo` as if each unit were repeated by its weight, without `log_weights`."""
    posterior, weights = build_posterior_group(draws), draws.unit_mixture.row_weights
    if options.get("reff") is None and draws.chain_count > 1:
        # This is ArviZ's default, which it would recompute for every chunk.
        ess = azs.ess(posterior, method="mean").values()
        options["reff"] = np.concatenate(list(ess), axis=None).mean() / draws.draw_count

    chunk_count = -(-len(weights) * draws.draw_count // LOO_CHUNK_SIZE)
    results, in_sample_lpd = [], []
    for units in np.array_split(np.arange(len(weights)), chunk_count):
        log_likelihood = build_log_likelihood_group(draws, units)
        idata = xr.DataTree.from_dict({"posterior": posterior, "log_likelihood": log_likelihood})
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", PARETO_K_WARNING_PREFIX)
            results.append(replace(azs.loo(idata, pointwise=True, **options), log_weights=None))
        values = log_likelihood[draws.response_name].values
        in_sample_lpd.append(log_mean_exp(values.reshape(draws.draw_count, -1).T))

    (dim,), max_good_k = results[0].elpd_i.dims, results[0].good_k
    elpd = xr.concat([result.elpd_i for result in results], dim)
    pareto_k = xr.concat([result.pareto_k for result in results], dim)
    observation_count, frequencies = weights.sum(), weights.astype(int)

    def repeat_by_frequency(values: xr.DataArray) -> xr.DataArray | None:
        if not pointwise or observation_count > max(MAX_POINTWISE_COUNT, len(weights)):
            return None
        if (frequencies == 1).all():
            return values
        return values.isel({dim: np.arange(len(weights)).repeat(frequencies)}).drop_vars(dim)

    return replace(
        results[0],
        elpd=float(weights @ elpd.values),
        se=float(np.sqrt(observation_count * np.cov(elpd.values, fweights=frequencies))),
        p=float(weights @ (np.concatenate(in_sample_lpd) - elpd.values)),
        n_data_points=int(observation_count),
        warning=_warn_of_high_k(pareto_k, max_good_k, dim),
        elpd_i=repeat_by_frequency(elpd),
        pareto_k=repeat_by_frequency(pareto_k),
    )
