"""Exact stationary moments of a Markov mixture whose components are linear autoregressions."""

import re
from collections.abc import Callable

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.links import IDENTITY
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.posterior.series.moments import compute_component_cumulants
from pymc_smoothmix.posterior.series.response_lags import ResponseLags
from pymc_smoothmix.posterior.series.switching_autoregression import (
    SwitchingAutoregression,
    count_equations,
)
from pymc_smoothmix.prediction.mixtures.posterior import take_draws
from pymc_smoothmix.prediction.thinning import select_evenly_spaced

_LOCATION_FAMILIES = ("gaussian", "student_t", "split_t")
_AFFINE_CODE = re.compile(r"_column_0|(I|center|scale|standardize)\(_column_0\)")
_MAX_EQUATIONS = 150
_CHUNK_SIZE = 2**22  # elements of the moment operators in memory at once


def has_closed_form(spec: ModelSpec, lags: ResponseLags) -> bool:
    """Return whether the noise is additive, only the location is affine in lags, and T is small."""
    family = spec.family
    if family.name not in _LOCATION_FAMILIES or family.parameters[0].link is not IDENTITY:
        return False
    if count_equations(spec.state_count, lags.order) > _MAX_EQUATIONS:
        return False
    response = spec.data.response_expression
    if any(term.source != response or term.transform.decay is not None for term in lags.terms):
        return False
    for index, predictor in enumerate(spec.predictors):
        for factors in predictor.design.get_term_keys():
            lagged = [factor for factor in factors if lags.labels.intersection(factor.columns)]
            if lagged and (
                index > 0 or len(lagged) > 1 or not _AFFINE_CODE.fullmatch(lagged[0].code)
            ):
                return False
    return True


class LinearProcess:
    """A `StationaryProcess` that solves a `SwitchingAutoregression` under thinned draws."""

    def __init__(self, spec: ModelSpec, parameters: Parameters, lags: ResponseLags) -> None:
        self._spec, self._parameters, self._lags = spec, parameters, lags

    def compute_moments(self) -> Floats:
        return self._evaluate(SwitchingAutoregression.compute_moments)

    def compute_autocorrelation(self, lag_count: int, power: int) -> Floats:
        return self._evaluate(lambda model: model.compute_autocorrelation(lag_count, power))

    def _evaluate(self, statistic: Callable[[SwitchingAutoregression], Floats]) -> Floats:
        """Return `statistic` under the stationary draws, computed in chunks of draws."""
        spec, lags = self._spec, self._lags
        # For finite differences, row 0 has all lags at 0, and row i has lag i at `scale`.
        scale = np.abs(spec.data.y).max()
        points = scale * np.eye(lags.order + 1)
        matrices = lags.build_matrices(
            {term.label: points[term.transform.lag] for term in lags.terms}
        )
        draws = select_evenly_spaced(len(self._parameters.transition))
        draws_per_chunk = _CHUNK_SIZE // count_equations(spec.state_count, lags.order) ** 2
        values, is_stationary = [], []
        for start in range(0, len(draws), draws_per_chunk):
            parameters = take_draws(self._parameters, draws[start : start + draws_per_chunk])
            coefficients = parameters.coefficients
            intercepts = [c @ matrix[0] for c, matrix in zip(coefficients, matrices, strict=True)]
            cumulants = compute_component_cumulants(spec, intercepts)
            shape = cumulants[0].shape
            slopes = coefficients[0] @ (matrices[0][1:] - matrices[0][0]).T / scale
            model = SwitchingAutoregression(
                parameters.transition,
                np.ones(shape) if parameters.weight is None else parameters.weight,
                slopes.reshape(*shape, lags.order),
                cumulants,
            )
            values.append(statistic(model))
            is_stationary.append(model.is_stationary)
        return lags.select_stationary_draws(np.concatenate(values), np.concatenate(is_stationary))
