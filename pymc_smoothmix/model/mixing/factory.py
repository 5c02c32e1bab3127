"""The choice of a mixing distribution, and of its default priors, from a `ModelConfig`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.model.config import AUTOREGRESSION, GATE, TRANSITION, ModelConfig
from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.mixing.constant import ConstantMixing
from pymc_smoothmix.model.mixing.gate import LogitGate, ProbitGate
from pymc_smoothmix.model.mixing.logit_markov import LogitMarkovMixing
from pymc_smoothmix.model.mixing.markov import CompoundMarkovMixing, MarkovMixing
from pymc_smoothmix.model.mixing.panel import PanelMixing
from pymc_smoothmix.model.predictors import Predictor
from pymc_smoothmix.model.priors.distributions import DirichletPrior, GammaPrior

_GATE_TYPES = {gate_type.link_name: gate_type for gate_type in (LogitGate, ProbitGate)}


def build_mixing(
    config: ModelConfig,
    probability_priors: dict[str, DirichletPrior],
    predictors: Sequence[Predictor],
) -> Mixing:
    """Return the mixing distribution that `config` describes, given all of its `predictors`."""
    count, by_name = config.component_count, {predictor.name: predictor for predictor in predictors}
    mixing: Mixing
    if transition := by_name.get(TRANSITION):
        own = predictors[0], transition, by_name.get(AUTOREGRESSION)
        mixing = LogitMarkovMixing(count, *own, probability_priors=probability_priors)
    elif config.state_count > 1:
        markov_type = CompoundMarkovMixing if count > config.state_count else MarkovMixing
        mixing = markov_type(count, probability_priors=probability_priors)
    elif gate := by_name.get(GATE):
        assert config.gate_link
        mixing = _GATE_TYPES[config.gate_link](count, gate)
    else:
        mixing = ConstantMixing(count, probability_priors=probability_priors)
    if "groups" in config.observation_sources:
        return PanelMixing(count, mixing, probability_priors=probability_priors)
    return mixing


def build_probability_priors(config: ModelConfig, data: ModelData) -> dict[str, DirichletPrior]:
    """Return the priors of the transition matrix, the initial distribution and constant weights.

    Each row is uniform by default, except that a persistence κ is added to the diagonal of the
    transition matrix. In the compound model the states represent persistent regimes, and the
    components transitory variation. A regime's duration in rows depends on how often y is
    observed, so that model learns κ (Fox et al., 2011).
    """
    state_count, components_per_state = config.state_count, config.components_per_state
    states, priors = range(state_count), {}
    if state_count > 1 and TRANSITION not in config.right_hand_sides:
        settings = config.prior_settings.get("transition", {})
        learns_persistence = components_per_state > 1 and "persistence" not in settings
        priors["transition"] = DirichletPrior(
            "transition",
            {"state": states, "next_state": states},
            settings.get("concentration", 1.0)
            + settings.get("persistence", 0.0) * np.eye(state_count),
            GammaPrior("persistence", {}, 0.5, 0.005) if learns_persistence else None,
        )
    if state_count > 1 and (config.initial or _choose_default_initial(config, data)) == "free":
        priors["initial"] = DirichletPrior("initial", {"state": states}, np.ones(state_count))
    if components_per_state > 1 and not config.gate_link:
        coords: dict[str, Any] = {"state": states, "within_state": range(components_per_state)}
        concentration = float(config.prior_settings.get("weight", {}).get("concentration", 1))
        priors["weight"] = DirichletPrior(
            "weight", coords, np.full((state_count, components_per_state), concentration)
        )
    return priors


def _choose_default_initial(config: ModelConfig, data: ModelData) -> str:
    """Learn the initial distribution only if several series provide information about it."""
    is_free = config.preset.is_adaptive and len(data.build_sequence_index().last_steps) > 1
    return "free" if is_free else "stationary"
