"""The marginal distribution of y over the training rows: as fitted, by component, and as observed.

g_k(y) = Σ_i w_i·E[ω_k(x_i)·f_k(y | x_i) | data] / Σ_i w_i, and Σ_k g_k is the predictive marginal.
"""

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.prediction.thinning import select_evenly_spaced

_MAX_TERM_COUNT = 24_000  # (row, draw) pairs × components in the average at each y
_MIN_PAIR_COUNT = 1500
_MAX_ETA_SIZE = 2**21  # rows × draws × components
_MAX_IMPUTED_ROWS, _IMPUTATION_DRAW_COUNT = 1000, 20


class Marginal:
    """The training rows' y, with censoring at constant bounds as point masses.

    A bound that varies between rows gives no common point mass, and may depend on y, as for
    survival times. Such rows, and those with an interval, are *incomplete*: the distribution is
    then that of y before censoring.

    Attributes
    ----------
    y, weights : (row,)
        The response, and the row weights, which sum to 1.
    intervals : (2, row)
        The interval (start, end] of the y of each row that `is_incomplete` (row,).
    atoms
        The values of a continuous y that have a point mass.
    """

    def __init__(self, draws: PosteriorDraws) -> None:
        self._draws, mixture = draws, draws.prediction_draws.training_mixture
        support, bounds = mixture.family.support, mixture.observation_data.bounds
        self.y, self.weights = draws.y, mixture.row_weights / mixture.row_weights.sum()
        self.intervals, self.atoms = np.zeros((2, len(self.y))), support.atoms
        if bounds and any(
            (bound != bound[0]).any() or bounds.is_interval[0] for bound in bounds[:2]
        ):
            self.intervals = np.array(bounds.compute_censoring_interval(support, self.y))
            matrices = draws.spec.observation_spec.remove_bounds(mixture.matrices, count=2)
            mixture = draws.prediction_draws.build_mixture(matrices)
        elif bounds and not support.is_discrete:
            limits = [float(bound[0]) for bound in bounds[:2] if np.isfinite(bound[0])]
            self.atoms = sorted({*self.atoms, *limits})
        self._mixture, self.is_incomplete = mixture, self.intervals[0] < self.intervals[1]

    def compute_densities(self, points: Floats) -> Floats:
        """Return g_k (component, point), or only their sum if the components have no labels.

        At a count or a point mass it is a probability. The average is over a bounded number of
        (row, draw) pairs, in which consecutive rows take different draws.
        """
        component_count = self._mixture.component_count
        pair_count = max(_MAX_TERM_COUNT // component_count, _MIN_PAIR_COUNT)
        rows, weights = self._resample_rows(self._mixture.rows, pair_count)
        max_draw_count = np.clip(_MAX_ETA_SIZE // (len(rows) * component_count), 50, 1000)
        draws = select_evenly_spaced(self._mixture.draw_count, max_draw_count)
        mixture = self._mixture.select_draws(draws)
        draws_per_row = min(pair_count // len(rows), len(draws))
        # A random order keeps the draws of a row from being autocorrelated.
        order = np.random.default_rng(0).permutation(len(draws))
        pairs = np.resize(order, (len(rows), draws_per_row))
        chunks = [
            (chunk, np.take_along_axis(eta, pairs[None, None, chunk], axis=3))
            for chunk, eta in mixture.iter_eta_chunks(rows)
        ]
        row_order = np.concatenate([chunk for chunk, _ in chunks])
        eta = np.concatenate([eta for _, eta in chunks], axis=2)
        pair_weights = weights[row_order, None] / draws_per_row
        if mixture.has_labels:
            labels = self._draws.component_labels[self._draws.prediction_indices[draws]]
            # The reported component (label, row, draw) of each of the sampler's labels.
            components = np.moveaxis(labels.argsort(axis=1)[pairs[row_order]], 2, 0)
        else:
            components = np.zeros(eta.shape[1:], np.int64)
        densities = []
        for point in points:
            log_density, fractions = mixture.evaluator.compute_mixture_log_density(
                np.array(point), eta
            )
            terms = mixture.sum_histories(fractions) * (np.exp(log_density) * pair_weights)
            # The fractions are NaN where the density is 0.
            densities.append(np.bincount(components.ravel(), np.fmax(terms, 0).ravel()))
        return np.transpose(densities)

    def impute_bin_masses(self, edges: Floats) -> Floats:
        """Return Σ_i w_i·P(Y_i in the bin | Y_i in its interval) (bin,) over incomplete rows."""
        rows, weights = self._resample_rows(np.flatnonzero(self.is_incomplete), _MAX_IMPUTED_ROWS)
        draws = select_evenly_spaced(self._mixture.draw_count, _IMPUTATION_DRAW_COUNT)
        points = np.r_[-np.inf, edges, np.inf].clip(*self.intervals[:, rows, None])
        cdf = self._mixture.select_draws(draws).cdf(rows.repeat(points.shape[1]), points.ravel())
        masses = np.diff(cdf.reshape(points.shape))
        return weights @ (masses[:, 1:-1] / masses.sum(axis=1, keepdims=True).clip(1e-300))

    def _resample_rows(self, rows: Ints, max_count: int) -> tuple[Ints, Floats]:
        """Return at most `max_count` of `rows` and their weights, by systematic resampling on y."""
        if len(rows) <= max_count:
            return rows, self.weights[rows]
        rows = rows[np.argsort(self.y[rows], kind="stable")]
        cumulative = self.weights[rows].cumsum()
        step = cumulative[-1] / max_count
        selected = rows[cumulative.searchsorted((np.arange(max_count) + 0.5) * step)]
        rows, counts = np.unique(selected, return_counts=True)
        return rows, counts * step
