"""The predictive mixture of a regression with Dirichlet-process or normal errors."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.predictive.residual_density import (
    compute_residual_log_density,
    compute_residual_survival,
)
from pymc_smoothmix.model.components import MAX_ABS_LOG_SCALE
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture, take_draws
from pymc_smoothmix.prediction.residuals import ResidualPosterior, extract_shared_parameters
from pymc_smoothmix.prediction.thinning import MAX_THINNED_DRAWS, select_evenly_spaced


class AtomMixture(PosteriorMixture):
    """A mixture over atoms that evaluates the terms which they share only once.

    The *shared fields* (field, row, draw) are the linear predictors without the atoms' intercepts:
    the location, the log scale z′δ, and then those of any further parameters.
    """

    def __init__(self, residuals: ResidualPosterior, matrices: list[Floats]) -> None:
        super().__init__(residuals.spec, residuals.parameters, matrices)
        self._residuals = residuals
        weights, means, sds = residuals.atoms
        self._packed_atoms = np.ascontiguousarray(np.stack([weights.T, means.T, 1 / sds.T], axis=1))

    def iter_log_densities(self, rows: Ints, y: Floats) -> Iterator[tuple[Ints, Floats]]:
        for chunk, fields in self._iter_shared_fields(rows):
            yield chunk, self._compute_log_density(y[chunk], fields)

    def survival(self, rows: Ints, y: Floats) -> Floats:
        """Return P(Y > y) (row,), with full relative accuracy in the upper tail."""
        result = np.empty(len(rows))
        for chunk, fields in self._iter_shared_fields(rows):
            result[chunk] = self._compute_survival(y[chunk], fields).mean(axis=1)
        return np.clip(result, 0, 1)

    def cdf(self, rows: Ints, y: Floats) -> Floats:
        return 1 - self.survival(rows, y)

    def restrict_for_moments(self) -> PosteriorMixture:
        """Return all atoms: under the default prior, even an empty one has a mean and variance."""
        return self

    def merge_light_components(self, max_weight: float) -> Self:
        """Give the weight of each draw's lightest atoms to one of them, drawn by its weight."""
        draws, atoms = np.arange(self.draw_count), np.argsort(-self._residuals.atoms[0], axis=1)
        weights = np.take_along_axis(self._residuals.atoms[0], atoms, axis=1)
        tails = weights[:, ::-1].cumsum(axis=1)[:, ::-1]
        first = (tails[:, :-1] > max_weight).sum(axis=1)
        thresholds = tails[draws, first] * np.random.default_rng(0).random(len(draws))
        atoms[draws, first] = atoms[draws, (tails[:, 1:] > thresholds[:, None]).sum(axis=1)]
        weights[draws, first] = tails[draws, first]
        weights[np.arange(self.component_count) > first[:, None]] = 0
        parameters = self._select_atoms(atoms[:, : first.max() + 1], weights[:, : first.max() + 1])
        # The kernel skips an atom whose weight is 0 in a whole tile of draws.
        return self._replace_parameters(take_draws(parameters, np.argsort(first, kind="stable")))

    def thin_draws(self, max_count: int = MAX_THINNED_DRAWS) -> Self:
        draws = select_evenly_spaced(self.draw_count, max_count)
        return self._replace_parameters(take_draws(self.parameters, draws))

    def _replace_parameters(self, parameters: Parameters) -> Self:
        return type(self)(replace(self._residuals, parameters=parameters), self.matrices)

    def _select_atoms(self, atoms: Ints, weights: Floats) -> Parameters:
        """Return the parameters of these `atoms` (draw, index), with `weights` of that shape."""
        draws = np.arange(self.draw_count)[:, None]
        coefficients = [values[draws, atoms] for values in self.parameters.coefficients]
        return Parameters(coefficients, None, weights[:, None], None, self.parameters.groups)

    def iter_mean_draws(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        weights, means, _ = self._residuals.atoms
        error_mean = (weights * means).sum(axis=1)
        for chunk, fields in self._iter_shared_fields(rows):
            yield chunk, fields[0] + error_mean

    def _compute_log_density(self, y: Floats, fields: Floats) -> Floats:
        """Return log p(y | draw) (row, draw)."""
        log_density = compute_residual_log_density(*self._get_kernel_inputs(y, fields)) - fields[1]
        log_density[np.isinf(y)] = -np.inf
        return log_density

    def _compute_survival(self, y: Floats, fields: Floats) -> Floats:
        """Return P(Y > y | draw) (row, draw)."""
        survival = compute_residual_survival(*self._get_kernel_inputs(y, fields))
        survival[y == -np.inf] = 1  # The weights sum to 1 only up to rounding.
        return survival

    def _get_kernel_inputs(self, y: Floats, fields: Floats) -> tuple[Floats, Floats, Floats]:
        # Far from the data the scale can overflow, and ∞·0 would be NaN.
        inverse_scale = np.exp(-fields[1].clip(-MAX_ABS_LOG_SCALE, MAX_ABS_LOG_SCALE))
        return y[:, None] - fields[0], inverse_scale, self._packed_atoms

    def _iter_shared_fields(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Yield each chunk with its shared fields."""
        parameters = extract_shared_parameters(self.parameters)
        row_count = max(1, self.chunk_size // self.draw_count)
        for start in range(0, len(rows), row_count):
            chunk = np.arange(start, min(start + row_count, len(rows)))
            matrices = [matrix[rows[chunk]] for matrix in self.matrices]
            yield chunk, self.spec.compute_linear_fields(parameters, matrices)[:-1, 0]
