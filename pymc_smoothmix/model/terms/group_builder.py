"""Resolve the group-level terms of a model's formulas: their sharing, selection and priors."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.model.coefficient_sets import build_gate_sets
from pymc_smoothmix.model.config import GATE, ModelConfig
from pymc_smoothmix.model.priors.elicitation import compute_group_scales
from pymc_smoothmix.model.terms.group import GroupEffects


def build_group_terms(config: ModelConfig, data: ModelData) -> list[GroupEffects]:
    """Return the group-level terms of all predictors."""
    designs, terms = data.observation_spec.group_designs, []
    if not designs:
        return []
    scales, name_counts = compute_group_scales(config, data), Counter[str]()
    for (predictor, label), design in designs.items():
        settings = config.prior_settings.get(predictor, {})
        name = re.sub(r"\W+", "_", f"{predictor}_{design.formula.factor_label}")
        name_counts[name] += 1
        is_selected = predictor in config.select and not is_named_group_term(label, config.keep)
        terms.append(
            GroupEffects(
                name if name_counts[name] == 1 else f"{name}_{name_counts[name]}",
                predictor,
                design,
                *_build_sets(config, predictor),
                scale=float(settings.get("group_scale", scales[predictor])),
                inclusion=_get_inclusion(settings.get("inclusion", 0.5)) if is_selected else 1.0,
            )
        )
    _validate_distinct_effects(terms)
    return terms


def is_named_group_term(label: str, names: Iterable[str]) -> bool:
    """Return whether `names` has the term, ignoring spaces, parentheses and an implicit 1."""

    def normalize(text: str) -> str:
        return re.sub(r"[\s`()]", "", str(text)).removeprefix("1+")

    return normalize(label) in map(normalize, names)


def _get_inclusion(setting: float | Sequence[float]) -> float:
    """Return a fixed probability, or the mean of a beta prior."""
    values = np.asarray(setting, dtype=float)
    return float(values[0] / values.sum() if values.ndim else values)


def _build_sets(config: ModelConfig, predictor: str) -> tuple[Floats, Ints]:
    """Return the sharing matrix, and the index of each set's covariance.

    Contrasts share one covariance, so that the prior treats all components alike.
    """
    count, sharing = config.component_count, config.sharing.get(predictor)
    if count == 1 or sharing == "proportional":
        return np.ones((count, 1)), np.zeros(1, dtype=np.int64)
    if sharing == "separate" and predictor != GATE:
        return np.eye(count), np.arange(count)
    contrasts = build_gate_sets(count, is_symmetric=True).sharing_matrix
    if predictor == GATE:
        return contrasts, np.zeros(count - 1, dtype=np.int64)
    return np.column_stack([np.ones(count), contrasts]), np.minimum(np.arange(count), 1)


def _validate_distinct_effects(terms: Sequence[GroupEffects]) -> None:
    term_by_effect: dict[tuple[str, frozenset[str], str], GroupEffects] = {}
    for term in terms:
        for effect in term.design.labels:
            key = term.predictor_name, frozenset(term.design.formula.factors), effect
            if (other := term_by_effect.setdefault(key, term)) is not term:
                raise ValueError(
                    f"The terms {other.label} and {term.label} both have an effect {effect!r}. "
                    'Merge them or, to omit an intercept, start the term with "0 +".'
                )
