"""The arguments of `two_part`."""

from collections.abc import Mapping, Sequence
from typing import Any

from pymc_smoothmix.data.formulas.parsing import RhsSpec
from pymc_smoothmix.data.formulas.tokens import has_smooth_term
from pymc_smoothmix.families.registry import get_family
from pymc_smoothmix.model.arguments.common import to_name_tuple
from pymc_smoothmix.model.arguments.dirichlet_process import ATOM_SETTINGS, CONCENTRATION_SETTINGS
from pymc_smoothmix.model.arguments.observations import parse_observation_arguments
from pymc_smoothmix.model.arguments.prior_settings import (
    SLAB_SETTINGS,
    parse_priors,
    validate_intercept_settings,
    validate_prior_settings,
)
from pymc_smoothmix.model.config import (
    AMOUNT,
    GATE,
    MAX_ATOMS,
    MAX_COMPONENTS,
    PARTICIPATION,
    ModelConfig,
)
from pymc_smoothmix.model.priors.presets import PriorPreset
from pymc_smoothmix.validation import validate_count, validate_names


def build_two_part_config(
    formula: str,
    *,
    errors: str,
    formulas: Mapping[str, str],
    link: str | None,
    slopes: str | None,
    keep: str | Sequence[str],
    atoms: int | None,
    components: int | None,
    gate: str | None,
    priors: str | Mapping[str, Any],
    exposure: str | float | None,
    weights: str | None,
    missing: str,
) -> ModelConfig:
    """Validate the arguments of `two_part`."""
    validate_names([errors], ("dirichlet_process", "normal", "smooth_mixture"), "`errors`")
    if link is None:
        link = "logit" if exposure is None else "cloglog"
    validate_names([link], ("logit", "probit", "cloglog"), "`link`")
    if exposure is not None and link != "cloglog":
        raise ValueError(
            f'`exposure` multiplies the rate of events, so it needs link="cloglog", not {link!r}. '
            "Omit `link`, or use the log of the exposure as a term of the participation."
        )
    participation_family = get_family(f"{PARTICIPATION}_{link}", include_internal=True)
    sources = parse_observation_arguments(
        participation_family, 1, exposure=exposure, weights=weights
    )
    has_gate, has_process = errors == "smooth_mixture", errors == "dirichlet_process"
    has_smooth = any(map(has_smooth_term, [formula, *formulas.values()]))
    valid_slopes = ["spike_and_slab"] if has_gate or has_smooth else ["spike_and_slab", "lasso"]
    slopes = slopes or valid_slopes[-1]
    reason = "a formula with s()" if has_smooth else f"{errors} errors"
    validate_names([slopes], valid_slopes, f"`slopes` for {reason}")
    is_lasso = slopes == "lasso"
    requirements = {
        "atoms": (atoms, has_process, 'errors="dirichlet_process"'),
        "components": (components, has_gate, 'errors="smooth_mixture"'),
        "gate": (gate, has_gate, 'errors="smooth_mixture"'),
        "keep": (keep or None, not is_lasso, 'slopes="spike_and_slab"'),
    }
    for argument, (value, is_allowed, requirement) in requirements.items():
        if value is not None and not is_allowed:
            raise ValueError(f"`{argument}` needs {requirement}.")
    if atoms is not None:
        validate_count(atoms, "atoms", MAX_ATOMS)
    if components is not None:
        validate_count(components, "components", MAX_COMPONENTS)
    component_count = (components or 2) if has_gate else (atoms or 0) if has_process else 1

    validate_names(formulas, [PARTICIPATION, AMOUNT, "sigma"], "part in `formulas`")
    right_hand_sides: dict[str, RhsSpec] = {PARTICIPATION: None, AMOUNT: None, "sigma": "~ 1"}
    right_hand_sides |= formulas
    if has_gate and component_count > 1:
        right_hand_sides[GATE] = right_hand_sides[AMOUNT] if gate is None else gate

    presets = ["default", "fixed", "published"] if is_lasso else ["default", "fixed"]
    preset, overrides = parse_priors(priors, presets)
    validate_prior_settings(overrides, _list_valid_keys(errors, is_lasso))
    validate_intercept_settings(overrides)
    return ModelConfig(
        title=f"Two-part model ({errors.replace('_', ' ')} errors, {link} link)",
        formula=formula,
        family=get_family(f"two_part_{link}", include_internal=True),
        component_count=int(component_count),
        right_hand_sides=right_hand_sides,
        slope_prior="lasso" if is_lasso else "spike_and_slab",
        preset=PriorPreset(preset),
        prior_settings=overrides,
        missing=missing,
        gate_link="logit" if has_gate else None,
        observation_sources=sources,
        sharing=dict.fromkeys(right_hand_sides, "separate"),
        select=tuple(right_hand_sides),
        keep=to_name_tuple(keep),
    )


def _list_valid_keys(errors: str, is_lasso: bool) -> dict[str, tuple[str, ...]]:
    """Return the valid settings of each entry of `priors`."""
    slope_keys = ("penalty_shape", "penalty_rate") if is_lasso else ("shrinkage", "inclusion")
    term_keys = (*slope_keys, "group_scale")
    keys: dict[str, tuple[str, ...]] = {PARTICIPATION: ("mean", "sd", *term_keys)}
    if errors == "smooth_mixture":
        return keys | {
            AMOUNT: SLAB_SETTINGS,
            "sigma": (*SLAB_SETTINGS, "resolution"),
            GATE: ("sd", "inclusion", "group_scale"),
        }
    keys |= {AMOUNT: term_keys, "sigma": slope_keys, "atoms": ATOM_SETTINGS}
    if errors == "dirichlet_process":
        keys["concentration"] = CONCENTRATION_SETTINGS
    return keys
