"""Generate the source of a Numba module from scalar PyTensor graphs."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from textwrap import indent
from typing import NamedTuple

import pytensor.scalar as ps
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable

from pymc_smoothmix.families.codegen.expressions import (
    Graphs,
    format_expression,
    format_literal,
    generate_dependencies,
)
from pymc_smoothmix.families.graphs import LAZY_SWITCH, depends_on, get_scalar_op
from pymc_smoothmix.kernels.linalg.tiles import FIRST_INPUT

_MODULE_TEMPLATE = """\
from math import inf, nan

import numpy as np

from pymc_smoothmix.families.codegen.expressions import compile_pytensor_op
from pymc_smoothmix.kernels.special import elementary, normal
from pymc_smoothmix.kernels.jit.caching import cached_cfunc, cached_njit
from pymc_smoothmix.kernels.jit.decorators import JIT_OPTIONS
from pymc_smoothmix.kernels.linalg.tiles import FAMILY_KERNEL_SIGNATURE, TILE_SIZE

{dependencies}

{header}
{body}
"""
_KERNEL_HEADER = (
    "@cached_cfunc(FAMILY_KERNEL_SIGNATURE, **JIT_OPTIONS)\ndef family_kernel(tile, row_count):"
)
_FUNCTION_HEADER = "@cached_njit(**JIT_OPTIONS)\ndef function({}):"


class ConditionalOutputs(NamedTuple):
    """A condition on a row, and alternative outputs whose use depends on it."""

    condition: TensorVariable
    outputs: Graphs


@dataclass(frozen=True)
class KernelGraph:
    """The scalar graphs of a family kernel, which reads `inputs` from a tile and writes `outputs`.

    Attributes
    ----------
    invariant_inputs
        Inputs that are often equal in all rows. In a tile where they are, whatever depends only on
        them is hoisted out of the loop, provided that this saves a special function.
    common_case
        Cheaper outputs for a tile in which no row meets the condition.
    special_case
        Outputs for the rows that meet the condition. Only those rows compute them, one at a time.
    uniform_cases
        Outputs for a tile in which every row meets the condition. They replace all other outputs.
    dense_case
        Outputs for all rows of a tile in which over an eighth meet the condition. They replace
        `special_case`, which is then slower than a vectorised loop that computes both kinds.
    fast_outputs
        Outputs to try first. `outputs` are computed only in rows where the first of these is NaN.
    """

    inputs: Graphs
    outputs: Graphs
    invariant_inputs: Graphs = ()
    common_case: ConditionalOutputs | None = None
    special_case: ConditionalOutputs | None = None
    uniform_cases: Sequence[ConditionalOutputs] = ()
    dense_case: ConditionalOutputs | None = None
    fast_outputs: Graphs = ()

    @property
    def graphs(self) -> Graphs:
        """All its graphs except those of `common_case`, which contain no further Ops."""
        cases = filter(None, [self.special_case, self.dense_case, *self.uniform_cases])
        conditional = (graph for case in cases for graph in (case.condition, *case.outputs))
        return [*self.outputs, *self.fast_outputs, *conditional]


def generate_kernel_source(kernel: KernelGraph) -> str:
    """Return the source of a module that defines `family_kernel(tile, row_count)`."""
    return _format_module(_KERNEL_HEADER, _generate_kernel_body(kernel), kernel.graphs)


def generate_branching_source(branches: Sequence[KernelGraph], selector: TensorVariable) -> str:
    """Return the same for a kernel that runs `branches[selector]`, read from a tile's first row."""
    load = f"tile[{FIRST_INPUT + list(branches[0].inputs).index(selector)} * TILE_SIZE]"
    body = "".join(
        f"if {load} == {index}:\n{_indent_block(_generate_kernel_body(branch))}"
        for index, branch in enumerate(branches)
    )
    return _format_module(_KERNEL_HEADER, body, [g for branch in branches for g in branch.graphs])


