"""Rebuilding a model on other training rows, for cross-validation, exact LOO and backtests."""

from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm

from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.distributions.inspection import view_mixture
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture
from pymc_smoothmix.zoo.group_levels import validate_group_levels


def get_unedited_spec(model: pm.Model) -> ModelSpec:
    """Return the spec of `model`, or raise ValueError if it no longer describes the model."""
    view = view_mixture(model)
    spec = view.spec
    current_arrays: list[Any] = [view.get_response(), *view.get_matrices()]
    original_arrays: list[Any] = [spec.data.y, *spec.build_matrices(spec.data.frame)]
    if sequence_index := view.get_sequence_index():
        current_arrays.extend(sequence_index)
        original_arrays.extend(spec.data.build_sequence_index())
    modification = view.find_modification()
    if not modification and not all(
        map(np.array_equal, current_arrays, original_arrays, strict=True)
    ):
        modification = "its data were replaced"
    if modification:
        raise ValueError(
            f"`model` cannot be rebuilt on other training rows, because {modification}. "
            "Pass a model that its factory returned unmodified, or score its fit with `fit.loo()`."
        )
    return spec


def rebuild_spec(
    spec: ModelSpec, data: Any, expected_y: Floats, test_rows: Any = None
) -> ModelSpec:
    """Rebuild `spec` on `data`, and check that the new response starts with `expected_y`.

    If `data` lacks a level of a factor or of y, or part of a spline's range that `test_rows` needs,
    the levels and knots of the full data are kept. The effect of an absent level follows its prior.
    """
    if test_rows is None:
        rebuilt_spec = spec.rebuild(data)
    else:
        rebuilt_spec = _rebuild_for_test_rows(spec, data, test_rows)
    validate_group_levels(rebuilt_spec)
    if not np.allclose(rebuilt_spec.data.y[: len(expected_y)], expected_y, rtol=1e-12, atol=0):
        raise ValueError(
            f"The response {spec.data.response!r} has different units on the new training rows, "
            "because its transform depends on the data. Transform y before building the model."
        )
    return rebuilt_spec


def _rebuild_for_test_rows(spec: ModelSpec, data: Any, test_rows: Any) -> ModelSpec:
    labels = spec.data.response_labels
    with suppress(ValueError):
        rebuilt_spec = spec.rebuild(data)
        rebuilt_spec.build_matrices(rebuilt_spec.data.prepare_frame(test_rows))
        if labels is None or labels.equals(rebuilt_spec.data.response_labels):
            return rebuilt_spec
    return spec.rebuild(data, spec.data)


def find_new_level_rows(mixture: PosteriorMixture) -> Bools:
    """Return a mask (row,) of the rows with a level of a group-level term that was not fitted."""
    is_new = np.zeros(len(mixture.rows), dtype=bool)
    for key, design in mixture.spec.observation_spec.group_designs.items():
        is_new |= mixture.observation_data.level_matrices[key][:, 0] >= len(design.levels)
    return is_new
