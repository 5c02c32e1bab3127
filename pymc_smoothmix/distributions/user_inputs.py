"""The tensors through which a mixture and the rest of a user's model depend on each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_function
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.distributions.inspection import view_mixture
from pymc_smoothmix.families.float64 import use_float64
from pymc_smoothmix.model.config import GATE
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.validation import validate_names


class Coefficients(OpFromGraph):
    """The map from a mixture's variables to `get_coefficients`. A step recognises this Op."""


@use_float64()
def get_coefficients(model: pm.Model, parameter: str, *, name: str | None = None) -> TensorVariable:
    """Return a mixture's coefficients as a tensor, for a Potential or another likelihood.

    Parameters
    ----------
    model : pm.Model
        A model that holds a mixture from one of the factories.
    parameter : str
        A parameter of the family, such as ``"mu"``, or ``"gate"``.
    name : str, optional
        The name that was given to the factory, if the model has several mixtures.

    Returns
    -------
    TensorVariable
        The coefficients (component, column), on the link scale and in the data's units. The columns
        are ``model.coords[f"{parameter}_label"]``, with the intercept first. An excluded slope is
        0, and the gate's coefficients are differences from component 0. The components are not
        relabelled, so a factor that treats them differently also identifies them.
    """
    view = view_mixture(model, name)
    spec, predictor_names = view.spec, [predictor.name for predictor in view.spec.predictors]
    validate_names([parameter], predictor_names, "`parameter`")
    index = predictor_names.index(parameter)
    placeholders = {key: variable.type() for key, variable in view.variables.items()}
    coefficients = spec.compute_parameters(placeholders, pt).coefficients[index]
    coefficients = coefficients @ spec.predictors[index].unit_conversion.T
    coefficients = coefficients - coefficients[0] if parameter == GATE else coefficients
    used = set(ancestors([coefficients]))
    keys = [key for key, placeholder in placeholders.items() if placeholder in used]
    op = Coefficients([placeholders[key] for key in keys], [coefficients], inline=True)
    return op(*(view.variables[key] for key in keys))


def broadcast_offset(spec: ModelSpec, name: str, offset: Any, row_count: int) -> TensorVariable:
    """Return the offset of the predictor `name` as a tensor (component or 1, row).

    A gate's vector of log odds is added to component 1 of two.
    """
    argument, count = f"The `offset` of {name!r}", spec.component_count
    if isinstance(offset, str):
        raise TypeError(f"{argument} must be a tensor or an array. Pass data[{offset!r}].")
    tensor = pt.as_tensor(offset if isinstance(offset, TensorVariable) else np.asarray(offset))
    shape = tuple(map(int, tensor.shape.eval(mode="FAST_COMPILE"))) if tensor.ndim else ()
    vector_shapes = [] if name == GATE and count > 2 else [(), (row_count,)]
    if shape not in (shapes := [*vector_shapes, (count, row_count)]):
        raise ValueError(
            f"{argument} has the shape {shape}, but must have one of {shapes}: a value for each "
            "row of the data, or for each component and row."
        )
    tensor = pt.atleast_2d(tensor.astype("float64") + pt.zeros(row_count if not shape else ()))
    return tensor * np.array([[0.0], [1.0]]) if name == GATE and len(shape) < 2 else tensor


def evaluate_at_draws(
    model: pm.Model, tensors: Sequence[TensorVariable], posterior: Any
) -> list[Floats]:
    """Return each of `tensors` (draw, …) at the `posterior` draws, with the chains concatenated."""
    parents = set(ancestors(tensors, model.basic_RVs))
    variables = [variable for variable in model.free_RVs if variable in parents]
    placeholders = [variable.type() for variable in variables]
    replacements = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs if rv in parents}
    replacements |= dict(zip(variables, placeholders, strict=True))
    outputs = graph_replace(list(tensors), replacements, strict=False)
    function = compile_function(placeholders, outputs, mode="FAST_COMPILE")
    draw_count = posterior.sizes["chain"] * posterior.sizes["draw"]
    if not variables:
        return [np.broadcast_to(value, (draw_count, *np.shape(value))) for value in function()]
    draws = [
        np.concatenate(posterior[variable.name].transpose("chain", "draw", ...).values)
        for variable in variables
    ]
    results = [function(*values) for values in zip(*draws, strict=True)]
    return [np.array(values, dtype=float) for values in zip(*results, strict=True)]
