"""Conversion between a model's `Parameters` and the `values` of `simulate`, in the data's units."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import softmax

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.model.config import AUTOREGRESSION, GATE, TRANSITION
from pymc_smoothmix.model.mixing.logit_markov import LogitMarkovMixing
from pymc_smoothmix.model.parameters import GroupValues, Parameters
from pymc_smoothmix.model.predictors import Predictor
from pymc_smoothmix.model.priors.distributions import INTERCEPT
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.model.terms.group import GroupEffects
from pymc_smoothmix.validation import validate_names

_OPTIONAL_NAMES = (GATE, "initial")


def parse_parameter_values(
    spec: ModelSpec, values: Mapping[str, Any], rng: np.random.Generator
) -> Parameters:
    """Validate `values`, and return them as `Parameters` with a leading axis of one draw.

    The effects of group-level terms are drawn with `rng`.
    """
    shapes = spec.mixing.probability_shapes
    names = list(dict.fromkeys([*(predictor.name for predictor in spec.predictors), *shapes]))
    validate_names(values, names, "parameter in `values`")
    required_names = [name for name in names if name not in _OPTIONAL_NAMES]
    if missing_names := [name for name in required_names if name not in values]:
        raise ValueError(f"`values` lacks the required parameter(s) {missing_names}.")
    probabilities = {
        name: _parse_probabilities(name, values[name], shape)[None]
        for name, shape in shapes.items()
        if name in values and not (name == TRANSITION and _has_transition_table(spec))
    }
    coefficients = [
        _parse_coefficients(predictor, values.get(predictor.name, {}), spec.component_count)[None]
        for predictor in spec.predictors
        if predictor.name != TRANSITION
    ]
    if _has_transition_table(spec):
        coefficients.append(_parse_exit_log_odds(spec.predictors[-1], values, spec.state_count))
        probabilities[TRANSITION] = softmax(
            coefficients[-1][..., 0].reshape(1, *shapes[TRANSITION]), -1
        )
    elif len(coefficients) < len(spec.predictors):
        logits = np.log(probabilities[TRANSITION][0].clip(1e-300))
        coefficients.append((logits - logits.diagonal()[:, None]).reshape(1, -1, 1))
    transition, weight, initial = map(probabilities.get, ("transition", "weight", "initial"))
    groups = {
        term.key: _draw_group_values(term, values.get(term.predictor_name, {}), spec, rng)
        for term in spec.group_terms
    }
    initial = None if initial is None else initial[0]
    return Parameters(coefficients, transition, weight, initial, groups)


def format_parameter_values(spec: ModelSpec, parameters: Parameters) -> dict[str, Any]:
    """Return the first draw of `parameters` as `values`, with the gate relative to component 0."""
    values: dict[str, Any] = {}
    for predictor, standardized in zip(spec.predictors, parameters.coefficients, strict=True):
        coefficients = predictor.to_data_units(standardized)[0]
        if predictor.name == GATE:
            coefficients = coefficients - coefficients[0]
        index: pd.Index = pd.RangeIndex(len(coefficients), name="component")
        if predictor.name == TRANSITION:
            mixing = cast(LogitMarkovMixing, spec.mixing)
            coefficients, pairs = mixing.select_changes(coefficients)
            index = pd.Index(pairs, name="component")
        table = pd.DataFrame(coefficients, index, predictor.labels)
        if predictor.name == AUTOREGRESSION:
            table = table.drop(columns=INTERCEPT)
        values[predictor.name] = table
        for term in predictor.group_terms:
            loadings = parameters.groups[term.key].loadings[0]
            loadings = loadings - loadings[0] if predictor.name == GATE else loadings
            hyperparameters = term.compute_hyperparameters(loadings) + np.zeros((len(index), 1))
            table[term.hyperparameter_labels] = hyperparameters
    probabilities = {
        "transition": None if _has_transition_table(spec) else parameters.transition,
        "weight": parameters.weight,
        "initial": parameters.initial,
    }
    return values | {name: value[0] for name, value in probabilities.items() if value is not None}


def _has_transition_table(spec: ModelSpec) -> bool:
    return spec.predictors[-1].name == TRANSITION and bool(spec.predictors[-1].design.columns)


def _parse_exit_log_odds(
    predictor: Predictor, values: Mapping[str, Any], state_count: int
) -> Floats:
    """Return the transitions' coefficients (1, state × next state, 1 + column)."""
    if not isinstance(values[TRANSITION], Mapping | pd.DataFrame):
        raise ValueError(
            f"values[{TRANSITION!r}] must map the terms {list(predictor.labels)} to the log odds "
            "of each change of state, since the transitions have covariates."
        )
    is_exit = ~np.eye(state_count, dtype=bool).ravel()
    coefficients = np.zeros((1, len(is_exit), len(predictor.labels)))
    coefficients[0, is_exit] = _parse_coefficients(predictor, values[TRANSITION], is_exit.sum())
    return coefficients


