"""The Numba expression for each scalar PyTensor Op.

PyTensor's Numba backend calls the C library for each special function, which prevents vectorisation
and is several times slower. It is used only for the Ops that have no template here.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import pytensor.scalar as ps
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.link.numba.dispatch import numba_funcify
from pytensor.tensor import TensorVariable

from pymc_smoothmix.families.codegen.scalar_ops import FastBetaInc, FastGammaInc, GeneratedCall
from pymc_smoothmix.families.graphs import get_scalar_op
from pymc_smoothmix.kernels.jit.source_digest import compute_source_digest

type Graphs = Sequence[TensorVariable]

# These tables are keyed by the class name of the scalar Op, or by the kind of dtype.
_INFIX_OPERATORS = {
    "Add": " + ",
    "Sub": " - ",
    "Mul": " * ",
    "TrueDiv": " / ",
    "GE": " >= ",
    "GT": " > ",
    "LE": " <= ",
    "LT": " < ",
    "EQ": " == ",
    "NEQ": " != ",
    "AND": " & ",
    "OR": " | ",
}
_TEMPLATES = {
    "Identity": "{0}",
    "Second": "{1}",
    "Neg": "-{0}",
    "Sqr": "{0} * {0}",
    "Sqrt": "np.sqrt({0})",
    "Reciprocal": "1.0 / {0}",
    "Abs": "abs({0})",
    "Sign": "1.0 if {0} > 0 else -1.0 if {0} < 0 else 0.0",
    "Floor": "np.floor({0})",
    "Invert": "not {0}",
    "IsNan": "{0} != {0}",
    "IsInf": "abs({0}) == inf",
    "Pow": "elementary.power({0}, {1})",
    "Expm1": "elementary.expm1({0})",
    "Log1mexp": "elementary.log1mexp({0})",
    "Tanh": "2.0 * elementary.sigmoid(2.0 * {0}) - 1.0",
    "Erfc": "2.0 * normal.normal_cdf(-(2.0**0.5) * {0})",
    "Erf": "2.0 * normal.normal_cdf(2.0**0.5 * {0}) - 1.0",
    "Switch": "{1} if {0} else {2}",
    "Minimum": "{1} if {1} < {0} else {0}",
    "Maximum": "{1} if {1} > {0} else {0}",
    "Clip": "{1} if {0} < {1} else {2} if {0} > {2} else {0}",
    "Exp": "elementary.exp({0})",
    "Log": "elementary.log({0})",
    "Log1p": "elementary.log1p({0})",
    "Softplus": "elementary.softplus({0})",
    "Sigmoid": "elementary.sigmoid({0})",
    "Erfcx": (
        "2.0 * normal.compute_cdf_factors(-(2.0**0.5) * {0})[0]"
        " * elementary.exp(min({0}, 0.0) ** 2)"
    ),
    "GammaLn": "elementary.gammaln({0})",
    "Psi": "elementary.digamma({0})",
    "TriGamma": "elementary.trigamma({0})",
    "FastBetaInc": "incomplete.betainc(1.0 * {0}, 1.0 * {1}, {2})",
    "FastGammaInc": "incomplete.gammainc(1.0 * {0}, {1})",
}
_CAST_TEMPLATES = {"bool": "{0} != 0", "int": "np.trunc(1.0 * {0})", "float": "1.0 * {0}"}


def can_generate_source(graphs: Graphs) -> bool:
    """Return whether every node of `graphs` is scalar and has an expression."""
    variables = (node.outputs[0] for node in toposort(graphs))
    return all(variable.ndim == 0 and _get_template(variable) for variable in variables)


def format_expression(variable: TensorVariable, operands: Sequence[str]) -> str:
    """Return the expression that computes `variable` from the names or literals `operands`."""
    return str(_get_template(variable)).format(*operands)


def format_literal(constant: Constant) -> str:
    return f"({(bool if constant.dtype == 'bool' else float)(constant.data)!r})"


def generate_dependencies(graphs: Graphs) -> Iterator[str]:
    """Yield the module-level statements that define the functions which `graphs` call."""
    for node in toposort(graphs):
        if isinstance(op := node.op.scalar_op, GeneratedCall):
            yield f"import {op.name}\n"
        elif isinstance(op, FastBetaInc | FastGammaInc):
            # The digest invalidates the cached kernel when the imported module changes.
            digest = compute_source_digest("pymc_smoothmix.kernels.special.incomplete")
            yield f"from pymc_smoothmix.kernels.special import incomplete  # {digest}\n"
        elif _uses_pytensor_backend(op):
            yield f"{op.name} = compile_pytensor_op({op.name!r}, {len(node.inputs)})\n"


def compile_pytensor_op(name: str, argument_count: int) -> Any:
    """Return PyTensor's Numba function for the scalar Op `name`. Generated modules call this."""
    op = getattr(ps, name)
    return numba_funcify(op, node=op.make_node(*(ps.float64() for _ in range(argument_count))))


def _uses_pytensor_backend(op: ps.ScalarOp) -> bool:
    """Return whether `op` has no template, and `compile_pytensor_op` can supply it."""
    has_template = type(op).__name__ in _INFIX_OPERATORS | _TEMPLATES or isinstance(op, ps.Cast)
    is_builtin = type(getattr(ps, str(getattr(op, "name", "")), None)) is type(op)
    return not has_template and is_builtin and hasattr(op, "nfunc_spec")


def _get_template(variable: TensorVariable) -> str | None:
    """Return the format string for the Op that computes `variable`, or None if there is none."""
    op = get_scalar_op(variable)
    placeholders = [f"{{{k}}}" for k in range(len(variable.owner.inputs))]
    if isinstance(op, ps.Cast):
        return _CAST_TEMPLATES[op.o_type.dtype.strip("u0123456789")]
    if isinstance(op, GeneratedCall):
        return f"{op.name}.function({', '.join(placeholders)})"
    if op and _uses_pytensor_backend(op):
        return f"{op.name}({', '.join(f'1.0 * {placeholder}' for placeholder in placeholders)})"
    op_name = type(op).__name__
    if op_name in _INFIX_OPERATORS:
        return _INFIX_OPERATORS[op_name].join(placeholders)
    return _TEMPLATES.get(op_name)
