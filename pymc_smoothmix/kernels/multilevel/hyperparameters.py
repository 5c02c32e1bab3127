"""The prior of a group-level term's sds and partial correlations, and random-walk proposals."""

import math

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.multilevel.term import GroupTerm

_BACTRIAN_OFFSET = 0.95
_TARGET_ACCEPTANCE = 0.35
_LEARNING_RATE = 0.25
_MAX_STEP_SIZE = 2.5


@jitable
def draw_bactrian_step(rng: np.random.Generator) -> float:
    """Draw a step of sd 1 with two modes, which beats a normal one (Yang and Rodríguez, 2013)."""
    step = math.sqrt(1.0 - _BACTRIAN_OFFSET**2) * rng.standard_normal()
    return step + (_BACTRIAN_OFFSET if rng.random() < 0.5 else -_BACTRIAN_OFFSET)


@jit_no_alloc
def adapt_step_size(size: float, is_accepted: bool) -> float:
    return min(size * math.exp(_LEARNING_RATE * (is_accepted - _TARGET_ACCEPTANCE)), _MAX_STEP_SIZE)


@jit_no_alloc
def compute_half_t_log_density(value: float, scale: float) -> float:
    """Return the log density with 3 degrees of freedom, up to a constant."""
    return -2.0 * math.log1p((value / scale) ** 2 / 3.0) - math.log(scale)


@jitable
def draw_half_t(rng: np.random.Generator, scale: float) -> float:
    return scale * abs(rng.standard_normal()) * math.sqrt(1.5 / rng.standard_gamma(1.5))


@jit_no_alloc
def _get_beta_shape(effect_count: int, index: int) -> float:
    """Return the shape of the beta prior of hyperparameter `index`, a partial correlation."""
    column, row = index - effect_count, 1
    while column >= row:
        column, row = column - row, row + 1
    return (effect_count - column) / 2


@jitable
def draw_from_prior(rng: np.random.Generator, term: GroupTerm) -> None:
    """Redraw all of `term.hyperparameters`."""
    for values in term.hyperparameters:
        for index in range(len(values)):
            if index < len(term.basis):
                values[index] = draw_half_t(rng, term.prior_scale)
            else:
                shape = _get_beta_shape(len(term.basis), index)
                a, b = rng.standard_gamma(shape), rng.standard_gamma(shape)
                values[index] = (a - b) / (a + b)


@jitable
def propose_hyperparameter(
    rng: np.random.Generator, term: GroupTerm, values: Floats, index: int, size: float, unit: float
) -> float:
    """Change `values[index]` in place, and return the log ratio of the priors and the proposals.

    The step has the sd `size`. A correlation moves on the scale atanh(c). An sd moves on the scale
    asinh(σ/`unit`) and is reflected at 0, where the likelihood is flat in log σ.
    """
    old, step = values[index], size * draw_bactrian_step(rng)
    if index >= len(term.basis):
        new = values[index] = math.tanh(math.atanh(old) + step)
        log_ratio = np.log((1.0 - new * new) / (1.0 - old * old))
        return _get_beta_shape(len(term.basis), index) * log_ratio
    new = values[index] = unit * abs(math.sinh(math.asinh(old / unit) + step))
    log_ratio = compute_half_t_log_density(new, term.prior_scale)
    log_ratio -= compute_half_t_log_density(old, term.prior_scale)
    return log_ratio + _compute_log_jacobian(new, unit) - _compute_log_jacobian(old, unit)


@jit_no_alloc
def _compute_log_jacobian(sd: float, unit: float) -> float:
    return math.log(math.hypot(sd, unit))
