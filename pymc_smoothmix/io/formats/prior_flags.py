"""The three stored values that encode `ModelConfig.preset` and `ModelConfig.slope_prior`."""

from typing import Any

from pymc_smoothmix.model.config import ModelConfig
from pymc_smoothmix.model.priors.presets import PriorPreset


def encode_prior_flags(config: ModelConfig) -> dict[str, Any]:
    """Return the values under their keys in format 2."""
    preset_name = "published" if config.preset.is_published else "default"
    return {
        "prior_preset": "conjugate" if config.slope_prior == "conjugate" else preset_name,
        "adaptive_priors": config.preset.is_adaptive,
        "lasso": config.slope_prior == "lasso",
    }


def decode_prior_flags(preset_name: str, is_adaptive: bool, is_lasso: bool) -> dict[str, Any]:
    """Return the keyword arguments `preset` and `slope_prior` of `ModelConfig`."""
    preset = PriorPreset.DEFAULT if is_adaptive else PriorPreset.FIXED
    slope_prior = "lasso" if is_lasso else "spike_and_slab"
    return {
        "preset": PriorPreset.PUBLISHED if preset_name == "published" else preset,
        "slope_prior": "conjugate" if preset_name == "conjugate" else slope_prior,
    }