def _parse_probabilities(name: str, value: Any, shape: tuple[int, int]) -> Floats:
    matrix = np.atleast_2d(np.array(value, dtype=float))
    if matrix.shape != shape or (matrix < 0).any() or not np.allclose(matrix.sum(axis=1), 1):
        raise ValueError(
            f"values[{name!r}] must be a {shape[0]} × {shape[1]} matrix whose rows are "
            "non-negative and sum to 1."
        )
    return matrix


def _parse_coefficients(
    predictor: Predictor, values_by_label: Mapping[str, Any], component_count: int
) -> Floats:
    """Return the standardised coefficients (component, 1 + column). An omitted term is 0."""
    hyperparameters = [x for term in predictor.group_terms for x in term.hyperparameter_labels]
    labels = [*predictor.labels[predictor.name == AUTOREGRESSION :], *hyperparameters]
    validate_names(values_by_label, labels, f"term in values[{predictor.name!r}]")
    table = _parse_table(predictor.name, values_by_label, predictor.labels, component_count)
    return predictor.from_data_units(table)


def _parse_table(
    name: str, values_by_label: Mapping[str, Any], labels: Sequence[str], component_count: int
) -> Floats:
    """Return the values (component, label) of the predictor `name`."""
    columns = []
    for label in labels:
        column = np.array(values_by_label.get(label, 0), dtype=float)
        if column.shape not in ((), (component_count,)) or not np.isfinite(column).all():
            raise ValueError(
                f"values[{name!r}][{label!r}] must be one finite number, or one for each of the "
                f"{component_count} components."
            )
        columns.append(np.broadcast_to(column, component_count))
    return np.column_stack(columns)


def _draw_group_values(
    term: GroupEffects,
    values_by_label: Mapping[str, Any],
    spec: ModelSpec,
    rng: np.random.Generator,
) -> GroupValues:
    """Draw effects with the given sds and correlations. An omitted one is 0.

    The components' effects are independent, unless the model shares them.
    """
    count, (set_count, effect_count, level_count) = spec.component_count, term.shape
    table = _parse_table(term.predictor_name, values_by_label, term.hyperparameter_labels, count)
    correlation = np.tile(np.eye(effect_count), (count, 1, 1))
    for (a, b), values in zip(term.pairs, table.T[effect_count:], strict=True):
        correlation[:, a, b] = correlation[:, b, a] = values
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    if (table[:, :effect_count] < 0).any() or (eigenvalues < -1e-9).any():
        raise ValueError(
            f"In values[{term.predictor_name!r}], the sds of {term.label} must not be negative, "
            "and its correlations must form a valid correlation matrix."
        )
    factors = table[:, :effect_count, None] * eigenvectors * np.sqrt(eigenvalues.clip(0))[:, None]
    loadings = np.linalg.solve(term.design.to_data_units, factors)
    if term.predictor_name == GATE:  # The values are differences from component 0.
        loadings[0] = 0
    if set_count > 1 or term.predictor_name == GATE:
        loadings = block_diag(*loadings).reshape(count, effect_count, -1)
    return GroupValues(loadings[None], rng.standard_normal((1, loadings.shape[-1], level_count)))
