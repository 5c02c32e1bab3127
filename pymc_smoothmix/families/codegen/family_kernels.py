"""A family's compiled kernels: its log density, split into terms, and their derivatives.

A kernel's input fields are the linear predictors, the family's data, the start and end of an
interval if it was compiled with `has_intervals`, and y. The sampler's kernels also read precomputed
statistics of the data, and omit the terms of the log density that depend on no parameter. Those
cancel only within a family, so the kernels of a list of families keep them.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial, reduce
from operator import or_
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.codegen.compilation import (
    compile_branches,
    compile_kernel,
    compile_scalar_function,
)
from pymc_smoothmix.families.codegen.expressions import Graphs, can_generate_source
from pymc_smoothmix.families.codegen.rewrites import (
    build_derivatives,
    exponentiate_graph,
    find_data_statistics,
    remove_rare_terms,
    select_branches,
    substitute_fast_ops,
)
from pymc_smoothmix.families.codegen.source_generation import ConditionalOutputs, KernelGraph
from pymc_smoothmix.families.dispersion import DispersionBound
from pymc_smoothmix.families.float64 import use_float64
from pymc_smoothmix.families.graphs import (
    build_uncompiled_function,
    depends_on,
    has_incomplete_function,
    split_terms,
)
from pymc_smoothmix.families.intervals import build_interval_log_probability, build_stable_log_tails
from pymc_smoothmix.families.links import IDENTITY
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.garbage_collection import pause_garbage_collection
from pymc_smoothmix.kernels.likelihood.mixture import FamilyKernels
from pymc_smoothmix.kernels.predictive.density import apply_family_kernel

type OutputBuilder = Callable[[TensorVariable], list[TensorVariable]]
"""Maps a log density to the outputs of a kernel."""


def _replace_nan_with_zero(derivative: TensorVariable) -> TensorVariable:
    """Guard against the NaN that the untaken branch of a switch can put into a derivative."""
    return pt.switch(pt.isnan(derivative), 0.0, derivative)


class _KernelCompiler:
    """Holds the scalar graph of one row's log density, and compiles kernels from it."""

    def __init__(self, family: FamilySpec, has_intervals: bool) -> None:
        self.family, self.y = family, pt.dscalar("y")
        self.eta = [pt.dscalar(parameter.name) for parameter in family.parameters]
        family_data = [pt.dscalar(name) for name in family.data_names]
        self.fields = self.eta + family_data
        self.dispersion_bound = [v for v in family_data if v.name in DispersionBound._fields]
        interval = self.interval = pt.dscalars("start", "end") if has_intervals else []
        self.data = [*family_data, *interval, self.y]
        self.log_density = family.log_density(self.y, *self.fields)
        self.information = family.build_closed_form_information(*self.fields)
        self.is_interval = interval[0] < interval[1] if has_intervals else None
        self.log_probability = self._build_log_probability(*interval) if has_intervals else None
        self.one_sided_cases = self._list_one_sided_cases(*interval) if has_intervals else []

        self.selector = family_data[0] if family.members else None
        unknowns = self.fields[: len(self.eta) + bool(family.members)]
        terms = [term for term in split_terms(self.log_density) if depends_on(term, unknowns)]
        self.statistics = find_data_statistics(terms, self.data, unknowns)
        statistic_inputs = {statistic: pt.dscalar() for statistic in self.statistics}
        self.sampler_terms = graph_replace(terms, statistic_inputs) if statistic_inputs else terms
        self.sampler_inputs = [*self.eta, *self.data, *statistic_inputs.values()]

    def _build_log_probability(self, start: TensorVariable, end: TensorVariable) -> TensorVariable:
        """Return log P(start < Y ≤ end).

        Its subgraphs recur many times, so each is compiled as a scalar function if possible.
        """
        family, fields, inputs = self.family, self.fields, [self.y, *self.fields]
        if not can_generate_source([self.log_density, *build_stable_log_tails(family, *inputs)]):
            return build_interval_log_probability(family, (start, end), *fields)
        if family.support.is_discrete:
            log_density = compile_scalar_function(inputs, self.log_density)
            # `dataclasses.replace` would call the different constructor of a custom family.
            family = FamilySpec(**vars(family) | {"log_density": log_density})
        tail_ops = [
            compile_scalar_function(inputs, log_tail)
            for log_tail in build_stable_log_tails(family, *inputs)
        ]
        log_probability = build_interval_log_probability(
            family, (start, end), *fields, log_tails=lambda *args: [op(*args) for op in tail_ops]
        )
        return compile_scalar_function([start, end, *fields], log_probability)(start, end, *fields)

    def _list_one_sided_cases(
        self, start: TensorVariable, end: TensorVariable
    ) -> list[tuple[TensorVariable, TensorVariable]]:
        """Return the condition and log probability of each kind of half-line, if it vectorises."""
        assert self.family.log_tails
        log_sf = self.family.log_tails(start, *self.fields)[1]
        log_cdf = self.family.log_tails(end, *self.fields)[0]
        if has_incomplete_function(log_sf):
            return []
        has_start, has_end = start > -np.inf, end < np.inf
        return [(has_start & ~has_end, log_sf), (has_end & ~has_start, log_cdf)]

    @pause_garbage_collection()
    def compile_sampler_terms(
        self,
        terms: Graphs,
        build_outputs: OutputBuilder = lambda total: [total],
        build_interval_outputs: OutputBuilder | None = None,
        has_dense_case: bool = False,
    ) -> int:
        """Return the address of a sampler kernel; see `build_graph`.

        All rows of its tiles belong to one component, so it evaluates only that one's family.
        """
        builders = build_outputs, build_interval_outputs or build_outputs
        # The parameters after the first often have no covariates.
        build_graph = partial(
            self.build_graph,
            self.sampler_inputs,
            [*self.eta[1:], *self.dispersion_bound],
            has_dense_case=has_dense_case,
        )
        if self.selector is None:
            return compile_kernel(build_graph(terms, *builders))

        def build_branch(index: int) -> KernelGraph:
            def select(graphs: Graphs) -> list[TensorVariable]:
                return select_branches(graphs, self.selector, index)

            return build_graph(
                select(terms), *(lambda x, f=f: select(f(*select([x]))) for f in builders)
            )

        branches = list(map(build_branch, range(len(self.family.members))))
        if not all(can_generate_source(branch.graphs) for branch in branches):
            return compile_kernel(build_graph(terms, *builders))
        return compile_branches(branches, self.selector)

    def build_graph(
        self,
        inputs: Graphs,
        invariant_inputs: Graphs,
        terms: Graphs,
        build_outputs: OutputBuilder = lambda total: [total],
        build_interval_outputs: OutputBuilder | None = None,
        has_dense_case: bool = False,
    ) -> KernelGraph:
        """Return the graph of a kernel for `build_outputs` of the sum of `terms`.

        A row with an interval uses its log probability in place of that sum, and
        `build_interval_outputs` if it is given. `has_dense_case` vectorises intervals of all kinds
        together, at a cost in compile time.
        """
        total = pt.add(*terms, pt.constant(0.0, dtype="float64"))
        rare_conditions, common_total = remove_rare_terms(total)
        common_case = special_case = None
        if rare_conditions:
            has_rare_term = reduce(or_, rare_conditions)
            common_case = ConditionalOutputs(has_rare_term, build_outputs(common_total))
        build_interval_outputs = build_interval_outputs or build_outputs
        if self.is_interval is not None:
            interval_outputs = build_interval_outputs(self.log_probability)
            special_case = ConditionalOutputs(self.is_interval, interval_outputs)
        uniform_cases = [
            ConditionalOutputs(condition, outputs)
            for condition, log_probability in self.one_sided_cases
            if can_generate_source(outputs := build_interval_outputs(log_probability))
        ]
        outputs, dense_case = build_outputs(total), None
        if has_dense_case and uniform_cases:
            start, end = self.interval
            inline = build_interval_log_probability(self.family, (start, end), *self.fields)
            pairs = zip(build_interval_outputs(inline), outputs, strict=True)
            dense_outputs = [pt.switch(self.is_interval, *pair) for pair in pairs]
            dense_case = ConditionalOutputs(self.is_interval, dense_outputs)
        cases = common_case, special_case, uniform_cases, dense_case
        return KernelGraph(inputs, outputs, invariant_inputs, *cases)

    def _differentiate(
        self, total: TensorVariable, index: int
    ) -> tuple[TensorVariable, TensorVariable]:
        information, eta_scale = self.information[index], 1.0
        if information is not None and self.family.parameters[index].link is IDENTITY:
            eta_scale = 1 / pt.sqrt(information)
        return build_derivatives(total, self.eta[index], eta_scale)

    def compile_gradient(self) -> int:
        """Compile the sampler's log density and its score for every parameter."""

        def build_outputs(total: TensorVariable) -> list[TensorVariable]:
            scores = (self._differentiate(total, index)[0] for index in range(len(self.eta)))
            return [total, *map(_replace_nan_with_zero, scores)]

        return self.compile_sampler_terms(self.sampler_terms, build_outputs, has_dense_case=True)

    def compile_varying_terms(self, index: int) -> int:
        """Compile the terms that depend on parameter `index`.

        The outputs are their sum, its score, and the observed and expected information.
        """

        def build_outputs(total: TensorVariable) -> list[TensorVariable]:
            score, hessian = map(_replace_nan_with_zero, self._differentiate(total, index))
            # Without a closed form, use the squared score, whose expectation is the information.
            expected = pt.sqr(score) if self.information[index] is None else self.information[index]
            return [total, score, expected if self.family.is_nonsmooth else -hessian, expected]

        terms = [term for term in self.sampler_terms if depends_on(term, [self.eta[index]])]
        return self.compile_sampler_terms(terms, build_outputs)

    def compile_fixed_terms(self, index: int) -> int:
        """Compile the sum of the terms that do not depend on parameter `index`."""
        terms = [term for term in self.sampler_terms if not depends_on(term, [self.eta[index]])]
        return self.compile_sampler_terms(
            terms, build_interval_outputs=lambda _: [pt.constant(0.0)]
        )

    @cached_property
    def statistics_function(self) -> Any:
        """The function from vectors of `data` to vectors of `statistics`."""
        vectors = {scalar: pt.dvector() for scalar in self.data}
        outputs = vectorize_graph(self.statistics, vectors)
        return build_uncompiled_function(list(vectors.values()), outputs)


