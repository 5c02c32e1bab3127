"""The predictive mixture of the two-part model, in the units of y.

The mean of a lognormal is exp(γ + σ²/2), which has no posterior mean under the usual priors on σ².
E[y | x] is therefore reported by its posterior median. Under a Dirichlet process it covers only the
occupied atoms: an empty atom is a draw from the prior, and its mean can be 1e100.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.families.codegen.family_kernels import compile_density_kernel, evaluate_kernel
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.prediction.mixtures.atoms import AtomMixture
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture


class TwoPartMixture(AtomMixture):
    """The atoms describe log y given y > 0. The third shared field is the participation's η."""

    @property
    def _participation_family(self) -> FamilySpec:
        return self.spec.parts[0].family

    def _compute_log_density(self, y: Floats, fields: Floats) -> Floats:
        in_support = self.family.support.contains(y)
        is_positive = in_support & (y > 0)
        kernel = compile_density_kernel(self._participation_family)
        log_density = evaluate_kernel(kernel, fields[2], is_positive[:, None])
        log_y = np.log(y[is_positive])
        log_density[is_positive] += (
            super()._compute_log_density(log_y, fields[:2, is_positive]) - log_y[:, None]
        )
        log_density[~in_support] = -np.inf
        return log_density

    def _compute_survival(self, y: Floats, fields: Floats) -> Floats:
        survival, is_positive = self._compute_participation_probability(fields[2]), y > 0
        log_y = np.log(y[is_positive])
        survival[is_positive] *= super()._compute_survival(log_y, fields[:2, is_positive])
        survival[y < 0] = 1
        return survival

    def iter_mean_draws(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        atoms, weights = self._find_occupied_atoms()
        means, sds = (np.take_along_axis(x, atoms, axis=1) for x in self._residuals.atoms[1:])
        has_scale = self.matrices[1].shape[1] > 1
        for chunk, (location, log_scale, eta) in self._iter_shared_fields(rows):
            with np.errstate(over="ignore"):
                variance_factor = np.exp(2 * log_scale[..., None]) if has_scale else 1.0
                # log E[exp(ε)] (row, draw), or (draw,) if all rows have one scale
                exponents = np.where(weights > 0, means + variance_factor * sds**2 / 2, -np.inf)
                log_smearing = logsumexp(exponents, axis=-1, b=weights)
                amount = np.exp(location + log_smearing)
            yield chunk, self._compute_participation_probability(eta) * amount

    def restrict_for_moments(self) -> PosteriorMixture:
        """Return the mixture over the occupied atoms."""
        parameters = self._select_atoms(*self._find_occupied_atoms())
        return PosteriorMixture(self.spec, parameters, self.matrices)

    def _find_occupied_atoms(self) -> tuple[Ints, Floats]:
        """Return the atoms (draw, index) by decreasing occupied weight, and those weights.

        The second axis is cut to the largest number of occupied atoms in any draw.
        """
        weights = self._residuals.occupied_weight
        atoms = np.argsort(-weights, axis=1)[:, : (weights > 0).sum(axis=1).max()]
        return atoms, np.take_along_axis(weights, atoms, axis=1)

    def _compute_participation_probability(self, eta: Floats) -> Floats:
        return self._participation_family.apply_inverse_links([eta])[0]
