"""Graph transformations that make a family's kernels cheaper, and derivatives of its density."""

from collections.abc import Sequence
from typing import Any

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import Elemwise

from pymc_smoothmix.families.codegen.scalar_ops import FastBetaInc, FastGammaInc, GeneratedCall
from pymc_smoothmix.families.graphs import (
    RARE_TERM,
    contains_op,
    depends_on,
    get_scalar_op,
    has_incomplete_function,
)

_EXPENSIVE_OPS = (ps.Log, ps.Log1p, ps.Exp, ps.Pow, ps.Sqrt, ps.GammaLn)
_FAST_OPS = {ps.math.BetaInc: FastBetaInc, ps.math.GammaInc: FastGammaInc}
_FINITE_DIFFERENCE_STEP = 1e-4


def substitute_fast_ops(graph: TensorVariable) -> TensorVariable:
    """Replace each incomplete function by its fast version. The result is NaN if any of those is.

    Return `graph` itself if there is nothing to replace.
    """
    replacements = {
        variable: Elemwise(fast_op())(*variable.owner.inputs)
        for variable in ancestors([graph])
        if (fast_op := _FAST_OPS.get(type(get_scalar_op(variable))))
    }
    if not replacements:
        return graph
    return graph_replace(graph, replacements) + 0.0 * sum(replacements.values())


def exponentiate_graph(log_value: TensorVariable) -> TensorVariable:
    """Return exp(`log_value`), cancelling the logarithms at the top of its graph."""
    op, operands = get_scalar_op(log_value), log_value.owner.inputs if log_value.owner else []
    if isinstance(op, ps.Log | ps.Log1p):
        return operands[0] + 1 if isinstance(op, ps.Log1p) else operands[0]
    if isinstance(op, ps.Switch):
        return pt.switch(operands[0], *map(exponentiate_graph, operands[1:]))
    if isinstance(op, ps.Sub) and isinstance(get_scalar_op(operands[0]), ps.Log):
        return exponentiate_graph(operands[0]) * pt.exp(-operands[1])
    return pt.exp(log_value)


def remove_rare_terms(graph: TensorVariable) -> tuple[list[TensorVariable], TensorVariable]:
    """Return the conditions of the terms from `mark_rare_term`, and `graph` without those terms."""
    rare_terms = [variable for variable in ancestors([graph]) if variable.name == RARE_TERM]
    zeros = {term: pt.constant(0.0, dtype=term.dtype) for term in rare_terms}
    return [term.owner.inputs[0] for term in rare_terms], graph_replace(graph, zeros)


def select_branches(
    graphs: Sequence[TensorVariable], selector: Any, value: int
) -> list[TensorVariable]:
    """Return `graphs` with each switch on `selector` == constant resolved for this `value`."""
    replaced: dict[TensorVariable, TensorVariable] = {}
    for node in toposort(graphs):
        inputs = [replaced.get(variable, variable) for variable in node.inputs]
        condition = inputs[0] if isinstance(get_scalar_op(node.outputs[0]), ps.Switch) else None
        if condition is not None and condition.owner and condition.owner.inputs[0] is selector:
            is_true = condition.owner.inputs[1].data == value
            replaced[node.out] = inputs[1 if is_true else 2].astype(node.out.dtype)
        elif any(variable in replaced for variable in node.inputs):
            replaced |= zip(node.outputs, node.clone_with_new_inputs(inputs).outputs, strict=True)
    return [replaced.get(graph, graph) for graph in graphs]


def find_data_statistics(
    graphs: Sequence[TensorVariable], data: Sequence[TensorVariable], eta: Sequence[TensorVariable]
) -> list[TensorVariable]:
    """Return the maximal subgraphs that depend only on `data` and are worth precomputing."""
    eta_dependents = set(eta)
    statistics: dict[TensorVariable, None] = {}  # an ordered set
    for node in toposort(graphs):
        if eta_dependents.isdisjoint(node.inputs):
            continue
        eta_dependents.update(node.outputs)
        for operand in node.inputs:
            is_candidate = operand not in eta_dependents and operand.type == pt.dscalar
            if is_candidate and depends_on(operand, data) and contains_op(operand, _EXPENSIVE_OPS):
                statistics[operand] = None
    return list(statistics)


def build_derivatives(
    value: TensorVariable, eta: TensorVariable, eta_scale: Any = 1.0
) -> tuple[TensorVariable, TensorVariable]:
    """Return the first and second derivatives of `value` with respect to `eta`.

    Where PyTensor has no cheap symbolic form, use central differences with a step proportional to
    `eta_scale`. Their error can slow a sampler, but does not change its target distribution.
    """
    if not (contains_op(value, GeneratedCall) or has_incomplete_function(value)):
        try:
            first = pt.grad(value, eta, disconnected_inputs="ignore")
            return first, pt.grad(first, eta, disconnected_inputs="ignore")
        except NullTypeGradError, NotImplementedError:
            pass
    step = _FINITE_DIFFERENCE_STEP * eta_scale
    forward, backward = (
        graph_replace(value, {eta: eta + sign * step}, strict=False) for sign in (1, -1)
    )
    return (forward - backward) / (2 * step), (forward - 2 * value + backward) / (step * step)
