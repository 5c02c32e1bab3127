"""The candidate families for a response, from the values that it takes."""

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.builtin.ordinal import MAX_LEVEL_COUNT, ORDINAL
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.model.arguments.common import resolve_family

type CandidateFamily = str | FamilySpec

_MAX_MEDIAN_COUNT = 10  # Larger integers are treated as rounded amounts.
_MIN_ATOM_ROWS = 2  # Scaling to the unit interval puts one row at each end.
_MIN_LARGEST_SHARE = 0.5  # Smaller values give no sign of a bound at 1.
_COMPONENT_FAMILIES: dict[CandidateFamily, CandidateFamily] = {
    "student_t": "gaussian",
    "hurdle_gamma": "hurdle_lognormal",
}


def choose_families(y: Floats) -> list[CandidateFamily]:
    """Return families that all have the same point masses, so that they can be stacked."""
    values = np.unique(y)
    if values[0] < 0 or (len(values) <= 2 and np.ptp(values) != 1):
        return ["student_t"]
    if np.array_equal(values, [0, 1]):
        return ["bernoulli"]
    if (values % 1 == 0).all():
        if len(values) <= MAX_LEVEL_COUNT and (np.diff(values) == 1).all():
            return [ORDINAL, "negative_binomial"]
        if np.median(y[y > 0]) <= _MAX_MEDIAN_COUNT:
            return ["negative_binomial", *(["hurdle_negative_binomial"] if values[0] == 0 else [])]
    zero_count, one_count = (y == 0).sum(), (y == 1).sum()
    if _MIN_LARGEST_SHARE < values[-1] <= 1 and max(zero_count, one_count) >= _MIN_ATOM_ROWS:
        return ["ordered_beta"]
    if zero_count >= _MIN_ATOM_ROWS:
        return ["hurdle_lognormal", "hurdle_gamma"]
    if values[0] == 0:
        return ["student_t"]
    return ["beta" if values[-1] < 1 else "lognormal", "student_t"]


def get_component_family(family: CandidateFamily) -> CandidateFamily:
    """Return the family for mixtures, in which normal components give any shape at less cost."""
    return _COMPONENT_FAMILIES.get(family, family)


def list_secondary_parameters(family: CandidateFamily) -> list[str]:
    """Return the parameters beside the first that get covariates: the dispersion and any ψ."""
    if family == ORDINAL:
        return []
    _, *names = resolve_family(family, None).parameter_names
    return [name for index, name in enumerate(names) if index == 0 or name == "psi"]
