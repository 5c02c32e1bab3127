"""Arguments for observation-level data: trials, exposure, offset, weights, groups and bounds."""

from numbers import Real
from typing import Any

from pymc_smoothmix.data.observation_data import (
    COLUMN_ARGUMENTS,
    SURVEY_DESIGN_ARGUMENTS,
    get_argument_name,
)
from pymc_smoothmix.families.links import CLOGLOG, IDENTITY, LOG
from pymc_smoothmix.families.spec import FamilySpec


def parse_observation_arguments(
    family: FamilySpec, component_count: int, **arguments: Any
) -> dict[str, str | float]:
    """Return the sources of an `ObservationSpec`: each a column, an expression or a number."""
    sources = {name: value for name, value in arguments.items() if value is not None}
    for name in ("censored", "truncated", "interval"):
        if (bounds := sources.pop(name, None)) is None:
            continue
        if not isinstance(bounds, tuple | list) or len(bounds) != 2:
            raise TypeError(
                f"`{name}` must be a pair (lower, upper), with None for no bound, not {bounds!r}."
            )
        if family.log_tails is None:
            raise ValueError(
                f"`{name}` needs a CDF in closed form, which the {family.name} family lacks. "
                "Choose another family, or define a custom family with a `log_cdf`."
            )
        if family.support.upper_atom is not None:
            raise ValueError(f"The {family.name} family cannot take `{name}`. Remove it.")
        pairs = zip(("lower", "upper"), bounds, strict=True)
        sources |= {f"{name}_{side}": bound for side, bound in pairs if bound is not None}
    for name, source in sources.items():
        if not isinstance(source, str if name in COLUMN_ARGUMENTS else str | Real):
            raise TypeError(
                f"`{get_argument_name(name)}` takes the name of a column, not a "
                f"{type(source).__name__}. Add the values to `data` as a column."
            )
    _validate_against_family(family, sources)
    _validate_combinations(set(map(get_argument_name, sources)))
    is_truncated = any(name.startswith("truncated") for name in sources)
    if component_count > 1 and "groups" in sources and is_truncated:
        raise ValueError(
            "A mixture cannot have both `groups` and `truncated`: the probability of observing a "
            "group would depend on its unobserved rows."
        )
    return {
        name: source if isinstance(source, str) else float(source)
        for name, source in sources.items()
    }


def _validate_combinations(arguments: set[str]) -> None:
    if {"interval", "censored"} <= arguments:
        raise ValueError(
            "Pass `interval` or `censored`, not both. An interval with an infinite end is a "
            "censored row."
        )
    if "survey_weights" in arguments:
        for name in arguments & {"weights", "groups"}:
            raise ValueError(f"`survey_weights` cannot be combined with `{name}`. Remove one.")
    elif unused := arguments.intersection(SURVEY_DESIGN_ARGUMENTS):
        raise ValueError(
            f"`{min(unused)}` needs `survey_weights`. For equal weights, add a column of ones."
        )


def _validate_against_family(family: FamilySpec, sources: dict[str, Any]) -> None:
    if family.has_trials and "trials" not in sources:
        raise ValueError(f"The {family.name} family needs `trials`: a column or a number.")
    if "trials" in sources and not family.has_trials:
        raise ValueError(
            f'The {family.name} family has no `trials`. Remove it, or use family="binomial".'
        )
    for member in family.distinct_families if "exposure" in sources else ():
        _validate_exposure(member)


def _validate_exposure(family: FamilySpec) -> None:
    parameter = family.parameters[0]
    is_on_log_scale = parameter.link in (LOG, CLOGLOG) or (
        family.name.endswith("lognormal") and parameter.link is IDENTITY
    )
    if not is_on_log_scale:
        raise ValueError(
            f"`exposure` multiplies a rate, so it needs a log link, but {parameter.name!r} has the "
            f"{parameter.link.name} link. Use `offset`, which is added on the link scale."
        )
