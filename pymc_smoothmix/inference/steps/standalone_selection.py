"""The step method for each `SpikeSlab` of a model that the user wrote."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep, Competence
from pymc.util import get_random_generator
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_smoothmix.distributions.spike_slab import STANDALONE_RV_CLASSES, StandaloneSlabRV
from pymc_smoothmix.inference.steps.base import auto_assignment_enabled
from pymc_smoothmix.inference.steps.conditional import Conditional, get_slab_variables
from pymc_smoothmix.inference.steps.slab_updater import SlabUpdater
from pymc_smoothmix.kernels.selection.transitions import JUMP, UPDATE
from pymc_smoothmix.validation import validate_positive_integer

_MAX_OPTIMIZED_DRAWS = 20  # at the start of warm-up


def find_standalone_slabs(vars: Any, model: pm.Model) -> list[TensorVariable]:
    """Return the slab of each `SpikeSlab` whose slopes or free variables `vars` name."""
    slabs = [rv for rv in model.free_RVs if isinstance(rv.owner.op, StandaloneSlabRV)]
    if vars is None:
        return slabs
    names = {v.name for v in (vars if isinstance(vars, list | tuple) else [vars])}
    return [
        slab
        for slab in slabs
        if not names.isdisjoint(
            {slab.name.removesuffix("_slab"), *(v.name for v in ancestors([slab]) if v.name)}
        )
    ]


class StandaloneSelection(BlockedStep):
    """The step that `NewtonSelection` returns for a user's own model."""

    name = "newton_selection"

    def __init__(
        self,
        vars: Sequence[TensorVariable] | None = None,
        *,
        flips: int | None = None,
        model: pm.Model | None = None,
        rng: Any = None,
        initial_point: Any = None,
        compile_kwargs: Any = None,
        blocked: bool = True,
    ) -> None:
        self._max_flips = validate_positive_integer("flips", flips, optional=True)
        self._model = model = pm.modelcontext(model)
        self._factors = [*model.basic_RVs, *model.potentials]
        self._updater_arguments = {}
        self.vars: list[TensorVariable] = []
        if not (slabs := find_standalone_slabs(vars, model)):
            raise ValueError("NewtonSelection needs the slab of each `SpikeSlab` to be free.")
        for slab in slabs:
            variables = get_slab_variables(model, slab)
            values = {role: model.rvs_to_values[rv] for role, rv in variables.items()}
            self.vars += values.values()
            self._updater_arguments[slab.name.removesuffix("_slab")] = (
                {role: value.name for role, value in values.items()},
                slab.owner.op.spec,
                Conditional(model, variables, compile_kwargs),
            )
        kinds = "accept", "accept_jump", "size"
        names = [f"{kind}_{name}" for name in self._updater_arguments for kind in kinds]
        self.stats_dtypes_shapes = dict.fromkeys(names, (np.float64, ()))
        self.stats_dtypes = [dict.fromkeys(names, np.float64)]
        self.setup_chain(get_random_generator(rng), 0, 0)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        if self._factors != [*self._model.basic_RVs, *self._model.potentials]:
            raise ValueError(
                "Variables were added to the model after NewtonSelection was created. Create the "
                "step again."
            )
        self.tune, self._draw_count = tune > 0, 0
        count = self._optimized_draw_count = min(_MAX_OPTIMIZED_DRAWS, tune // 2)
        self._curvature_draws = {count // 2, count, tune // 2}
        self._updaters = {
            name: SlabUpdater(self.rng, *arguments)
            for name, arguments in self._updater_arguments.items()
        }

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict]]:
        statistics, self._draw_count = {}, self._draw_count + 1
        optimize_first = self.tune and self._draw_count <= self._optimized_draw_count
        for name, updater in self._updaters.items():
            if self.tune and self._draw_count in self._curvature_draws:
                updater.estimate_curvature(point)
            point = point | updater.update(point, self._max_flips, self.tune, optimize_first)
            statistics[f"accept_{name}"] = updater.acceptance[UPDATE]
            statistics[f"accept_jump_{name}"] = updater.acceptance[JUMP]
            statistics[f"size_{name}"] = float(updater.included[1:].sum())
        return point, [statistics]

    def __getstate__(self) -> dict[str, Any]:
        # An updater holds addresses in this process. A worker builds its own in `setup_chain`.
        return self.__dict__ | {"_updaters": {}}

    @staticmethod
    def competence(var: TensorVariable, has_grad: bool) -> Competence:
        is_ours = type(var.owner.op) in STANDALONE_RV_CLASSES.values()
        is_assigned = is_ours and auto_assignment_enabled.get()
        return Competence.IDEAL if is_assigned else Competence.INCOMPATIBLE


pm.step_methods.STEP_METHODS.insert(0, StandaloneSelection)
