"""The arguments of Geweke's Gaussian models, which have conjugate priors."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from pymc_smoothmix.data.formulas.parsing import RhsSpec
from pymc_smoothmix.families.registry import get_family
from pymc_smoothmix.model.arguments.common import parse_select, to_name_tuple
from pymc_smoothmix.model.arguments.prior_settings import (
    TRANSITION_SETTINGS,
    parse_priors,
    validate_prior_settings,
)
from pymc_smoothmix.model.config import COMMON, GATE, MAX_COMPONENTS, VARYING, ModelConfig
from pymc_smoothmix.model.priors.presets import PriorPreset
from pymc_smoothmix.validation import validate_boolean, validate_count


def build_conjugate_config(
    title: str,
    formula: str,
    *,
    priors: str | Mapping[str, Any],
    levels: Collection[Literal["state", "component"]],
    select: bool | str | Sequence[str],
    keep: str | Sequence[str],
    states: int = 1,
    components_per_state: int = 1,
    common: str | None = None,
    varying: str | None = "~ 1",
    gate: str | None = None,
    gate_link: str | None = None,
    serial_correlation: bool = True,
    **config_fields: Any,
) -> ModelConfig:
    """Validate the arguments of a conjugate model. `config_fields` go to `ModelConfig` unchanged.

    `levels` lists the levels whose count is an argument of the factory. Their prior settings are
    accepted even at a count of 1, so that one `priors` can be used in a loop over counts.
    """
    serial_correlation = validate_boolean(serial_correlation, "serial_correlation")
    validate_count(states, "states", MAX_COMPONENTS)
    validate_count(components_per_state, "components", MAX_COMPONENTS)
    validate_count(states * components_per_state, "states × components", MAX_COMPONENTS)
    right_hand_sides: dict[str, RhsSpec] = {"mu": (common, varying), "sigma": "~ 1"}
    if gate_link and components_per_state > 1:
        right_hand_sides[GATE] = gate

    offset_levels = [level for level in levels if serial_correlation or level != "state"]
    valid_keys: dict[str, tuple[str, ...]] = {
        "mu": ("mean", "sd", *(f"{level}_spread" for level in offset_levels)),
        "sigma": ("scale", "df", "resolution", *(f"{level}_df" for level in levels)),
    }
    if "state" in levels:
        valid_keys["transition"] = TRANSITION_SETTINGS
    if gate_link:
        valid_keys[GATE] = ("sd",)
    elif "component" in levels:
        valid_keys["weight"] = ("concentration",)
    preset, overrides = parse_priors(priors, ("default", "fixed", "published"))
    if preset == "published":
        raise ValueError(
            'Geweke\'s lecture publishes no hyperparameters, so there is no priors="published". '
            "Use the default, or pass a dict of settings."
        )
    validate_prior_settings(overrides, valid_keys)
    return ModelConfig(
        title=title,
        formula=formula,
        family=get_family("gaussian"),
        component_count=int(states * components_per_state),
        right_hand_sides=right_hand_sides | {COMMON: common, VARYING: varying},
        slope_prior="conjugate",
        preset=PriorPreset(preset),
        prior_settings=overrides,
        select=parse_select(select, ["mu", GATE] if gate_link else ["mu"]),
        keep=to_name_tuple(keep),
        gate_link=gate_link,
        state_count=int(states),
        serial_correlation=serial_correlation,
        **config_fields,
    )
