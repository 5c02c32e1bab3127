"""The permutations of the component labels, and their action on a model's free variables.

`Mixing.permute_labels` states the action on the likelihood's parameters. The action on the free
variables is derived from it here, and can be checked against it.
"""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise, permutations, product

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.distributions.inspection import MixtureView
from pymc_smoothmix.inference.modes.prior_density import PriorDensity
from pymc_smoothmix.model.config import GATE
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.model.terms.group import GroupEffects

type Values = dict[str, Floats]
"""The free variables (draw, …), by their names in `ModelSpec.variable_names`."""

MAX_LABELLINGS = 720


def list_labellings(spec: ModelSpec) -> Ints:
    """Return the permutations (labelling, component) that leave the likelihood unchanged.

    They form a group, with the identity first. The components of a state stay together. The list
    stops after `MAX_LABELLINGS` + 1 entries, since the evidence is refused beyond that.
    """
    state_count, size, limit = (
        spec.state_count,
        spec.mixing.components_per_state,
        MAX_LABELLINGS + 1,
    )
    if size in (1, spec.component_count):
        return np.array(list(islice(spec.components.generate_permutations(), limit)))
    labellings = (
        (size * np.array(states)[:, None] + orders).ravel()
        for states in permutations(range(state_count))
        for orders in product(islice(permutations(range(size)), limit), repeat=state_count)
    )
    return np.array(list(islice(labellings, limit)))


def list_component_statistics(spec: ModelSpec, names: Iterable[str]) -> list[dict[int, str]]:
    """Return each kind of sampler statistic among `names` that has one name for each component."""
    names, kinds = (
        set(names),
        product(("accept", "accept_jump", "size"), spec.family.parameter_names),
    )
    groups = (
        {
            k: name
            for k in range(spec.component_count)
            if (name := f"{kind}_{parameter}_{k}") in names
        }
        for kind, parameter in kinds
    )
    return [group for group in groups if group]


class LabelPermuter:
    """Relabels the free variables of a mixture whose model is unmodified.

    The variables are indicators, those that PyMC transforms, and coefficients.
    """

    def __init__(self, view: MixtureView) -> None:
        model, variables = view.model, view.variables
        self._spec, self._variables = view.spec, variables
        self.indicator_names = [name for name, rv in variables.items() if rv.dtype != "float64"]
        self.coefficient_names = [
            name
            for name, rv in variables.items()
            if rv.dtype == "float64" and model.rvs_to_transforms[rv] is None
        ]
        # Without their prefix, as in `Prior.coords`.
        self._dims = {
            name: [dim.rpartition("::")[2] for dim in model.named_vars_to_dims.get(rv.name, ())]
            for name, rv in variables.items()
        }
        self._constant_maps: dict[tuple[str, bytes], Floats] = {}

    def permute(self, values: Values, labels: Ints) -> Values:
        """Return free variables whose component k is component `labels[k]` under `values`.

        The map preserves volume. Where the parameterisation has no such map, the result is wrong,
        which `select_symmetries` detects.
        """
        spec = self._spec
        if (labels == np.arange(len(labels))).all():
            return values
        permuted = {
            name: _permute_state_axes(spec, array, self._dims[name], labels)
            for name, array in values.items()
        }
        for group in spec.group_terms:
            permuted |= _permute_group_term(group, values, labels)
        group_names = {prior.name for group in spec.group_terms for prior in group.priors}
        matrices = {}
        for name in self.coefficient_names:
            if name not in group_names:
                matrices[name] = self._find_linear_map(values, permuted, name, labels)
                flat = permuted[name].reshape(len(values[name]), 1, -1)
                permuted[name] = (flat @ matrices[name]).reshape(values[name].shape)
        for term in spec.spike_slab_terms:
            if term.selectable_terms and not term.coefficient_sets.shares_indicators:
                names, stride = term.variable_names, len(term.design.columns)
                source_sets = np.abs(matrices[names["slab"]][0, ::stride, ::stride]).argmax(axis=0)
                permuted[names["included"]] = values[names["included"]][:, source_sets]
        return permuted

    def select_symmetries(self, values: Values, labellings: Ints, rng: np.random.Generator) -> Ints:
        """Return those of `labellings` for which `permute` relabels the likelihood's parameters.

        It does not if terms are selected as differences from component 0, since each choice of that
        component then has other submodels. The check is at `values`, with random indicators.
        """
        spec, values = self._spec, self._randomize_indicators(values, rng)
        parameters, draw_count = spec.compute_parameters(values), len(next(iter(values.values())))

        def is_symmetry(labels: Ints) -> bool:
            expected = spec.mixing.permute_labels(parameters, np.tile(labels, (draw_count, 1)))
            actual = spec.compute_parameters(self.permute(values, labels))
            pairs = zip(
                _iter_identified(spec, actual), _iter_identified(spec, expected), strict=True
            )
            return all(np.allclose(a, b, 0, 1e-7 * np.abs(b).max(initial=0)) for a, b in pairs)

        return labellings[list(map(is_symmetry, labellings))]

    def is_exchangeable(self, values: Values) -> bool:
        """Return whether every relabelling preserves the likelihood and the prior, at `values`."""
        rng, generators = np.random.default_rng(0), np.array(list(_iter_generators(self._spec)))
        if len(self.select_symmetries(values, generators, rng)) < len(generators):
            return False
        values = self._randomize_indicators(values, rng)
        density = PriorDensity(list(self._variables.values()), self._variables)
        log_priors = [
            np.hstack(density.evaluate(self.permute(values, labels))).sum(axis=1)
            for labels in generators
        ]
        return np.allclose(log_priors, log_priors[0], rtol=1e-9, atol=1e-6)

    def _randomize_indicators(self, values: Values, rng: np.random.Generator) -> Values:
        return values | {
            name: rng.integers(2, size=values[name].shape).astype(float)
            for name in self.indicator_names
        }

    def _find_linear_map(self, values: Values, permuted: Values, name: str, labels: Ints) -> Floats:
        """Return R (draw or 1, element, element), where the flattened variable x becomes x·R.

        The coefficients are x·A plus a constant, and relabelled they are x·B. Then
        R = I + (B − A)·A⁺ is the smallest change with x·R·A = x·B. Offsets of mean zero make A
        depend on the mixing probabilities, and so on the draw.
        """
        if {"state", "next_state"} & set(self._dims[name]):  # It has been permuted by its axes.
            return np.eye(values[name][0].size)[None]
        if (key := (name, labels.tobytes())) in self._constant_maps:
            return self._constant_maps[key]
        prior = self._spec.conjugate_prior
        varies = (
            prior and prior.has_zero_mean_offsets and prior.offset and name == prior.offset.name
        )
        indices = np.arange(len(values[name]) if varies else 1)
        current = self._compute_jacobian(permuted, name, indices)
        target = self._compute_jacobian(values, name, indices, labels)
        matrix = np.eye(current.shape[1]) + (target - current) @ np.linalg.pinv(current, rtol=1e-9)
        if not varies:
            self._constant_maps[key] = matrix
        return matrix

    def _compute_jacobian(
        self, values: Values, name: str, indices: Ints, labels: Ints | None = None
    ) -> Floats:
        """Return the derivative (draw, element, coefficient) of all coefficients by one variable.

        It is taken at the draws `indices`, with all terms included, and after any relabelling.
        """
        spec, shape, size = self._spec, values[name].shape[1:], values[name][0].size
        probes = {key: array[indices].repeat(size + 1, axis=0) for key, array in values.items()}
        probes |= {key: np.ones_like(probes[key]) for key in self.indicator_names}
        probes[name] = np.tile(np.eye(size + 1)[:, 1:], (len(indices), 1)).reshape(-1, *shape)
        parameters = spec.compute_parameters(probes)
        if labels is not None:
            labels = np.tile(labels, (len(probes[name]), 1))
            parameters = spec.mixing.permute_labels(parameters, labels)
        blocks = (
            _center_gate(predictor.name, block).reshape(len(indices), size + 1, -1)
            for predictor, block in zip(spec.predictors, parameters.coefficients, strict=True)
        )
        flat = np.concatenate(list(blocks), axis=2)
        return flat[:, 1:] - flat[:, :1]


