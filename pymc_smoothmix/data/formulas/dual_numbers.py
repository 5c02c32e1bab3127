"""Forward-mode differentiation of the NumPy code in a formula.

Tangents are one-sided directional derivatives, so the two directions disagree at a point of
non-differentiability. A function without a derivative rule here, such as a spline basis, is
differentiated numerically in its own argument; the chain rule around it stays exact.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from formulaic.utils.cast import as_columns
from numpy.lib.mixins import NDArrayOperatorsMixin

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.formulas.expressions import (
    FORMULA_NAMESPACE,
    Expression,
    format_placeholder,
)
from pymc_smoothmix.data.formulas.finite_differences import (
    differentiate_central,
    differentiate_one_sided,
)
from pymc_smoothmix.data.formulas.smooths import compute_smooth_basis

_PARTIAL_DERIVATIVES: dict[np.ufunc, tuple[Callable[..., Any], ...]] = {
    np.add: (lambda a, b: 1.0, lambda a, b: 1.0),
    np.subtract: (lambda a, b: 1.0, lambda a, b: -1.0),
    np.multiply: (lambda a, b: b, lambda a, b: a),
    np.divide: (lambda a, b: 1 / b, lambda a, b: -a / b / b),
    np.power: (lambda a, b: b * a ** (b - 1), lambda a, b: a**b * np.log(a + (a == 0))),
    np.negative: (lambda a: -1.0,),
    np.positive: (lambda a: 1.0,),
    np.square: (lambda a: 2 * a,),
    np.reciprocal: (lambda a: -1 / a / a,),
    np.sqrt: (lambda a: 0.5 / np.sqrt(a),),
    np.cbrt: (lambda a: 1 / (3 * np.cbrt(a) ** 2),),
    np.exp: (np.exp,),
    np.expm1: (np.exp,),
    np.exp2: (lambda a: np.log(2) * np.exp2(a),),
    np.log: (lambda a: 1 / a,),
    np.log2: (lambda a: 1 / (np.log(2) * a),),
    np.log10: (lambda a: 1 / (np.log(10) * a),),
    np.log1p: (lambda a: 1 / (1 + a),),
    np.sin: (np.cos,),
    np.cos: (lambda a: -np.sin(a),),
    np.tan: (lambda a: np.cos(a) ** -2,),
    np.sinh: (np.cosh,),
    np.cosh: (np.sinh,),
    np.tanh: (lambda a: np.cosh(a) ** -2,),
    np.arcsin: (lambda a: (1 - a * a) ** -0.5,),
    np.arccos: (lambda a: -((1 - a * a) ** -0.5),),
    np.arctan: (lambda a: 1 / (1 + a * a),),
    np.arcsinh: (lambda a: 1 / np.hypot(1, a),),
    np.arccosh: (lambda a: (a * a - 1) ** -0.5,),
    np.arctanh: (lambda a: 1 / (1 - a * a),),
}


class Dual(NDArrayOperatorsMixin):
    """A `value` (row, …) with its directional derivative `tangent`, of the same shape."""

    __pandas_priority__ = 5000  # Higher than a Series's, so that pandas defers to this class.

    def __init__(self, value: Any, tangent: Any) -> None:
        self.value = np.asarray(value, dtype=float)
        self.tangent = np.broadcast_to(np.asarray(tangent, dtype=float), self.value.shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        values = [np.asarray(_get_value(operand), dtype=float) for operand in inputs]
        tangents: list[Any] = [
            operand.tangent if isinstance(operand, Dual) else 0.0 for operand in inputs
        ]
        result = ufunc(*values)
        if ufunc in (np.absolute, np.fabs):
            return self.abs()
        if ufunc in (np.maximum, np.minimum, np.fmax, np.fmin):
            selected = np.where(result == values[0], *tangents)
            return Dual(result, np.where(values[0] == values[1], ufunc(*tangents), selected))
        if ufunc not in _PARTIAL_DERIVATIVES:
            return apply_numerically(ufunc, *inputs)
        if ufunc is np.multiply:
            # A differentiable factor of 0 cancels an infinite derivative, as in x·√x at 0.
            is_cancelling = [
                (v == 0) & np.isfinite(t) for v, t in zip(values, tangents, strict=True)
            ]
            tangents = [np.where(is_cancelling[1 - k], 0.0, tangents[k]) for k in (0, 1)]
        terms = (
            _apply_chain_rule(derivative(*values), tangent)
            for derivative, tangent in zip(_PARTIAL_DERIVATIVES[ufunc], tangents, strict=True)
        )
        return Dual(result, sum(terms))

    def __array_function__(
        self, function: Any, types: Any, arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> Dual:
        if function is np.clip and len(arguments) == 3:
            return Dual.clip(*arguments)
        return apply_numerically(function, *arguments, **options)

    def __getattr__(self, name: str) -> Callable[..., Dual]:
        """Return the method of a pandas Series, such as `pow`, as a function of duals."""
        if name.startswith("_"):
            raise AttributeError(name)

        def call_method(values: Floats, *arguments: Any, **options: Any) -> Any:
            return getattr(pd.Series(values), name)(*arguments, **options)

        return partial(apply_numerically, call_method, self)

    def abs(self) -> Dual:
        return self.clip(lower=-self)

    def clip(self, lower: Any = None, upper: Any = None) -> Dual:
        clipped: Any = self
        clipped = clipped if lower is None else np.maximum(clipped, lower)
        return clipped if upper is None else np.minimum(clipped, upper)


def evaluate_dual(
    expression: Expression, state: dict[str, Any], frame: pd.DataFrame, column: str, sign: int
) -> Dual:
    """Evaluate `expression` with its derivative as `column` rises (`sign` 1) or falls (−1)."""
    overrides: dict[str, Any] = {
        format_placeholder(index): Dual(frame[column], sign)
        for index, name in enumerate(expression.columns)
        if name == column
    }
    for name, function in FORMULA_NAMESPACE.items():
        if getattr(function, "__is_stateful_transform__", False):
            overrides[name] = partial(apply_numerically, function)
            overrides[name].__is_stateful_transform__ = True
    result = expression.evaluate(frame, state, overrides)
    if not isinstance(result, Dual):
        raise TypeError(f"The expression returned a {type(result).__name__}.")
    return result


def apply_numerically(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call a row-wise `function`, with numerical partial derivatives in its `Dual` arguments."""
    values = list(map(_get_value, arguments))
    positions = [k for k, argument in enumerate(arguments) if isinstance(argument, Dual)]
    if not positions:
        return function(*arguments, **options)

    def evaluate_at(position: int, argument: Floats) -> Floats:
        output = as_columns(
            function(*values[:position], argument, *values[position + 1 :], **options)
        )
        columns = list(output.values()) if isinstance(output, dict) else [output]
        return np.column_stack(columns).astype(float)

    result, tangent = evaluate_at(positions[0], values[positions[0]]), np.zeros(())
    for position in positions:
        inner = arguments[position].tangent
        evaluate = partial(evaluate_at, position)
        if function is compute_smooth_basis:
            derivative = differentiate_central(evaluate, values[position])
        else:
            derivative = differentiate_one_sided(evaluate, values[position], inner >= 0)
        tangent = tangent + _apply_chain_rule(derivative, inner[:, None])
    return Dual(result, tangent) if result.shape[1] > 1 else Dual(result[:, 0], tangent[:, 0])


def _get_value(operand: Any) -> Any:
    return operand.value if isinstance(operand, Dual) else operand


def _apply_chain_rule(outer: Any, inner: Any) -> Floats:
    """Return outer·inner, or 0 where the argument is constant, even if `outer` is not finite."""
    return np.where(inner == 0, 0.0, outer * inner)
