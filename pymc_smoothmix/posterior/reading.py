"""Read a model's parameter draws and training data from the output of `pm.sample`."""

from typing import Any

import numpy as np
import xarray as xr

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.observation_data import GroupKey
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.distributions.inspection import MixtureView
from pymc_smoothmix.distributions.user_inputs import evaluate_at_draws
from pymc_smoothmix.model.parameters import GroupValues, Parameters
from pymc_smoothmix.prediction.group_effects import append_new_level

SAMPLE_DIMS = ("chain", "draw")


def read_parameters(view: MixtureView, idata: xr.DataTree) -> Parameters:
    """Return the parameters with one leading draw axis, on which the chains are concatenated.

    Raise ValueError if the variables or coordinates of the posterior do not match the model.
    """
    posterior = idata["posterior"]
    for term in (predictor.fixed_effects for predictor in view.spec.predictors):
        if view.add_prefix(f"{term.name}_included") in posterior and not term.selectable_terms:
            raise ValueError(
                f"`idata` holds draws of another model, which selects terms in {term.name!r}."
            )

    values = {name: read_variable(view, posterior, rv) for name, rv in view.variables.items()}
    parameters = append_new_level(view.spec.compute_parameters(values))
    offsets = read_offsets(view, view.offset_variables, idata)
    return parameters._replace(groups={**parameters.groups, **offsets})


def read_variable(view: MixtureView, posterior: Any, variable: Any) -> Floats:
    """Return the draws (draw, …) of a variable of the model, which may be fixed."""
    if variable not in view.model.free_RVs:
        return evaluate_at_draws(view.model, [view.get_fixed_tensor(variable)], posterior)[0]
    if variable.name not in posterior:
        raise ValueError(f"`idata.posterior` lacks the model's variable {variable.name!r}.")
    array = posterior[variable.name].transpose(*SAMPLE_DIMS, ...)
    for dim in view.model.named_vars_to_dims.get(variable.name, ()):
        if dim not in array.dims or tuple(array[dim].values) != view.model.coords[dim]:
            raise ValueError(
                f"`idata` holds draws of another model: the coordinates of {dim!r} differ."
            )
    return array.values.reshape(array.shape[0] * array.shape[1], *array.shape[2:]).astype(
        float, copy=False
    )


def read_offsets(
    view: MixtureView, tensors: list[Any], idata: xr.DataTree
) -> dict[GroupKey, GroupValues]:
    """Return the draws of the tensor offsets, each as a term with a level for each row."""
    arrays = evaluate_at_draws(view.model, tensors, idata["posterior"]) if tensors else []
    offsets = {}
    for key, values in zip(view.spec.observation_spec.offset_keys, arrays, strict=True):
        draw_count, size, _ = values.shape
        loadings = np.broadcast_to(np.eye(size)[:, None], (draw_count, size, 1, size))
        offsets[key] = GroupValues(loadings, np.moveaxis(np.moveaxis(values, 0, -1).copy(), -1, 0))
    return offsets


def replace_posterior(idata: xr.DataTree, posterior: xr.Dataset) -> xr.DataTree:
    """Return a tree of `posterior` and the groups of `idata` that `read_training_data` reads."""
    groups = {name: idata[name] for name in ("observed_data", "constant_data") if name in idata}
    return xr.DataTree.from_dict(groups | {"posterior": posterior})


def read_training_data(
    view: MixtureView, idata: xr.DataTree
) -> tuple[Floats, list[Floats], SequenceIndex | None]:
    """Return y, the design matrices and, for a Markov model, the sequence index.

    `pm.sample` does not record data that were frozen into constants, so those come from the model.
    """
    view.validate_constant_data()
    groups = {name: group.to_dataset() for name, group in idata.children.items()}
    if view.observed.name not in groups.get("observed_data", ()):
        raise ValueError(f"`idata` lacks the observed data of {view.observed.name!r}.")
    recorded = groups.get("constant_data", xr.Dataset())
    matrices = [
        np.asarray(recorded.get(variable.name, matrix))
        for variable, matrix in zip(view.matrix_variables, view.get_matrices(), strict=True)
    ]
    current_index = view.get_sequence_index() or ()
    index_arrays = [
        np.asarray(recorded.get(variable.name, array), dtype=np.int64)
        for variable, array in zip(view.sequence_variables, current_index, strict=True)
    ]
    y = groups["observed_data"][view.observed.name].values.astype(float)
    return y, matrices, SequenceIndex(*index_arrays) if index_arrays else None
