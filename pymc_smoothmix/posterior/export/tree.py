"""Assemble the groups of `Fit.to_arviz`, with the same draws in all that describe the posterior."""

import logging
import math
import warnings

import numpy as np
import xarray as xr

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.posterior.arviz_export import relabel_statistics
from pymc_smoothmix.posterior.data_arrays import to_one_chain
from pymc_smoothmix.posterior.diagnostics.convergence import ConvergenceWarning
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.export.observations import Observations, select_observations
from pymc_smoothmix.posterior.export.priors import compute_log_prior, draw_prior_parameters
from pymc_smoothmix.posterior.export.quantities import (
    build_indicator_group,
    escape_label,
    extract_elements,
    select_elements,
)
from pymc_smoothmix.posterior.reading import SAMPLE_DIMS

MAX_POINTWISE_VALUES = 10_000_000  # draws × units in one group
_PRIOR_DRAW_COUNT = 500


def build_report_tree(draws: PosteriorDraws, rng: np.random.Generator) -> xr.DataTree:
    """Return the result of `Fit.to_arviz`."""
    observations, elements = select_observations(draws, rng), select_elements(draws)
    name, coords = observations.name, observations.coords
    thinning = math.ceil(draws.draw_count * len(observations.units) / MAX_POINTWISE_VALUES)
    indices = np.arange(draws.draw_count).reshape(draws.chain_count, -1)[:, ::thinning].ravel()
    groups = {
        "posterior": extract_elements(draws.coefficients, elements),
        "indicators": build_indicator_group(draws),
        "sample_stats": relabel_statistics(draws),
    }
    groups = {k: v.isel(draw=slice(None, None, thinning)) for k, v in groups.items() if v}
    sample_coords = {dim: groups["posterior"][dim].values for dim in SAMPLE_DIMS}

    def to_dataset(arrays: dict[str, Floats]) -> xr.Dataset:
        """Label arrays (draw,) and (draw, unit) of the thinned draws."""
        shape, variables = tuple(map(len, sample_coords.values())), {}
        for key, array in arrays.items():
            # The slice matters only for an array without units.
            own_coords = sample_coords | {
                dim: labels[:size]
                for (dim, labels), size in zip(coords.items(), array.shape[1:], strict=False)
            }
            values = array.reshape(*shape, *array.shape[1:])
            variables[key] = xr.DataArray(values, own_coords, tuple(own_coords))
        return xr.Dataset(variables)

    groups["observed_data"] = xr.Dataset({name: (*coords, observations.get_observed())}, coords)
    replicates = observations.draw_posterior_predictive(indices)
    groups["posterior_predictive"] = to_dataset({name: replicates})
    # After the correction for a survey design, no density is proportional to that of the draws.
    if not draws.spec.observation_spec.is_survey:
        groups["log_likelihood"] = to_dataset(_compute_log_likelihood(draws, observations, indices))
        if not draws.view.find_changed_structure():
            terms = compute_log_prior(draws, indices)
            groups["log_prior"] = to_dataset({escape_label(k): v for k, v in terms.items()})
    if draws.is_variational:
        groups = {key: _split_chain(group) for key, group in groups.items()}
    with np.errstate(all="ignore"):  # A vague prior generates values that overflow.
        if prior := draw_prior_parameters(draws, _PRIOR_DRAW_COUNT, rng):
            coefficients = draws.compute_prior_coefficients(prior, rng)
            groups["prior"] = extract_elements(coefficients, elements)
            replicates = observations.simulate(prior)
            groups["prior_predictive"] = xr.Dataset({name: to_one_chain(replicates, coords)})

    total = round(draws.training_mixture.row_weights.sum())
    attrs = {"thinning": thinning, "observations": len(observations.rows)}
    if thinning > 1 or len(observations.rows) < total:
        logging.getLogger("pymc").info(
            f"To bound its memory, the tree holds {len(indices):,} of {draws.draw_count:,} draws, "
            f"and {len(observations.rows):,} of {total:,} observations."
        )
    if draws.stacking_weights is not None:
        message = "The chains disagree. The tree weights them equally, unlike `fit.predict`."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs)} | groups)


def _split_chain(group: xr.Dataset) -> xr.Dataset:
    """Return one chain of independent draws as two, which ArviZ's rank plot requires."""
    if (length := group.sizes.get("draw", 0) // 2) == 0:
        return group
    halves = (group.isel(draw=slice(start, start + length)) for start in (0, length))
    return xr.concat(list(halves), "chain", join="override").assign_coords(chain=[0, 1])


def _compute_log_likelihood(
    draws: PosteriorDraws, observations: Observations, indices: Ints
) -> dict[str, Floats]:
    """Return terms whose sum is the log-likelihood, as power-scaling requires.

    The pointwise terms do not add up to it under a Markov chain, or for a subset of the units.
    With lags of y there are none.
    """
    total = draws.log_likelihood.values.ravel()[indices]
    name = observations.name
    if draws.spec.data.has_lagged_response:  # `az.loo` would score a lone total as one observation.
        return {name: np.empty((len(total), 0)), f"{name} remainder": total}
    pointwise = observations.compute_log_likelihood(indices)
    is_complete = len(observations.units) == round(draws.unit_mixture.row_weights.sum())
    if is_complete and not draws.spec.mixing.is_sequential:
        return {name: pointwise}
    return {name: pointwise, f"{name} remainder": total - pointwise.sum(axis=1)}
