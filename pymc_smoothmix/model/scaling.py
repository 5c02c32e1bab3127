"""The transformation of the design matrices on which the default priors are stated."""

from dataclasses import replace
from functools import cache

from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.data.formulas.orthogonalization import orthogonalize, restandardize
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.model.config import COMMON, VARYING, ModelConfig
from pymc_smoothmix.model.priors.elicitation import count_observations


def orthogonalize_designs(config: ModelConfig, data: ModelData) -> ModelData:
    """Return `data` with its designs standardised over trials and then orthogonalised.

    Predictors that shared a `Design` object still share one.
    """
    weight = count_observations(config, data)

    @cache
    def transform_design(design: Design, *subsets: Design) -> Design:
        if config.family.has_trials and design.columns:
            design = restandardize(design, data.frame, weight)
        return orthogonalize(design, data.frame, weight, subsets)

    # The common and varying designs only select columns of mu, so they stay untransformed.
    subsets = {name: data.designs[name] for name in (COMMON, VARYING) if name in data.designs}
    designs = {
        name: subsets.get(name)
        or transform_design(design, *(subsets.values() if name == "mu" else ()))
        for name, design in data.designs.items()
    }
    return replace(data, designs=designs)
