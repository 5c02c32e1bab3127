"""Draws of the coefficients and mixing probabilities as labelled arrays, in the data's units."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.model.config import AUTOREGRESSION, GATE, PARTICIPATION, TRANSITION
from pymc_smoothmix.model.mixing.logit_markov import LogitMarkovMixing
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.model.predictors import Predictor
from pymc_smoothmix.model.spec import ModelSpec


def build_coefficient_dataset(
    spec: ModelSpec,
    parameters: Parameters,
    component_names: Sequence[Any],
    to_data_array: Callable[[Floats, dict[str, Any]], xr.DataArray],
) -> xr.Dataset:
    """Return the arrays of `Fit.coefficients`, from relabelled `parameters`.

    `to_data_array(values, coords)` splits the draw axis of `values` into chains and labels it.
    """
    arrays = {}
    bounded = spec.components.bound_constant_dispersion(
        parameters.coefficients, spec.constant_predictor_names
    )
    for predictor, coefficients in zip(spec.predictors, bounded, strict=True):
        name, in_data_units = predictor.name, predictor.to_data_units(coefficients)
        if name == TRANSITION and not predictor.design.columns:  # The matrix below describes it.
            continue
        values, coords = select_components(spec, name, in_data_units, component_names)
        first = int(name == AUTOREGRESSION)  # which has no intercept
        labels = {
            predictor.label_dim if not first else f"{name}_lag": list(predictor.labels[first:])
        }
        arrays[f"{name}_coefficients"] = to_data_array(values[..., first:], coords | labels)
        if magnitudes := dict(_iter_hyperparameters(spec, parameters, predictor, component_names)):
            labels = {f"{name}_hyperparameter": list(magnitudes)}
            values = np.dstack(list(magnitudes.values()))
            arrays[f"{name}_hyperparameters"] = to_data_array(values, coords | labels)
    if spec.family.cutpoints:
        values, labels = _compute_cutpoints(spec, parameters)
        arrays["cutpoint_values"] = to_data_array(values, {"component": component_names} | labels)
    states = range(spec.state_count)
    transition = None if "transition_coefficients" in arrays else parameters.transition
    probabilities: dict[str, tuple[Floats | None, dict[str, Any]]] = {
        "transition_matrix": (transition, {"state": states, "next_state": states}),
        "initial_probabilities": (parameters.initial, {"state": states}),
        "component_weights": (parameters.weight, {"component": component_names}),
    }
    for name, (probability_draws, coords) in probabilities.items():
        if probability_draws is not None:
            arrays[name] = to_data_array(probability_draws, coords)
    return xr.Dataset(arrays)


def _compute_cutpoints(spec: ModelSpec, parameters: Parameters) -> tuple[Floats, dict[str, Any]]:
    """Return the cutpoints (draw, component, cutpoint) where all columns are 0, with labels."""
    assert spec.family.cutpoints
    pairs = zip(spec.components.predictors, parameters.coefficients, strict=False)
    values = spec.family.cutpoints(*(p.to_data_units(beta)[..., 0] for p, beta in pairs))
    levels = spec.data.response_labels
    if levels is None:
        levels = pd.RangeIndex(int(spec.family.support.lower) + 1, int(spec.family.support.upper))
    return np.moveaxis(values, 0, -1), {"cutpoint": [f"{a} | {b}" for a, b in pairwise(levels)]}


def _iter_hyperparameters(
    spec: ModelSpec, parameters: Parameters, predictor: Predictor, component_names: Sequence[Any]
) -> Iterator[tuple[str, Floats]]:
    """Yield labels and draws (draw, component) that summarise the smooths and group-level terms.

    A smooth is summarised by the sd of its nonlinear part over the training rows.
    """
    design, name = predictor.design, predictor.name
    if len(smooth_terms := np.flatnonzero(design.find_smooth_terms())):
        coefficients = parameters.coefficients[spec.get_predictor_index(name)]
        slopes = select_components(spec, name, coefficients[..., 1:], component_names)[0]
        covariance = np.cov(
            design.build_matrix(spec.data.frame).T, aweights=spec.data.weight, ddof=0
        )
        for term in smooth_terms.tolist():
            columns = design.term_indices == term
            block, values = covariance[np.ix_(columns, columns)], slopes[..., columns]
            yield f"sd({design.terms[term]})", np.sqrt(np.vecdot(values @ block, values).clip(0))
    for effects in predictor.group_terms:
        loadings, _ = select_components(
            spec, name, parameters.groups[effects.key].loadings, component_names
        )
        values = np.moveaxis(effects.compute_hyperparameters(loadings), -1, 0)
        yield from zip(effects.hyperparameter_labels, values, strict=True)


def select_components(
    spec: ModelSpec, predictor_name: str, values: Floats, component_names: Sequence[Any]
) -> tuple[Floats, dict[str, Any]]:
    """Return the reported part of `values` (draw, component or 1, …), and its coordinate."""
    if predictor_name == GATE:  # Only differences between components are identified.
        return values[:, 1:] - values[:, :1], {"gate_component": component_names[1:]}
    if predictor_name == PARTICIPATION:  # All components share it.
        return values[:, :1], {"participation_component": range(1)}
    if predictor_name == TRANSITION:
        log_odds, pairs = cast(LogitMarkovMixing, spec.mixing).select_changes(values)
        return log_odds, {"transition_pair": pairs}
    is_used = spec.family.find_components(predictor_name, len(component_names))
    values = np.broadcast_to(values, (len(values), len(is_used), *values.shape[2:]))[:, is_used]
    if is_used.all():
        return values, {"component": component_names}
    return values, {f"{predictor_name}_component": np.flatnonzero(is_used)}


def build_coefficient_index(array: xr.DataArray) -> pd.MultiIndex:
    """Return (parameter, component, term) for each element of an array of `Fit.coefficients`."""
    name = str(array.name)
    components, *term_axes = (array[dim].values for dim in array.dims[2:])
    if name == "transition_matrix":
        parameter, terms = "transition", [f"to {state}" for state in term_axes[0]]
    elif name == "component_weights":
        parameter, terms = "weight", ["probability"]
    else:
        parameter = name.rpartition("_")[0]
        terms = list(term_axes[0]) if term_axes else ["probability"]
    levels: list[Any] = [[parameter], components, terms]
    return pd.MultiIndex.from_product(levels, names=["parameter", "component", "term"])