def _generate_kernel_body(kernel: KernelGraph) -> str:
    fields = dict(enumerate(kernel.inputs, FIRST_INPUT))
    loads = {variable: f"tile[{field} * TILE_SIZE + i]" for field, variable in fields.items()}
    first_row_loads = {variable: f"tile[{field} * TILE_SIZE]" for field, variable in fields.items()}
    stores = [f"tile[{field} * TILE_SIZE + i] = {{}}" for field in range(len(kernel.outputs))]
    invariant_inputs = kernel.invariant_inputs
    varying_inputs = set(kernel.inputs).difference(invariant_inputs)
    # A common case already duplicates the loop. Hoisting an exponential would not then justify the
    # compile time of further copies.
    hoisted_ops = (ps.GammaLn,) if kernel.common_case else (ps.GammaLn, ps.Exp, ps.Softplus)

    def generate_loop(outputs: Graphs) -> str:
        plain_loop = _wrap_in_loop(_generate_statements(loads, outputs, stores))
        if not _has_invariant_op(hoisted_ops, outputs, invariant_inputs, varying_inputs):
            return plain_loop
        comparisons = "".join(
            f"true_count += {loads[variable]} != {first_row_loads[variable]}\n"
            for variable in invariant_inputs
        )
        hoisted_loads = loads | {v: first_row_loads[v] for v in invariant_inputs}
        hoisted_loop = _generate_statements(hoisted_loads, outputs, stores, varying_inputs)
        return _generate_tile_branch(comparisons, hoisted_loop, plain_loop)

    body = generate_loop(kernel.outputs)
    if case := kernel.common_case:
        count_statements = _generate_statements(loads, [case.condition], ["true_count += {}"])
        body = _generate_tile_branch(count_statements, generate_loop(case.outputs), body)
    if kernel.fast_outputs:
        fallback = _indent_block(_generate_statements(loads, kernel.outputs, stores))
        body = generate_loop(kernel.fast_outputs)
        body += _wrap_in_loop(f"if tile[i] != tile[i]:\n{fallback}")
    if case := kernel.special_case:
        test = _generate_statements(loads, [case.condition], ["if {}:"])
        body += _wrap_in_loop(
            test + _indent_block(_generate_statements(loads, case.outputs, stores))
        )
    if case := kernel.dense_case:
        count_statements = _generate_statements(loads, [case.condition], ["true_count += {}"])
        dense_loop = generate_loop(case.outputs)
        body = _generate_tile_branch(count_statements, body, dense_loop, "row_count // 8")
    for case in kernel.uniform_cases:
        count_statements = _generate_statements(loads, [case.condition], ["true_count += not {}"])
        loop = _wrap_in_loop(_generate_statements(loads, case.outputs, stores))
        body = _generate_tile_branch(count_statements, loop, body)
    return body


def generate_function_source(inputs: Graphs, output: TensorVariable) -> str:
    """Return the source of a module that defines the scalar `function(*inputs)`."""
    names = {variable: f"x{k}" for k, variable in enumerate(inputs)}
    body = _generate_lazy_statements(names, output, "return {}", count())
    return _format_module(_FUNCTION_HEADER.format(", ".join(names.values())), body, [output])


def _format_module(header: str, body: str, graphs: Graphs) -> str:
    dependencies = "".join(sorted(set(generate_dependencies(graphs))))
    return _MODULE_TEMPLATE.format(
        dependencies=dependencies, header=header, body=_indent_block(body)
    )


def _indent_block(code: str) -> str:
    return indent(code, "    ")


def _wrap_in_loop(code: str) -> str:
    return f"for i in range(row_count):\n{_indent_block(code)}"


def _format_if_else(condition: str, if_true: str, if_false: str) -> str:
    return f"if {condition}:\n{_indent_block(if_true)}else:\n{_indent_block(if_false)}"