_get_compiler = cache(_KernelCompiler)


@cache
@use_float64()
def compile_sampler_kernels(family: FamilySpec, has_intervals: bool = False) -> FamilyKernels:
    """Return the addresses of all the kernels that the sampler's moves call."""
    compiler, indices = _get_compiler(family, has_intervals), range(len(family.parameters))
    return FamilyKernels(
        density=compiler.compile_sampler_terms(compiler.sampler_terms),
        gradient=compile_gradient_kernel(family, has_intervals),
        varying=np.array([compiler.compile_varying_terms(index) for index in indices]),
        fixed=np.array([compiler.compile_fixed_terms(index) for index in indices]),
    )


@cache
@use_float64()
def compile_gradient_kernel(family: FamilySpec, has_intervals: bool) -> int:
    """Return `FamilyKernels.gradient` without compiling the others."""
    return _get_compiler(family, has_intervals).compile_gradient()


@cache
@use_float64()
def compile_parameter_kernel(family: FamilySpec, index: int) -> int:
    """Return `compile_sampler_kernels(family).varying[index]` without compiling the others."""
    return _get_compiler(family, False).compile_varying_terms(index)


@use_float64()
def compute_response_fields(family: FamilySpec, *data: Floats) -> Floats:
    """Return the inputs (field, row) that follow η in the sampler's kernels.

    `data` is the family's data, optionally the start and end of the intervals, and y. The result
    appends the precomputed statistics to them.
    """
    compiler = _get_compiler(family, len(data) > len(family.data_names) + 1)
    fields = np.array(np.broadcast_arrays(*data), dtype=float)
    statistics = compiler.statistics_function(*fields) if compiler.statistics else ()
    return np.array([*fields, *statistics])


