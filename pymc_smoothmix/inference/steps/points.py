"""Conversion between a chain's values and PyMC's points, which hold transformed values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.distributions.inspection import MixtureView
from pymc_smoothmix.inference.samplers.state import Values


class _Transform(NamedTuple):
    forward: Callable[[Any], Any]
    backward: Callable[[Any], Any]


def _to_simplex(free: Floats) -> Floats:
    return softmax(np.concatenate([free, -free.sum(axis=-1, keepdims=True)], axis=-1), axis=-1)


def _from_simplex(probabilities: Floats) -> Floats:
    logs = np.log(probabilities)
    return logs[..., :-1] - logs.sum(axis=-1, keepdims=True) / logs.shape[-1]


def _get_transform(name: str | None, variable: Any) -> _Transform:
    """Return the NumPy version of PyMC's transform `name`."""
    if name == "interval":
        lower, upper = variable.owner.op.spec.lower, variable.owner.op.spec.upper
        return _Transform(
            lambda value: logit(np.minimum((value - lower) / (upper - lower), 1 - 1e-16)),
            lambda value: lower + (upper - lower) * expit(value),
        )
    return {
        None: _Transform(np.copy, np.asarray),
        "log": _Transform(np.log, np.exp),
        "logodds": _Transform(logit, expit),
        "simplex": _Transform(_from_simplex, _to_simplex),
    }[name]


class PointConverter:
    def __init__(self, view: MixtureView) -> None:
        model, self._entries = view.model, []
        for name, variable in view.sampled_variables.items():
            transform = _get_transform(
                getattr(model.rvs_to_transforms[variable], "name", None), variable
            )
            value = model.rvs_to_values[variable]
            self._entries.append((name, value.name, np.dtype(value.dtype), *transform))
        self._last_point: dict[str, bytes] = {}

    def to_point(self, values: Values) -> dict[str, np.ndarray]:
        point = {
            point_name: np.asarray(forward(values[name]), dtype)
            for name, point_name, dtype, forward, _ in self._entries
        }
        self._last_point = {name: value.tobytes() for name, value in point.items()}
        return point

    def find_changed_values(self, point: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the values that differ from the last `to_point`; usually there are none."""
        return {
            name: backward(point[point_name])
            for name, point_name, _, _, backward in self._entries
            if point[point_name].tobytes() != self._last_point.get(point_name)
        }
