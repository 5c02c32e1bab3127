"""The density and survival function of normal-mixture residuals, for many posterior draws.

`atoms` is (atom, [π, γ, 1/σ], draw): the weight, mean and inverse standard deviation. `residual`
and `inverse_scale` are (row, draw); the latter is 1/s, where s multiplies each atom's σ in a row.
"""

import math

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.kernels.jit.decorators import jit_cached, jit_no_alloc
from pymc_smoothmix.kernels.linalg.tiles import TILE_SIZE, log_sum_exp
from pymc_smoothmix.kernels.special.normal import normal_cdf

_NEGLIGIBLE_FRACTION = 1e-15
_MAX_Z = 1e150  # an infinite z-score, or square of one, would give NaN


@jit_cached
def compute_residual_log_density(residual: Floats, inverse_scale: Floats, atoms: Floats) -> Floats:
    """Return log Σ_k π_k·N(e; γ_k, (s·σ_k)²) + log s (row, draw), for each e in `residual`."""
    log_constants = np.log(atoms[:, 0] * atoms[:, 2] / math.sqrt(2 * math.pi))
    result, terms, scratch = (
        np.empty(residual.shape),
        np.empty((len(atoms), TILE_SIZE)),
        np.empty(TILE_SIZE),
    )
    for start in range(0, residual.shape[1], TILE_SIZE):
        count = min(TILE_SIZE, residual.shape[1] - start)
        for row in range(len(residual)):
            inputs = residual[row, start:], inverse_scale[row, start:]
            _compute_log_terms(inputs, atoms, log_constants, start, terms, count)
            log_sum_exp(terms, result[row, start:], scratch, count)
    return result


@jit_no_alloc
def _compute_log_terms(
    inputs: tuple[Floats, Floats],
    atoms: Floats,
    log_constants: Floats,
    start: int,
    out: Floats,
    count: int,
) -> None:
    residual, inverse_scale = inputs
    for k in range(len(atoms)):
        log_constant, mean, inverse_sd = (
            log_constants[k, start:],
            atoms[k, 1, start:],
            atoms[k, 2, start:],
        )
        for i in range(count):
            z = (residual[i] - mean[i]) * inverse_sd[i] * inverse_scale[i]
            out[k, i] = log_constant[i] - 0.5 * min(abs(z), _MAX_Z) ** 2


@jit_cached
def compute_residual_survival(residual: Floats, inverse_scale: Floats, atoms: Floats) -> Floats:
    """Return P(ε > e) (row, draw) for each e in `residual`, to full relative accuracy."""
    result = np.zeros(residual.shape)
    for start in range(0, residual.shape[1], TILE_SIZE):
        stop = min(start + TILE_SIZE, residual.shape[1])
        for atom in atoms:
            max_weight = atom[0, start:stop].max()
            for row in range(len(residual)):
                out = result[row, start:stop]
                # In the far tail, a wide atom of tiny weight can exceed the sum of the others.
                if (
                    max_weight > _NEGLIGIBLE_FRACTION
                    or max_weight > _NEGLIGIBLE_FRACTION * out.min()
                ):
                    _add_survival(
                        residual[row, start:], inverse_scale[row, start:], atom, start, out
                    )
    return result


@jit_no_alloc
def _add_survival(
    residual: Floats, inverse_scale: Floats, atom: Floats, start: int, out: Floats
) -> None:
    weight, mean, inverse_sd = atom[0, start:], atom[1, start:], atom[2, start:]
    for i in range(len(out)):
        z = (mean[i] - residual[i]) * inverse_sd[i] * inverse_scale[i]
        out[i] += weight[i] * normal_cdf(max(min(z, _MAX_Z), -_MAX_Z))
