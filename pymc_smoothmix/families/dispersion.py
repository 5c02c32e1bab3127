"""A bound on the dispersion parameter, which keeps a component's sd above the rounding of y."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from pymc_smoothmix.families.mixed import index_members, mix_families
from pymc_smoothmix.families.spec import FamilySpec

NO_KNOT = 1e100


class DispersionBound(NamedTuple):
    """A bound `limit` on the second parameter's η, which imposes a minimum sd on a component.

    On the log scale a fixed rounding error shrinks as y grows. So where the first parameter's η
    exceeds `knot`, the minimum sd of log y decreases in proportion to exp(knot − η).

    With a list of families, both are arrays (component,).
    """

    limit: Any
    knot: Any = NO_KNOT

    def apply(self, family: FamilySpec, eta: Sequence[Any] | Any, xp: ModuleType = np) -> Any:
        """Return the bounded η of the second parameter, for `eta` (parameter, …)."""
        assert family.dispersion
        exponent, limit = family.dispersion.exponent, self.limit
        if family.dispersion.is_logarithmic:
            limit = limit - exponent * xp.maximum(eta[0] - self.knot, 0.0)
        if family.dispersion.is_proportional_to_mean:
            limit = limit + eta[0]
        return (xp.maximum if exponent > 0 else xp.minimum)(eta[1], limit)


@cache
def bound_dispersion(family: FamilySpec) -> FamilySpec:
    """Return `family` with a `DispersionBound` as its last data fields, for the sampler's kernels.

    The bound is an input rather than a constant, so that one compiled kernel serves all data sets.
    """
    if family.members:
        bounded = (bound_dispersion(f) if f.dispersion else f for f in family.distinct_families)
        return mix_families(tuple(map(list(bounded).__getitem__, index_members(family))))

    def apply_bound(fields: Sequence[Any]) -> list[Any]:
        *eta, limit, knot = fields
        return [eta[0], DispersionBound(limit, knot).apply(family, eta, pt), *eta[2:]]

    log_tails = family.log_tails
    return replace(
        family,
        log_density=lambda y, *fields: family.log_density(y, *apply_bound(fields)),
        log_tails=(lambda y, *fields: log_tails(y, *apply_bound(fields))) if log_tails else None,
        information=lambda *fields: family.build_closed_form_information(*apply_bound(fields)),
        data_names=(*family.data_names, *DispersionBound._fields),
        pickle_arguments=(bound_dispersion, (family,)),
    )
