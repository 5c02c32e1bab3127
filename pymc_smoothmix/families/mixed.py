"""A list of families, one for each component, as a single family.

Its parameters are the union of theirs, by name. Its first data field, `MEMBER_FIELD`, selects the
member whose density applies, and each member ignores the parameters that it lacks.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pytensor.tensor as pt

from pymc_smoothmix.array_types import Ints
from pymc_smoothmix.families.graphs import lazy_switch, split_terms
from pymc_smoothmix.families.spec import MAX_PARAMETER_COUNT, FamilySpec, LinkScaleFamily, Member

MEMBER_FIELD = "member"
NAME_SEPARATOR = "+"


@dataclass(frozen=True)
class _MixedFunctions:
    """The functions of the `FamilySpec`. Each selects among the members' results."""

    members: tuple[Member, ...]
    field_names: tuple[str, ...]

    def _iter_members(self, fields: Sequence[Any]) -> Iterator[tuple[Any, list[Any]]]:
        """Yield each member's family and its own fields."""
        by_name = dict(zip(self.field_names, fields, strict=True))
        for family, _ in self.members:
            yield family, [by_name[name] for name in (*family.parameter_names, *family.data_names)]

    def _select(self, fields: Sequence[Any], values: Sequence[Any], xp: Any = pt) -> Any:
        selector, (*others, result) = fields[self.field_names.index(MEMBER_FIELD)], values
        for index, value in enumerate(others):
            if xp is pt:
                result = lazy_switch(pt.eq(selector, index), value, result)
            else:
                result = np.where(selector == index, value, result)
        return result

    def build_log_density(self, y: Any, *fields: Any) -> Any:
        """Mask each term separately, so that a parameter's kernel can still omit the others."""
        selector = fields[self.field_names.index(MEMBER_FIELD)]
        return pt.add(
            *(
                pt.switch(pt.eq(selector, index), term, 0.0)
                for index, (family, own) in enumerate(self._iter_members(fields))
                for term in split_terms(family.log_density(y, *own))
            )
        )

    def build_log_tails(self, y: Any, *fields: Any) -> Any:
        tails = [family.log_tails(y, *own) for family, own in self._iter_members(fields)]
        return tuple(self._select(fields, values) for values in zip(*tails, strict=True))

    def build_information(self, *fields: Any) -> list[Any]:
        by_member = [
            dict(
                zip(family.parameter_names, family.build_closed_form_information(*own), strict=True)
            )
            for family, own in self._iter_members(fields)
        ]
        names = self.field_names[: self.field_names.index(MEMBER_FIELD)]
        by_parameter = ([forms.get(name, 1.0) for forms in by_member] for name in names)
        return [
            None if any(form is None for form in forms) else self._select(fields, forms)
            for forms in by_parameter
        ]

    def draw_response(self, *fields: Any, rng: Any) -> Any:
        draws = []
        for family, own in self._iter_members(fields):
            rng, y = family.random(*own, rng=rng)
            draws.append(y)
        return rng, self._select(fields, draws)

    @np.errstate(all="ignore")
    def compute_expectation(self, name: str, *arguments: Any) -> Any:
        """Evaluate the function `name`, whose `arguments` are any y and then the fields."""
        count = len(self.field_names)
        y, fields = arguments[:-count], arguments[-count:]
        values = [
            getattr(family, name)(*y, *family.apply_inverse_links(own))
            for family, own in self._iter_members(fields)
        ]
        if name != "cumulants":
            return self._select(fields, values, np)
        return [self._select(fields, cumulant, np) for cumulant in zip(*values, strict=True)]


@cache
def mix_families(families: tuple[FamilySpec, ...]) -> FamilySpec:
    """Return the family under which component k has the density of `families[k]`."""
    distinct = list(dict.fromkeys(families))
    if len(distinct) == 1:
        return distinct[0]
    members = tuple(Member(f, np.array([f is other for other in families])) for f in distinct)
    parameters = {p.name: p for family in reversed(distinct) for p in family.parameters}
    names = list(dict.fromkeys(name for family in distinct for name in family.parameter_names))
    _validate_members(distinct, names)
    data_names = MEMBER_FIELD, *dict.fromkeys(name for f in distinct for name in f.data_names)
    functions = _MixedFunctions(members, (*names, *data_names))

    def get_if_shared(name: str, function: Callable[..., Any] | None = None) -> Any:
        function = function or partial(functions.compute_expectation, name)
        return function if all(getattr(family, name) for family in distinct) else None

    return LinkScaleFamily(  # Members may give one parameter different links.
        name=NAME_SEPARATOR.join(family.name for family in families),
        parameters=tuple(parameters[name] for name in names),
        support=distinct[0].support,
        log_density=functions.build_log_density,
        log_tails=get_if_shared("log_tails", functions.build_log_tails),
        information=functions.build_information,
        random=get_if_shared("random", functions.draw_response),
        mean=get_if_shared("mean"),
        cumulants=get_if_shared("cumulants"),
        partial_mean=get_if_shared("partial_mean"),
        data_names=data_names,
        is_heavy_tailed=any(family.is_heavy_tailed for family in distinct),
        is_nonsmooth=any(family.is_nonsmooth for family in distinct),
        members=members,
        pickle_arguments=(mix_families, (families,)),
    )


def index_members(family: FamilySpec) -> Ints:
    """Return the value of `MEMBER_FIELD` (component,) under a result of `mix_families`."""
    return np.argmax([member.is_used for member in family.members], axis=0)


def _validate_members(families: Sequence[FamilySpec], parameter_names: Sequence[str]) -> None:
    first, *others = families
    for family in others:
        pair = f"The {first.name} and {family.name} families cannot be mixed"
        if family.support != first.support:
            raise ValueError(
                f"{pair}: one is for {first.support.description} and the other for "
                f"{family.support.description}. Densities are comparable only with respect to one "
                "base measure, so list families of the same support."
            )
        if first.has_trials or family.has_trials:
            raise ValueError(f"{pair}: a list of families cannot take `trials`.")
        if family.parameter_names[0] != first.parameter_names[0]:
            raise ValueError(
                f"{pair}: the main formula defines their first parameter, which must have one "
                f"name, not {first.parameter_names[0]!r} and {family.parameter_names[0]!r}."
            )
    if len(parameter_names) > MAX_PARAMETER_COUNT:
        raise ValueError(
            f"The families have {len(parameter_names)} distinct parameters, and the limit is "
            f"{MAX_PARAMETER_COUNT}."
        )
