"""Descriptions of free variables with standard priors: their names, axes and hyperparameters."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.conjugate.regression import NO_PRECISION

INTERCEPT = "Intercept"


@dataclass(frozen=True, eq=False)
class Prior:
    """The prior of one free variable."""

    name: str
    coords: dict[str, Sequence[Any]]  # the labels along each dimension

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.coords.values()))

    @property
    def parents(self) -> tuple[str, ...]:
        """The names of the variables on which this prior is conditional."""
        return ()


@dataclass(frozen=True, eq=False)
class GammaPrior(Prior):
    """Independent gamma variables with shape `alpha`."""

    alpha: float
    rate: float
    rate_factor: str | None = None  # the name of a variable that multiplies the rate
    upper: float = np.inf  # the truncation point; must be infinite with a `rate_factor`

    lower: ClassVar[float] = 0.0

    @property
    def parents(self) -> tuple[str, ...]:
        return (self.rate_factor,) if self.rate_factor else ()

    def compute_log_scale_density(self, values: Mapping[str, Any]) -> float:
        """Return the log density of the variable's logarithm at `values`, up to a constant."""
        scaled = values[self.name] * math.prod(values[name] for name in self.parents)
        return float(np.sum(self.alpha * np.log(scaled) - self.rate * scaled))

    def __str__(self) -> str:
        rate = " × ".join([f"{self.rate:.3g}", *self.parents])
        bound = f", at most {self.upper:.3g}" if self.upper < np.inf else ""
        return f"Gamma({self.alpha:.3g}, rate {rate}){bound}"


@dataclass(frozen=True, eq=False)
class LaplacePrior(Prior):
    """Slopes b of density ½√g·exp(−√g·|b|), which is N(0, τ²) with τ² ~ Exponential(rate g/2)."""

    penalty: str  # the name of the variable g (column,)

    @property
    def parents(self) -> tuple[str, ...]:
        return (self.penalty,)

    def __str__(self) -> str:
        return f"Laplace(0, rate √{self.penalty})"


@dataclass(frozen=True, eq=False)
class DirichletPrior(Prior):
    """Independent probability vectors, one in each row."""

    concentration: Floats
    persistence: GammaPrior | None = None  # a variable that is added to the diagonal

    @property
    def parents(self) -> tuple[str, ...]:
        return (self.persistence.name,) if self.persistence else ()

    def compute_concentration(self, *persistence: Any) -> Any:
        """Return the concentration, given the values of the `parents`."""
        if not persistence:
            return self.concentration
        return self.concentration + persistence[0] * np.eye(len(self.concentration))

    def __str__(self) -> str:
        first, *others = (f"{value:.3g}" for value in np.atleast_2d(self.concentration)[0])
        suffix = " for row 0" if self.concentration.ndim > 1 else ""
        return f"Dirichlet({', '.join([' + '.join([first, *self.parents]), *others])}){suffix}"


@dataclass(frozen=True, eq=False)
class NormalPrior(Prior):
    """Independent coefficient vectors N(mean, (factor·precision)⁻¹), with the intercept first."""

    mean: Floats  # (column,)
    precision: Floats  # (column, column)
    precision_factor: str | None = field(default=None, kw_only=True)  # the factor's variable name

    @property
    def parents(self) -> tuple[str, ...]:
        return (self.precision_factor,) if self.precision_factor else ()

    def compute_precision_factor(self, *parents: Any, xp: ModuleType = np) -> Any:
        """Return the factor of each vector's precision, given the values of the `parents`."""
        return math.prod(parents) * np.ones(self.shape[:-1])

    def __str__(self) -> str:
        sd = " / √".join([f"{self.precision[0, 0] ** -0.5:.3g}", *self.parents])
        return f"Normal({self.mean[0]:.3g}, sd {sd} for a constant)"


@dataclass(frozen=True, eq=False)
class OffsetPrior(NormalPrior):
    """The components' offsets, in which set s has the precision factor 1/scale_s².

    If the scale is relative to σ, the factor is multiplied by h, and within state i also by h_i.
    """

    scale: Floats  # (set,)
    state: Ints  # (set,): i, or −1 outside any state, or NO_PRECISION in the units of y

    @property
    def parents(self) -> tuple[str, ...]:
        is_used = {"precision": self.state != NO_PRECISION, "state_precision": self.state >= 0}
        return tuple(name for name in is_used if is_used[name].any())

    def compute_precision_factor(self, *parents: Any, xp: ModuleType = np) -> Any:
        if not parents:
            return self.scale**-2
        precision, *state_precision = parents
        state_factor = 1.0
        if state_precision:  # the two negative codes in `state` index the appended ones
            state_factor = xp.concatenate([*state_precision, np.ones(2)])[self.state]
        return xp.where(self.state == NO_PRECISION, 1.0, precision * state_factor) / self.scale**2

    def __str__(self) -> str:
        def format_scales(is_selected: Bools, unit: str) -> list[str]:
            text = " and ".join(f"{scale:.3g}" for scale in dict.fromkeys(self.scale[is_selected]))
            return [text + unit] if text else []

        is_absolute = self.state == NO_PRECISION
        relative = format_scales(~is_absolute, " times the sigma of the level above")
        return f"Normal(0, sd {', or '.join([*format_scales(is_absolute, ''), *relative])})"


@dataclass(frozen=True, eq=False)
class BernoulliPrior(Prior):
    """An inclusion indicator."""

    probability: float

    def __str__(self) -> str:
        return f"Bernoulli({self.probability:.3g})"
