"""A mixture's Markov blanket: the part of a user's model that its conditional depends on.

It consists of tensor offsets, coefficients that are fixed or tied to other variables, and further
factors: Potentials, other likelihoods, and the priors of overridden coefficients. The kernels work
on the flat vector of standardised coefficients, in which an overridden one has its actual value.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_function
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.distributions.inspection import MixtureView
from pymc_smoothmix.distributions.user_inputs import Coefficients
from pymc_smoothmix.families.float64 import use_float64
from pymc_smoothmix.inference.samplers.layout import build_expert_layout
from pymc_smoothmix.inference.samplers.sampler import MAX_JOINT_COEFFICIENTS
from pymc_smoothmix.kernels.likelihood.external import Constraints


class PointFunction:
    """Compiled `outputs`, as a function of some `leading_inputs` and of the model's point."""

    def __init__(
        self, view: MixtureView, outputs: list[Any], leading_inputs: Sequence[Any] = ()
    ) -> None:
        parents = set(ancestors(outputs))
        self._values = [value for value in view.model.value_vars if value in parents]
        self.function = compile_function(
            [*leading_inputs, *self._values], outputs, trust_input=True, on_unused_input="ignore"
        )

    def read_arguments(self, point: dict[str, np.ndarray]) -> list[np.ndarray]:
        return [np.array(point[value.name], value.dtype) for value in self._values]

    def __call__(self, point: dict[str, np.ndarray], *leading: np.ndarray) -> list[Floats]:
        return self.function(*leading, *self.read_arguments(point))


class Readout(NamedTuple):
    """The linear functions of the flat coefficients that equal some tensors of the model."""

    slots: Ints  # (entry,): the coefficients that those tensors replace
    matrix: Floats  # (entry, coefficient)
    tensors: list[TensorVariable]  # whose flattened elements are the entries

    def build_constraints(self) -> Constraints:
        directions = np.zeros(self.matrix.shape)
        directions[:, self.slots] = np.linalg.inv(self.matrix[:, self.slots]).T
        return Constraints(self.matrix, directions, np.zeros(len(self.slots)))

    def join(self, other: Readout) -> Readout:
        slots, matrix = np.append(self.slots, other.slots), np.vstack([self.matrix, other.matrix])
        return Readout(slots, matrix, self.tensors + other.tensors)


class MarkovBlanket:
    """The compiled Markov blanket of `view`. Check `find_unsupported_modification` first.

    Attributes
    ----------
    fixed, free
        The coefficients that the step must hold, and the user's variables that it moves.
    inputs
        Returns the values of `fixed` and `free`, and then the offsets.
    factor
        Maps the flat coefficients to the further factors' log density and its gradient.
    free_values
        Maps the flat coefficients to the transformed values of `free`.
    """

    @use_float64()
    def __init__(self, view: MixtureView) -> None:
        self._view, model = view, view.model
        self.layout = build_expert_layout(view.spec)
        size = len(self.layout.flat_index)
        self.fixed = self.free = Readout(np.zeros(0, dtype=np.int64), np.zeros((0, size)), [])
        for is_free, readout in self._iter_readouts():
            if is_free:
                self.free = self.free.join(readout)
            else:
                self.fixed = self.fixed.join(readout)
        entries = [tensor.ravel() for tensor in self.fixed.tensors + self.free.tensors]
        values = pt.concatenate([pt.zeros(0), *entries])
        tensors = model.replace_rvs_by_values([values, *view.offset_variables])
        self.inputs = PointFunction(view, tensors)

        flat = pt.dvector("coefficients")
        self.free_variables = [model.rvs_to_values[rv] for rv in self.free.tensors]
        transformed = self._transform_free(flat)
        self.free_values = PointFunction(view, transformed, [flat]) if transformed else None
        self.factor: PointFunction | None = None
        if (factors := view.find_dependent_factors()) or transformed:
            log_density = self._build_log_density(factors, flat, transformed)
            gradient = pt.grad(log_density, flat, disconnected_inputs="ignore")
            self.factor = PointFunction(view, [log_density, gradient], [flat])

    def _iter_slots(self) -> Iterator[tuple[TensorVariable, str, Ints]]:
        """Yield each intercept and slab variable with its role and its flat indices."""
        index = self.layout.inverse_index
        for j, term in enumerate(self.layout.terms):
            sets = term.coefficient_sets
            by_role = {
                "intercept": index[j, sets.intercept_sets, 0],
                "slab": index[j, sets.slope_sets, 1 : len(term.labels)],
            }
            for role in by_role.keys() & term.variable_names:
                yield self._view.variables[term.variable_names[role]], role, by_role[role]

    def _iter_readouts(self) -> Iterator[tuple[bool, Readout]]:
        view, (predictors, sets, columns) = self._view, self.layout.coefficient_indices.T
        for variable, _, slots in sorted(self._iter_slots(), key=lambda item: item[2].min()):
            if variable not in view.model.free_RVs:
                value = pt.broadcast_to(view.get_fixed_tensor(variable), slots.shape)
                yield False, Readout(slots.ravel(), np.eye(len(sets))[slots.ravel()], [value])
        for predictor, override in view.spec.overrides:
            j = view.spec.get_predictor_index(predictor.name)
            is_member, row = predictors == j, np.zeros((1, len(sets)))
            sharing = self.layout.prior.sharing_matrix[j][:, sets[is_member]]
            row[0, is_member] = (sharing * override.readout[:, columns[is_member]]).sum(axis=0)
            is_slot = is_member & (sets == override.set_index) & (columns == override.column)
            variable = view.variables[override.name]
            is_free = variable in view.movable_overrides
            tensor = variable if is_free else view.get_fixed_tensor(variable)
            yield is_free, Readout(np.flatnonzero(is_slot), row, [tensor])

    def _transform_free(self, flat: TensorVariable) -> list[TensorVariable]:
        model, results = self._view.model, []
        for rv, row in zip(self.free.tensors, self.free.matrix, strict=True):
            transform, value = model.rvs_to_transforms[rv], pt.dot(row, flat)
            results.append(transform.forward(value, *rv.owner.inputs) if transform else value)
        return model.replace_rvs_by_values(results) if results else []

    def _build_log_density(
        self, factors: list[TensorVariable], flat: TensorVariable, transformed: list[TensorVariable]
    ) -> TensorVariable:
        view, model, slab, slots = self._view, self._view.model, self.layout.slab, self.free.slots
        # The kernels give a replaced coefficient its default normal prior, which this term cancels.
        terms = [0.5 * pt.sum(np.diag(slab.precision)[slots] * (flat - slab.mean)[slots] ** 2)]
        for variables, has_jacobian in (factors, True), (self.free.tensors, False):
            if variables:
                terms += [term.sum() for term in model.logp(variables, has_jacobian, sum=False)]
        replacements = dict(zip(self.free_variables, transformed, strict=True))
        for variable, _, indices in self._iter_slots():
            if variable in model.free_RVs:
                replacements[model.rvs_to_values[variable]] = flat[indices]
        for term in self.layout.terms:
            if "included" in term.variable_names:  # An excluded coefficient is already 0.
                value = model.rvs_to_values[view.variables[term.variable_names["included"]]]
                replacements[value] = pt.ones(value.type.shape, value.dtype)
        replacements = {old: old.type.filter_variable(new) for old, new in replacements.items()}
        return graph_replace(pt.add(0.0, *terms), replacements, strict=False)