def _generate_tile_branch(
    count_statements: str, if_few: str, otherwise: str, limit: str = "0"
) -> str:
    """Return code that runs `count_statements` on each row, then branches for the whole tile."""
    branch = _format_if_else(f"true_count <= {limit}", if_few, otherwise)
    return f"true_count = 0\n{_wrap_in_loop(count_statements)}{branch}"


def _has_invariant_op(
    op_types: tuple[type, ...],
    graphs: Graphs,
    invariant_inputs: Collection[TensorVariable],
    varying_inputs: Collection[TensorVariable],
) -> bool:
    """Return whether an Op of `op_types` depends on `invariant_inputs` and on no other input."""
    return any(
        depends_on(variable, invariant_inputs) and not depends_on(variable, varying_inputs)
        for variable in ancestors(graphs)
        if isinstance(get_scalar_op(variable), op_types)
    )


def _generate_statements(
    loads: Mapping[TensorVariable, str],
    outputs: Graphs,
    output_templates: Sequence[str],
    varying_inputs: Collection[TensorVariable] | None = None,
) -> str:
    """Return straight-line code that computes each output and formats it into its template.

    `loads` holds the expression for each input. If `varying_inputs` is given, return a whole loop
    over the rows, preceded by the statements that do not depend on those inputs.
    """
    names: dict[TensorVariable, str] = {}
    # Ordered sets of statements, which eliminate common subexpressions.
    hoisted_statements: dict[str, None] = {}
    loop_statements: dict[str, None] = {}
    varying = set(varying_inputs or ())

    def add_assignment(variable: TensorVariable, expression: str) -> None:
        # The name is a hash of the expression, so that it has the same type in every branch.
        names[variable] = "v" + hashlib.sha256(expression.encode()).hexdigest()[:12]
        is_in_loop = varying_inputs is None or variable in varying
        statements = loop_statements if is_in_loop else hoisted_statements
        statements[f"{names[variable]} = {expression}\n"] = None

    def format_operand(variable: TensorVariable) -> str:
        if isinstance(variable, Constant):
            return format_literal(variable)
        if variable not in names:
            add_assignment(variable, loads[variable])
        return names[variable]

    for node in toposort(outputs):
        if not varying.isdisjoint(node.inputs):
            varying.add(node.out)
        add_assignment(node.out, format_expression(node.out, [*map(format_operand, node.inputs)]))
    output_statements = [
        f"{template.format(format_operand(output))}\n"
        for template, output in zip(output_templates, outputs, strict=True)
    ]
    code = "".join([*loop_statements, *output_statements])
    return code if varying_inputs is None else "".join(hoisted_statements) + _wrap_in_loop(code)


def _generate_lazy_statements(
    names_in_scope: Mapping[TensorVariable, str],
    output: TensorVariable,
    output_template: str,
    name_counter: Iterator[int],
) -> str:
    """Return code that computes `output`, with an if statement for each `lazy_switch`."""
    names, statements = dict(names_in_scope), []

    def generate_variable(variable: TensorVariable) -> str:
        """Append the statements that compute `variable`, and return its name."""
        if isinstance(variable, Constant):
            return format_literal(variable)
        if variable not in names:
            name = f"v{next(name_counter)}"
            if variable.name == LAZY_SWITCH:
                condition = generate_variable(variable.owner.inputs[0])
                if_true, if_false = (
                    _generate_lazy_statements(names, branch, f"{name} = 1.0 * {{}}", name_counter)
                    for branch in variable.owner.inputs[1:]
                )
                statements.append(_format_if_else(condition, if_true, if_false))
            else:
                operands = list(map(generate_variable, variable.owner.inputs))
                statements.append(f"{name} = {format_expression(variable, operands)}\n")
            names[variable] = name
        return names[variable]

    output_statement = output_template.format(generate_variable(output))
    return f"{''.join(statements)}{output_statement}\n"
