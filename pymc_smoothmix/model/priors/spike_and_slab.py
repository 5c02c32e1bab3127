"""The spike-and-slab terms of a model: which formula terms are selectable, under what prior."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.data.formulas.hierarchy import find_lower_order_terms
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.model.coefficient_sets import (
    CoefficientSets,
    build_expert_sets,
    build_gate_sets,
    build_switching_sets,
    build_transition_sets,
)
from pymc_smoothmix.model.config import AUTOREGRESSION, GATE, HIERARCHICAL, TRANSITION, ModelConfig
from pymc_smoothmix.model.priors.distributions import INTERCEPT
from pymc_smoothmix.model.priors.elicitation import (
    CoefficientPrior,
    count_observations,
    elicit_priors,
)
from pymc_smoothmix.model.priors.moments import compute_correlation
from pymc_smoothmix.model.priors.scales import build_scale_prior
from pymc_smoothmix.model.priors.selectable import (
    find_named_terms,
    find_selectable_terms,
    validate_term_names,
)
from pymc_smoothmix.model.priors.smoothness import apply_roughness_penalties
from pymc_smoothmix.model.terms.knots import KNOT_SETTING
from pymc_smoothmix.model.terms.slab import SlabEffects

SWAP_CANDIDATE_COUNT = 3
_MIN_SWAP_CORRELATION = 0.5
_MIN_TERMS_FOR_LEARNED_INCLUSION = 10


def build_slab_terms(config: ModelConfig, data: ModelData) -> list[SlabEffects]:
    """Return the fixed effects of each parameter of the family, then those of the mixing."""
    weight, is_adaptive = count_observations(config, data), config.preset.is_adaptive
    correlation_by_design = {
        design: compute_correlation(design.build_matrix(data.frame), weight)
        for design in set(data.designs.values())
    }
    correlations = {name: correlation_by_design[design] for name, design in data.designs.items()}
    terms = []
    for name, prior in elicit_priors(config, data, correlations).items():
        settings = config.prior_settings.get(name, {})
        design = data.designs[name]
        precision = apply_roughness_penalties(design, prior.precision, correlations[name])
        is_default = ~_find_overridden_columns(config, name, design)
        precision *= np.outer(is_default, is_default) | np.eye(len(precision), dtype=bool)
        effects = _build_effects(config, name, design, replace(prior, precision=precision))
        effects = _apply_fixed_scales(effects, settings, data.observation_count)
        effects = _add_learned_scales(effects, config)
        terms.append(configure_selection(effects, settings, correlations[name], is_adaptive))
    return terms


def _build_effects(
    config: ModelConfig, name: str, design: Design, prior: CoefficientPrior
) -> SlabEffects:
    """Apply `sharing`, `select`, `split` and `keep` to the predictor `name`."""
    sets, is_selected = _build_sets(config, name, design), name in config.select
    is_split = find_named_terms(design, config.split) | design.find_thin_plate_terms()
    split_design = design.split_terms(is_split & is_selected & ~design.find_smooth_terms())
    parent_indices = design.term_indices[split_design.term_starts]
    is_lower_order = find_lower_order_terms(design.formula_terms) & config.preset.is_adaptive
    is_lower_order = is_lower_order[np.ix_(parent_indices, parent_indices)]
    is_kept = find_named_terms(split_design, config.keep)
    is_kept[split_design.term_indices[_find_overridden_columns(config, name, design)]] = True
    terms, heredity = find_selectable_terms(
        split_design, is_kept | (not is_selected), is_lower_order
    )
    prior = replace(prior, heredity=heredity)
    return SlabEffects(name, split_design, sets, prior, selectable_terms=terms)


def _build_sets(config: ModelConfig, name: str, design: Design) -> CoefficientSets:
    is_symmetric = not config.preset.is_published
    if name == GATE:
        return build_gate_sets(config.component_count, is_symmetric)
    if name == TRANSITION:
        return build_transition_sets(config.state_count)
    is_used = config.family.find_components(name, config.component_count)
    if name not in (*config.switching, AUTOREGRESSION):
        sharing = config.sharing[name] if design.columns else "separate"
        return build_expert_sets(int(is_used.sum()), sharing, is_symmetric).restrict(is_used)
    is_switching = _find_switching_columns(name, design, config.switching.get(name, ()))
    if name != AUTOREGRESSION:
        return build_switching_sets(int(is_used.sum()), is_switching).restrict(is_used)
    is_switching[0] = is_switching[1:].any()
    sets = build_switching_sets(config.state_count, is_switching)
    return replace(sets, intercept_sets=slice(0, 0))


def _find_switching_columns(name: str, design: Design, terms: bool | tuple[str, ...]) -> Bools:
    """Return which coefficients (1 + column,) belong to the `terms` in `ModelConfig.switching`."""
    if isinstance(terms, bool):
        return np.full(1 + len(design.columns), terms)
    validate_term_names([design], set(terms) - {INTERCEPT}, f"switching[{name!r}]")
    is_switching, has_intercept = find_named_terms(design, terms), INTERCEPT in terms
    # A term's columns are centred and orthogonalised, so it also changes its lower-order terms.
    is_required = find_lower_order_terms(design.formula_terms)[is_switching].any(axis=0)
    missing = list(compress(design.terms, is_required & ~is_switching))
    if is_switching.any() and not has_intercept and name != AUTOREGRESSION:
        missing.insert(0, INTERCEPT)
    if missing:
        raise ValueError(
            "A term can switch only together with the intercept and its lower-order terms. Add "
            f"{missing} to switching[{name!r}]."
        )
    return np.append(has_intercept, is_switching[design.term_indices])


def _add_learned_scales(effects: SlabEffects, config: ModelConfig) -> SlabEffects:
    """Learn the scale of each smooth, and of each slope whose prior variance is not fixed.

    A steep slope also puts the intercept, at the mean of the covariates, far from where the data
    are informative. So the intercept of a mean or a probability gets heavy tails with its slopes.
    The intercept of a dispersion or shape stays normal, since its likelihood may be flat in a tail.
    """
    name, design = effects.name, effects.design
    settings = config.prior_settings.get(name, {})
    is_fixed_term = find_named_terms(design, settings.get("slab_variance", {}))
    fixing_key = "sd" if name in (GATE, TRANSITION) else "shrinkage"
    is_adaptive = config.preset.is_adaptive and fixing_key not in settings
    is_adaptive &= name != AUTOREGRESSION
    is_learned = (~is_fixed_term & (is_adaptive | design.find_smooth_terms()))[design.term_indices]
    is_learned &= ~_find_overridden_columns(config, name, design)
    is_adaptive &= INTERCEPT not in config.coefficient_priors.get(name, {})
    first, *others = config.family.parameters
    probabilities = [parameter.name for parameter in others if parameter.link.bounds == (0, 1)]
    is_mean = name in (GATE, TRANSITION, first.name, *probabilities)
    scales_intercept = bool(is_adaptive and is_mean and is_learned.any() and "sd" not in settings)
    scales = build_scale_prior(design, effects.selectable_terms, is_learned, scales_intercept)
    count = int(config.family.find_components(name, config.component_count).sum())
    if scales and config.sharing.get(name) == HIERARCHICAL and count > 1:
        scales = scales.add_contrasts(count - 1)
    return replace(effects, prior=replace(effects.prior, scales=scales))


def _find_overridden_columns(config: ModelConfig, name: str, design: Design) -> Bools:
    """Return the columns (column,) whose default prior is ignored, so must be a separate factor."""
    labels = config.coefficient_priors.get(name, {})
    return np.array([column in labels for column in design.columns], dtype=bool)


def validate_term_arguments(config: ModelConfig, data: ModelData) -> None:
    """Raise if `keep` or `split` names a term that no formula has."""
    group_labels = [label for _, label in data.observation_spec.group_designs]
    validate_term_names(data.designs.values(), config.keep, "`keep`", group_labels)
    validate_term_names(data.designs.values(), config.split, "`split`")


def _apply_fixed_scales(
    effects: SlabEffects, settings: Mapping[str, Any], row_count: float
) -> SlabEffects:
    """Apply `slab_variance` to its terms, and each set's `shrinkage` to the other terms."""
    name, design, prior = effects.name, effects.design, effects.prior
    variances = settings.get("slab_variance", {})
    validate_term_names([design], variances, f"priors[{name!r}]['slab_variance']")
    fixed_precision = np.zeros(len(design.columns))
    for term, variance in variances.items():
        fixed_precision[find_named_terms(design, [term])[design.term_indices]] = 1 / variance
    is_free = fixed_precision == 0
    if variances:
        precision = prior.precision * np.outer(is_free, is_free) + np.diag(fixed_precision)
        prior = replace(prior, precision=precision)
    if np.ndim(shrinkage := settings.get("shrinkage", row_count)) and design.columns:
        labels = effects.coefficient_sets.labels[effects.coefficient_sets.slope_sets]
        if len(shrinkage) != len(labels):
            raise ValueError(
                f"priors[{name!r}]['shrinkage'] needs one number, or one for each set of slopes: "
                f"{list(labels)}."
            )
        root_scale = np.sqrt(row_count / np.array(shrinkage, dtype=float))
        prior = replace(prior, root_scale=np.where(is_free, root_scale[:, None], 1.0))
    return replace(effects, prior=prior)


