"""Derivatives of a statistic of y under each draw, by the chain rule through the predictors η.

The derivative of η with respect to the covariate is exact. The statistic is differentiated along
that direction by a central difference, whose step is set on the scale of η for each row and draw,
so the error does not depend on the covariate's transform or range.

The axis "case" runs over all pairs (row, draw).
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.observation_data import ObservationData
from pymc_smoothmix.families.links import IDENTITY
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.effects.design_derivatives import differentiate_matrices
from pymc_smoothmix.prediction.mixtures.base import PredictiveMixture
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture
from pymc_smoothmix.prediction.mixtures.stored import StoredMixture
from pymc_smoothmix.prediction.quantiles import compute_quantiles

type Statistic = Callable[[PredictiveMixture], Floats]
"""Maps single-draw mixtures to one value (case,) each, such as their means."""

type Differentiate = Callable[[Statistic], Floats]
"""Maps a statistic to its derivative (part, case)."""

type SlopeRule = Callable[[Callable[[], PredictiveMixture], Differentiate], Floats]
"""Maps a builder of the unperturbed mixture and a `Differentiate` to slopes (part, case)."""


def iter_slopes(
    draws: PosteriorDraws,
    frame: pd.DataFrame,
    column: str,
    rule: SlopeRule,
    split_index: int | None,
    latent: bool,
) -> Iterator[tuple[slice, list[Floats]]]:
    """Yield chunks of rows with the total slope (row, draw), and its two parts if it is split.

    The parts are the slope in `column` through predictor `split_index` and that through all others.
    """
    spec = draws.spec
    mixture = draws.build_long_run_mixture(spec.build_matrices(frame, latent))
    derivatives = differentiate_matrices(spec, frame, column, latent)
    values_per_row = mixture.draw_count * mixture.component_count
    chunk_length = max(1, PredictiveMixture.chunk_size // values_per_row)
    for start in range(0, len(mixture.rows), chunk_length):
        rows = slice(start, start + chunk_length)
        eta = mixture.compute_linear_fields(rows)
        tangent = mixture.differentiate_fields(rows, derivatives)
        derivative = _DirectionalDerivative(mixture, eta, tangent, split_index)
        with np.errstate(all="ignore"):
            slopes = rule(derivative.build_mixture, derivative.differentiate)
            slopes = slopes.reshape(-1, *eta.shape[2:])
            total = slopes.sum(axis=0)
        yield rows, [total] if split_index is None else [total, *slopes]


def differentiate_quantile(
    levels: Floats, build_mixture: Callable[[], PredictiveMixture], differentiate: Differentiate
) -> Floats:
    """Return the slope (part, case) of a quantile q, by the implicit function theorem.

    It is q′ = −F′(q)/f(q), unless q is a point mass at a bound, in which case q moves with it.
    """
    mixture = build_mixture()
    rows, quantile = mixture.rows, compute_quantiles(mixture, levels)[:, 0]
    density = np.exp(mixture.logpdf(rows, quantile))
    slopes = -differentiate(lambda perturbed: perturbed.cdf(rows, quantile)) / density
    for bound_index, bound in enumerate(mixture.get_support_bounds(rows)):
        if (is_at_bound := quantile == bound).any():
            bound_slopes = differentiate(partial(_get_support_bound, rows, bound_index))
            slopes = np.where(is_at_bound, bound_slopes, slopes)
    return slopes


def _get_support_bound(rows: Ints, bound_index: int, mixture: PredictiveMixture) -> Floats:
    return mixture.get_support_bounds(rows)[bound_index]


class _DirectionalDerivative:
    """Differentiates statistics of the mixture at `eta` + t·`tangent` with respect to t, at 0.

    Both arrays are (field, component, row, draw), from `ModelSpec.compute_linear_fields`.
    """

    def __init__(
        self, mixture: PosteriorMixture, eta: Floats, tangent: Floats, split_index: int | None
    ) -> None:
        self._mixture, self._eta, self._tangent = mixture, eta, tangent
        varying_fields = [field for field in range(len(eta)) if tangent[field].any()]
        self._fields_by_part = [varying_fields]
        if split_index is not None:
            is_gate = split_index >= len(mixture.family.parameters)
            split_field = len(eta) - 1 if is_gate else split_index
            self._fields_by_part = [
                [field for field in varying_fields if field == split_field],
                [field for field in varying_fields if field != split_field],
            ]

    def build_mixture(
        self, fields: Sequence[int] = (), step: Floats | float = 0.0
    ) -> PredictiveMixture:
        """Return the single-draw mixtures (case,) with `fields` moved by t = `step`."""
        mixture, eta = self._mixture, self._eta.copy()
        for field in fields:
            eta[field] += step * self._tangent[field]
        # The fields already hold the offset and the other observation-level data.
        eta = mixture.spec.complete_fields(eta, mixture.parameters, ObservationData())
        return StoredMixture(mixture.evaluator, eta.reshape(*eta.shape[:2], -1, 1))

    def differentiate(self, statistic: Statistic) -> Floats:
        """Return the central difference (part, case) of `statistic`."""
        slopes = np.zeros((len(self._fields_by_part), self._eta[0, 0].size))
        for part, fields in enumerate(self._fields_by_part):
            if fields:
                step = self._choose_step(fields)
                forward, backward = (
                    statistic(self.build_mixture(fields, t)) for t in (step, -step)
                )
                slopes[part] = (forward - backward) / (2 * step.ravel())
        return slopes

    def _choose_step(self, fields: list[int]) -> Floats:
        """Return the step t (row, draw) that balances truncation error against rounding error."""
        max_rate = np.zeros(self._eta.shape[2:])
        for field in fields:
            rate, scale = np.abs(self._tangent[field]), self._compute_scale(field)
            if scale is not None:
                rate /= scale * np.cbrt(np.maximum(np.abs(self._eta[field]) / scale, 1))
            max_rate = np.fmax(max_rate, np.fmax.reduce(rate, axis=0))
        return np.cbrt(np.finfo(float).eps) / np.where(max_rate > 0, max_rate, 1.0)

    def _compute_scale(self, field: int) -> Floats | float | None:
        """Return the length scale on which the density varies with a location or a bound.

        Return None for the gate and for a parameter with a non-identity link, whose scale is 1.
        """
        spec, family = self._mixture.spec, self._mixture.family
        names, y = [parameter.name for parameter in family.parameters], spec.data.y
        if field >= len(names):
            return None if field == len(self._eta) - 1 else float(y.std())
        if family.parameters[field].link is not IDENTITY:
            return None
        if "sigma" in names:
            sigma_index, bounded_eta = names.index("sigma"), list(self._eta)
            spec.components.apply_dispersion_bound(bounded_eta)
            return family.parameters[sigma_index].link.inverse(bounded_eta[sigma_index])
        return float(y.std()) if family.support.lower == -np.inf else 1.0
