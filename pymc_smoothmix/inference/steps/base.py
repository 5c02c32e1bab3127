"""The adapter between `pm.sample` and a compiled chain."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep, Competence, CompoundStep
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.distributions.inspection import MixtureView, list_mixtures, view_mixture
from pymc_smoothmix.garbage_collection import pause_garbage_collection
from pymc_smoothmix.inference.mcmc.chain import Chain
from pymc_smoothmix.inference.mcmc.compilation import announce_compilation, link_functions
from pymc_smoothmix.inference.modes.row_fit import compute_row_fit
from pymc_smoothmix.inference.samplers.sampler import Sampler, TrainingRows
from pymc_smoothmix.inference.samplers.state import Values
from pymc_smoothmix.inference.steps.canonical_labels import (
    CanonicalLabels,
    Reference,
    find_reference,
)
from pymc_smoothmix.inference.steps.points import PointConverter

auto_assignment_enabled = ContextVar("auto_assignment_enabled", default=True)
before_each_chain: ContextVar[Callable[[Any], None] | None] = ContextVar("hook", default=None)
"""Called with a step before a chain starts, which it can prevent by raising KeyboardInterrupt."""
_earlier_draws: ContextVar[Values | None] = ContextVar("earlier_draws", default=None)


@contextmanager
def use_builtin_samplers(enabled: bool = True) -> Iterator[None]:
    """Within this block `pm.sample` assigns PyMC's own step methods instead of ours."""
    with auto_assignment_enabled.set(not enabled):
        yield


@contextmanager
def use_earlier_draws(draws: Values) -> Iterator[None]:
    """Steps that are built within this block also search for modes from `draws` (draw, …)."""
    with _earlier_draws.set(draws):
        yield


