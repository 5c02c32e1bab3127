"""What warm-up and the chain loop need from a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.inference.samplers.joint_posterior import JointPosterior
from pymc_smoothmix.inference.samplers.state import ChainState, Values
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.model.spec import ModelSpec

MAX_JOINT_COEFFICIENTS = 400
"""With more coefficients, estimating their joint curvature costs more than it saves."""


class TrainingRows(NamedTuple):
    y: Floats  # (row,)
    matrices: list[Floats]  # each design (row, 1 + column), then any observation-level data
    time_index: Ints | None = None  # (row,), under a Markov chain

    def reorder(self, order: Ints) -> TrainingRows:
        time_index = None if self.time_index is None else self.time_index[order]
        return TrainingRows(self.y[order], [matrix[order] for matrix in self.matrices], time_index)


@dataclass(eq=False, kw_only=True)
class Sampler:
    """One chain's state and moves for one model, or for one part of a two-part model.

    A draw applies `leading_moves`, then `sweep` or joint moves, then `state.final_moves`.
    """

    spec: ModelSpec
    rows: TrainingRows  # in the order of the kernels' arrays
    rng: np.random.Generator
    state: ChainState
    sweep: BoundFunction  # updates all variables that `leading_moves` do not
    tune_count: int  # the default length of warm-up
    prior_moves: Sequence[BoundFunction] = ()
    offset_move: BoundFunction | None = None  # updates the group-level terms
    statistics: dict[str, Floats] = field(default_factory=dict)  # views (1,) that the moves write
    joint: JointPosterior | None = None  # None if the chain makes sweeps only
    # Fits a further move to draws of earlier chains (draw, …).
    build_independence_move: Callable[[Values], BoundFunction] | None = None

    # For the mode search.
    initialize: Callable[[Ints], None]  # moves towards the mode of an allocation (row,)
    compute_log_likelihood: Callable[[], float] | None  # needed if it `has_multiple_modes`
    location_names: Sequence[str]  # the variables whose initial values choose a mode
    search_functions: Sequence[BoundFunction] = ()  # compiled in advance, with the moves

    has_exchangeable_likelihood: bool = True  # whether it ignores the components' labels
    errors: Sequence[BaseException] = ()  # that a callback has caught in compiled code

    def __post_init__(self) -> None:
        self.record_default_values()

    def record_default_values(self) -> None:
        """Make the current state the one that does not count as initial values."""
        self._default_values = [self.state.values[name].copy() for name in self.location_names]

    @property
    def leading_moves(self) -> list[BoundFunction]:
        return [*self.prior_moves, *filter(None, [self.offset_move])]

    @property
    def has_stable_modes(self) -> bool:
        """Whether the modes of the coefficients stay where a search has found them."""
        return self.offset_move is None and not self.spec.config.tensor_offsets

    @property
    def has_multiple_modes(self) -> bool:
        """Whether warm-up compares the results of several initialisations."""
        return self.spec.component_count > 1 and self.spec.mixing.has_identified_components

    @property
    def has_initial_values(self) -> bool:
        """Whether the state was set to a point other than the prior's center."""
        pairs = zip(self.location_names, self._default_values, strict=True)
        return not all(np.allclose(self.state.values[n], value, 1e-6, 0) for n, value in pairs)
