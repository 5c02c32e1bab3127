"""Draws as the DataTree that `pm.sample` would return."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from arviz_base import from_dict
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations

from pymc_smoothmix.distributions.inspection import MixtureView
from pymc_smoothmix.inference.samplers.state import Values


def build_inference_data(
    view: MixtureView, draws: Values, statistics: Values, attrs: Mapping[str, Any]
) -> xr.DataTree:
    """Label `draws` and sampler `statistics` (chain, draw, …), and add the model's data."""
    coords, dims = coords_and_dims_for_inferencedata(view.model)
    groups = {
        "posterior": {
            variable.name: np.ascontiguousarray(draws[name], variable.dtype)
            for name, variable in view.sampled_variables.items()
        },
        "sample_stats": {name: values.copy() for name, values in statistics.items()},
        "observed_data": find_observations(view.model),
        "constant_data": find_constants(view.model),
    }
    idata = from_dict(
        {k: group for k, group in groups.items() if group},
        coords=coords,
        dims=dims,
        check_conventions=False,
    )
    for name in {"posterior", "sample_stats"} & set(idata.children):
        idata[name].attrs.update(attrs)
    return idata
