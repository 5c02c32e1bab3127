"""The specification of a family of component densities: its support, parameters and functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.families.links import Link
from pymc_smoothmix.families.stable_functions import LogTails
from pymc_smoothmix.kernels.linalg.tiles import FIRST_INPUT

MAX_PARAMETER_COUNT = FIRST_INPUT - 1  # a tile's outputs are log f and one score per parameter


@dataclass(frozen=True)
class Support:
    """The real numbers, or the integers, in the open interval (`lower`, `upper`)."""

    description: str  # for error messages
    lower: float
    upper: float
    is_discrete: bool = False
    atom: float | None = None  # the minimum of a continuous support, if it has a point mass
    upper_atom: float | None = None  # its maximum, if that has one

    @property
    def atoms(self) -> list[float]:
        return [atom for atom in (self.atom, self.upper_atom) if atom is not None]

    @property
    def interior_point(self) -> float:
        """A valid y, used as a placeholder where a formula's result is discarded."""
        if self.is_discrete:
            return self.lower + 1.0
        margin = min((self.upper - self.lower) / 2, 0.5)
        return float(np.clip(0.5, self.lower + margin, self.upper - margin))

    def is_within_bounds(self, y: Any) -> Any:
        """Return whether `lower` < y < `upper`, for numeric or symbolic `y`."""
        return (y > self.lower) & (y < self.upper)

    def contains(self, y: Floats) -> Bools:
        """Return whether `y` is within the bounds and, for a discrete support, an integer."""
        return self.is_within_bounds(y) & ((y == np.floor(y)) | (not self.is_discrete))


REALS = Support("finite numbers", -np.inf, np.inf)
POSITIVES = Support("positive numbers", 0, np.inf)
AMOUNTS = Support("non-negative numbers", -float(np.finfo(float).tiny), np.inf, atom=0.0)
BINARY = Support("0 and 1", -1, 2, is_discrete=True)
COUNTS = Support("non-negative integers", -1, np.inf, is_discrete=True)
PROPORTIONS = Support("numbers strictly between 0 and 1", 0, 1)
SHARES = Support("numbers from 0 to 1", AMOUNTS.lower, 1 + 2.0**-52, atom=0.0, upper_atom=1.0)


@dataclass(frozen=True)
class Parameter:
    """A parameter of a family, with its link and the settings of its default priors.

    Attributes
    ----------
    link_sd
        The default prior sd of the intercept, on the scale of the `canonical` link if there is one.
        Under the identity link its unit is the standard error from a single observation.
    published_sd
        The prior sd of Villani, Kohn and Nott, if they give one, on the parameter's natural scale.
    is_shape
        Whether it is a shape parameter, whose prior centre does not depend on the data.
    canonical
        The link on whose scale the default priors are defined, if it may differ from `link`.
    min_information
        A lower bound on the Fisher information per row that scales the default slab, and hence an
        upper bound on the slab's variance.
    """

    name: str
    link: Link
    link_sd: float
    published_sd: float | None = None
    is_shape: bool = False
    canonical: Link | None = None
    min_information: float = 1.0

    def compute_canonical_derivative(self, eta: float) -> float:
        """Return the derivative of the canonical link's η with respect to `link`'s η at `eta`."""
        if self.canonical in (None, self.link):
            return 1.0
        assert self.canonical
        step = 1e-5 * max(abs(eta), 1.0)
        low, high = self.canonical.forward(self.link.inverse(eta + np.array([-step, step])))
        return float((high - low) / (2 * step))


@dataclass(frozen=True)
class Dispersion:
    """The relation between a continuous family's second parameter and a component's sd.

    The parameter is approximately `factor`·sd^`exponent`, where sd is that of `transform`(y).
    """

    transform: Callable[[Floats], Floats]
    exponent: float = 1.0
    factor: float = 1.0
    is_proportional_to_mean: bool = False  # whether the first parameter is a further factor

    @property
    def is_logarithmic(self) -> bool:
        return self.transform is np.log


class Member(NamedTuple):
    """One of the distinct families in a list that has one for each component."""

    family: FamilySpec
    is_used: Bools  # (component,)