def configure_selection(
    effects: SlabEffects, settings: Mapping[str, Any], correlation: Floats, is_adaptive: bool
) -> SlabEffects:
    """Set the prior inclusion probability, and find each term's swap candidates.

    If `is_adaptive` and there are many selectable terms, the probability is learnt, under a beta
    prior whose mean is the default probability.
    """
    prior = replace(effects.prior, swap_candidates=_find_swap_candidates(effects, correlation))
    inclusion = settings.get("inclusion", prior.inclusion)
    term_count = len(effects.selectable_terms)
    has_many_terms = term_count >= _MIN_TERMS_FOR_LEARNED_INCLUSION
    if "size" in settings:
        if not settings["size"] < term_count:
            raise ValueError(
                f"The expected size of {effects.name!r} must be below its {term_count} selectable "
                f"term(s), not {settings['size']}."
            )
        inclusion = settings["size"] / term_count
    elif is_adaptive and has_many_terms and not settings.keys() & {"inclusion", KNOT_SETTING}:
        inclusion = 1.0, 1 / inclusion - 1
    if np.ndim(inclusion):
        alpha, beta = map(float, inclusion)
        prior, inclusion = replace(prior, inclusion_beta=(alpha, beta)), alpha / (alpha + beta)
    return replace(effects, prior=replace(prior, inclusion=inclusion))


