"""Inspection of scalar PyTensor graphs, and the markers that guide source generation."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import Elemwise

# The variable names that mark the results of `mark_rare_term` and `lazy_switch`.
RARE_TERM = "rare_term"
LAZY_SWITCH = "lazy_switch"

_INCOMPLETE_OPS = (ps.math.GammaInc, ps.math.GammaIncC, ps.math.BetaInc)
_COMPARISON_OPS = (ps.Abs, ps.Sign, ps.Maximum, ps.Minimum, ps.Clip, ps.GT, ps.GE, ps.LT, ps.LE)


def mark_rare_term(condition: TensorVariable, value: TensorVariable) -> TensorVariable:
    """Return `value` where `condition` holds and 0 elsewhere. `condition` depends on data only.

    A generated kernel skips computing `value` in tiles where no row meets `condition`.
    """
    switch = pt.switch(condition, value, 0.0)
    switch.name = RARE_TERM
    return switch


def lazy_switch(condition: TensorVariable, if_true: Any, if_false: Any) -> TensorVariable:
    """Return a `pt.switch` for which a generated scalar function computes only the taken branch."""
    switch = pt.switch(condition, if_true, if_false)
    switch.name = LAZY_SWITCH
    return switch


def get_scalar_op(variable: TensorVariable) -> ps.ScalarOp | None:
    """Return the scalar Op that computes `variable`, or None unless its Op is an `Elemwise`."""
    op = variable.owner and variable.owner.op
    return op.scalar_op if isinstance(op, Elemwise) else None


def contains_op(graph: TensorVariable, op_types: Any) -> bool:
    """Return whether `graph` contains a scalar Op that is an instance of `op_types`."""
    return any(isinstance(get_scalar_op(variable), op_types) for variable in ancestors([graph]))


def depends_on(graph: TensorVariable, inputs: Collection[TensorVariable]) -> bool:
    """Return whether `graph` depends on at least one of `inputs`."""
    return not set(inputs).isdisjoint(ancestors([graph]))


def has_incomplete_function(graph: TensorVariable) -> bool:
    """Return whether `graph` contains an incomplete gamma or beta function.

    These underflow far in the tails, and their derivatives are infinite series.
    """
    return contains_op(graph, _INCOMPLETE_OPS)


def has_kink(graph: TensorVariable, y: TensorVariable, eta: Sequence[TensorVariable]) -> bool:
    """Return whether `graph` compares `y` with a parameter, and so may not be smooth in `eta`."""
    comparisons = (v for v in ancestors([graph]) if isinstance(get_scalar_op(v), _COMPARISON_OPS))
    return any(depends_on(v, [y]) and depends_on(v, eta) for v in comparisons)


def split_terms(total: TensorVariable) -> Iterator[TensorVariable]:
    """Yield the signed terms of the nested additions and subtractions in `total`."""
    if isinstance(get_scalar_op(total), ps.Add):
        for addend in total.owner.inputs:
            yield from split_terms(addend)
    elif isinstance(get_scalar_op(total), ps.Sub):
        yield from split_terms(total.owner.inputs[0])
        yield from (-term for term in split_terms(total.owner.inputs[1]))
    else:
        yield total


def build_uncompiled_function(inputs: Sequence[Any], outputs: Any) -> Any:
    """Return a PyTensor function that runs on NumPy, for work too small to justify compilation."""
    mode = pytensor.compile.Mode("py", "None")
    function = pytensor.function(list(inputs), outputs, mode=mode, on_unused_input="ignore")
    return np.errstate(all="ignore")(lambda *arguments: function(*arguments))
