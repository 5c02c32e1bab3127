"""Validation of the options of `smx.fit`, which runs before any sampling."""

import inspect
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np
import pymc as pm
from pymc.progress_bar import ProgressBarOptions

from pymc_smoothmix.validation import validate_names, validate_positive_integer

METHODS = ("gibbs", "nuts", "variational")
_SAMPLE_OPTIONS = {*inspect.signature(pm.sample).parameters, "target_accept"}
_VARIATIONAL_OPTIONS = {"draws", "tune", "chains", "cores", "random_seed", "progressbar", "correct"}


def validate_sampling_options(model: pm.Model, options: Mapping[str, Any]) -> None:
    """Reject `options` that `smx.fit` does not accept, or whose result a `Fit` cannot read."""
    method = options.get("method", "gibbs")
    validate_names([method], METHODS, "`method`")
    for name in ("draws", "chains", "cores"):
        validate_positive_integer(name, options.get(name), optional=True)
    _validate_tune(options.get("tune"))
    _validate_progressbar(options.get("progressbar", True))
    if unknown_names := sorted(options.keys() - _list_option_names(method) - {"method"}):
        raise TypeError(f"Unknown option(s) {unknown_names} for `smx.fit` with method={method!r}.")
    if not options.get("return_inferencedata", True):
        raise ValueError(
            "A Fit needs `return_inferencedata=True`. Remove the option and read `fit.idata`, or "
            "call `pm.sample` directly."
        )
    if (names := options.get("var_names")) is not None and (
        missing_names := [
            variable.name for variable in model.free_RVs if variable.name not in names
        ]
    ):
        raise ValueError(
            f"A Fit needs every free variable, but `var_names` lacks {missing_names}. Add them, or "
            "remove `var_names`."
        )


def normalize_sampling_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Convert validated `options`, such as ``tune=1e3``, to the types that `pm.sample` requires."""
    converters = {"tune": int, "cores": int, "progressbar": bool}
    return {
        name: converters[name](value)
        if name in converters and not isinstance(value, str | None)
        else value
        for name, value in options.items()
    }


def _validate_tune(tune: Any) -> None:
    is_count = isinstance(tune, Real) and float(tune) >= 0 and float(tune).is_integer()
    if not (tune is None or is_count):
        raise ValueError(f"`tune` must be a non-negative integer, not {tune!r}.")


def _validate_progressbar(value: Any) -> None:
    layouts = get_args(ProgressBarOptions)
    if not (isinstance(value, Integral | np.bool_ | str) and value in (0, 1, *layouts)):
        raise ValueError(f"`progressbar` must be True, False or one of {layouts}, not {value!r}.")


def _list_option_names(method: str) -> set[str]:
    if method == "variational":
        return _VARIATIONAL_OPTIONS
    names = _SAMPLE_OPTIONS | {step.name for step in pm.step_methods.STEP_METHODS}
    if method == "nuts":  # PyMC forwards these options when NUTS is the only step method.
        for step in pm.NUTS.__mro__:
            names |= inspect.signature(step.__init__).parameters.keys()
    return names - {"model", "self", "args", "kwargs"}
