"""The text of `repr(model)`: the model's structure, its columns and its priors."""

from itertools import starmap

import numpy as np

from pymc_smoothmix.families.dispersion import NO_KNOT
from pymc_smoothmix.families.mixed import NAME_SEPARATOR
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.model.atom_regression import AtomRegressionSpec
from pymc_smoothmix.model.config import AUTOREGRESSION, GATE, PARTICIPATION, TRANSITION
from pymc_smoothmix.model.priors.scales import DIFFERENCES
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.model.terms.slab import SlabEffects
from pymc_smoothmix.model.two_part import TwoPartSpec


def format_headline(spec: ModelSpec) -> str:
    """Return one line with the model's title, response, components and number of rows."""
    data, observation_spec = spec.data, spec.observation_spec
    size = f"{len(data.y):,} rows"
    if observation_spec.has_any("weights"):
        size += f" that stand for {data.observation_count:,.0f}"
    if observation_spec.group_labels is not None:
        size += f" in {len(observation_spec.group_labels):,} groups"
    return f"{spec.config.title} for {data.response}: {_format_components(spec)}, {size}"


def format_model(spec: ModelSpec) -> str:
    """Return the headline, the columns that were read, and the prior of every variable."""
    lines = [format_headline(spec), "", spec.data.describe(), ""]
    lines.append(f"Priors ({_get_preset_label(spec)}), on standardised covariates")
    for effects in spec.slab_terms:
        lines.append(_format_formula(spec, effects))
        if not effects.priors:
            lines += _format_slab_prior(effects)
    if spec.conjugate_prior:
        lines += [
            f"{name} {design.formula}"
            for name, design in spec.data.designs.items()
            if name not in ("mu", "sigma")
        ]
    group_priors = [prior for term in spec.group_terms for prior in term.priors]
    lines += [f"    {prior.name:<23} {prior}" for prior in spec.priors if prior not in group_priors]
    for term in spec.group_terms:
        lines.append(f"{term.predictor_name} ~ {term.label}  ({len(term.design.levels):,} levels)")
        lines += [f"    {role:<12} {prior}" for role, prior in term.priors_by_role.items()]
    lines += [
        f"{p.effects.name}: knots' inclusion times the gate's weight" for p in spec.knot_priors
    ]
    lines += [f"{override.name} is given by the user" for _, override in spec.overrides]
    lines += [f"{name} has a tensor offset" for name in spec.config.tensor_offsets]
    if bound := spec.components.dispersion_bound:
        members = [(family, bound.limit[mask][0]) for family, mask in spec.family.members]
        lines += filter(None, starmap(_format_bound, members or [(spec.family, bound.limit)]))
    return "\n".join(lines)


def _format_bound(family: FamilySpec, limit: float) -> str | None:
    if not family.dispersion or abs(limit) == NO_KNOT:
        return None
    parameter = family.parameters[1]
    relation = "at least" if family.dispersion.exponent > 0 else "at most"
    unit = " times mu" * family.dispersion.is_proportional_to_mean
    value = parameter.link.inverse(limit)
    return f"{parameter.name} is {relation} {value:.3g}{unit}, since y has tied values"


def _format_components(spec: ModelSpec) -> str:
    count, state_count = spec.mixing.components_per_state, spec.state_count
    noun = f"{spec.family.name} component"
    if isinstance(spec, TwoPartSpec | AtomRegressionSpec):
        noun = "atom" if spec.atoms else "component"
    text = f"{count} {noun}{'s' if count > 1 else ''}"
    if spec.family.members:
        names = spec.family.name.replace(NAME_SEPARATOR, ", ")
        return f"{spec.component_count} {'states' if state_count > 1 else 'components'} ({names})"
    if state_count == 1:
        return text
    if count == 1:
        return f"{state_count} {spec.family.name} states"
    return f"{state_count} states of {text}"


def _get_preset_label(spec: ModelSpec) -> str:
    preset = spec.config.preset
    if preset.is_adaptive and spec.conjugate_prior:
        return "conjugate"
    if preset.is_adaptive and spec.state_count > 1:
        return "unit information"
    return preset.value


def _format_formula(spec: ModelSpec, effects: SlabEffects) -> str:
    name, design = effects.name, effects.design
    families = spec.family.distinct_families
    links = dict.fromkeys(p.link.name for f in families for p in f.parameters if p.name == name)
    details = {
        GATE: f"multinomial {spec.config.gate_link}",
        TRANSITION: "log odds of each change of state",
        AUTOREGRESSION: "in deviations from the states' means",
    }.get(name, f"{' and '.join(links)} link")
    has_several_sets = len(effects.coefficient_sets.labels) > 1
    if (terms := spec.config.switching.get(name)) is not None:
        details += f", switching: {'all' if terms is True else ', '.join(terms or ['none'])}"
    elif links and name != PARTICIPATION and has_several_sets and design.columns:
        details += f", {spec.config.sharing[name]}"
    return f"{name} {design.formula}  ({details})"


def _format_slab_prior(effects: SlabEffects) -> list[str]:
    prior, lines = effects.prior, []
    if "intercept" in effects.variable_names:
        lines += [f"    intercept  Normal({prior.intercept_mean:.3g}, sd {prior.intercept_sd:.3g})"]
    if not effects.design.columns:
        return lines
    conditional_sds = np.diag(prior.precision) ** -0.5 / prior.root_scale
    limits = dict.fromkeys(f"{sd:.3g}" for sd in (conditional_sds.min(), conditional_sds.max()))
    lines.append(f"    slopes     Normal(0, sd {' to '.join(limits)} for a term on its own)")
    if prior.scales:
        scope = "each term and the intercept" if prior.scales.scales_intercept else "each term"
        lines.append(f"    scales     learnt for {scope}, which gives Cauchy tails")
        if DIFFERENCES in prior.scales.labels:
            lines.append("    contrasts  shrunk toward 0 by one learnt scale")
    kept_terms = [term for term in effects.design.terms if term not in effects.selectable_terms]
    inclusion = f"probability {prior.inclusion:g}" if effects.selectable_terms else "always"
    if "inclusion" in effects.variable_names:
        inclusion = "probability Beta({:g}, {:g})".format(*prior.inclusion_beta or ())
    if kept_terms and effects.selectable_terms:
        inclusion += f"; always for {', '.join(kept_terms)}"
    if len(prior.heredity):
        inclusion += "; only with its lower-order terms"
    return [*lines, f"    inclusion  {inclusion}"]
