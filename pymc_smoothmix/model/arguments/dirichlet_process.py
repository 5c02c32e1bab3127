"""The arguments of `dirichlet_process_mixture`."""

from collections.abc import Mapping, Sequence
from typing import Any

from pymc_smoothmix.families.registry import get_family
from pymc_smoothmix.model.arguments.common import parse_select, to_name_tuple
from pymc_smoothmix.model.arguments.observations import parse_observation_arguments
from pymc_smoothmix.model.arguments.prior_settings import parse_priors, validate_prior_settings
from pymc_smoothmix.model.config import MAX_ATOMS, ModelConfig
from pymc_smoothmix.model.priors.presets import PriorPreset
from pymc_smoothmix.validation import validate_count, validate_names

DIRICHLET_PROCESS_TITLE = "Dirichlet-process mixture"
"""It identifies the model in a saved fit, so it is part of the file format."""

ATOM_SETTINGS = ("mean", "spread", "shape", "rate", "resolution")
CONCENTRATION_SETTINGS = ("shape", "rate")


def build_dirichlet_process_config(
    formula: str,
    *,
    formulas: Mapping[str, str],
    atoms: int | None,
    select: bool | str | Sequence[str],
    keep: str | Sequence[str],
    priors: str | Mapping[str, Any],
    offset: str | float | None,
    weights: str | None,
    missing: str,
) -> ModelConfig:
    """Validate the arguments of `dirichlet_process_mixture`."""
    family, predictors = get_family("gaussian"), ("mu", "sigma")
    if atoms is not None:
        validate_count(atoms, "atoms", MAX_ATOMS)
    validate_names(formulas, ["sigma"], "parameter in `formulas`")
    select = parse_select(select, predictors)

    preset, overrides = parse_priors(priors, ("default", "fixed"))
    valid_keys: dict[str, tuple[str, ...]] = {
        name: ("shrinkage", "inclusion") if name in select else ("shrinkage",)
        for name in predictors
    }
    valid_keys["mu"] += ("group_scale",)
    valid_keys |= {"atoms": ATOM_SETTINGS, "concentration": CONCENTRATION_SETTINGS}
    validate_prior_settings(overrides, valid_keys)
    return ModelConfig(
        title=DIRICHLET_PROCESS_TITLE,
        formula=formula,
        family=family,
        component_count=int(atoms or 0),
        right_hand_sides={"mu": None, "sigma": formulas.get("sigma", "~ 1")},
        slope_prior="spike_and_slab",
        preset=PriorPreset(preset),
        prior_settings=overrides,
        missing=missing,
        observation_sources=parse_observation_arguments(family, 1, offset=offset, weights=weights),
        sharing=dict.fromkeys(predictors, "separate"),
        select=select,
        keep=to_name_tuple(keep),
    )
