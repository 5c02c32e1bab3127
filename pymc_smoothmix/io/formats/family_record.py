"""The record of a family in a saved file: its name and links, but no code."""

from collections.abc import Mapping

from pymc_smoothmix.families.builtin.ordinal import parse_ordinal_name
from pymc_smoothmix.families.mixed import NAME_SEPARATOR
from pymc_smoothmix.families.registry import FAMILIES, get_family
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.model.arguments.common import resolve_family


def get_link_names(family: FamilySpec) -> dict[str, str]:
    return {parameter.name: parameter.link.name for parameter in family.parameters}


def is_custom(family: FamilySpec) -> bool:
    return any(member.estimate_parameters is None for member in family.distinct_families)


def restore_family(
    name: str, links: Mapping[str, str], was_custom: bool, custom_family: FamilySpec | None
) -> FamilySpec:
    """Return the saved family. `custom_family` is the `family` argument of `smx.load`."""
    if custom_family is None:
        if was_custom:
            raise ValueError(
                f"The fit has the custom family {name!r} with links {links}. A saved file "
                "contains no code, so pass that family again as `family=`."
            )
        if NAME_SEPARATOR in name:
            return resolve_family(name.split(NAME_SEPARATOR), None)
        if name in FAMILIES or parse_ordinal_name(name):
            return resolve_family(name, links)
        return get_family(name, include_internal=True)
    custom_family = resolve_family(custom_family, None)
    actual = custom_family.name, get_link_names(custom_family), is_custom(custom_family)
    if actual != (name, links, was_custom):
        raise ValueError(
            f"`family` does not match the saved family {name!r} with links {links}. Pass the "
            "custom family that was fitted, or omit `family` if it is a built-in one."
        )
    return custom_family