@dataclass(frozen=True, eq=False)
class FamilySpec:
    """A density f(y | η_1, …, η_J) with one linear predictor η_j for each parameter θ_j.

    Each function takes the η_j or the θ_j, followed by one value for each of `data_names`. These
    arguments are called fields. `FamilyEvaluator` computes numerically whatever is omitted.

    Attributes
    ----------
    log_density
        (y, η_1, …) → log f, elementwise in PyTensor. It is the only definition of the density: the
        model's logp uses it, and the family kernels are generated from it and its derivatives.
    log_tails
        (y, η_1, …) → log P(Y ≤ y) and log P(Y > y) in PyTensor, for y within the support.
        Censoring and truncation require it.
    information
        (η_1, …) → E[−∂²log f/∂η_j²] for each j in PyTensor, or None where it has no closed form.
    random
        (η_1, …, rng=) → the updated generator and a PyTensor draw of y.
    mean, cumulants
        (θ_1, …) → the mean, and the first four cumulants of y; not finite if they do not exist.
    partial_mean
        (y, θ_1, …) → E[Y·1{Y ≤ y}], for y within the support.
    estimate_parameters
        (y, weight, data…) → rough estimates of θ_1, …, which centre the intercepts' priors.
    data_names
        The observation-level data that the density depends on, such as ``"trials"``.
    is_heavy_tailed
        Whether E[y | θ] is so often huge or undefined that its draws are summarised by a median.
    is_nonsmooth
        Whether the log density has a kink, as the Laplace does, so that its second derivatives may
        understate its curvature.
    has_plateau
        Whether the likelihood levels off as the first parameter grows, which leaves a minor mode
        with slopes of 0 if y spans many orders of magnitude.
    dispersion
        Defines the bound that keeps a component from collapsing onto rounded values of y. It is
        None for discrete families.
    cutpoints
        (η_1, …) → the cutpoints (cutpoint, …) of an ordinal family on its latent scale.
    members
        The families that `mix_families` has combined into this one, if it did.
    pickle_arguments
        A function and its arguments, which return this family when it is unpickled.
    """

    name: str
    parameters: tuple[Parameter, ...]
    support: Support
    log_density: Callable[..., TensorVariable]
    log_tails: Callable[..., LogTails] | None = None
    information: Callable[..., Sequence[TensorVariable | None]] | None = None
    random: Callable[..., tuple[Any, TensorVariable]] | None = None
    mean: Callable[..., Floats] | None = None
    cumulants: Callable[..., Sequence[Any]] | None = None
    partial_mean: Callable[..., Floats] | None = None
    estimate_parameters: Callable[..., Sequence[float]] | None = None
    data_names: tuple[str, ...] = ()
    is_heavy_tailed: bool = False
    is_nonsmooth: bool = False
    has_plateau: bool = False
    dispersion: Dispersion | None = None
    cutpoints: Callable[..., Floats] | None = None
    members: tuple[Member, ...] = ()
    pickle_arguments: tuple[Callable[..., FamilySpec], tuple] | None = None

    @property
    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @property
    def has_trials(self) -> bool:
        return "trials" in self.data_names

    @property
    def distinct_families(self) -> list[FamilySpec]:
        """The `members`' families, or this one alone."""
        return [member.family for member in self.members] or [self]

    def find_components(self, parameter_name: str, component_count: int) -> Bools:
        """Return which components (component,) use a predictor: all, unless a member lacks it."""
        masks = [mask for family, mask in self.members if parameter_name in family.parameter_names]
        return np.any(masks, axis=0) if masks else np.ones(component_count, dtype=bool)

    def apply_inverse_links(self, eta: Sequence[Any] | Floats) -> list[Any]:
        """Return θ_1, …, θ_J followed by the unchanged data, for `eta` (field, …)."""
        pairs = zip(self.parameters, eta, strict=False)
        theta = [parameter.link.inverse(field) for parameter, field in pairs]
        return [*theta, *eta[len(theta) :]]

    def build_closed_form_information(
        self, *eta: TensorVariable
    ) -> Sequence[TensorVariable | None]:
        """Return each parameter's Fisher information, or None where it has no closed form."""
        return self.information(*eta) if self.information else [None] * len(self.parameters)

    def __repr__(self) -> str:
        links = ", ".join(f"{p.name}: {p.link.name}" for p in self.parameters)
        return f"<Family {self.name} ({links}) for {self.support.description}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Kernels are cached by the family's identity, so a copy would have to load them again.
        if self.pickle_arguments is None:
            raise TypeError(f"Cannot pickle the family {self.name!r}: it has no pickle_arguments.")
        return self.pickle_arguments


class LinkScaleFamily(FamilySpec):
    """A family whose NumPy functions take the η_j in place of the θ_j."""

    def apply_inverse_links(self, eta: Sequence[Any] | Floats) -> list[Any]:
        return list(eta)
