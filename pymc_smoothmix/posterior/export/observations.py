"""The observed response, its replicates and its log-likelihood, all on one axis.

An *observation* is a row, or one copy of a weighted row. ArviZ's LOO-PIT needs all three for the
unit that is left out, so in a panel they describe each group's mean.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.random.branching import MAX_POISSON_RATE
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.posterior.draw_types import PanelDraws
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.export.quantities import escape_label
from pymc_smoothmix.posterior.reading import read_training_data
from pymc_smoothmix.posterior.replication import simulate_response
from pymc_smoothmix.prediction.mixtures.base import sample_response
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture, take_draws

MAX_OBSERVATIONS = 10_000


def select_observations(draws: PosteriorDraws, rng: np.random.Generator) -> Observations:
    """Return all observations, or a random subset of `MAX_OBSERVATIONS`."""
    weights = draws.training_mixture.row_weights
    count = round(weights.sum())
    indices = np.sort(rng.choice(count, min(count, MAX_OBSERVATIONS), replace=False))
    rows = find_observation_rows(weights, indices)
    return (GroupMeans if isinstance(draws, PanelDraws) else Observations)(draws, rows, rng)


def find_observation_rows(weights: Floats, indices: Ints) -> Ints:
    """Return the row of each observation in `indices`, of round(Σ `weights`) in all.

    This is systematic resampling, which is exact for frequency weights.
    """
    ends = weights.cumsum()
    return ends.searchsorted((indices + 0.5) * ends[-1] / round(weights.sum()))


class Observations:
    """The observations in the training rows `rows` (observation,), which may repeat."""

    def __init__(self, draws: PosteriorDraws, rows: Ints, rng: np.random.Generator) -> None:
        self._draws, self.rows, self._rng = draws, rows, rng

    @property
    def name(self) -> str:
        return escape_label(self._draws.response_name.rpartition("::")[2])

    @cached_property
    def units(self) -> Ints:
        """The training unit of each element of the axis."""
        return self.rows

    @property
    def coords(self) -> dict[str, np.ndarray]:
        """The axis, which is numbered if a row repeats, since ArviZ needs unique labels."""
        if len(np.unique(self.units)) < len(self.units):
            return {"row_copy": np.arange(len(self.units))}
        return {self._draws.spec.mixing.unit_name: self._draws.unit_coordinate[self.units]}

    def get_observed(self) -> Floats:
        return self._reduce(self._draws.y[None, self.rows])[0]

    def compute_log_likelihood(self, indices: Ints) -> Floats:
        """Return log p(y_i | all other y, θ) (draw, unit) under the draws `indices`."""
        mixture = self._draws.unit_mixture.select_draws(indices).condition_on("others")
        return mixture.compute_log_likelihood(self.units, self._draws.unit_y[self.units])

    def draw_posterior_predictive(self, indices: Ints) -> Floats:
        """Return y (draw, unit) from the distribution of `compute_log_likelihood`.

        With lags of y that is undefined, and y is drawn given the earlier y.
        """
        mixture = self._draws.training_mixture.select_draws(indices)
        if not self._draws.spec.data.has_lagged_response:
            mixture = mixture.condition_on("others")
        y = np.empty((len(self.rows), len(indices)))
        for chunk, eta in mixture.iter_eta_chunks(self.rows):
            gumbels = self._rng.gumbel(size=eta.shape[1:])
            y[chunk] = sample_response(mixture.evaluator, eta, gumbels, self._rng)[0]
        # ArviZ's plots span all replicates. Clipping leaves the rank of the observed y unchanged.
        limit = mixture.outlier_threshold
        return self._reduce(self._coarsen(y.T.clip(-limit, limit)))

    def simulate(self, parameters: Parameters) -> Floats:
        """Return a joint draw of y (draw, unit) under each draw of `parameters`."""
        draws, y = self._draws, np.empty((len(parameters.coefficients[0]), len(self.rows)))
        _, matrices, sequence_index = read_training_data(draws.view, draws.raw_idata)
        for index in range(len(y)):
            draw = take_draws(parameters, np.array([index]))
            mixture = PosteriorMixture(draws.spec, draw, matrices)
            y[index] = simulate_response(mixture, self.rows, sequence_index, self._rng)
        return self._reduce(self._coarsen(y))

    def _coarsen(self, y: Floats) -> Floats:
        """Record a replicate within a row's interval as that row's y, so that the two are tied."""
        if not self._draws.training_mixture.has_interval_rows:
            return y
        bounds = self._draws.training_mixture.observation_data.bounds
        assert bounds
        upper, lower = (bound[self.rows] for bound in bounds[:2])  # An interval's are crossed.
        is_inside = (lower < upper) & (lower <= y) & (y <= upper)
        return np.where(is_inside, self._draws.y[self.rows], y)

    def _reduce(self, y: Floats) -> Floats:
        """Map y (draw, observation) to (draw, unit). ArviZ recognises counts by their dtype."""
        if not self._draws.spec.family.support.is_discrete:
            return y
        return y.clip(max=MAX_POISSON_RATE).astype(np.int64)


class GroupMeans(Observations):
    """The mean of each group's observations in a panel."""

    @property
    def name(self) -> str:
        return f"mean({super().name})"

    @cached_property
    def units(self) -> Ints:
        return np.unique(self._draws.unit_mixture.row_units[self.rows])

    def draw_posterior_predictive(self, indices: Ints) -> Floats:
        """Each group draws a new class, since its own rows are left out."""
        chunks = np.array_split(indices, -(-len(indices) // 500))
        return np.vstack([self.simulate(take_draws(self._draws.parameters, c)) for c in chunks])

    def _reduce(self, y: Floats) -> Floats:
        groups = self.units.searchsorted(self._draws.unit_mixture.row_units[self.rows])
        membership = sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)))
        return y @ membership / np.bincount(groups)
