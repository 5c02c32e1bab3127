"""The multinomial probit gate: a row belongs to the component of largest utility w ~ N(η, I).

    P_k = ∫ exp G(u) du,    G(u) = log φ(u) + Σ_{l≠k} log Φ(u + η_k − η_l)

G is concave, with −G″ between 1 and the number of components, so Gauss–Hermite quadrature centred
at its mode gives log P_k to within 1e-8, however small P_k is. Two components have a closed form.
For three, log P_k is a function of the two differences η_k − η_l, and a cubic spline that
interpolates the quadrature is equally accurate and much faster.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.ndimage import spline_filter

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import (
    jit_cached,
    jit_force_inline,
    jit_no_alloc,
    jit_reduction,
    jitable,
)
from pymc_smoothmix.kernels.special.elementary import exp
from pymc_smoothmix.kernels.special.normal import compute_cdf_factors, draw_truncated_normal

# The spline's knots, and the range of differences in which it is used. Above that range, Φ is 1 to
# working precision.
_KNOTS_PER_UNIT = 8
_FIRST_KNOT, _MIN_DIFFERENCE, _MAX_DIFFERENCE, _LAST_KNOT = -30.0, -27.0, 10.0, 13.0


class ProbitQuadrature(NamedTuple):
    """A Gauss–Hermite rule, and the interpolating spline if there are three components."""

    nodes: Floats  # (2, node): each node x, and its weight times e^(x²/2)/√(2π)
    spline: Floats  # (knot, knot): B-spline coefficients of log P for three components


NO_QUADRATURE = ProbitQuadrature(np.empty((2, 0)), np.empty((0, 0)))
"""The placeholder for a logit gate, which needs no quadrature."""


@cache
def build_probit_quadrature(component_count: int) -> ProbitQuadrature:
    """Return the quadrature rule for a probit gate with `component_count` components."""
    node_count = 4 * math.ceil(min(12 + 3 * component_count, 44 + component_count / 3) / 4)
    nodes, weights = np.polynomial.hermite_e.hermegauss(node_count)
    weights *= np.exp(nodes**2 / 2) / math.sqrt(2 * math.pi)
    rule = NO_QUADRATURE._replace(nodes=np.array([nodes, weights]))
    if component_count != 3:
        return rule
    knots = np.arange(_FIRST_KNOT * _KNOTS_PER_UNIT, _LAST_KNOT * _KNOTS_PER_UNIT) / _KNOTS_PER_UNIT
    a, b = np.triu_indices(len(knots))
    table = np.empty((len(knots), len(knots)))
    eta = np.array([np.zeros(len(a)), -knots[a], -knots[b]])
    table[a, b] = table[b, a] = compute_probit_log_weights(rule, eta, False)[0][0]
    return rule._replace(spline=spline_filter(table))


@jit_cached
def compute_probit_log_weights(
    rule: ProbitQuadrature, eta: Floats, with_jacobian: bool
) -> tuple[Floats, Floats]:
    """Return log P (component, row) and its Jacobian, for `eta` (component, row).

    The Jacobian ∂log P_k/∂η_l is (k, l, row), and is empty unless `with_jacobian`.
    """
    component_count, row_count = eta.shape
    log_weight = np.empty((component_count, row_count))
    jacobian = np.empty((component_count, component_count, row_count if with_jacobian else 0))
    fill_probit_log_weights(
        rule, eta, log_weight, jacobian, allocate_probit_workspace(rule, component_count), row_count
    )
    return log_weight, jacobian


@jitable
def allocate_probit_workspace(rule: ProbitQuadrature, component_count: int) -> Floats:
    return np.empty((component_count + 3, max(rule.nodes.shape[1], component_count)))


@jit_no_alloc
def fill_probit_log_weights(
    rule: ProbitQuadrature,
    eta: Floats,
    log_weight: Floats,
    jacobian: Floats,
    workspace: Floats,
    count: int,
) -> None:
    """Write the results of `compute_probit_log_weights` for `count` rows to the given arrays.

    If a row has the same `eta` as the previous row, its results are copied.
    """
    component_count, with_jacobian = len(eta), jacobian.shape[2] > 0
    for i in range(count):
        is_repeated = i > 0
        for k in range(component_count):
            is_repeated = is_repeated and eta[k, i] == eta[k, i - 1]
        for k in range(component_count):
            if is_repeated:
                log_weight[k, i] = log_weight[k, i - 1]
                for other in range(component_count * with_jacobian):
                    jacobian[k, other, i] = jacobian[k, other, i - 1]
                continue
            for j in range(component_count - 1):
                workspace[-1, j] = eta[k, i] - eta[j + (j >= k), i]
            if component_count == 2:
                factor, exponent, inverse_mills = compute_cdf_factors(
                    workspace[-1, 0] * math.sqrt(0.5)
                )
                log_weight[k, i], workspace[-1, 0] = (
                    math.log(factor) + exponent,
                    inverse_mills * math.sqrt(0.5),
                )
            elif (
                len(rule.spline)
                and workspace[-1, 0] > _MIN_DIFFERENCE
                and workspace[-1, 1] > _MIN_DIFFERENCE
            ):
                log_weight[k, i], workspace[-1, 0], workspace[-1, 1] = _interpolate_spline(
                    rule.spline, workspace[-1, 0], workspace[-1, 1]
                )
            else:
                log_weight[k, i] = _integrate_gauss_hermite(
                    rule.nodes, workspace, component_count - 1
                )
            if with_jacobian:
                diagonal = 0.0
                for j in range(component_count - 1):
                    jacobian[k, j + (j >= k), i] = -workspace[-1, j]
                    diagonal += workspace[-1, j]
                jacobian[k, k, i] = diagonal


@jit_no_alloc
def _evaluate_log_integrand(differences: Floats, u: float) -> tuple[float, float, float]:
    """Return G(u) up to a constant, G′(u) and −G″(u)."""
    product, log_integrand, derivative, curvature = 1.0, -0.5 * u * u, -u, 1.0
    for difference in differences:
        factor, exponent, inverse_mills = compute_cdf_factors(u + difference)
        product *= factor
        log_integrand += exponent
        derivative += inverse_mills
        curvature += min(max(inverse_mills * (inverse_mills + u + difference), 0.0), 1.0)
    return log_integrand + math.log(product), derivative, curvature


@jit_no_alloc
def _find_mode(differences: Floats, tolerance: float) -> tuple[float, float, float, float]:
    """Return a point u near the mode of G, followed by `_evaluate_log_integrand` at u.

    Newton's iterates increase from 0 to the mode, and stop once |G′(u)| ≤ `tolerance`.
    """
    u = 0.0
    log_integrand, derivative, curvature = _evaluate_log_integrand(differences, u)
    for _ in range(20):
        if not abs(derivative) > tolerance:
            break
        u += derivative / curvature
        log_integrand, derivative, curvature = _evaluate_log_integrand(differences, u)
    return u, log_integrand, derivative, curvature


@jit_reduction
def _integrate_gauss_hermite(nodes: Floats, workspace: Floats, difference_count: int) -> float:
    """Return log P for the differences η_k − η_l in `workspace[-1]`.

    The differences are overwritten by the derivatives of log P with respect to them.
    """
    differences, terms, exponents, node_count = (
        workspace[-1, :difference_count],
        workspace[-2],
        workspace[-3],
        nodes.shape[1],
    )
    mode, log_integrand, derivative, curvature = _find_mode(differences, 0.1)
    mode, scale = mode + derivative / curvature, 1.0 / math.sqrt(curvature)
    for n in range(node_count):
        terms[n], exponents[n] = nodes[1, n], -0.5 * (mode + scale * nodes[0, n]) ** 2
    for j in range(difference_count):
        _multiply_cdf(nodes[0], mode + differences[j], scale, terms, exponents, workspace[j])
    total = 0.0
    for n in range(node_count):
        terms[n] *= exp(exponents[n] - log_integrand)
        total += terms[n]
    for j in range(difference_count):
        weighted_sum = 0.0
        for n in range(node_count):
            weighted_sum += terms[n] * workspace[j, n]
        differences[j] = weighted_sum / total
    return log_integrand + math.log(total * scale)


@jit_no_alloc
def _multiply_cdf(
    nodes: Floats,
    center: float,
    scale: float,
    factors: Floats,
    exponents: Floats,
    inverse_mills: Floats,
) -> None:
    for n in range(len(nodes)):
        factor, exponent, inverse_mills[n] = compute_cdf_factors(center + scale * nodes[n])
        factors[n] *= factor
        exponents[n] += exponent


@jit_force_inline
def _evaluate_spline_basis(difference: float) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """Return the first index, values and derivatives of the four B-splines at `difference`."""
    position = (min(difference, _MAX_DIFFERENCE) - _FIRST_KNOT) * _KNOTS_PER_UNIT
    knot = int(position)
    t = position - knot
    s = 1.0 - t
    values = (s**3 / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t**3 / 6)
    return knot - 1, values, (-s * s / 2, t * (1.5 * t - 2), s * (2 - 1.5 * s), t * t / 2)


@jit_force_inline
def _interpolate_spline(spline: Floats, a: float, b: float) -> tuple[float, float, float]:
    """Return the bicubic spline's value at (a, b), and its two partial derivatives."""
    (i, value_a, derivative_a), (j, value_b, derivative_b) = (
        _evaluate_spline_basis(a),
        _evaluate_spline_basis(b),
    )
    value = gradient_a = gradient_b = 0.0
    for p in range(4):
        inner_value = inner_derivative = 0.0
        for q in range(4):
            coefficient = spline[np.uint64(i + p), np.uint64(j + q)]
            inner_value += value_b[q] * coefficient
            inner_derivative += derivative_b[q] * coefficient
        value += value_a[p] * inner_value
        gradient_a += derivative_a[p] * inner_value
        gradient_b += value_a[p] * inner_derivative
    return value, gradient_a * _KNOTS_PER_UNIT, gradient_b * _KNOTS_PER_UNIT


