"""The sampler of the two-part model and the Dirichlet-process mixture, as a PyMC step method."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.distributions.coefficients import TWO_PART_RV_CLASSES
from pymc_smoothmix.distributions.priors import TwoPartPriorRV
from pymc_smoothmix.inference.samplers.sampler import Sampler, TrainingRows
from pymc_smoothmix.inference.samplers.two_part import build_part_sampler
from pymc_smoothmix.inference.steps.base import MixtureStep
from pymc_smoothmix.model.atom_regression import AtomRegressionSpec
from pymc_smoothmix.model.two_part import TwoPartSpec
from pymc_smoothmix.validation import validate_positive_integer

_MAX_SWEEPS = 20
_MAX_WORK = 2_000_000  # rows × sweeps in a draw


class TwoPartGibbs(MixtureStep):
    """Blocked Gibbs sampling for `two_part` and `dirichlet_process_mixture`.

    `pm.sample` picks it, and takes its options as ``two_part_gibbs={...}``.

    The participation, and an amount that is a smooth mixture, take the moves of `NewtonSelection`.
    Under a Dirichlet process a sweep draws the allocations, proposes to swap adjacent atoms, and
    draws the concentration, the sticks and the atoms. After each cycle of at most five sweeps, any
    slopes of log σ take a Newton move, and then those of the mean are drawn.

    Parameters
    ----------
    vars
        The variables to update: all free variables of the mixture, which is the default.
    sweeps
        The sweeps over the atoms in one draw, rounded up to cycles of equal length: by default 20,
        and fewer above 100,000 rows.
    model, rng, initial_point, compile_kwargs, blocked
        As for PyMC's step methods.
    """

    name = "two_part_gibbs"
    rv_classes = (*TWO_PART_RV_CLASSES.values(), TwoPartPriorRV)

    def __init__(
        self,
        vars: Sequence[TensorVariable] | None = None,
        *,
        sweeps: int | None = None,
        model: pm.Model | None = None,
        rng: Any = None,
        initial_point: Any = None,
        compile_kwargs: Any = None,
        blocked: bool = True,
    ) -> None:
        self._sweep_count = validate_positive_integer("sweeps", sweeps, optional=True)
        self._initialize(vars, model, rng)
        if sweeps and "occupied_atoms" not in self.chain.statistic_names:
            raise ValueError(
                '`sweeps` applies to a Dirichlet process, which errors="smooth_mixture" '
                "does not have. Remove it."
            )

    def _build_samplers(
        self, rows: TrainingRows, sequence_index: SequenceIndex | None, rng: np.random.Generator
    ) -> list[Sampler]:
        spec = self._view.spec
        assert isinstance(spec, TwoPartSpec | AtomRegressionSpec)
        affordable_count = max(1, min(_MAX_SWEEPS, _MAX_WORK // len(rows.y)))
        sweep_count = self._sweep_count or (affordable_count if spec.component_count > 1 else 1)
        return [
            build_part_sampler(part, TrainingRows(y, matrices), sweep_count, rng)
            for part, (y, matrices) in zip(spec.parts, spec.split_parts(*rows[:2]), strict=True)
        ]

    def _select_statistics(
        self, by_sampler: list[dict[str, Floats]], acceptance: Floats
    ) -> dict[str, Floats]:
        if len(by_sampler) == 1:
            return by_sampler[0]
        statistics, amount = {"accept_participation": acceptance[:1]}, by_sampler[1]
        if "occupied_atoms" in amount:
            return statistics | amount
        statistics["accept_amount"] = acceptance[1:]
        names = "accept_leap", "unvisited_mass", "hamiltonian_divergences", "hamiltonian_energy"
        return statistics | {name: amount.get(name, np.full(1, np.nan)) for name in names}


pm.step_methods.STEP_METHODS.insert(0, TwoPartGibbs)