def _find_swap_candidates(effects: SlabEffects, correlation: Floats) -> Ints:
    """Return the most correlated other terms (selectable term, candidate), or the term itself.

    The correlation of two terms is the largest absolute correlation between their columns. A
    smooth is paired with its linear term, so that the two can enter and leave together.
    """
    design, term_count = effects.design, len(effects.selectable_terms)
    if not term_count:
        return np.zeros((0, SWAP_CANDIDATE_COUNT), dtype=np.int64)
    term_correlation = np.abs(correlation)
    for axis in (0, 1):
        term_correlation = np.maximum.reduceat(term_correlation, design.term_starts, axis=axis)
    is_selectable = np.isin(design.terms, effects.selectable_terms)
    term_correlation = term_correlation[np.ix_(is_selectable, is_selectable)].round(9)
    is_smooth = design.find_smooth_terms()[is_selectable]
    smooths, linear_terms = effects.heredity[is_smooth[effects.heredity[:, 0]]].T
    term_correlation[smooths, linear_terms] = term_correlation[linear_terms, smooths] = 1.0
    np.fill_diagonal(term_correlation, _MIN_SWAP_CORRELATION)
    order = np.argsort(-term_correlation, axis=1, kind="stable")
    candidate_counts = np.maximum((term_correlation > _MIN_SWAP_CORRELATION).sum(axis=1), 1)
    ranks = np.arange(SWAP_CANDIDATE_COUNT) % candidate_counts[:, None]
    return np.take_along_axis(order, ranks, axis=1)
