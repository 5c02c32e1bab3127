"""Locate the mixture in a `pm.Model`, and detect modifications relative to its spec."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.distributions.coefficients import build_knot_inclusion, find_modified_variables
from pymc_smoothmix.distributions.mixture import MixtureRV
from pymc_smoothmix.distributions.mixture_graph import MixtureInputs
from pymc_smoothmix.distributions.priors import get_transform
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.validation import validate_names


@dataclass(frozen=True)
class MixtureView:
    """The variables of a model that define its mixture."""

    model: pm.Model
    spec: ModelSpec
    observed: TensorVariable
    matrix_variables: list[TensorVariable]  # one for each predictor, then any observation data
    sequence_variables: list[TensorVariable]  # the fields of a Markov chain's `SequenceIndex`
    offset_variables: list[TensorVariable]  # the user's tensors (component or 1, row)
    variables: dict[str, TensorVariable]  # the parameters, keyed by `spec.variable_names`

    @property
    def name(self) -> str:
        """The prefix of the mixture's variables and dims, which may be empty."""
        return self.observed.owner.op.prefix

    def add_prefix(self, name: str) -> str:
        return f"{self.name}::{name}" if self.name else name

    @property
    def own_variables(self) -> dict[str, TensorVariable]:
        """The `variables` other than those that the user gave for single coefficients."""
        overrides = {override.name for _, override in self.spec.overrides}
        return {name: rv for name, rv in self.variables.items() if name not in overrides}

    @property
    def sampled_variables(self) -> dict[str, TensorVariable]:
        """The `own_variables` that are still free."""
        return {name: rv for name, rv in self.own_variables.items() if rv in self.model.free_RVs}

    @property
    def movable_overrides(self) -> list[TensorVariable]:
        """The user's free variables that are a coefficient and no other input of the mixture.

        Our trajectories would stall against a bound, so NUTS takes a transformed variable. The
        exception is beside group-level terms, whose moves need every coefficient.
        """
        variables = [self.variables[override.name] for _, override in self.spec.overrides]
        inputs = [*variables, *self.offset_variables]
        return [
            rv
            for rv in variables
            if rv in self.model.free_RVs
            and rv.dtype == "float64"
            and (self.spec.group_terms or self.model.rvs_to_transforms[rv] is None)
            and sum(rv in ancestors([tensor]) for tensor in inputs) == 1
        ]

    def select_values[T](self, values: Mapping[str, T]) -> dict[str, T]:
        """Rekey those of `values` that are `sampled_variables`, from their names in the model."""
        return {key: values[rv.name] for key, rv in self.sampled_variables.items()}

    @property
    def data_variables(self) -> list[TensorVariable]:
        """The matrices, the sequence index and the observed values of the response."""
        response = self.model.rvs_to_values[self.observed]
        return [*self.matrix_variables, *self.sequence_variables, response]

    def get_response(self) -> Floats:
        """Return the current value of the response (row,)."""
        return _evaluate_variable(self.model.rvs_to_values[self.observed])

    def get_matrices(self) -> list[Floats]:
        """Return the current design matrices (row, 1 + column), then any observation data."""
        return [_evaluate_variable(design) for design in self.matrix_variables]

    def get_sequence_index(self) -> SequenceIndex | None:
        """Return the current map from rows to time steps, or None without a Markov chain."""
        fields = [
            _evaluate_variable(variable).astype(np.int64) for variable in self.sequence_variables
        ]
        return SequenceIndex(*fields) if fields else None

    def get_validated_data(self) -> tuple[Floats, list[Floats]]:
        """Return the response and the matrices. Raise ValueError if they cannot be fitted."""
        y, matrices = self.get_response(), self.get_matrices()
        support, sequence_index = self.spec.family.support, self.get_sequence_index()
        if not support.contains(y).all() or any(len(matrix) != len(y) for matrix in matrices):
            raise ValueError(
                f"The model's response must contain {support.description}, with one value for each "
                "row. After `set_data` without a response, call it with the training data again."
            )
        observation_spec = self.spec.observation_spec
        designs, observations = observation_spec.split_matrices(matrices)
        if not all(np.isfinite(design).all() for design in designs):
            raise ValueError(
                "A design matrix of the model has missing or infinite values. "
                "Use `smx.set_data` to replace the data."
            )
        if sequence_index and not sequence_index.is_valid_for(len(y)):
            raise ValueError(
                f"'row_step' and 'series_start' are inconsistent with the model's {len(y)} rows. "
                "Use `smx.set_data` to replace the data."
            )
        observation_spec.validate_response(y, matrices, pd.RangeIndex(len(y)))
        for key, design in observation_spec.group_designs.items():
            if observations.level_matrices[key][:, 0].max() >= len(design.levels):
                raise ValueError(
                    f"The data have new levels of {key[1]}, for which the model has no variables. "
                    "To fit them, build a new model on those rows."
                )
        if observations.group_index is not None and self.spec.component_count > 1:
            _, first_rows, group_codes = np.unique(
                observations.group_index, return_index=True, return_inverse=True
            )
            if not np.allclose(designs[-1], designs[-1][first_rows[group_codes]]):
                raise ValueError(
                    "The covariates in `gate` must be constant within each level of `groups`."
                )
        return y, matrices

    def get_fixed_tensor(self, variable: TensorVariable) -> TensorVariable:
        """Return `variable`, or its value if `pm.observe` has fixed it."""
        is_observed = variable in self.model.observed_RVs
        return self.model.rvs_to_values[variable] if is_observed else variable

    def validate_constant_data(self) -> None:
        if self._depends_on_random_variables(self.data_variables):
            raise ValueError(
                "The mixture's data depend on a random variable, and a Fit cannot read such a "
                f"model. For the raw draws, use `{self.suggest_sampling_call()}`."
            )

    def suggest_sampling_call(self) -> str:
        """Return the code that samples this modified model with PyMC's built-in samplers."""
        model = self.model
        if not self._depends_on_random_variables(self.data_variables):
            name = f", name={self.name!r}" if len(list_mixtures(model)) > 1 else ""
            return f"smx.fit(model, method='nuts'{name})"
        # `Fit` does not support such a model, and without `step=` PyMC would assign our steps.
        steps = ["pm.NUTS(model.continuous_value_vars, model=model)"]
        if discrete_variables := [
            model.values_to_rvs[value] for value in model.discrete_value_vars
        ]:
            is_binary = set(discrete_variables) <= set(self.variables.values())
            sampler = "BinaryGibbsMetropolis" if is_binary else "Metropolis"
            steps.append(f"pm.{sampler}(model.discrete_value_vars, model=model)")
        return f"pm.sample(model=model, step=[{', '.join(steps)}])"

    def _depends_on_random_variables(self, variables: list[TensorVariable]) -> bool:
        random_variables = {*self.model.basic_RVs, *self.model.value_vars}
        return not random_variables.isdisjoint(ancestors(variables))

    def find_modification(self) -> str | None:
        """Describe the first way in which the model is not just what its spec says, if any."""
        for name, variable in self.own_variables.items():
            if variable not in self.model.free_RVs:
                return f"{name!r} is no longer a free variable"
        if reason := self.find_changed_structure():
            return reason
        for _, override in self.spec.overrides:
            return f"{override.name!r} is given by the user"
        for factor in self.find_dependent_factors():
            return f"{factor.name!r} depends on its coefficients"
        return "it has a tensor offset" if self.offset_variables else None

    def find_changed_structure(self) -> str | None:
        """Describe a change to the priors of its free variables or to its data, if there is one."""
        if modified_name := next(self._iter_modified_variable_names(), None):
            return f"the prior or transform of {modified_name!r} was changed"
        if self._depends_on_random_variables(self.data_variables):
            return "its data depend on a random variable"
        return None

    def find_dependent_factors(self) -> list[TensorVariable]:
        """Return the other variables and Potentials whose logp reads the mixture's variables."""
        model, variables = self.model, [*self.sampled_variables.values(), *self.movable_overrides]
        parameters = {*variables, *(model.rvs_to_values[variable] for variable in variables)}
        return [
            factor
            for factor in [*model.basic_RVs, *model.potentials]
            if factor not in (self.observed, *variables)
            and not parameters.isdisjoint(
                ancestors(
                    [factor, model.rvs_to_values.get(factor, factor)],
                    [rv for rv in model.basic_RVs if rv is not factor],
                )
            )
        ]

    def _iter_modified_variable_names(self) -> Iterator[str]:
        transforms = self.model.rvs_to_transforms
        for term in self.spec.spike_slab_terms:
            variables_by_role = {
                role: self.variables[name] for role, name in term.variable_names.items()
            }
            knot_inclusion = build_knot_inclusion(self.spec, term, self.variables)
            yield from find_modified_variables(self.model, term, variables_by_role, knot_inclusion)
        for prior in self.spec.priors:
            variable = self.variables[prior.name]
            op, parents = variable.owner.op, tuple(self.variables[name] for name in prior.parents)
            has_same_transform = type(transforms[variable]) is type(get_transform(prior))
            has_same_prior = getattr(op, "spec", None) is prior
            if not (
                has_same_transform and has_same_prior and op.dist_params(variable.owner) == parents
            ):
                yield variable.name


