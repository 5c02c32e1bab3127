"""The components of a mixture."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.families.dispersion import NO_KNOT, DispersionBound, bound_dispersion
from pymc_smoothmix.families.mixed import index_members
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.model.predictors import Predictor

MAX_ABS_LOG_SCALE = 300.0
"""Within it, a scale, its reciprocal and their squares are finite and nonzero."""


class _FamilyBound(NamedTuple):
    """The bound on the dispersion of one family, which may be a member of a list."""

    family: FamilySpec
    predictor_index: int
    bound: DispersionBound
    is_used: Bools | None  # (component,); None if all components have this family


@dataclass(frozen=True, eq=False)
class ComponentGroup:
    """Components that share their formulas, and a family that may be a list of families."""

    family: FamilySpec
    count: int
    predictors: tuple[Predictor, ...]  # one for each parameter of the family
    dispersion_bound: DispersionBound | None = None

    @property
    def sampler_family(self) -> FamilySpec:
        """The family of the sampler's kernels, which read any `dispersion_bound` as data."""
        return bound_dispersion(self.family) if self.dispersion_bound else self.family

    @property
    def member_fields(self) -> list[Floats]:
        """The family's data (component,) that precede those of the rows; see `mix_families`."""
        return [index_members(self.family).astype(float)] if self.family.members else []

    @property
    def label_groups(self) -> list[Ints]:
        """The sets of components whose labels are exchangeable: those of each family."""
        members = self.family.members
        return [np.flatnonzero(is_used) for _, is_used in members] or [np.arange(self.count)]

    def generate_permutations(self) -> Iterator[tuple[int, ...]]:
        """Yield the orders of the components that keep each one's family, the identity first."""
        positions = np.argsort(np.concatenate(self.label_groups))
        for orders in product(*map(permutations, self.label_groups)):
            yield tuple(np.concatenate(orders)[positions].tolist())

    def apply_dispersion_bound(self, eta: Any, xp: ModuleType = np) -> None:
        """Bound the dispersion in place. `eta` is a list or an array (parameter, …).

        With a list of families, the next axis is the component, or a history that starts with it.
        """
        for family, index, bound, is_used in self._iter_family_bounds():
            bounded = bound.apply(family, [eta[0], eta[index]], xp)
            if is_used is not None:
                bounded = xp.where(self.broadcast(is_used, eta[index], xp), bounded, eta[index])
            eta[index] = bounded

    def bound_constant_dispersion(
        self, coefficients: Sequence[Any], constant_names: Collection[str], xp: ModuleType = np
    ) -> list[Any]:
        """Return `coefficients` with each dispersion that all rows share at its bounded value.

        Each predictor's are (…, component, 1 + column). `constant_names` are the predictors whose
        η is only an intercept. The likelihood is the same for the result as for `coefficients`.
        """
        result, is_constant = (
            list(coefficients),
            [p.name in constant_names for p in self.predictors],
        )
        for family, index, bound, is_used in self._iter_family_bounds():
            if is_constant[index] and (is_constant[0] or not _depends_on_location(family, bound)):
                bounded = bound.apply(family, [result[0][..., :1], result[index]], xp)
                if is_used is not None:
                    bounded = xp.where(is_used[:, None], bounded, result[index])
                result[index] = bounded
        return result

    def _iter_family_bounds(self) -> Iterator[_FamilyBound]:
        if not (bound := self.dispersion_bound):
            return
        if not self.family.members:
            yield _FamilyBound(self.family, 1, bound, None)
        for family, is_used in self.family.members:
            if family.dispersion:
                index = self.family.parameter_names.index(family.parameter_names[1])
                member_bound = DispersionBound(*(values[is_used][0] for values in bound))
                yield _FamilyBound(family, index, member_bound, is_used)

    def clip_scales(self, eta: Floats) -> None:
        """Clip each positive parameter but the first to exp(±`MAX_ABS_LOG_SCALE`), in place.

        `eta` is (field, …). At a scale of 0 or ∞, a standardised y can be 0·∞ and the CDF NaN.
        """
        for index, limits in self._scale_limits.items():
            eta[index].clip(*limits, out=eta[index])

    @cached_property
    def _scale_limits(self) -> dict[int, Floats]:
        """The minimum and maximum η in `clip_scales`, by the index of the parameter."""
        parameters = [p for family in self.family.distinct_families for p in family.parameters]
        limits = {}
        for index, name in enumerate(self.family.parameter_names[1:], 1):
            link, *other_links = {p.link for p in parameters if p.name == name}
            if link.bounds == (0, np.inf) and not other_links:
                limits[index] = link.forward(np.exp([-MAX_ABS_LOG_SCALE, MAX_ABS_LOG_SCALE]))
        return limits

    def broadcast(self, values: Any, field: Any, xp: ModuleType = np) -> Any:
        """Return `values` (component,) in a shape that broadcasts to `field` (history, …)."""
        repeated = xp.repeat(values, field.shape[0] // self.count)
        return repeated[:, *[None] * (field.ndim - 1)]


def _depends_on_location(family: FamilySpec, bound: DispersionBound) -> bool:
    """Return whether the first parameter's η changes the limit in `bound.apply`."""
    assert family.dispersion
    has_knot = family.dispersion.is_logarithmic and bound.knot != NO_KNOT
    return has_knot or family.dispersion.is_proportional_to_mean
