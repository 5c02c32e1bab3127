"""The posterior of the residual distribution in a regression with atoms."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.kernels.conjugate.atom_allocations import (
    ResidualRows,
    create_allocations,
    draw_atom_counts,
)
from pymc_smoothmix.model.atom_regression import AtomRegressionSpec, PartData
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.model.two_part import TwoPartSpec
from pymc_smoothmix.prediction.intervals import build_summary_table
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture, take_draws

_MAX_LAST_ATOM_ROWS = 0.05  # expected number of rows
_DENSITY_GRID_SIZE = 200


def extract_shared_parameters(parameters: Parameters) -> Parameters:
    """Return the terms that all atoms share, as one component without the atoms' intercepts."""
    # The products with the design matrices are fastest if the draws are contiguous in memory.
    coefficients = [np.array(values[:, :1], order="F") for values in parameters.coefficients]
    for values in coefficients[:2]:
        values[..., 0] = 0
    return Parameters(coefficients, None, None, None, parameters.groups)


@dataclass(frozen=True, eq=False)
class ResidualPosterior:
    """Draws of the distribution of ε, a Dirichlet process mixture of normals or one normal.

    Where log σ has covariates, it is the distribution at their means. The regression is the last of
    `spec.parts`; `y` and `matrices` are those of the whole model.
    """

    spec: TwoPartSpec | AtomRegressionSpec
    parameters: Parameters
    y: Floats
    matrices: list[Floats]
    recorded_row_counts: Floats | None  # (atom,), if the inference method recorded them

    @cached_property
    def atoms(self) -> tuple[Floats, Floats, Floats]:
        """The weights π, means γ and standard deviations σ, each (draw, atom)."""
        (amount, log_sigma, *_), weights = self.parameters.coefficients, self.parameters.weight
        means = amount[..., 0].copy()
        weights = np.ones_like(means) if weights is None else weights[:, 0]
        return weights, means, np.exp(log_sigma[..., 0])

    @cached_property
    def atom_row_counts(self) -> Floats:
        """The observations in each atom (draw, atom), from one sample of allocations per draw."""
        if self.recorded_row_counts is not None:
            return np.broadcast_to(self.recorded_row_counts, self.atoms[0].shape)
        rng, frequency = np.random.default_rng(0), self._regression_weights.astype(np.int64)
        scratch = create_allocations(frequency, self.spec.component_count)
        return np.array(
            [
                draw_atom_counts(
                    rng, ResidualRows(*rows, frequency), weights, means, sds**-2, scratch
                )
                for rows, weights, means, sds in zip(
                    self._iter_residuals(), *self.atoms, strict=True
                )
            ]
        )

    @cached_property
    def occupied_weight(self) -> Floats:
        """The weights π (draw, atom), renormalised over the occupied atoms."""
        weights = self.atoms[0] * (self.atom_row_counts > 0)
        return weights / weights.sum(axis=1, keepdims=True)

    @property
    def _occupied_atom_counts(self) -> Any:
        return (self.atom_row_counts > 0).sum(axis=1)

    @cached_property
    def _mean_and_sd(self) -> tuple[Floats, Floats]:
        """The mean and sd of ε (draw,) over the occupied atoms."""
        weights, (_, means, sds) = self.occupied_weight, self.atoms
        mean = (weights * means).sum(axis=1)
        return mean, np.sqrt((weights * ((means - mean[:, None]) ** 2 + sds**2)).sum(axis=1))

    def get_failure_reason(self) -> str | None:
        """Return a message if the Dirichlet process is truncated too early, else None.

        The last atom carries all the weight beyond the truncation, so it should be empty.
        """
        weights = self.atoms[0]
        expected_row_count = weights[:, -1].mean() * self._regression_weights.sum()
        if weights.shape[1] == 1 or expected_row_count < _MAX_LAST_ATOM_ROWS:
            return None
        return (
            f"the last atom of the truncated Dirichlet process has an expected count of "
            f"{expected_row_count:.2g} rows. Increase `atoms`."
        )

    def tabulate_occupied_atoms(self) -> pd.Series:
        """Return the posterior probability of each number of occupied atoms."""
        counts = pd.Series(self._occupied_atom_counts, name="occupied_atoms")
        return counts.value_counts(normalize=True).sort_index().rename("probability")

    def collapse_atoms(self) -> list[Floats]:
        """Return coefficients (draw, 1, 1 + column) whose intercepts are ε's mean and log sd."""
        coefficients = [values[:, :1].copy() for values in self.parameters.coefficients]
        mean, sd = self._mean_and_sd
        coefficients[0][:, 0, 0], coefficients[1][:, 0, 0] = mean, np.log(sd)
        return coefficients

    def summarize_density(self, grid: Any, ci_prob: float) -> pd.DataFrame:
        """Summarise the density of ε − E[ε] on `grid`; the default grid spans the residuals."""
        (weights, means, sds), (mean, sd) = self.atoms, self._mean_and_sd
        means = means - mean[:, None]
        if grid is None:
            total = sum(residual for residual, _ in self._iter_residuals())
            residuals = np.asarray(total) / len(weights) - mean.mean()
            margin = sd.mean() / 2
            grid = np.linspace(
                residuals.min() - margin, residuals.max() + margin, _DENSITY_GRID_SIZE
            )
        grid = pd.Index(np.atleast_1d(grid), dtype=float, name="error")
        densities = [(weights * stats.norm.pdf(point, means, sds)).sum(axis=1) for point in grid]
        return build_summary_table(np.column_stack(densities), grid, ci_prob)

    def get_plug_in_parameters(self) -> Parameters:
        """Return the draws of the atoms, with all other coefficients at their posterior means."""
        draws = self.parameters.coefficients
        coefficients = [
            np.broadcast_to(values.mean(axis=0), values.shape).copy() for values in draws
        ]
        for values, original in zip(coefficients[:2], draws[:2], strict=True):
            values[..., 0] = original[..., 0]
        return Parameters(coefficients, None, self.parameters.weight)

    def compute_information_criteria(self, log_likelihood: float) -> pd.Series:
        """Return the log-likelihood, the number of parameters, AIC and BIC.

        The parameters are the coefficients with an inclusion probability above 0.5, and the
        weights, means and sds of the modal number of occupied atoms.
        """
        shared = extract_shared_parameters(self.parameters).coefficients
        coefficient_count = sum(((values != 0).mean(axis=0) > 0.5).sum() for values in shared)
        atom_count = np.bincount(self._occupied_atom_counts).argmax()
        parameter_count = coefficient_count + 3 * atom_count - 1
        observation_count = _get_weights(self.spec, self.matrices).sum()
        return pd.Series(
            {
                "log_likelihood": log_likelihood,
                "parameters": parameter_count,
                "aic": 2 * parameter_count - 2 * log_likelihood,
                "bic": parameter_count * np.log(observation_count) - 2 * log_likelihood,
            }
        )

    @cached_property
    def _regression_data(self) -> PartData:
        return self.spec.split_parts(self.y, self.matrices)[-1]

    @property
    def _regression_weights(self) -> Floats:
        return _get_weights(self.spec.parts[-1], self._regression_data[1])

    def _iter_residuals(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield the residuals and precision factors (regression row,) under each draw."""
        regression, (y, matrices) = self.spec.parts[-1], self._regression_data
        shared, draws = extract_shared_parameters(self.parameters), np.arange(len(self.atoms[0]))
        chunk_length = max(1, PosteriorMixture.chunk_size // len(y))
        for start in range(0, len(draws), chunk_length):
            parameters = take_draws(shared, draws[start : start + chunk_length])
            fields = regression.compute_linear_fields(parameters, matrices)
            for location, log_scale in np.moveaxis(fields[:2, 0], -1, 0):
                yield y - location, np.exp(-2 * log_scale)


def _get_weights(spec: ModelSpec, matrices: list[Floats]) -> Floats:
    """Return the frequency weights (row,) in `matrices`, or ones if `spec` has none."""
    weight = spec.observation_spec.split_matrices(matrices)[1].weight
    return np.ones(len(matrices[0])) if weight is None else weight