class MixtureStep(BlockedStep):
    """Updates all variables of a model's mixture together. Each `step` is one draw of a `Chain`."""

    rv_classes: ClassVar[tuple[type, ...]]  # the Ops of the variables that it samples
    chain: Chain

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        """Return a compound step if the variables belong to several mixtures."""
        vars, model = options.get("vars", next(iter(arguments), None)), options.get("model")
        views = cls._find_mixtures(vars, pm.modelcontext(model))
        if len(views) < 2:
            return super().__new__(cls, *arguments, **options)
        rngs = get_random_generator(options.get("rng")).spawn(len(views))
        return CompoundStep(
            cls(**options | {"vars": list(view.sampled_variables.values()), "rng": rng})
            for view, rng in zip(views, rngs, strict=True)
        )

    @classmethod
    def _find_mixtures(cls, vars: Any, model: pm.Model) -> list[MixtureView]:
        """Return the mixtures that this class samples, and that have any of `vars` if given."""
        views = [v for v in list_mixtures(model) if cls.can_sample(v.sampled_variables.values())]
        if vars is None:
            return views
        values = set(get_value_vars_from_user_vars(vars, model))
        return [
            view
            for view in views
            if not values.isdisjoint(map(model.rvs_to_values.get, view.sampled_variables.values()))
        ]

    def _initialize(self, vars: Sequence[TensorVariable] | None, model: Any, rng: Any) -> None:
        model, name = pm.modelcontext(model), type(self).__name__
        view = self._view = (self._find_mixtures(vars, model) or [view_mixture(model)])[0]
        self._validate_model()
        variables = list(view.sampled_variables.values())
        if not self.can_sample(variables):
            raise ValueError(f"{name} does not sample this model. Let `pm.sample` pick the step.")
        self.vars = get_value_vars_from_user_vars(variables, model)
        if vars is not None and {*get_value_vars_from_user_vars(vars, model)} != {*self.vars}:
            raise ValueError(
                f"{name} updates all of {[v.name for v in variables]} together, and no others. "
                "Omit `vars`, or assign another step method to every one of them."
            )
        self.rng, self.tune = get_random_generator(rng), False
        self._earlier_draws = (draws := _earlier_draws.get()) and view.select_values(draws)
        # Compiled here rather than in each worker, which inherits the result or finds it on disk.
        with announce_compilation(), pause_garbage_collection():
            self._start_chain(0)
            # The mode search calls this on several threads, where PyTensor must not compile.
            for sampler in self.chain.samplers:
                if sampler.has_multiple_modes:
                    compute_row_fit(sampler)
        self.default_tune_steps = max(sampler.tune_count for sampler in self.chain.samplers)
        self.stats_dtypes_shapes = dict.fromkeys(self.chain.statistic_names, (np.float64, ()))
        self.stats_dtypes = [dict.fromkeys(self.chain.statistic_names, np.float64)]

    @classmethod
    def can_sample(cls, variables: Iterable[TensorVariable]) -> bool:
        return all(type(variable.owner.op) in cls.rv_classes for variable in variables)

    def _find_unsupported_modification(self) -> str | None:
        """Describe a modification of the model that this step cannot take into account."""
        return self._view.find_modification()

    def _validate_model(self) -> None:
        """Refuse a modified model, since PyMC never checks that a step targets the model."""
        if modification := self._find_unsupported_modification():
            raise ValueError(
                f"{type(self).__name__} would not sample this model's posterior, because "
                f"{modification}. Sample it with PyMC's own samplers: "
                f"`{self._view.suggest_sampling_call()}`."
            )

    @abstractmethod
    def _build_samplers(
        self, rows: TrainingRows, sequence_index: SequenceIndex | None, rng: np.random.Generator
    ) -> list[Sampler]: ...

    def _select_statistics(
        self, by_sampler: list[dict[str, Floats]], acceptance: Floats
    ) -> dict[str, Floats]:
        """See `StatisticSelector`."""
        return by_sampler[0]

    def create_chain(self, rng: np.random.Generator) -> Chain:
        """Return a compiled chain on the model's current data, at the priors' support points."""
        sequence_index = self._view.get_sequence_index()
        time_index = sequence_index.row_steps if sequence_index else None
        rows = TrainingRows(*self._view.get_validated_data(), time_index)
        chain = Chain(self._build_samplers(rows, sequence_index, rng), self._select_statistics)
        link_functions(chain.functions)
        chain.set_values({})
        return chain

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        if hook := before_each_chain.get():
            hook(self)
        super().setup_chain(rng, tune, draws)
        self._validate_model()  # again, since the model may have changed since the step was built
        self._start_chain(tune)
        self._is_first_draw = True

    def _start_chain(self, tune_count: int) -> None:
        self.tune, self._converter = tune_count > 0, PointConverter(self._view)
        self.chain = self.create_chain(self.rng)
        self._labels: CanonicalLabels | None = None
        self._is_first_draw = False  # A step outside `pm.sample` keeps the chain's labels.
        self.chain.plan_warm_up(tune_count, self._earlier_draws)

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict]]:
        chain = self.chain
        if values := self._converter.find_changed_values(point):
            chain.set_values(values)
        if self._is_first_draw:
            self._is_first_draw, self._labels = False, self._create_canonical_labels()
        array, other_values = self._make_draw(point)
        draw: Values = chain.values
        statistics = dict(zip(chain.statistic_names, array.tolist(), strict=True))
        if self._labels:
            draw, statistics = self._labels.relabel(draw, statistics)
        return point | other_values | self._converter.to_point(draw), [statistics]

    def _create_canonical_labels(self) -> CanonicalLabels | None:
        """Return None if the labels have a meaning: by the prior, or by initial values."""
        samplers = self.chain.samplers
        if not samplers[-1].has_multiple_modes or samplers[-1].has_initial_values:
            return None
        if self._view.find_modification():  # It may be newer than the cached reference.
            return None
        return self._reference and CanonicalLabels(self._view, self._reference)

    @cached_property
    def _reference(self) -> Reference | None:
        return find_reference(self._view, self.create_chain)

    def _make_draw(self, point: dict[str, np.ndarray]) -> tuple[Floats, dict[str, np.ndarray]]:
        """Return the draw's statistics, and any variables outside the chain that it has changed."""
        return self.chain.step(self.tune), {}

    def __getstate__(self) -> dict[str, Any]:
        # A chain holds addresses in this process. A worker builds its own in `setup_chain`.
        return self.__dict__ | {"chain": None, "_converter": None, "_labels": None}

    @classmethod
    def competence(cls, var: TensorVariable, has_grad: bool) -> Competence:
        is_ours = cls.can_sample([var]) and auto_assignment_enabled.get()
        return Competence.IDEAL if is_ours else Competence.INCOMPATIBLE
