"""Build a `pm.Model` from a `ModelSpec`, and replace the data of such a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.frames import select_columns
from pymc_smoothmix.data.model_data import number_rows
from pymc_smoothmix.distributions.coefficients import (
    MIXTURE_RV_CLASSES,
    TWO_PART_RV_CLASSES,
    add_coefficients,
    build_knot_inclusion,
)
from pymc_smoothmix.distributions.inspection import list_mixtures, view_mixture
from pymc_smoothmix.distributions.mixture import build_mixture_variable
from pymc_smoothmix.distributions.priors import (
    ConjugateRV,
    ExpertPriorRV,
    TwoPartPriorRV,
    add_prior_variable,
)
from pymc_smoothmix.families.float64 import use_float64
from pymc_smoothmix.model.atom_regression import AtomRegressionSpec
from pymc_smoothmix.model.description import format_model
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.model.two_part import TwoPartSpec
from pymc_smoothmix.zoo.group_levels import validate_group_levels
from pymc_smoothmix.zoo.user_tensors import UserTensors

_RESPONSE_DATA_NAME = "observed_response"


class _DescribedModel(pm.Model):
    """A `pm.Model` whose repr describes its design columns and priors."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        del self._repr_latex_  # A notebook would display it instead of the repr.

    def __repr__(self) -> str:
        return "\n\n".join(format_model(view.spec) for view in list_mixtures(self))


def add_mixture(spec: ModelSpec, name: str | None, tensors: UserTensors | None = None) -> pm.Model:
    """Add the mixture to the model on the context stack, or to a new one, and return that model."""
    validate_group_levels(spec)  # `build_model` omits this, so that every saved fit loads.
    if (model := pm.Model.get_context(error_if_none=False)) is None:
        model = _DescribedModel(model=None)
    _add_variables(model, spec, name, tensors or UserTensors())
    return model


def build_model(spec: ModelSpec, name: str | None = None) -> pm.Model:
    """Return a new model of `spec`, even inside the context of another."""
    model = _DescribedModel(model=None)
    _add_variables(model, spec, name, UserTensors())
    return model


@use_float64()
def _add_variables(
    parent: pm.Model, spec: ModelSpec, name: str | None, tensors: UserTensors
) -> None:
    """Add the data variables, the parameters and the response, with the prefix `name`."""
    if not (name is None or isinstance(name, str)):
        raise TypeError(f"`name` must be text, not {name!r}.")
    offsets = tensors.build_offsets(spec)
    with pm.Model(name=name, model=parent) if name else parent as model:
        row_dim = model.name_for("row")
        used_names = {*model.root.named_vars, *model.coords}
        for used_name in used_names & set(map(model.name_for, ["row", *spec.variable_names])):
            raise ValueError(
                f"The enclosing model already has a variable or dimension {used_name!r}. Pass a "
                "distinct `name=` to the factory, or call it outside that model's `with` block."
            )
        model.add_coord(row_dim, spec.data.row_indices)
        inputs = [*_add_data_variables(model, spec), *offsets, *_add_free_variables(model, spec)]
        inputs += tensors.add_coefficients(model, spec)
        mixture = build_mixture_variable(spec, inputs, model.prefix)
        # The response is stored as floats, because `pm.Data` downcasts integers.
        y = pm.Data(_RESPONSE_DATA_NAME, spec.data.y, dims=row_dim)
        response_name = _choose_response_name(model, spec.data.response)
        model.register_rv(mixture, response_name, observed=y, dims=(row_dim,))


def _add_data_variables(model: pm.Model, spec: ModelSpec) -> list[TensorVariable]:
    """Add the design matrices, then any observation data and sequence index, as `pm.Data`."""

    def add_matrix(name: str, matrix: Floats, dim: str, labels: Sequence[str]) -> TensorVariable:
        model.add_coord(model.name_for(dim), list(labels))
        return pm.Data(name, matrix, dims=(model.name_for("row"), model.name_for(dim)))

    matrices = spec.build_matrices(spec.data.frame)
    variables = [
        add_matrix(f"{predictor.name}_design", matrix, predictor.label_dim, predictor.labels)
        for predictor, matrix in zip(spec.predictors, matrices, strict=False)
    ]
    if column_names := spec.observation_spec.column_names:
        variables.append(add_matrix("row_data", matrices[-1], "row_datum", column_names))
    if sequence_index := spec.mixing.build_sequence_index(spec.data):
        variables.append(pm.Data("row_step", sequence_index.row_steps, dims=model.name_for("row")))
        variables.append(pm.Data("series_start", sequence_index.series_starts))
    return variables


