"""Label the axes of arrays whose chains are concatenated on one draw axis."""

from typing import Any

import xarray as xr

from pymc_smoothmix.array_types import Floats


def build_data_array(values: Floats, coords: dict[str, Any]) -> xr.DataArray:
    """Return `values` reshaped to the dimensions of `coords`, in their order."""
    return xr.DataArray(values.reshape(*map(len, coords.values())), coords, tuple(coords))


def to_one_chain(values: Floats, coords: dict[str, Any]) -> xr.DataArray:
    """Return independent draws `values` (draw, …) with the dimensions (chain, draw, *coords)."""
    return build_data_array(values, {"chain": [0], "draw": range(len(values))} | coords)
