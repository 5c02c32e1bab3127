"""Save and load a fit as one netCDF file: ArviZ's groups, the training rows and the model."""

from collections.abc import Collection
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_smoothmix.data.model_data import STEP_MARKER_COLUMN, ModelData
from pymc_smoothmix.distributions.inspection import MixtureView, view_mixture
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.io.formats import format_1, format_2
from pymc_smoothmix.io.formula_allowlist import validate_formula_calls
from pymc_smoothmix.io.frame_serialization import read_frame, write_frame
from pymc_smoothmix.io.netcdf import read_tree, write_tree
from pymc_smoothmix.model.arguments.dirichlet_process import DIRICHLET_PROCESS_TITLE
from pymc_smoothmix.model.atom_regression import build_atom_regression_spec
from pymc_smoothmix.model.config import ModelConfig
from pymc_smoothmix.model.description import format_model
from pymc_smoothmix.model.priors.presets import PriorPreset
from pymc_smoothmix.model.spec import ModelSpec, build_spec
from pymc_smoothmix.model.two_part import build_two_part_spec
from pymc_smoothmix.posterior.reading import read_training_data
from pymc_smoothmix.zoo.assembly import build_model

FORMAT_VERSION = 3
_MODEL_GROUP = "smoothmix"


def write_fit(
    path: Any, view: MixtureView, idata: xr.DataTree, later_rows: pd.DataFrame | None
) -> None:
    """Write a fit to `path` atomically.

    `later_rows` are the rows that `Fit.extend` appended to a series after training. Raise
    ValueError if `read_fit` could not rebuild the model.
    """
    spec, model_data = view.spec, view.spec.data
    reason = view.find_modification()
    if not reason and not _matches_training_data(view, idata):
        reason = "it was fitted to other rows than those it was built with"
    if reason:
        raise ValueError(
            f"Cannot save this fit: `smx.load` could not rebuild its model, because {reason}. "
            "Use `fit.idata.to_netcdf` to save only the draws."
        )
    tree = idata.copy()
    tree[_MODEL_GROUP] = (
        format_2.write_model(spec)
        .assign(position=("kept_row", model_data.row_indices))
        .assign_attrs(
            format=FORMAT_VERSION,
            package_version=version("pymc-smoothmix"),
            rows_given=model_data.input_row_count,
            description=format_model(spec),
            prefix=view.name,
        )
    )
    tree["training_rows"] = write_frame(_get_training_rows(model_data))
    if later_rows is not None:
        tree["later_rows"] = write_frame(later_rows)
    write_tree(tree, path)


def read_fit(
    path: Any, family: FamilySpec | None, allow: Collection[str]
) -> tuple[pm.Model, xr.DataTree, pd.DataFrame | None]:
    """Return the `model`, `idata` and `later_rows` that `write_fit` wrote to `path`.

    `family` and `allow` are the arguments of `smx.load`.
    """
    tree = read_tree(path)
    if _MODEL_GROUP not in tree.children:
        raise ValueError(
            f"{path} was not written by `fit.save`. Open it with `xarray.load_datatree`."
        )
    model_group = tree[_MODEL_GROUP]
    if model_group.attrs["format"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {model_group.attrs['format']}, but this release supports "
            f"at most {FORMAT_VERSION}. Upgrade pymc_smoothmix."
        )
    frame = read_frame(tree["training_rows"].to_dataset())

    spec = _read_spec(model_group.to_dataset(), frame, family, allow)
    model_data = replace(
        spec.data,
        row_indices=model_group.dataset["position"].values,
        input_row_count=int(model_group.attrs["rows_given"]),
    )
    model = build_model(replace(spec, data=model_data), model_group.attrs.get("prefix"))
    later_rows = (
        read_frame(tree["later_rows"].to_dataset()) if "later_rows" in tree.children else None
    )
    idata = tree.drop_nodes([_MODEL_GROUP, "training_rows", "later_rows"], errors="ignore")
    if not _matches_training_data(view_mixture(model), idata):
        raise ValueError(
            f"The training rows in {path} do not reproduce the fitted response and design. "
            "Load it with the package version that saved it, or refit the model."
        )
    return model, idata, later_rows


def _read_spec(
    model_group: xr.Dataset, frame: pd.DataFrame, family: FamilySpec | None, allow: Collection[str]
) -> ModelSpec:
    """Rebuild the spec from the stored record and the training rows in `frame`."""

    def build_saved_spec(config: ModelConfig) -> ModelSpec:
        validate_formula_calls(config, frame.columns, allow)
        # Neither format stores the class of the spec, so the title or the family identifies it.
        if config.title == DIRICHLET_PROCESS_TITLE:
            return build_atom_regression_spec(config, frame)
        is_two_part = config.family.name.startswith("two_part") and not family
        return (build_two_part_spec if is_two_part else build_spec)(config, frame)

    if model_group.attrs["format"] == 1:
        return build_saved_spec(format_1.read_config(model_group, family))
    config, parts = format_2.read_model(model_group, family)
    # The stored priors replace those of the template, so it needs no adaptive defaults.
    preset = PriorPreset.FIXED if config.preset.is_adaptive else config.preset
    return format_2.restore_priors(build_saved_spec(replace(config, preset=preset)), config, parts)


def _get_training_rows(model_data: ModelData) -> pd.DataFrame:
    """Return the rows to save.

    If the first or last time step is missing in every column, add a marker column that
    distinguishes it from padding.
    """
    if not model_data.time_series:
        return model_data.frame
    rows, is_step = (
        model_data.time_series.data,
        model_data.time_series.series_labels.notna().to_numpy(),
    )
    if rows[is_step].iloc[[0, -1]].isna().all(axis="columns").any():
        return rows.assign(**{STEP_MARKER_COLUMN: np.where(is_step, 1.0, np.nan)})
    return rows


def _matches_training_data(view: MixtureView, idata: xr.DataTree) -> bool:
    """Return whether the response and matrices of the fit match those that the spec generates."""
    (y, matrices, _), model_data = read_training_data(view, idata), view.spec.data
    pairs = zip(
        [y, *matrices], [model_data.y, *view.spec.build_matrices(model_data.frame)], strict=True
    )
    return all(
        actual.shape == expected.shape and np.allclose(actual, expected, rtol=1e-9, atol=1e-9)
        for actual, expected in pairs
    )