@jit_cached
def draw_utilities(rng: np.random.Generator, eta: Floats, allocation: Ints) -> Floats:
    """Draw utilities w ~ N(`eta`, I) (component, row), given that `allocation` is their argmax.

    The noise of the largest utility has density ∝ exp G. Because −G″ ≥ 1, a unit-variance Gaussian
    that is tangent to exp G at any point bounds it everywhere, and is the envelope for exact
    rejection sampling. Given the largest utility, the others are truncated normals.
    """
    utility, differences = np.empty(eta.shape), np.empty(len(eta) - 1)
    for i, allocated in enumerate(allocation):
        for j in range(len(differences)):
            differences[j] = eta[allocated, i] - eta[j + (j >= allocated), i]
        tangent_point, log_integrand, derivative, _ = _find_mode(differences, 0.7)
        while True:
            step = derivative + rng.standard_normal()
            envelope = log_integrand + derivative * step - 0.5 * step * step
            if (
                not rng.standard_exponential()
                < envelope - _evaluate_log_integrand(differences, tangent_point + step)[0]
            ):
                break
        max_utility = eta[allocated, i] + tangent_point + step
        for k in range(len(eta)):
            utility[k, i] = (
                max_utility
                if k == allocated
                else eta[k, i] + draw_truncated_normal(rng, max_utility - eta[k, i])
            )
    return utility
