"""Stacking of predictive distributions (Yao, Vehtari, Simpson and Gelman, 2018)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pymc_smoothmix.api.fit import Fit
from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.evaluation.comparison import compare
from pymc_smoothmix.posterior.predictions import build_prediction_inputs
from pymc_smoothmix.prediction.mixtures.stacked import StackedMixture
from pymc_smoothmix.prediction.predictive import Predictive
from pymc_smoothmix.validation import validate_boolean

_MIN_WEIGHT = 1e-6  # The optimiser reports a weight of 0 as a tiny positive number.


class Stack:
    """Several fits as one predictive distribution, p(y | x) = Σ_m w_m·p_m(y | x, data).

    `smx.stack` returns it.

    Attributes
    ----------
    fits : dict
        Each `Fit`, by name.
    weights : pandas.Series
        The weight w of each fit. They sum to 1.
    """

    def __init__(self, fits: Mapping[Any, Fit], weights: Floats) -> None:
        self.fits = dict(fits)
        names = pd.Index(list(fits), tupleize_cols=False)
        self.weights = pd.Series(weights / weights.sum(), names, name="weight")

    def __repr__(self) -> str:
        return f"Stack of {len(self.fits)} fits:\n{self.weights.round(3).to_string()}"

    def predict(self, data: Any = None, *, latent: bool = False) -> Predictive:
        """Return the weighted average of the fits' predictive distributions.

        Its credible intervals pool the fits' draws in proportion to the weights, so they include
        the fits' disagreement.

        Parameters
        ----------
        data, latent
            As in `Fit.predict`.

        Returns
        -------
        Predictive
            The distribution at each row. It has no `membership`.
        """
        latent, weights = validate_boolean(latent, "latent"), np.asarray(self.weights, float)
        fits = [fit for fit, weight in zip(self.fits.values(), weights, strict=True) if weight]
        mixtures, (index, *other_indices), (y, *_) = zip(
            *(build_prediction_inputs(fit.draws, data, latent) for fit in fits), strict=True
        )
        if not all(map(index.equals, other_indices)):
            raise ValueError(
                "The fits predict different rows, for example because they have different lags or "
                "dropped different rows. Pass `data` that all of them can predict."
            )
        return Predictive(StackedMixture(mixtures, weights[weights > 0]), index, y)


def stack(
    fits: Mapping[Any, Fit] | list[Fit], data: Any = None, *, weights: Any = None, **options: Any
) -> Stack:
    """Combine fits into one predictive distribution.

    The weights maximise the leave-one-out log score of the combination, Σ_i log Σ_m w_m·p_m(y_i |
    other y). They are the `weight` column of ``smx.compare(fits, refit=False)``.

    Parameters
    ----------
    fits : dict or list
        Fits to the same response and rows, by name. They may have different families, if those
        have the same point masses.
    data : DataFrame-like, optional
        Held-out rows whose log score the weights maximise instead.
    weights : dict, pandas.Series or sequence, optional
        Your own non-negative weights, by name or in order. They are normalised.
    **options
        Passed to `smx.compare`, such as ``refit=True`` or ``score="lfo"``.

    Returns
    -------
    Stack

    Raises
    ------
    ValueError
        If the fits' densities are not comparable.
    """
    fits = fits if isinstance(fits, Mapping) else dict(enumerate(fits))
    _validate_fits(fits)
    if weights is not None:
        if data is not None or options:
            raise ValueError("`data` and the options only estimate `weights`. Remove them.")
        return Stack(fits, _resolve_weights(weights, list(fits)))
    if options.get("score") == "evidence":
        raise ValueError(
            'Stacking needs pointwise scores. To average by the evidence, pass the "probability" '
            'column of `smx.compare(fits, score="evidence")` as `weights`.'
        )
    if len(fits) == 1:
        return Stack(fits, np.ones(1))
    # Leave-future-out drifts too far from its first fit to do without refits.
    has_lags = any(fit.spec.data.has_lagged_response for fit in fits.values())
    options.setdefault("refit", has_lags or options.get("score") == "lfo")
    estimates = _resolve_weights(compare(fits, data, **options)["weight"], list(fits))
    return Stack(fits, np.where(estimates < _MIN_WEIGHT, 0, estimates))


def _validate_fits(fits: Mapping[Any, Fit]) -> None:
    if not fits:
        raise ValueError("`fits` is empty. Pass a dict or a list of results of `smx.fit`.")
    (first_name, first), *_ = fits.items()
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise TypeError(f"fits[{name!r}] must be a `Fit`, not {type(fit).__name__}.")
        supports = first.spec.family.support, fit.spec.family.support
        if fit.spec.data.response != first.spec.data.response:
            raise ValueError(
                f"{first_name!r} predicts {first.spec.data.response!r}, but {name!r} predicts "
                f"{fit.spec.data.response!r}. Fit both to the same response; for log(y), use "
                'family="lognormal".'
            )
        if len({(support.is_discrete, *support.atoms) for support in supports}) > 1:
            raise ValueError(
                f"{first_name!r} describes {supports[0].description} and {name!r} "
                f"{supports[1].description}, so one has a probability where the other has a "
                "density. Stack families with the same point masses."
            )


def _resolve_weights(weights: Any, names: list[Any]) -> Floats:
    """Return `weights` (fit,) in the order of `names`."""
    if isinstance(weights, Mapping | pd.Series):
        weights = dict(weights)
        if weights.keys() != set(names):
            raise ValueError(f"`weights` must have the keys {names}, not {list(weights)}.")
        weights = [weights[name] for name in names]
    values = np.asarray(weights, dtype=float)
    if values.shape != (len(names),) or not (values.min() >= 0 and 0 < values.sum() < np.inf):
        raise ValueError(
            f"`weights` must be {len(names)} finite, non-negative numbers with a positive sum, "
            f"not {values.tolist()}."
        )
    return values
