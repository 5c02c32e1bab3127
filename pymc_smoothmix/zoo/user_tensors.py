"""The arguments of a factory that are PyTensor variables: offsets and priors of coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import change_dist_size
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from pymc_smoothmix.distributions.user_inputs import broadcast_offset
from pymc_smoothmix.model.config import ModelConfig
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.validation import validate_names


@dataclass(frozen=True)
class UserTensors:
    """They stay out of the `ModelConfig`, which holds only plain values."""

    offsets: Mapping[str | None, Any] = field(default_factory=dict)  # None: the first parameter
    coefficients: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def extract(cls, priors: Any, offset: Any) -> tuple[Self, Any, Any]:
        """Return the tensors, then the arguments `priors` and `offset` without them."""
        offsets, coefficients = {}, {}
        if isinstance(offset, Mapping | TensorVariable):
            offsets, offset = dict(offset) if isinstance(offset, Mapping) else {None: offset}, None
        if isinstance(priors, Mapping):
            priors = {k: dict(v) if isinstance(v, Mapping) else v for k, v in priors.items()}
            for name, settings in priors.items():
                if isinstance(settings, dict) and "coefficients" in settings:
                    coefficients[name] = settings.pop("coefficients")
        for name, by_label in coefficients.items():
            if not isinstance(by_label, Mapping):
                raise TypeError(f"priors[{name!r}]['coefficients'] must be a dict by coefficient.")
        return cls(offsets, coefficients), priors, offset

    def declare(self, config: ModelConfig) -> ModelConfig:
        """Return `config` with the names of what these tensors replace or add to."""
        names = [name or config.family.parameters[0].name for name in self.offsets]
        validate_names(names, config.right_hand_sides, "parameter in `offset`")
        validate_names(self.coefficients, config.right_hand_sides, "parameter in `priors`")
        coefficient_priors = {
            name: {
                label: tuple(p is not None for p in prior) if isinstance(prior, list) else None
                for label, prior in by_label.items()
            }
            for name, by_label in self.coefficients.items()
        }
        return replace(config, tensor_offsets=tuple(names), coefficient_priors=coefficient_priors)

    def build_offsets(self, spec: ModelSpec) -> list[TensorVariable]:
        """Return the offsets (component or 1, training row), in the order of their declaration."""
        data, offsets = spec.data, []
        for name, offset in zip(spec.config.tensor_offsets, self.offsets.values(), strict=True):
            tensor = broadcast_offset(spec, name, offset, data.input_row_count)
            has_all_rows = len(data.row_indices) == data.input_row_count
            offsets.append(tensor if has_all_rows else tensor[:, data.row_indices])
        return offsets

    def add_coefficients(self, model: pm.Model, spec: ModelSpec) -> list[TensorVariable]:
        """Return a scalar for each override. A distribution becomes a new variable of `model`."""
        variables = []
        for predictor, override in spec.overrides:
            label = predictor.labels[override.column]
            prior = self.coefficients[predictor.name][label]
            prior = prior[override.component] if isinstance(prior, list) else prior
            is_finite_number = isinstance(prior, Real) and np.isfinite(float(prior))
            if not (is_finite_number or (isinstance(prior, TensorVariable) and prior.ndim == 0)):
                raise TypeError(
                    f"priors[{predictor.name!r}]['coefficients'][{label!r}] must be a scalar "
                    "distribution such as pm.Normal.dist(0, 1), a scalar tensor or a number, or a "
                    f"list of those or None for each component; got {prior!r}."
                )
            tensor = pt.as_tensor(np.float64(prior) if is_finite_number else prior)
            op = tensor.owner.op if tensor.owner else None
            if isinstance(op, RandomVariable | SymbolicRandomVariable) and tensor.name is None:
                tensor = model.register_rv(change_dist_size(tensor, ()), override.name)
            variables.append(tensor)
        return variables
