"""The Bayesian lasso (Park and Casella, 2008) for one component whose slopes take Newton moves.

Given each slope's variance τ², and the factor of the intercept's precision, the prior is normal.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.kernels.conjugate.weighted_regression import draw_lasso_precisions
from pymc_smoothmix.kernels.jit.native import Pointer, native

_PENALTY_UPDATES = 3  # since the penalty lags behind a slope that has moved far


class Lasso(NamedTuple):
    rng: np.random.Generator
    value: Floats  # (1 + column,): the intercept, then the slopes
    penalty: Floats  # (column,): g
    penalty_shape: float
    penalty_rate: float
    intercept_mean: float
    intercept_sd: float
    intercept_precision: Floats  # (1,): the Ga(½, ½) factor of a Cauchy intercept; else empty
    block_precision: Floats  # (1 + column, 1 + column): the prior that block updates read
    joint_precision: Floats  # the same for the joint moves


@native
def update_lasso_prior(pointer: Pointer[Lasso], phase: int) -> float:
    """Draw τ², g and the intercept's precision given the coefficients, and update the priors."""
    lasso = pointer[0]
    rng, precision = lasso.rng, lasso.joint_precision
    for _ in range(_PENALTY_UPDATES):
        drawn = draw_lasso_precisions(
            rng, lasso.value[1:], lasso.penalty, lasso.penalty_shape, lasso.penalty_rate
        )
        for column in range(len(drawn)):
            precision[1 + column, 1 + column] = drawn[column]
    if len(lasso.intercept_precision):
        z = (lasso.value[0] - lasso.intercept_mean) / lasso.intercept_sd
        lasso.intercept_precision[0] = 2 * rng.standard_exponential() / (1 + z * z)
        precision[0, 0] = lasso.intercept_precision[0] / lasso.intercept_sd**2
    for a in range(len(precision)):
        lasso.block_precision[a, a] = precision[a, a]
    return np.nan


@native
def multiply_lasso_scales(pointer: Pointer[tuple[Lasso, Floats]], _: int) -> float:
    """See `PriorScaling`. Each g·τ² is unchanged, and so is the density of log τ² given g."""
    lasso, factor = pointer[0]
    ratio = 1 / factor[0] ** 2
    change = 0.5 * math.log(ratio) - 0.5 * lasso.intercept_precision[0] * (ratio - 1)
    lasso.intercept_precision[0] *= ratio
    for column in range(len(lasso.penalty)):
        change += lasso.penalty_shape * math.log(ratio)
        change -= lasso.penalty_rate * lasso.penalty[column] * (ratio - 1)
        lasso.penalty[column] *= ratio
    for a in range(len(lasso.joint_precision)):
        lasso.joint_precision[a, a] *= ratio
        lasso.block_precision[a, a] = lasso.joint_precision[a, a]
    return change
