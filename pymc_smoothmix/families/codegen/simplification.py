"""Rewrite a PyMC graph in terms of the elementwise scalar Ops that source generation supports."""

from functools import reduce
from operator import add, and_, mul
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable

from pymc_smoothmix.families.graphs import get_scalar_op
from pymc_smoothmix.families.stable_functions import log_add_exp

_REDUCTIONS = {"All": and_, "Sum": add, "LogSumExp": log_add_exp}


def simplify_graph(
    graph: TensorVariable, input_replacements: dict[Any, Any] | None = None
) -> TensorVariable:
    """Unroll short vectors, inline inner graphs, and make a failed parameter check return −inf."""
    replacements = dict(input_replacements or {})
    for node in toposort([graph]):
        inputs = [replacements.get(variable, variable) for variable in node.inputs]
        simplified = _simplify_node(node, inputs) if inputs and len(node.outputs) == 1 else None
        outputs = node.op.make_node(*inputs).outputs if simplified is None else [simplified]
        replacements |= dict(zip(node.outputs, outputs, strict=True))
    return replacements.get(graph, graph)


def _get_op_name(variable: TensorVariable) -> str:
    return type(get_scalar_op(variable) or (variable.owner and variable.owner.op)).__name__


def _get_elements(vector: TensorVariable) -> list[TensorVariable] | None:
    """Return the elements of `vector` if it is constant or assembled from scalars, else None."""
    if vector.ndim == 1 and isinstance(vector, Constant):
        return [pt.constant(value) for value in vector.data]
    is_assembled = vector.ndim == 1 and _get_op_name(vector) in ("MakeVector", "DimShuffle")
    return vector.owner.inputs if is_assembled and vector.owner.inputs[0].ndim == 0 else None


def _simplify_node(node: Any, inputs: list[Any]) -> TensorVariable | None:
    """Return a simpler form of `node` applied to `inputs`, or None if no rule matches."""
    output, operand = node.outputs[0], inputs[0]
    op_name = _get_op_name(output)
    if op_name == "CheckParameterValue":
        return pt.switch(reduce(and_, map(pt.as_tensor, inputs[1:])), operand, -float("inf"))
    if op_name == "ScalarFromTensor" or (
        op_name in ("Alloc", "All") and operand.ndim == output.ndim == 0
    ):
        return operand
    if op_name in _REDUCTIONS and output.ndim == 0 and (elements := _get_elements(operand)):
        return reduce(_REDUCTIONS[op_name], elements)
    if isinstance(node.op, OpFromGraph):
        inner_replacements = dict(zip(node.op.inner_inputs, inputs, strict=True))
        return simplify_graph(node.op.inner_outputs[0], inner_replacements)
    if get_scalar_op(output) and output.ndim == 1:
        return _unroll_elemwise(node.op, [_get_elements(vector) or [] for vector in inputs])
    if op_name in ("Log", "Pow") and (log_operand := _simplify_log(operand)) is not None:
        return log_operand if op_name == "Log" else pt.exp(log_operand * inputs[1])
    if op_name == "Pow" and isinstance(inputs[1], Constant) and inputs[1].data.ndim == 0:
        return _expand_small_power(operand.astype("float64"), float(inputs[1].data))
    return None


def _simplify_log(value: TensorVariable) -> TensorVariable | None:
    """Return log(`value`) without a Log Op, or None if that is not possible.

    It is possible for products and ratios of positive constants and inverse links (exp, sigmoid).
    """
    op_name = _get_op_name(value)
    if isinstance(value, Constant):
        return pt.constant(np.log(value.data, dtype=float)) if np.all(value.data > 0) else None
    if op_name == "Exp":
        return value.owner.inputs[0]
    if op_name == "Sigmoid":
        return -pt.softplus(-value.owner.inputs[0])
    if op_name not in ("Mul", "TrueDiv", "Reciprocal"):
        return None
    logs: list[Any] = list(map(_simplify_log, value.owner.inputs))
    if any(log is None for log in logs):
        return None
    if op_name == "Mul":
        return reduce(add, logs)
    return -logs[0] if op_name == "Reciprocal" else logs[0] - logs[1]


def _unroll_elemwise(op: Any, operands: list[list[TensorVariable]]) -> TensorVariable | None:
    """Apply `op` to one element at a time, broadcasting operands of length 1."""
    if not all(operands):
        return None
    indices = range(max(map(len, operands)))
    return pt.stack([op(*(elements[k % len(elements)] for elements in operands)) for k in indices])


def _expand_small_power(base: TensorVariable, exponent: float) -> TensorVariable | None:
    """Return a small integer or half-integer power as a product, or None for other exponents."""
    if exponent == 0 or abs(exponent) > 4 or exponent % 0.5:
        return None
    factors = [base] * int(abs(exponent)) + [pt.sqrt(base)] * bool(exponent % 1)
    return reduce(mul, factors) if exponent > 0 else 1 / reduce(mul, factors)
