"""Posterior draws as ArviZ groups, with relabelled coefficients and pointwise log-likelihoods."""

import numpy as np
import xarray as xr

from pymc_smoothmix.array_types import Ints
from pymc_smoothmix.distributions.inspection import list_mixtures
from pymc_smoothmix.inference.modes.labellings import list_component_statistics
from pymc_smoothmix.memory import check_memory
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.reading import SAMPLE_DIMS


def complete_idata(draws: PosteriorDraws) -> xr.DataTree:
    """Return `Fit.idata`. It shares the arrays of `draws.raw_idata` that need no relabelling."""
    idata, units = draws.raw_idata.copy(), draws.unit_mixture
    idata["posterior"] = build_posterior_group(draws)
    if draws.relabeled_variables and "sample_stats" in idata.children:
        idata["sample_stats"] = relabel_statistics(draws)
    if draws.spec.data.has_lagged_response or units.observation_weights is not None:
        return idata.drop_nodes("log_likelihood", errors="ignore")
    check_memory(
        draws.draw_count * len(units.rows),
        "The log-likelihood of each draw and row",
        "Use fewer draws, or `fit.loo()`, which works in chunks.",
    )
    idata["log_likelihood"] = build_log_likelihood_group(draws, units.rows)
    return idata


def build_storable_idata(draws: PosteriorDraws) -> xr.DataTree:
    """Return the groups of a saved file: the sampler's own, and the coefficients."""
    idata = draws.raw_idata.drop_nodes("log_likelihood", errors="ignore")
    idata["posterior"] = _add_coefficients(draws, idata["posterior"].to_dataset())
    return idata


def build_posterior_group(draws: PosteriorDraws) -> xr.Dataset:
    """Return `draws.coefficients`, then the free variables, relabelled where that is exact."""
    posterior = draws.raw_idata["posterior"].to_dataset()
    for name, values in (draws.relabeled_variables or {}).items():
        array = posterior[draws.view.variables[name].name].transpose(*SAMPLE_DIMS, ...)
        posterior[array.name] = array.copy(data=values.reshape(array.shape).astype(array.dtype))
    return _add_coefficients(draws, posterior)


def relabel_statistics(draws: PosteriorDraws) -> xr.Dataset:
    """Return the sampler statistics, with those of each component in the summary's labelling.

    The names do not tell several mixtures apart, so their statistics are returned unchanged.
    """
    statistics = draws.sample_stats
    if len(list_mixtures(draws.view.model)) > 1:
        return statistics
    for group in list_component_statistics(draws.spec, map(str, statistics)):
        values = np.zeros(draws.sampler_labels.shape)
        values[:, list(group)] = np.transpose(
            [statistics[x].values.ravel() for x in group.values()]
        )
        values = np.take_along_axis(values, draws.sampler_labels, axis=1)
        statistics.update(
            {name: draws.to_data_array(values[:, k], {}) for k, name in group.items()}
        )
    return statistics


def _add_coefficients(draws: PosteriorDraws, posterior: xr.Dataset) -> xr.Dataset:
    arrays = draws.coefficients
    names = {
        name: draws.view.add_prefix(str(name)) for name in {*arrays.variables} - {*SAMPLE_DIMS}
    }
    arrays = arrays.rename(names)
    return posterior.assign(arrays)[list(dict.fromkeys([*arrays, *posterior]))]


def build_log_likelihood_group(draws: PosteriorDraws, units: Ints) -> xr.Dataset:
    """Return log p(y_i | all other y, θ) (chain, draw, unit) for the units with these indices."""
    mixture = draws.unit_mixture.condition_on("others")
    values = mixture.compute_log_likelihood(units, draws.unit_y[units])
    coords = {draws.spec.mixing.unit_name: draws.unit_coordinate[units]}
    return xr.Dataset({draws.response_name: draws.to_data_array(values, coords)})
