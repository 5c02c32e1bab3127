"""Fixed effects under the adaptive Bayesian lasso, for a predictor with one coefficient set."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pymc_smoothmix.model.config import ModelConfig
from pymc_smoothmix.model.priors.distributions import GammaPrior, LaplacePrior, NormalPrior, Prior
from pymc_smoothmix.model.terms.slab import SlabEffects


@dataclass(frozen=True, eq=False)
class LassoEffects(SlabEffects):
    """Each slope has a Laplace prior with its own penalty g ~ Gamma, and no indicator."""

    penalty_shape: float
    penalty_rate: float
    has_cauchy_intercept: bool

    @property
    def intercept_precision_name(self) -> str:
        """The name of the Gamma(½, ½) precision factor that makes the intercept Cauchy."""
        return f"{self.name}_intercept_precision"

    @cached_property
    def variable_names(self) -> dict[str, str]:
        """The names of the intercept and the slopes, by role."""
        names = self._build_variable_names()
        return names | ({"slab": f"{self.name}_slopes"} if "slab" in names else {})

    @cached_property
    def priors(self) -> list[Prior]:
        names = self.variable_names
        set_coords: dict[str, Any] = {f"{self.name}_owner": self.coefficient_sets.labels}
        column_coords: dict[str, Any] = {f"{self.name}_column": self.design.columns}
        priors: list[Prior] = []
        if "intercept" in names:
            factor_name = self.intercept_precision_name if self.has_cauchy_intercept else None
            if factor_name:
                priors.append(GammaPrior(factor_name, {}, 0.5, 0.5))
            priors.append(
                NormalPrior(
                    names["intercept"],
                    set_coords,
                    mean=np.array([self.prior.intercept_mean]),
                    precision=np.array([[self.prior.intercept_sd**-2]]),
                    precision_factor=factor_name,
                )
            )
        if "slab" in names:
            priors += [
                GammaPrior(self.penalty_name, column_coords, self.penalty_shape, self.penalty_rate),
                LaplacePrior(names["slab"], set_coords | column_coords, self.penalty_name),
            ]
        return priors


def convert_to_lasso(effects: SlabEffects, config: ModelConfig) -> LassoEffects:
    """Return `effects` with the lasso instead of the spike and slab."""
    settings, prior = config.prior_settings.get(effects.name, {}), effects.prior
    if config.preset.is_published and "sd" not in settings:
        prior = replace(prior, intercept_mean=0.0, intercept_sd=10.0)
    return LassoEffects(
        effects.name,
        effects.design,
        effects.coefficient_sets,
        replace(prior, scales=None),
        # A shape of ½ gives each slope Cauchy tails.
        penalty_shape=settings.get("penalty_shape", 0.5 if config.preset.is_adaptive else 1.0),
        penalty_rate=settings.get("penalty_rate", 0.05),
        has_cauchy_intercept=bool(prior.scales and prior.scales.scales_intercept),
    )
