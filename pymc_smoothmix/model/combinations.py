"""Validation of the combinations of terms and options."""

import numpy as np

from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.data.survey_design import read_survey_design
from pymc_smoothmix.model.config import TRANSITION, ModelConfig


def validate_combinations(config: ModelConfig, data: ModelData) -> None:
    """Raise ValueError if the model has terms that one of its options does not support."""
    group_terms = list(data.observation_spec.group_designs)
    smooths = [
        (name, design.terms[term])
        for name, design in data.designs.items()
        for term in np.flatnonzero(design.find_smooth_terms())
    ]
    has_tensors = config.tensor_offsets or config.coefficient_priors
    if TRANSITION in config.right_hand_sides:
        options = "`transition` or `autoregressive`"
        for _, label in group_terms + smooths:
            raise ValueError(
                f"A model with {options} cannot have the term {label}. Use a factor, or a spline "
                "such as bs(x, df=5), instead."
            )
        if has_tensors:
            raise ValueError(f"A model with {options} cannot take tensors. Remove them.")
    for name, label in group_terms + smooths:
        if config.switching.get(name, True) is not True:
            raise ValueError(
                f"`switching` cannot restrict {name!r}, which has the term {label}. Use `sharing`."
            )
    if data.observation_spec.is_survey:
        read_survey_design(data.observation_spec, data.frame)
        for _, label in group_terms:
            raise ValueError(
                f"A model with `survey_weights` cannot have the term {label}. Pass the sampled "
                "clusters as `survey_clusters`."
            )
        if config.select or has_tensors:
            raise ValueError(
                "The correction for the survey design mixes the coefficients, so a model with "
                "`survey_weights` cannot take `select` or tensors. Remove them."
            )
