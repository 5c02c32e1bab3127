"""Leave-one-group-out cross-validation by importance sampling, with the effects integrated out.

A group's own effects fit its rows, so ratios that condition on them have infinite variance. For
each draw, its likelihood is therefore averaged over a rank-1 lattice of effects under their prior.
The lattice is shifted to contain the drawn effects. The reciprocal of that average is then an
unbiased importance ratio however coarse the lattice is, and the Pareto k covers its error.
"""

from typing import Any

import arviz_stats as azs
import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.special import ndtr, ndtri

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.group_labels import read_labels
from pymc_smoothmix.data.observation_data import GroupKey
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture
from pymc_smoothmix.prediction.thinning import select_evenly_spaced

# Prime numbers of points, for one effect in each group and for several.
_SMALL_LATTICE, _LARGE_LATTICE = 67, 257
_KOROBOV_MULTIPLIER = 76


def compute_group_loo(draws: PosteriorDraws, column: str, options: dict[str, Any]) -> Any:
    """Return the result of `Fit.loo` with `groups=column`, from at most 1,000 draws."""
    if draws.spec.mixing.is_sequential or not draws.has_original_data:
        raise ValueError(
            "`groups` is not supported for a Markov chain or after `set_data`. Build a model on "
            "those rows, and hold out whole groups with `smx.cross_validate`."
        )
    codes, labels = read_labels(
        draws.spec.data.get_training_columns([column]), [column]
    ).factorize()
    mixture = draws.unit_mixture.select_draws(select_evenly_spaced(draws.draw_count))
    unit_codes = _find_enclosing_groups(mixture.row_units, codes)
    if unit_codes is None:
        raise ValueError(f"Each level of groups={column!r} must contain whole groups of the panel.")
    to_groups = sparse.csc_array((mixture.row_weights, (unit_codes, mixture.rows)))

    dimensions = _number_effects(mixture, codes)
    max_dimension = max((int(indices.max()) for indices in dimensions.values()), default=-1)
    point_count = {-1: 1, 0: _SMALL_LATTICE}.get(max_dimension, _LARGE_LATTICE)
    generator = np.array(
        [pow(_KOROBOV_MULTIPLIER, d, point_count) for d in range(max_dimension + 1)]
    )
    groups = dict(mixture.parameters.groups)
    quantiles = {key: ndtr(groups[key].standardized) for key in dimensions}
    log_sum = np.full((len(labels), mixture.draw_count), -np.inf)
    for point in range(point_count):
        for key in dimensions if point else ():
            shifted = (quantiles[key] + point * generator[dimensions[key]] / point_count) % 1
            groups[key] = groups[key]._replace(standardized=_to_normal(shifted))
        total = np.zeros_like(log_sum)
        for rows, terms in mixture.replace_groups(groups).iter_log_densities(
            mixture.rows, draws.unit_y
        ):
            total += to_groups[:, rows] @ terms
        log_sum = np.logaddexp(log_sum, total)

    values = (log_sum - np.log(point_count)).T[None]
    log_likelihood = xr.DataArray(values, {"group": np.asarray(labels)}, ("chain", "draw", "group"))
    dataset = xr.Dataset({draws.response_name: log_likelihood})
    idata = xr.DataTree.from_dict({"posterior": dataset, "log_likelihood": dataset})
    return azs.loo(idata, **{"pointwise": True, "reff": 1.0} | options)


def _to_normal(quantiles: Floats) -> Floats:
    """Return the normal variates (draw, …), with the draws contiguous in memory."""
    variates = ndtri(np.moveaxis(quantiles, 0, -1).clip(1e-16, 1 - 1e-16), order="C")
    return np.moveaxis(variates, -1, 0)


def _find_enclosing_groups(indices: Ints, codes: Ints) -> Ints | None:
    """Return the one code of each of `indices` (row,), or None if some index has several."""
    enclosing = np.zeros(indices.max() + 1, dtype=np.int64)
    enclosing[indices] = codes
    return enclosing if (enclosing[indices] == codes).all() else None


def _number_effects(mixture: PosteriorMixture, codes: Ints) -> dict[GroupKey, Ints]:
    """Number each group's standardised effects (set × effect, level) from 0, over all terms.

    A term that is crossed with the groups is omitted, since other groups inform its effects.
    """
    dimensions, first = {}, 0
    for key in mixture.spec.observation_spec.group_designs:
        matrix = mixture.observation_data.level_matrices[key]
        level_codes = _find_enclosing_groups(matrix[:, 0].astype(np.int64), codes)
        if level_codes is not None:
            size = mixture.parameters.groups[key].standardized.shape[1]
            ranks = pd.Series(level_codes).groupby(level_codes).cumcount().to_numpy()
            # The last level stands for new ones, and no training row has it.
            dimensions[key] = first + size * np.append(ranks, 0) + np.arange(size)[:, None]
            first = dimensions[key].max() + 1
    return dimensions
