"""The built-in families, by name."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pymc_smoothmix.families.builtin.beta import BETA
from pymc_smoothmix.families.builtin.binomial import BERNOULLI, BETA_BINOMIAL, BINOMIAL
from pymc_smoothmix.families.builtin.gaussian import GAUSSIAN
from pymc_smoothmix.families.builtin.generalized_poisson import GENERALIZED_POISSON
from pymc_smoothmix.families.builtin.inverse_gaussian import INVERSE_GAUSSIAN
from pymc_smoothmix.families.builtin.negative_binomial import NEGATIVE_BINOMIAL
from pymc_smoothmix.families.builtin.ordered_beta import ORDERED_BETA
from pymc_smoothmix.families.builtin.ordinal import (
    ORDINAL,
    build_ordinal_family,
    parse_ordinal_name,
)
from pymc_smoothmix.families.builtin.pareto import PARETO
from pymc_smoothmix.families.builtin.poisson import POISSON
from pymc_smoothmix.families.builtin.positive import GAMMA, LOGNORMAL, WEIBULL
from pymc_smoothmix.families.builtin.student_t import SPLIT_T, STUDENT_T
from pymc_smoothmix.families.builtin.zero_augmented import add_zero_mass
from pymc_smoothmix.families.builtin.zero_truncated import (
    POSITIVE_NEGATIVE_BINOMIAL,
    POSITIVE_POISSON,
)
from pymc_smoothmix.families.links import CLOGLOG, IDENTITY, LOG, LOGIT, PROBIT
from pymc_smoothmix.families.relinking import replace_links
from pymc_smoothmix.families.spec import FamilySpec, Parameter


def get_family(name: str | FamilySpec, include_internal: bool = False) -> FamilySpec:
    """Return the family called `name`, or `name` itself if it is already a family.

    With `include_internal`, also accept the families that implement the two-part model.
    """
    if isinstance(name, FamilySpec):
        return name
    if include_internal and name in _INTERNAL_FAMILIES:
        return _INTERNAL_FAMILIES[name]
    if levels := parse_ordinal_name(name):
        return build_ordinal_family(*levels, LOGIT)
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(
            f"Unknown family {name!r}: choose from {', '.join(map(repr, [*FAMILIES, ORDINAL]))}, "
            "or define a custom family with `smx.Family`."
        )
    return FAMILIES[name]


def _build_registry(families: Iterable[FamilySpec]) -> dict[str, FamilySpec]:
    """Index `families` by name, and make each one pickle as a lookup of that name."""
    return {
        family.name: replace(family, pickle_arguments=(get_family, (family.name, True)))
        for family in families
    }


def _rename_family(family: FamilySpec, name: str, *parameter_names: str) -> FamilySpec:
    parameters = tuple(
        Parameter(parameter_name, parameter.link, parameter.link_sd)
        for parameter, parameter_name in zip(family.parameters, parameter_names, strict=True)
    )
    return replace(family, name=name, parameters=parameters)


def _build_two_part_families() -> Iterator[FamilySpec]:
    """Yield the two-part model's families, with its parameter names: each part, and the product."""
    yield _rename_family(GAUSSIAN, "log_amount", "amount", "sigma")
    for link in (LOGIT, PROBIT, CLOGLOG):
        bernoulli = replace_links(BERNOULLI, (link,))
        yield _rename_family(bernoulli, f"participation_{link.name}", "participation")
        hurdle = replace_links(FAMILIES["hurdle_lognormal"], (IDENTITY, LOG, link))
        yield _rename_family(hurdle, f"two_part_{link.name}", "amount", "sigma", "participation")


FAMILIES = _build_registry(
    [
        *(GAUSSIAN, STUDENT_T, SPLIT_T, LOGNORMAL, GAMMA, WEIBULL, PARETO, INVERSE_GAUSSIAN),
        *(BETA, ORDERED_BETA),
        *(POISSON, NEGATIVE_BINOMIAL, GENERALIZED_POISSON, BERNOULLI, BINOMIAL, BETA_BINOMIAL),
        *map(add_zero_mass, (POISSON, NEGATIVE_BINOMIAL, GAMMA, LOGNORMAL)),
        *map(add_zero_mass, (POSITIVE_POISSON, POSITIVE_NEGATIVE_BINOMIAL)),
    ]
)
_INTERNAL_FAMILIES = _build_registry(_build_two_part_families())