def _add_free_variables(model: pm.Model, spec: ModelSpec) -> list[TensorVariable]:
    """Add the free variables, in the order of `spec.variable_names`."""
    coefficient_rv_classes, prior_rv_class = _get_rv_classes(spec)
    terms, variables = spec.spike_slab_terms, dict[str, TensorVariable]()
    for term in reversed(terms) if spec.knot_priors else terms:  # the knots depend on the gate
        knot_inclusion = build_knot_inclusion(spec, term, variables)
        variables |= add_coefficients(model, term, coefficient_rv_classes, knot_inclusion)
    return [
        *(variables[name] for term in terms for name in term.variable_names.values()),
        *(add_prior_variable(model, prior, prior_rv_class) for prior in spec.priors),
    ]


def _get_rv_classes(spec: ModelSpec) -> tuple[dict[str, Any], type[ConjugateRV]]:
    """Return the Op classes of the free variables, which determine PyMC's choice of step method."""
    if isinstance(spec, TwoPartSpec | AtomRegressionSpec):
        return TWO_PART_RV_CLASSES, TwoPartPriorRV
    return MIXTURE_RV_CLASSES, ConjugateRV if spec.conjugate_prior else ExpertPriorRV


def _choose_response_name(model: pm.Model, response: str) -> str:
    """Return the response's name, adjusted to be valid and unique in PyMC and xarray."""
    name = response.replace("/", "÷").replace("::", ":").strip(":`")
    reserved_names = {"chain", "draw", "sample", "component", ""}
    while name in reserved_names or model.name_for(name) in {*model.root.named_vars, *model.coords}:
        name += "_"
    return name


@use_float64()
def set_data(model: pm.Model, data: Any, *, name: str | None = None) -> None:
    """Replace the data of a model in place, encoding and scaling it like the training data.

    The priors do not change. Each series in `data` starts without any history; use `Fit.predict`
    to continue a series.

    Parameters
    ----------
    model : pm.Model
        A model from one of the factories.
    data : DataFrame or dict
        A pandas or polars data frame, or a dict of columns. If it lacks the response column, the
        model can then be used only for `pm.sample_posterior_predictive`. Any tensor offset must
        have a value for each of its rows.
    name : str, optional
        The name that was given to the factory, if the model has several mixtures.

    Raises
    ------
    ValueError
        If `data` is invalid for the model, or the model's data variables were frozen or replaced.
    """
    view = view_mixture(model, name)
    spec = view.spec
    if spec.data.time_series:
        drop_missing = spec.config.missing == "drop"
        frame, sequence_index = spec.data.prepare_series(data, drop_missing)
    else:
        frame = spec.data.prepare_frame(data)
    frame, y = number_rows(frame), spec.read_response(frame)
    if y is not None:
        # Fitting also requires the weight and group columns, so raise if they are missing.
        select_columns(frame, spec.observation_spec.source_columns)
    else:
        # A placeholder outside the support, so that it cannot be fitted or scored by mistake.
        y = np.full(len(frame), spec.family.support.lower)
    data_variables = [
        *view.matrix_variables,
        *view.sequence_variables,
        model.named_vars.get(view.add_prefix(_RESPONSE_DATA_NAME)),
    ]
    graph_variables = set(ancestors(view.data_variables))
    if not all(
        isinstance(variable, SharedVariable) and variable in graph_variables
        for variable in data_variables
    ):
        raise ValueError(
            "The data variables of `model` were frozen or replaced, so `set_data` cannot update "
            "them. Build the model again with its factory."
        )
    values = [*spec.build_matrices(frame), *(sequence_index if view.sequence_variables else ()), y]
    new_data = {
        variable.name: value for variable, value in zip(data_variables, values, strict=True)
    }
    pm.set_data(new_data, model=model, coords={view.add_prefix("row"): np.arange(len(frame))})
