"""Change a family's links, by mapping each η to the scale on which the density is defined."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_smoothmix.families.links import IDENTITY, LINKS, LOG, Link
from pymc_smoothmix.families.spec import FamilySpec, Parameter


@cache
def replace_links(family: FamilySpec, links: tuple[Link, ...]) -> FamilySpec:
    """Return `family` with `links`, one for each parameter, in place of its own."""
    if links == tuple(parameter.link for parameter in family.parameters):
        return family
    converters = [_get_converter(*pair) for pair in zip(family.parameters, links, strict=True)]

    def convert_fields(eta: Sequence[Any]) -> list[Any]:
        converted = [convert(field) for convert, field in zip(converters, eta, strict=False)]
        return [*converted, *eta[len(converters) :]]

    def build_information(*eta: TensorVariable) -> list[TensorVariable | None]:
        eta = tuple(pt.identity(field.astype("float64")) for field in eta)
        original = family.build_closed_form_information(*convert_fields(eta))
        return [
            None if information is None else information * pt.sqr(pt.grad(convert(field), field))
            for information, convert, field in zip(original, converters, eta, strict=False)
        ]

    log_tails, random = family.log_tails, family.random
    if family.cutpoints:
        raise ValueError("Of the ordinal family's links, only that of 'p' can be changed.")
    return replace(
        family,
        parameters=tuple(
            replace(parameter, link=link, canonical=parameter.link)
            for parameter, link in zip(family.parameters, links, strict=True)
        ),
        log_density=lambda y, *eta: family.log_density(y, *convert_fields(eta)),
        log_tails=(lambda y, *eta: log_tails(y, *convert_fields(eta))) if log_tails else None,
        information=build_information,
        random=(lambda *eta, rng: random(*convert_fields(eta), rng=rng)) if random else None,
        pickle_arguments=(replace_links, (family, links)),
    )


def _get_converter(parameter: Parameter, link: Link) -> Callable[[TensorVariable], TensorVariable]:
    """Return the PyTensor function from η under `link` to η under `parameter.link`."""
    original = parameter.link
    if link is original:
        return lambda eta: eta
    valid_names = [other.name for other in LINKS.values() if _has_range_within(other, original)]
    if link.name not in valid_names:
        lower, upper = original.bounds
        raise ValueError(
            f"The {link.name} link would let {parameter.name!r} leave its range, {lower:g} to "
            f"{upper:g}. Choose from {valid_names}"
            + ("; softplus is nearly the identity above 3." if original is LOG else ".")
        )
    if original is IDENTITY:
        return link.build_inverse
    converter = link.log_inverse if original is LOG else link.log_odds
    assert converter
    return converter


def _has_range_within(link: Link, other: Link) -> bool:
    return other.bounds[0] <= link.bounds[0] and link.bounds[1] <= other.bounds[1]