@cache
@use_float64()
def compile_density_kernel(family: FamilySpec, has_intervals: bool = False) -> int:
    """Return the kernel's address for the full log density, or an interval's log probability."""
    compiler = _get_compiler(family, has_intervals)
    # In prediction a tile holds the posterior draws of one row, so its data are invariant.
    inputs = [*compiler.eta, *compiler.data]
    with pause_garbage_collection():
        return compile_kernel(compiler.build_graph(inputs, compiler.data, [compiler.log_density]))


@cache
@use_float64()
def compile_cdf_kernel(family: FamilySpec) -> int:
    """Return the address of the kernel for P(Y ≤ y), with y in the support."""
    assert family.log_tails
    compiler = _get_compiler(family, False)
    cdf = exponentiate_graph(family.log_tails(compiler.y, *compiler.fields)[0])
    # Small counts sum their masses instead, and large ones exceed the range of the fast Ops.
    fast_cdf = cdf if family.support.is_discrete else substitute_fast_ops(cdf)
    fast_outputs = [] if fast_cdf is cdf else [fast_cdf]
    inputs = [*compiler.fields, compiler.y]
    return compile_kernel(KernelGraph(inputs, [cdf], fast_outputs=fast_outputs))


@cache
@use_float64()
def compile_survival_kernel(family: FamilySpec) -> int:
    """Return the address of the kernel for P(Y > y), with y in the support."""
    assert family.log_tails
    compiler = _get_compiler(family, False)
    survival = pt.exp(family.log_tails(compiler.y, *compiler.fields)[1])
    return compile_kernel(KernelGraph([*compiler.fields, compiler.y], [survival]))


@cache
def cdf_uses_incomplete_function(family: FamilySpec) -> bool:
    """Return whether the family's CDF contains an incomplete gamma or beta function."""
    fields = [pt.dscalar() for _ in (*family.parameters, *family.data_names)]
    log_tails = family.log_tails
    return bool(log_tails and has_incomplete_function(log_tails(pt.dscalar(), *fields)[0]))


def evaluate_kernel(address: int, *fields: Any) -> Floats:
    """Return the first output of the kernel at `address`, for `fields` that broadcast together."""
    inputs = np.array(np.broadcast_arrays(*fields), dtype=float)
    outputs = apply_family_kernel(address, inputs.reshape(len(inputs), -1), 1)
    return outputs.reshape(inputs.shape[1:])