def find_unsupported_modification(view: MixtureView) -> str | None:
    """Describe why `NewtonSelection` cannot take the model's modifications into account."""
    spec, model, factors = view.spec, view.model, view.find_dependent_factors()
    has_overrides = {predictor.name for predictor, _ in spec.overrides}
    readable = {
        term.variable_names.get(role)
        for term in spec.slab_terms
        for role in ("intercept", "slab")[: 1 if term.selectable_terms else 2]
        if term.name not in has_overrides
        and (role == "intercept" or spec.config.sharing.get(term.name) != "reference")
    }
    fixed_names = [name for name, rv in view.own_variables.items() if rv not in model.free_RVs]
    for name in set(fixed_names) - readable:
        return f"{name!r} is no longer a free variable"
    if reason := view.find_changed_structure():
        return reason
    moved = {*view.sampled_variables.values(), *view.movable_overrides}
    inputs = [v for v in (*view.variables.values(), *view.offset_variables) if v not in moved]
    for variable in moved.intersection(ancestors(inputs, model.basic_RVs)):
        return f"a fixed coefficient or an offset depends on {variable.name!r}"
    unreadable = {rv for name, rv in view.own_variables.items() if name not in readable}
    unreadable |= {model.rvs_to_values[rv] for rv in unreadable}
    for factor in factors:
        sources = [factor, model.rvs_to_values.get(factor, factor)]
        blockers = [
            v for v in ancestors(sources) if v.owner and isinstance(v.owner.op, Coefficients)
        ]
        blockers += [rv for rv in model.basic_RVs if rv is not factor]
        if used := unreadable.intersection(ancestors(sources, blockers)):
            name = min(variable.name for variable in used)
            return f"{factor.name!r} reads {name!r} rather than `smx.get_coefficients`"
    if spec.knot_priors and (modification := view.find_modification()):
        return f"its knots depend on the gate, and {modification}"
    if not (factors or fixed_names or spec.overrides or spec.knot_priors):
        return None
    if spec.mixing.is_sequential:
        return f"it is a Markov model, and {view.find_modification()}"
    if spec.group_terms and (fixed_names or len(view.movable_overrides) < len(spec.overrides)):
        return "it has both a fixed coefficient and a group-level term"
    if len(build_expert_layout(spec).flat_index) > MAX_JOINT_COEFFICIENTS:
        cause = view.find_modification() or "its knots depend on the gate"
        return f"it has over {MAX_JOINT_COEFFICIENTS} coefficients, and {cause}"
    return None
