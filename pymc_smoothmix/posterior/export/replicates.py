"""The input of ArviZ's predictive checks in `fit.plot`: y, and draws of it at every training row.

Unlike those of `observations`, these are in-sample predictions, and a panel keeps its rows.
"""

import numpy as np
import xarray as xr
from arviz_base import from_dict

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.families.intervals import Bounds
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.export.observations import find_observation_rows
from pymc_smoothmix.posterior.export.quantities import escape_label
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture

_REPLICATE_COUNT = 200


def sample_replicates(draws: PosteriorDraws) -> xr.DataTree:
    """Return replicated and observed y, with each row repeated by its weight."""
    mixture, rng = draws.training_mixture, np.random.default_rng(0)
    weights = mixture.row_weights
    rows = find_observation_rows(weights, np.arange(round(weights.sum())))
    replicates, y = mixture.sample(rows, _REPLICATE_COUNT, rng), draws.y[rows]
    if mixture.has_interval_rows:
        y = _impute_intervals(mixture, rows, y, rng)
    if np.isfinite(limit := mixture.outlier_threshold):
        # A rootogram has a bin for every count up to the largest. Clipping preserves y's ranks.
        replicates = replicates.clip(-limit, limit).astype(replicates.dtype)
    name = escape_label(draws.spec.data.response)
    return from_dict(
        {
            "posterior_predictive": {name: replicates.T[None]},
            "observed_data": {name: y.astype(replicates.dtype)},
        }
    )


def _impute_intervals(
    mixture: PosteriorMixture, rows: Ints, y: Floats, rng: np.random.Generator
) -> Floats:
    """Replace `y` in each interval by a predictive draw within it, which keeps the PIT uniform.

    Where no draw is inside, all points of the interval have nearly the same rank, and y remains.
    """
    assert mixture.observation_data.bounds
    bounds = Bounds(*(bound[rows] for bound in mixture.observation_data.bounds))
    for draws in mixture.sample(rows, _REPLICATE_COUNT, rng).T:
        y = np.where(bounds.is_interval & bounds.is_observable(draws), draws, y)
    return y
