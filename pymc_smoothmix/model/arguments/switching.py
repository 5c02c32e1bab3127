"""The arguments of `markov_mixture` that say what depends on the state, and on earlier steps."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral

from pymc_smoothmix.data.formulas.parsing import RhsSpec, split_formula
from pymc_smoothmix.families.links import IDENTITY
from pymc_smoothmix.families.spec import REALS, FamilySpec
from pymc_smoothmix.model.arguments.common import to_name_tuple
from pymc_smoothmix.model.config import AUTOREGRESSION, MAX_HISTORIES, TRANSITION
from pymc_smoothmix.validation import validate_boolean, validate_names

type Switching = str | Sequence[str] | Mapping[str, bool | str | Sequence[str]]


def build_chain_formulas(
    formula: str, family: FamilySpec, state_count: int, transition: str | None, order: int
) -> dict[str, RhsSpec]:
    """Return the right-hand sides of any autoregression and logit transitions."""
    if not isinstance(order, Integral) or isinstance(order, bool) or order < 0:
        raise ValueError(f"`autoregressive` must be a non-negative integer, not {order!r}.")
    if transition is None and not order:
        return {}
    if state_count == 1:
        raise ValueError(
            "`transition` and `autoregressive` need at least 2 `states`. With one, put lag(y) in "
            "the formula instead."
        )
    if not order:
        return {TRANSITION: transition}
    has_location = all(f.parameters[0].link is IDENTITY for f in family.distinct_families)
    if family.support != REALS or not has_location:
        raise ValueError(
            "`autoregressive` needs a family for any real y whose first parameter has the identity "
            f"link, unlike {family.name}. Transform y, or put lag(y) in the formula instead."
        )
    if int(state_count) ** min(int(order) + 1, MAX_HISTORIES) > MAX_HISTORIES:
        raise ValueError(
            f"autoregressive={order} with {state_count} states has {state_count}^{order + 1} "
            f"histories of states, and the limit is {MAX_HISTORIES}. Lower one of them, or put "
            "lags of y in the formula instead."
        )
    lags = (f"lag({split_formula(formula)[0]}, {lag})" for lag in range(1, order + 1))
    return {AUTOREGRESSION: "~ " + " + ".join(lags), TRANSITION: transition or "~ 1"}


def parse_switching(
    switching: Switching | None, names: Sequence[str]
) -> dict[str, bool | tuple[str, ...]]:
    """Return the switching terms of those predictors `names` that have a setting; True for all."""
    if switching is None:
        return {}
    settings = switching if isinstance(switching, Mapping) else {names[0]: switching}
    validate_names(settings, names, "parameter in `switching`")
    return {
        name: to_name_tuple(terms)
        if isinstance(terms, Iterable)
        else validate_boolean(terms, "switching") or ()
        for name, terms in settings.items()
    }
