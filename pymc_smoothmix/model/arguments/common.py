"""Arguments that several factories share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from pymc_smoothmix.families.builtin.ordinal import (
    ORDINAL,
    build_ordinal_family,
    parse_ordinal_name,
)
from pymc_smoothmix.families.links import get_link
from pymc_smoothmix.families.mixed import mix_families
from pymc_smoothmix.families.registry import get_family
from pymc_smoothmix.families.relinking import replace_links
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.model.config import MAX_COMPONENTS
from pymc_smoothmix.validation import validate_boolean, validate_count, validate_names

type FamilyArgument = str | FamilySpec | Sequence[str | FamilySpec]


def resolve_family(name: FamilyArgument, links: str | Mapping[str, str] | None) -> FamilySpec:
    """Return the family with `links` applied. A single link applies to the first parameter."""
    if isinstance(name, list | tuple):
        if links or ORDINAL in name or not name:
            raise ValueError(
                "A list of families needs one for each component, and cannot take `links` or the "
                "ordinal family."
            )
        return mix_families(tuple(map(get_family, name)))
    family = get_family(cast(str | FamilySpec, name))
    if not links:
        return family
    if not isinstance(name, str):
        raise ValueError("Pass the links of a custom family to `smx.Family`, not in `links`.")
    defaults = {parameter.name: parameter.link for parameter in family.parameters}
    links = {family.parameters[0].name: links} if isinstance(links, str) else links
    validate_names(links, defaults, f"parameter of the {name} family in `links`")
    overrides = {parameter: get_link(link) for parameter, link in links.items()}
    if levels := parse_ordinal_name(name):
        # Here the link also sets the distribution of the latent noise.
        family = build_ordinal_family(*levels, overrides.get("p", defaults["p"]))
    return replace_links(family, tuple((defaults | overrides).values()))


def count_components(family: FamilyArgument, count: int | None, argument: str, default: int) -> int:
    """Return `count`, whose default is the length of a list of families, or else `default`."""
    is_list = isinstance(family, list | tuple)
    family_count = len(family) if isinstance(family, list | tuple) else default
    count = family_count if count is None else count
    validate_count(count, argument, MAX_COMPONENTS)
    if is_list and count != family_count:
        raise ValueError(
            f"`family` lists {family_count} families, but `{argument}` is {count}. List one for "
            "each, repeating a name where necessary."
        )
    return int(count)


def to_name_tuple(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def parse_select(select: bool | str | Sequence[str], predictors: Sequence[str]) -> tuple[str, ...]:
    """Return those of `predictors` whose terms are selected."""
    if not isinstance(select, Iterable):
        select = predictors if validate_boolean(select, "select") else ()
    names = to_name_tuple(select)
    validate_names(names, predictors, "parameter in `select`")
    return names
