"""The formula functions `lag` and `weighted_abs`, which depend only on earlier rows of a series."""

import ast
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import scipy  # loads `signal`, which is slow to import, on first use

from pymc_smoothmix.array_types import Floats

LAG_TRANSFORM_DEFAULTS: dict[str, dict[str, Any]] = {
    "lag": {"lag": 1},
    "weighted_abs": {"decay": 0.95, "power": 1, "lag": 2},
}
"""The parameters of each function, after its first argument, with their defaults."""


@dataclass(frozen=True)
class LagTransform:
    """The lag x_{t−lag} or, with a `decay` g, the mean of |x_{t−lag−s}|^power under weights g^s.

    The mean is taken over the non-missing values, so it needs no initial value. It converges to
    Geweke's b_t = (1 − g)·Σ_s g^s·|x_{t−2−s}|^κ.
    """

    lag: int
    decay: float | None = None
    power: float = 1.0

    @classmethod
    def parse(cls, function_name: str, call: ast.Call, text: str) -> Self:
        """Read the parameters from `call`. Error messages quote `text`, the enclosing term."""
        defaults = LAG_TRANSFORM_DEFAULTS[function_name]
        nodes = dict(zip(defaults, call.args[1:], strict=False))
        nodes |= {str(keyword.arg): keyword.value for keyword in call.keywords}
        try:
            arguments = {name: ast.literal_eval(node) for name, node in nodes.items()}
        except ValueError:
            arguments = None
        if (
            arguments is None
            or not 0 < len(call.args) <= 1 + len(defaults)
            or not set(arguments) <= set(defaults)
            or not all(isinstance(value, Real) for value in arguments.values())
        ):
            signature = ", ".join(f"{name}={value}" for name, value in defaults.items())
            raise ValueError(
                f"Cannot parse {text}. Its parameters must be numeric literals, as in "
                f"{function_name}(x, {signature})."
            )
        parameters = defaults | arguments
        if parameters["lag"] < 1 or parameters["lag"] != int(parameters["lag"]):
            raise ValueError(
                f"In {text}, `lag` must be a positive integer: terms cannot look ahead."
            )
        if not (0 < parameters.get("decay", 0.5) < 1 and parameters.get("power", 1) > 0):
            raise ValueError(
                f"In {text}, `decay` must lie between 0 and 1, and `power` must be positive."
            )
        return cls(**parameters | {"lag": int(parameters["lag"])})

    def format_call(self, argument: str) -> str:
        """Return the canonical formula text of this transform applied to `argument`."""
        if self.decay is None:
            return f"lag({argument})" if self.lag == 1 else f"lag({argument}, {self.lag})"
        lag = "" if self.lag == 2 else f", lag={self.lag}"
        return f"weighted_abs({argument}, decay={self.decay}, power={self.power:g}{lag})"

    def evaluate_series(self, x: Floats) -> Floats:
        """Return the transform at each step of one series `x` (step,); NaN where it is unknown."""
        if self.decay is not None:
            inputs = [np.nan_to_num(np.abs(x) ** self.power), ~np.isnan(x)]
            weighted_sum, total_weight = scipy.signal.lfilter([1.0], [1.0, -self.decay], inputs)
            x = weighted_sum / np.where(total_weight > 0, total_weight, np.nan)
        return np.concatenate([np.full(self.lag, np.nan), x])[: len(x)]

    def evaluate_next(self, x: Floats, continuations: Floats) -> Floats:
        """Return the transform (path,) at the step after `x` and its `continuations`.

        `x` (step,) is the observed series, and `continuations` (path, step) extends it.
        """
        path_count, added_count = continuations.shape
        if self.decay is None:
            if self.lag <= added_count:
                return continuations[:, -self.lag]
            padded = np.append(x, np.zeros(added_count + 1))
            return np.full(path_count, self.evaluate_series(padded)[-1])
        exponents = np.arange(len(x) + added_count)[::-1] + 1 - self.lag
        weights = np.where(exponents >= 0, self.decay ** np.abs(exponents), 0.0)
        observed_weights, added_weights = weights[: len(x)] * ~np.isnan(x), weights[len(x) :]
        observed_sum = observed_weights @ np.nan_to_num(np.abs(x) ** self.power)
        added_sums = np.abs(continuations) ** self.power @ added_weights
        return (observed_sum + added_sums) / (observed_weights.sum() + added_weights.sum())
