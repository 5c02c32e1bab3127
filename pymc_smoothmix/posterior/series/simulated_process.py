"""Stationary moments by simulation, for a Markov mixture with lags of y and no closed form."""

from typing import cast

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.model.mixing.markov import MarkovMixing
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.posterior.series.moments import standardize_moments
from pymc_smoothmix.posterior.series.response_lags import ResponseLags
from pymc_smoothmix.posterior.typical_values import build_typical_observation
from pymc_smoothmix.prediction.mixtures.posterior import take_draws
from pymc_smoothmix.prediction.path_sampler import MarkovPathSampler
from pymc_smoothmix.prediction.thinning import select_evenly_spaced

_MAX_DRAWS, _PATHS_PER_DRAW = 200, 25
_BURN_IN_STEPS, _RETAINED_STEPS = 250, 1000
_DIVERGENCE_RATIO = 1e6  # of |y| to the largest training |y|
_MAX_SCALE_GROWTH = 1.3  # from the first quarter of a path to the last; √3 for a random walk


class SimulatedProcess:
    """A `StationaryProcess` that simulates paths under thinned draws, from a fixed seed."""

    def __init__(self, spec: ModelSpec, parameters: Parameters, lags: ResponseLags) -> None:
        self._spec, self._parameters, self._lags = spec, parameters, lags

    def compute_moments(self) -> Floats:
        y = self._simulate_paths(_RETAINED_STEPS)
        mean = y.mean(axis=(1, 2))
        deviation = y - mean[:, None, None]
        central = ((deviation**power).mean(axis=(1, 2)) for power in (2, 3, 4))
        return standardize_moments(mean, *central)

    def compute_autocorrelation(self, lag_count: int, power: int) -> Floats:
        step_count = max(_RETAINED_STEPS, 2 * lag_count)
        y = self._simulate_paths(step_count)
        y = (y - y.mean(axis=(1, 2), keepdims=True)) ** power
        y -= y.mean(axis=(1, 2), keepdims=True)
        covariances = np.array(
            [
                np.vecdot(y[..., lag:], y[..., : step_count - lag]).sum(axis=1) / (step_count - lag)
                for lag in range(lag_count + 1)
            ]
        )
        return (covariances[1:] / covariances[0]).T

    def _simulate_paths(self, step_count: int) -> Floats:
        """Return y (draw, path, step) after the burn-in, under the stationary draws."""
        spec, data, lags = self._spec, self._spec.data, self._lags
        rng, observation = np.random.default_rng(0), build_typical_observation(spec)
        draws = select_evenly_spaced(len(self._parameters.transition), _MAX_DRAWS)
        parameters = take_draws(self._parameters, draws.repeat(_PATHS_PER_DRAW))
        path_count = len(parameters.transition)
        mixing = cast(MarkovMixing, spec.mixing)
        sampler = MarkovPathSampler(spec.evaluator, mixing, parameters._replace(initial=None), None)
        y = np.empty((_BURN_IN_STEPS + step_count, path_count))
        # Each term's source, or its exponentially weighted mean (term, order + step, path).
        sources = np.empty((len(lags.terms), lags.order + len(y), path_count))
        for term, source in zip(lags.terms, sources, strict=True):
            source[: lags.order] = lags.reference_row[term.label].item()
        has_diverged, limit = np.zeros(path_count, bool), _DIVERGENCE_RATIO * np.abs(data.y).max()
        for step in range(len(y)):
            current = lags.order + step
            lag_values = {
                term.label: source[current - term.transform.lag]
                for term, source in zip(lags.terms, sources, strict=True)
            }
            eta = spec.allocate_fields(observation, parameters, 1)
            for index, matrix in enumerate(lags.build_matrices(lag_values)):
                eta[index, :, 0] = np.matvec(parameters.coefficients[index], matrix).T
            eta = spec.complete_fields(eta, parameters, observation)[:, :, 0]
            next_y, _ = sampler.sample_step(eta, matrix, rng)
            has_diverged |= ~(np.abs(next_y) <= limit)  # NaN counts as divergence.
            y[step] = np.where(has_diverged, data.y[0], next_y)
            for term, source in zip(lags.terms, sources, strict=True):
                value = data.compute_source_from_response(term, y[step])
                if (decay := term.transform.decay) is not None:
                    magnitude = np.abs(value) ** term.transform.power
                    value = decay * source[current - 1] + (1 - decay) * magnitude
                source[current] = value
        retained = y[_BURN_IN_STEPS:].T.reshape(len(draws), _PATHS_PER_DRAW, -1)
        is_stationary = ~has_diverged.reshape(len(draws), -1).any(axis=1)
        if np.median(_measure_scale_growth(retained)) > _MAX_SCALE_GROWTH:
            is_stationary[:] = False
        return lags.select_stationary_draws(retained, is_stationary)


def _measure_scale_growth(y: Floats) -> Floats:
    """Return the ratio (draw,) of the mean absolute deviations in the last and first quarters."""
    quarter = y.shape[-1] // 4
    deviation = np.abs(y - np.median(y[..., :quarter], axis=(1, 2), keepdims=True))
    first = deviation[..., :quarter].mean(axis=(1, 2))
    last = deviation[..., -quarter:].mean(axis=(1, 2))
    return last / np.where(first > 0, first, np.inf)
