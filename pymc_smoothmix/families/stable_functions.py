"""Numerically stable PyTensor forms of the special functions that densities are built from."""

from functools import reduce
from operator import mul

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_smoothmix.families.graphs import mark_rare_term
from pymc_smoothmix.kernels.special.elementary import GAMMA_SHIFT, stirling_remainder

type LogTails = tuple[TensorVariable, TensorVariable]
"""log P(Y ≤ y) and log P(Y > y), each accurate where its probability is small."""


def log_add_exp(a: TensorVariable, b: TensorVariable) -> TensorVariable:
    """Return log(e^a + e^b), where either argument or both may be −inf."""
    larger, smaller = pt.switch(a > b, a, b), pt.switch(a > b, b, a)
    return larger + pt.softplus(pt.switch(smaller > -float("inf"), smaller - larger, smaller))


def log_normal_cdf(x: TensorVariable) -> TensorVariable:
    """Return log Φ(x), where Φ is the standard normal CDF."""
    abs_x = pt.switch(x < 0, -x, x)
    scaled_tail = pt.erfcx(abs_x * np.sqrt(0.5)) / 2
    if_negative = pt.log(scaled_tail) - x * x / 2
    if_positive = pt.log1p(-scaled_tail * pt.exp(-(x * x / 2)))
    return pt.switch(x < 0, if_negative, if_positive)


def log_rising_factorial(a: TensorVariable, y: TensorVariable) -> TensorVariable:
    """Return log a(a + 1)…(a + y − 1).

    The first `GAMMA_SHIFT` factors are multiplied directly, and Stirling's series gives the rest.
    log Γ(a + y) − log Γ(a) would cancel catastrophically for large `a`.
    """
    head = pt.log(reduce(mul, (pt.switch(y > j, a + j, 1.0) for j in range(GAMMA_SHIFT))))
    z, tail_count = a + GAMMA_SHIFT, pt.maximum(y - GAMMA_SHIFT, 0.0)
    tail = (z - 0.5) * pt.log1p(tail_count / z) + tail_count * (pt.log(z + tail_count) - 1)
    tail += stirling_remainder(z + tail_count) - stirling_remainder(z)
    return head + mark_rare_term(y > GAMMA_SHIFT, tail)


def build_gamma_log_tails(shape: TensorVariable, x: TensorVariable) -> LogTails:
    """Return the log tails of a Gamma(`shape`, 1) variable at `x`."""
    return pt.log(pt.gammainc(shape, x)), pt.log(pt.gammaincc(shape, x))


def build_beta_log_tails(
    a: TensorVariable, b: TensorVariable, log_odds: TensorVariable
) -> LogTails:
    """Return the log tails of a Beta(`a`, `b`) variable at the point whose logit is `log_odds`.

    The smaller tail is computed directly and the other as its complement, unless the argument of
    the incomplete beta function would then round to 1.
    """
    use_lower_tail = pt.switch(pt.abs(log_odds) > 20, log_odds < 0, log_odds < pt.log(a / b))
    tail = pt.betainc(
        pt.switch(use_lower_tail, a, b),
        pt.switch(use_lower_tail, b, a),
        pt.sigmoid(pt.switch(use_lower_tail, log_odds, -log_odds)),
    )
    log_tail, log_complement = pt.log(tail), pt.log1p(-tail)
    return (
        pt.switch(use_lower_tail, log_tail, log_complement),
        pt.switch(use_lower_tail, log_complement, log_tail),
    )