def list_mixtures(model: pm.Model) -> list[MixtureView]:
    """Return a view of each observed mixture in `model`."""
    if not isinstance(model, pm.Model):
        raise TypeError(
            "`model` must be a pm.Model from a factory such as `smooth_mixture`; "
            f"got {type(model).__name__}."
        )
    views = []
    for rv in model.observed_RVs:
        if isinstance(op := rv.owner.op, MixtureRV):
            inputs = MixtureInputs.split(op.spec, op.dist_params(rv.owner))
            views.append(MixtureView(model, op.spec, rv, *inputs))
    return views


def view_mixture(model: pm.Model, name: str | None = None) -> MixtureView:
    """Return a view of the mixture `name` in `model`, or of its only one."""
    views = {view.name: view for view in list_mixtures(model)}
    if not views:
        raise ValueError(
            "The model has 0 observed mixtures. Build it with a factory such as `smooth_mixture`, "
            "and leave its response observed."
        )
    if name is None and len(views) > 1:
        raise ValueError(
            f"The model has the mixtures {list(views)}. Choose one with `name=` in `smx.fit`, "
            "`smx.Fit`, `smx.get_coefficients` or `smx.set_data`. For any other function, build "
            "that mixture outside the model."
        )
    name = next(iter(views)) if name is None else name
    validate_names([name], views, "`name` of a mixture")
    return views[name]


def _evaluate_variable(variable: TensorVariable) -> Floats:
    if isinstance(variable, SharedVariable):
        return np.asarray(variable.get_value(borrow=True), dtype=float)
    return np.asarray(variable.eval(mode="FAST_COMPILE"), dtype=float)
