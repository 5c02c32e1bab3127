"""Reject a group-level term whose effects the training rows cannot identify."""

from pymc_smoothmix.data.group_labels import read_labels
from pymc_smoothmix.model.config import GATE
from pymc_smoothmix.model.spec import ModelSpec


def validate_group_levels(spec: ModelSpec) -> None:
    """Raise if each level has one observation, whose variation the family already represents.

    A response of more than two integers is exempt, since its effects model overdispersion.
    """
    for part in spec.parts:
        data, support = part.data, part.family.support
        # The bounds are exclusive, so two integers lie between bounds that differ by 3.
        allows_overdispersion = support.is_discrete and support.upper - support.lower > 3
        for term in part.group_terms:
            formula = term.design.formula
            if not formula.has_intercept or (allows_overdispersion and term.predictor_name != GATE):
                continue
            # The amount of a two-part model also has the levels whose y is always 0.
            if read_labels(data.frame, formula.factors).nunique() >= data.observation_count:
                raise ValueError(
                    f"The term {term.label} has a level for every row, so its effects cannot be "
                    "distinguished from the variation of y within a level. Remove the term, or "
                    "group the rows by another column."
                )