def _iter_generators(spec: ModelSpec) -> Iterator[Ints]:
    """Yield the identity, and exchanges that generate all of `list_labellings`."""
    identity = np.arange(spec.component_count)
    states = identity.reshape(spec.state_count, -1)
    is_compound = 1 not in states.shape
    yield identity
    for group in [states, states[0]] if is_compound else spec.components.label_groups:
        for first, second in pairwise(group):
            labels = identity.copy()
            labels[first], labels[second] = second, first
            yield labels


def _center_gate(predictor_name: str, values: Floats) -> Floats:
    """Only the differences between a gate's `values` (draw, component, …) affect the likelihood."""
    return values - values.mean(axis=1, keepdims=True) if predictor_name == GATE else values


def _iter_identified(spec: ModelSpec, parameters: Parameters) -> Iterator[Floats]:
    """Yield arrays (draw, …) that determine the likelihood."""
    coefficients, *probabilities, groups = parameters
    for predictor, values in zip(spec.predictors, coefficients, strict=True):
        yield _center_gate(predictor.name, values)
    yield from (array for array in probabilities if array is not None)
    for (name, _), (loadings, standardized) in groups.items():
        yield _center_gate(name, loadings @ standardized[:, None])


def _permute_state_axes(spec: ModelSpec, array: Floats, dims: list[str], labels: Ints) -> Floats:
    """Permute the axes of `array` (draw, *dims) that index states or components within them."""
    states, within = np.divmod(
        labels.reshape(spec.state_count, -1), spec.mixing.components_per_state
    )
    for axis, dim in enumerate(dims, 1):
        if dim in ("state", "next_state"):
            array = array.take(states[:, 0], axis=axis)
    if dims == ["state", "within_state"]:
        array = np.take_along_axis(array, within[None], axis=2)
    return array


def _permute_group_term(term: GroupEffects, values: Values, labels: Ints) -> Values:
    """Map the sets of standardised effects linearly, and move each covariance with its sets."""
    sharing, names = term.sharing_matrix, {role: p.name for role, p in term.priors_by_role.items()}
    matrix = np.linalg.pinv(sharing) @ sharing[labels if len(sharing) > 1 else [0]]
    first_sets = np.unique(term.covariance_index, return_index=True)[1]
    sources = term.covariance_index[np.abs(matrix[first_sets]).argmax(axis=1)]
    covariances = (names[role] for role in ("sd", "correlation") if role in names)
    standardized = np.einsum("st,dtel->dsel", matrix, values[names["standardized"]])
    return {name: values[name][:, sources] for name in covariances} | {
        names["standardized"]: standardized
    }
