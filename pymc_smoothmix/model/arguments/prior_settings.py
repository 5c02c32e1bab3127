"""Parsing and validation of the `priors` argument."""

import copy
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from pymc_smoothmix.model.terms.knots import KNOT_SETTING
from pymc_smoothmix.validation import validate_names

SLAB_SETTINGS = ("mean", "sd", "shrinkage", "inclusion", "group_scale")
TERM_SETTINGS = ("size", "slab_variance")
TRANSITION_SETTINGS = ("concentration", "persistence")


def parse_priors(priors: str | Mapping[str, Any], presets: Collection[str]) -> tuple[str, dict]:
    """Return the name of one of the `presets`, and a copy of the settings that override it."""
    overrides = {"preset": priors} if isinstance(priors, str) else copy.deepcopy(dict(priors))
    preset = overrides.pop("preset", "default")
    validate_names([preset], presets, "preset of `priors`")
    return preset, overrides


def validate_prior_settings(
    overrides: Mapping[str, Any], valid_keys: Mapping[str, Sequence[str]]
) -> None:
    """Raise if `overrides` has an unknown parameter, an unknown key or an invalid value."""
    validate_names(overrides, valid_keys, "parameter in `priors`")
    for name, settings in overrides.items():
        keys = valid_keys[name]
        if not isinstance(settings, Mapping):
            raise TypeError(f"priors[{name!r}] must be a dict with keys among {list(keys)}.")
        validate_names(settings, keys, f"setting in priors[{name!r}]")
        if "size" in settings and "inclusion" in settings:
            raise ValueError(f"priors[{name!r}] takes 'inclusion' or 'size', but not both.")
        for key, value in settings.items():
            validate_prior_setting(f"priors[{name!r}][{key!r}]", key, value, "size" in keys)


def validate_intercept_settings(overrides: Mapping[str, Any]) -> None:
    """Raise if an intercept's prior has a mean but no sd: moment matching needs both."""
    for name, settings in overrides.items():
        if name != "atoms" and "mean" in settings and "sd" not in settings:
            raise ValueError(f"priors[{name!r}] has a 'mean', so it needs an 'sd' too.")


def validate_prior_setting(argument: str, key: str, value: Any, allows_sequence: bool) -> None:
    """Raise if `value` is invalid for the setting `key`, which messages call `argument`.

    If `allows_sequence`, "inclusion" may be the two parameters of a beta prior, and "shrinkage"
    may have one value for each coefficient set.
    """
    if key == KNOT_SETTING:
        validate_names([value], ["gate"], argument)
        return
    lower, upper = -np.inf if key == "mean" else 0, 1 if key == "inclusion" else np.inf
    numbers = [value]
    is_sequence = allows_sequence and isinstance(value, tuple | list | np.ndarray)
    if key == "slab_variance":
        if not isinstance(value, Mapping):
            raise TypeError(f"{argument} must be a dict from terms to variances.")
        numbers = list(value.values())
    elif is_sequence and (key == "shrinkage" or (key == "inclusion" and len(value) == 2)):
        numbers, upper, argument = list(value), np.inf, f"Each element of {argument}"
    for number in numbers:
        is_in_range = isinstance(number, Real) and lower < float(number) < upper
        if not (is_in_range or (key in ("persistence", "resolution") and number == 0)):
            raise ValueError(
                f"{argument} must be a number strictly between {lower} and {upper}, not {number!r}."
            )
