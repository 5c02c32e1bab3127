"""The arguments of the models whose components have spike-and-slab priors."""

from collections.abc import Mapping, Sequence
from typing import Any

from pymc_smoothmix.data.formulas.parsing import RhsSpec
from pymc_smoothmix.data.time_index import TimeIndexSpec
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.model.arguments.common import (
    FamilyArgument,
    count_components,
    parse_select,
    resolve_family,
    to_name_tuple,
)
from pymc_smoothmix.model.arguments.observations import parse_observation_arguments
from pymc_smoothmix.model.arguments.prior_settings import (
    SLAB_SETTINGS,
    TERM_SETTINGS,
    TRANSITION_SETTINGS,
    parse_priors,
    validate_intercept_settings,
    validate_prior_settings,
)
from pymc_smoothmix.model.arguments.switching import (
    Switching,
    build_chain_formulas,
    parse_switching,
)
from pymc_smoothmix.model.config import (
    AUTOREGRESSION,
    GATE,
    HIERARCHICAL,
    SHARING_MODES,
    TRANSITION,
    ModelConfig,
)
from pymc_smoothmix.model.priors.presets import PriorPreset
from pymc_smoothmix.model.terms.knots import KNOT_SETTING
from pymc_smoothmix.validation import validate_names


def build_spike_slab_config(
    title: str,
    formula: str,
    *,
    family: FamilyArgument,
    links: str | Mapping[str, str] | None,
    components: int | None,
    formulas: Mapping[str, str] | None,
    sharing: str | Mapping[str, str],
    select: bool | str | Sequence[str],
    keep: str | Sequence[str],
    priors: str | Mapping[str, Any],
    missing: str,
    time_index: TimeIndexSpec | None,
    gate: str | None = None,
    gate_link: str | None = None,
    split: str | Sequence[str] = (),
    initial: str | None = None,
    transition: str | None = None,
    autoregressive: int = 0,
    switching: Switching | None = None,
    **observation_arguments: Any,
) -> ModelConfig:
    """Validate the arguments of a mixture with a gate or, without `gate_link`, a Markov chain."""
    argument, default_count = ("components", 1) if gate_link else ("states", 2)
    components = count_components(family, components, argument, default_count)
    family = resolve_family(family, links)
    parameters = family.parameter_names
    chain_formulas = build_chain_formulas(formula, family, components, transition, autoregressive)
    predictors = [*parameters, GATE] if gate_link else [*parameters, *chain_formulas]
    if AUTOREGRESSION in chain_formulas and observation_arguments["offset"] is not None:
        raise ValueError("`autoregressive` cannot take an `offset`. Subtract it from y instead.")

    formulas = formulas or {}
    if parameters[0] in formulas:
        raise ValueError(
            f"The main formula already defines {parameters[0]!r}. Remove it from `formulas`."
        )
    if GATE in formulas:
        raise ValueError("Give the gate's formula as `gate=`, not in `formulas`.")
    validate_names(formulas, parameters, f"parameter of the {family.name} family in `formulas`")
    right_hand_sides: dict[str, RhsSpec] = {name: formulas.get(name, "~ 1") for name in parameters}
    right_hand_sides[parameters[0]] = None
    if gate_link and components > 1:
        right_hand_sides[GATE] = gate
    right_hand_sides |= chain_formulas

    if isinstance(sharing, str):
        sharing = dict.fromkeys(parameters, sharing)
    elif not gate_link:
        sharing = dict.fromkeys([parameters[0], *formulas], "proportional") | dict(sharing)
    validate_names(sharing, parameters, f"parameter of the {family.name} family in `sharing`")
    validate_names(sharing.values(), SHARING_MODES, "parameterization in `sharing`")

    select = parse_select(select, predictors)
    preset, overrides = _parse_slab_priors(priors, family, select, predictors)
    for name, mode in sharing.items():
        if mode == HIERARCHICAL:
            _validate_learnt_scales(name, preset, overrides.get(name, {}))
    switching_terms = parse_switching(switching, [x for x in predictors if x != TRANSITION])
    sharing = {name: mode for name, mode in sharing.items() if name not in switching_terms}
    sources = parse_observation_arguments(family, components, **observation_arguments)
    return ModelConfig(
        title=title,
        formula=formula,
        family=family,
        component_count=components,
        right_hand_sides=right_hand_sides,
        slope_prior="spike_and_slab",
        preset=preset,
        prior_settings=overrides,
        missing=missing,
        time_index=time_index,
        gate_link=gate_link,
        state_count=1 if gate_link else components,
        observation_sources=sources,
        initial=initial,
        sharing={name: sharing.get(name, "separate") for name in parameters},
        switching=switching_terms,
        select=select,
        keep=to_name_tuple(keep),
        split=to_name_tuple(split),
    )


def _validate_learnt_scales(name: str, preset: PriorPreset, settings: Mapping[str, Any]) -> None:
    if not preset.is_adaptive or settings.keys() & {"shrinkage", "slab_variance"}:
        raise ValueError(
            f"sharing='hierarchical' learns the scale of the slopes of {name!r}, which `priors` "
            "fixes. Use the default preset without 'shrinkage' and 'slab_variance', or pass "
            "sharing='separate' or 'reference'."
        )


def _parse_slab_priors(
    priors: str | Mapping[str, Any],
    family: FamilySpec,
    select: Sequence[str],
    predictors: Sequence[str],
) -> tuple[PriorPreset, dict[str, dict[str, Any]]]:
    valid_keys: dict[str, tuple[str, ...]] = {
        parameter.name: SLAB_SETTINGS + TERM_SETTINGS for parameter in family.parameters
    }
    for name in {f.parameter_names[1] for f in family.distinct_families if f.dispersion}:
        valid_keys[name] += ("resolution",)
    if GATE in predictors:
        preset, overrides = parse_priors(priors, ("default", "fixed", "published"))
        valid_keys = {name: (*keys, KNOT_SETTING) for name, keys in valid_keys.items()}
        valid_keys[GATE] = ("sd", "inclusion", "group_scale", *TERM_SETTINGS)
    else:
        preset, overrides = parse_priors(priors, ("default", "fixed", "unit_information"))
        valid_keys[TRANSITION] = TRANSITION_SETTINGS
        for name in {TRANSITION, AUTOREGRESSION}.intersection(predictors):
            valid_keys[name] = (*["mean"] * (name == TRANSITION), "sd", "inclusion", *TERM_SETTINGS)
    validate_prior_settings(overrides, valid_keys)
    validate_intercept_settings(overrides)
    for name, settings in overrides.items():
        links = {p.link for f in family.distinct_families for p in f.parameters if p.name == name}
        if len(links) > 1 and "sd" in settings:
            raise ValueError(
                f"priors[{name!r}] cannot take 'mean' or 'sd', because the families give {name!r} "
                "different links. Remove those settings."
            )
        if name not in select and (unused_keys := settings.keys() & {"inclusion", "size"}):
            raise ValueError(
                f"priors[{name!r}][{unused_keys.pop()!r}] has no effect, because `select` does not "
                f"include {name!r}. Remove the setting, or pass select=True."
            )
    # "unit_information" only tells `markov_mixture` to use these priors, not the conjugate ones.
    return PriorPreset("default" if preset == "unit_information" else preset), overrides
