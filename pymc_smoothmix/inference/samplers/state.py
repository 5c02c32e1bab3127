"""The state of one chain."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.distributions.priors import compute_support_point
from pymc_smoothmix.kernels.chain import NO_CACHE
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.model.priors.distributions import Prior

type Values = Mapping[str, np.ndarray]
"""Untransformed values of the free variables, by name."""


@dataclass(eq=False)
class ChainState:
    """The free variables, as named views of the arrays that the moves update in place.

    Some moves work on another representation, such as indicators that respect heredity. Each of
    `loaders` derives one from `values`, and each of `final_moves` writes one back.
    """

    values: dict[str, Floats] = field(default_factory=dict)
    loaders: list[Callable[[], object]] = field(default_factory=list)
    final_moves: list[BoundFunction] = field(default_factory=list)
    valid_cache: Ints = field(default_factory=lambda: np.full(1, NO_CACHE))
    check_interrupt: Callable[[], None] = lambda: None  # raises if the chain must stop

    def add_variables(self, priors: Iterable[Prior], arrays: Mapping[str, Floats]) -> None:
        """Add each of `arrays` that has a prior of its name, and set it to its support point."""
        for prior in priors:
            if prior.name in arrays:
                self.values[prior.name] = arrays[prior.name].reshape(prior.shape)
                self.values[prior.name][...] = compute_support_point(prior)

    def copy_values(self) -> dict[str, Floats]:
        self.finalize()
        return {name: view.copy() for name, view in self.values.items()}

    def set_values(self, values: Values) -> None:
        """Set the variables that `values` names. Names of other samplers' variables are ignored."""
        for name, view in self.values.items():
            if name in values:
                view[...] = values[name]
        self.reload()

    def reload(self) -> None:
        """Take up a change that was made to `values` in place."""
        self.check_interrupt()
        for load in self.loaders:
            load()
        self.invalidate_cache()

    def finalize(self) -> None:
        """Bring `values` up to date after a move."""
        for move in self.final_moves:
            move()

    def invalidate_cache(self) -> None:
        """Discard the cached likelihood terms, after a change of the coefficients or the data."""
        self.valid_cache[0] = NO_CACHE
