"""Updates of the learnt prior scales τ, given the coefficients, by slice sampling (Neal, 2003).

For each coefficient set, z = (β − m)/τ is N(0, (Q_SS)⁻¹), where each column has its term's τ.
Multiplying some scales by eˣ changes the log density of the coefficients to

    −d·x − ½a·e^(−2x) − b·e^(−x),

where d counts their included coefficients, a = z₁′Qz₁ and b = z₁′Qz₂, with z₁ the part of z that
those scales divide and z₂ the rest. `model/priors/scales.py` states the priors of τ.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.chain import OPTIMIZE
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.likelihood.mixture import CoefficientPrior
from pymc_smoothmix.kernels.selection.newton import SlabPrior

NO_SCALE = -1

_SLICE_WIDTH = 2.5  # in log τ, for one coefficient
_MAX_SLICE_STEPS = 60


class Scales(NamedTuple):
    value: Floats  # (scale,): τ
    half_cauchy_scale: Floats  # (scale,): of τ's half-Cauchy prior; 0 for the inverse-gamma prior
    slope_scale_ranges: Ints  # (predictor, 2): the range of the scales of its slopes
    scale_index: Ints  # (coefficient,): or NO_SCALE
    coefficient_indices: Ints  # (coefficient, 3): predictor, coefficient set and column, in order
    set_ranges: Ints  # (coefficient, 2): the range of the coefficients in its set
    fixed_root_scale: Floats  # (coefficient,): `SlabPrior.root_scale` at τ = 1


class ScaledModel(NamedTuple):
    scales: Scales
    prior: CoefficientPrior
    slab: SlabPrior  # of all coefficients
    value: Floats  # (predictor, coefficient set, column)
    included: Bools  # (indicator,)


class _Conditional(NamedTuple):
    """The conditional distribution of a common factor of the scales `first` to `stop`."""

    first: int
    stop: int
    coefficient_count: int  # d
    square: float  # a
    cross: float  # b


@native
def update_scales(pointer: Pointer[tuple[np.random.Generator, ScaledModel]], phase: int) -> float:
    """Draw τ, or under OPTIMIZE set it near its conditional mode, and update the priors.

    A draw updates each scale, and then those of a predictor's slopes by a common factor, since
    collinear terms constrain their ratios.
    """
    rng, model = pointer[0]
    scales, deviations = model.scales, np.zeros(len(model.slab.mean))
    for a in range(len(deviations)):
        if model.included[model.slab.indicator_index[a]]:
            indices, index = scales.coefficient_indices[a], scales.scale_index[a]
            deviations[a] = model.value[indices[0], indices[1], indices[2]] - model.slab.mean[a]
            deviations[a] *= scales.fixed_root_scale[a]
            deviations[a] /= 1.0 if index == NO_SCALE else scales.value[index]
    for index in range(len(scales.value)):
        conditional = _build_conditional(model, deviations, index, index + 1)
        if phase == OPTIMIZE:
            factor = _find_search_scale(scales, conditional) / scales.value[index]
        elif conditional.coefficient_count == 0:
            factor = _draw_from_prior(rng, scales, index) / scales.value[index]
        else:
            factor = math.exp(_draw_log_factor(rng, scales, conditional))
        _apply_factor(scales, conditional, factor, deviations)
    for predictor in range(0 if phase == OPTIMIZE else len(scales.slope_scale_ranges)):
        first, stop = scales.slope_scale_ranges[predictor]
        if stop - first > 1:
            conditional = _build_conditional(model, deviations, first, stop)
            factor = math.exp(_draw_log_factor(rng, scales, conditional))
            _apply_factor(scales, conditional, factor, deviations)
    _write_precisions(model)
    return np.nan


@native
def apply_scales(pointer: Pointer[ScaledModel], _: int) -> float:
    """Update the priors from τ, and return Σ log p(log τ) up to a constant."""
    _write_precisions(pointer[0])
    return _sum_log_priors(pointer[0].scales)


@native
def multiply_scales(pointer: Pointer[tuple[ScaledModel, Floats, Bools]], _: int) -> float:
    """Multiply the scales of some included coefficients; see `PriorScaling`."""
    model, factor, is_rescaled = pointer[0]
    scales = model.scales
    previous, is_used = _sum_log_priors(scales), np.zeros(len(scales.value), np.bool_)
    for a, index in enumerate(scales.scale_index):
        if index != NO_SCALE and is_rescaled[a]:
            is_used[index] |= model.included[model.slab.indicator_index[a]]
    for index in range(len(is_used)):
        scales.value[index] *= factor[0] if is_used[index] else 1.0
    _write_precisions(model)
    return _sum_log_priors(scales) - previous


@jit_no_alloc
def compute_log_scale_prior(scales: Scales, index: int, value: float) -> float:
    """Return the log density of log τ at τ = `value`, up to a constant."""
    if scales.half_cauchy_scale[index] > 0.0:
        ratio = value / scales.half_cauchy_scale[index]
        return -math.log(ratio + 1.0 / ratio)
    return -math.log(value) - 0.5 / (value * value)


@jit_no_alloc
def _sum_log_priors(scales: Scales) -> float:
    total = 0.0
    for index in range(len(scales.value)):
        total += compute_log_scale_prior(scales, index, scales.value[index])
    return total


@jit_no_alloc
def _compute_log_density(scales: Scales, conditional: _Conditional, log_factor: float) -> float:
    factor = math.exp(log_factor)
    total = -conditional.coefficient_count * log_factor
    total -= (0.5 * conditional.square / factor + conditional.cross) / factor
    for index in range(conditional.first, conditional.stop):
        total += compute_log_scale_prior(scales, index, factor * scales.value[index])
    return total


@jit_no_alloc
def _build_conditional(
    model: ScaledModel, deviations: Floats, first: int, stop: int
) -> _Conditional:
    """`deviations` (coefficient,) is z times the fixed root scale, and zero where excluded."""
    scales, count, square, cross = model.scales, 0, 0.0, 0.0
    indices, indicator_index = scales.coefficient_indices, model.slab.indicator_index
    for a in range(len(deviations)):
        if first <= scales.scale_index[a] < stop and model.included[indicator_index[a]]:
            count += 1
            for b in range(scales.set_ranges[a, 0], scales.set_ranges[a, 1]):
                entry = model.prior.precision[indices[a, 0], indices[a, 2], indices[b, 2]]
                if first <= scales.scale_index[b] < stop:
                    square += deviations[a] * entry * deviations[b]
                else:
                    cross += deviations[a] * entry * deviations[b]
    return _Conditional(first, stop, count, max(square, 0.0), cross)


@jitable
def _draw_log_factor(rng: np.random.Generator, scales: Scales, conditional: _Conditional) -> float:
    """Make one slice-sampling update from x = 0, with stepping out and shrinkage."""
    level = _compute_log_density(scales, conditional, 0.0) - rng.standard_exponential()
    width = _SLICE_WIDTH / math.sqrt(max(conditional.coefficient_count, 1))
    lower = -width * rng.random()
    upper, lower_steps = lower + width, int(_MAX_SLICE_STEPS * rng.random())
    for _ in range(lower_steps):
        if not _compute_log_density(scales, conditional, lower) > level:
            break
        lower -= width
    for _ in range(_MAX_SLICE_STEPS - 1 - lower_steps):
        if not _compute_log_density(scales, conditional, upper) > level:
            break
        upper += width
    while upper - lower > 1e-12:
        log_factor = lower + (upper - lower) * rng.random()
        if _compute_log_density(scales, conditional, log_factor) > level:
            return log_factor
        lower, upper = (log_factor, upper) if log_factor < 0.0 else (lower, log_factor)
    return 0.0


@jitable
def _draw_from_prior(rng: np.random.Generator, scales: Scales, index: int) -> float:
    if scales.half_cauchy_scale[index] > 0.0:
        return scales.half_cauchy_scale[index] * abs(rng.standard_normal() / rng.standard_normal())
    return 1.0 / abs(rng.standard_normal())


@jit_no_alloc
def _find_search_scale(scales: Scales, conditional: _Conditional) -> float:
    """Return roughly the conditional mode of τ, but no less than the prior's mode.

    A joint mode of τ and β would shrink a weak term to zero, where it has little mass.
    """
    minimum = scales.half_cauchy_scale[conditional.first] or 1.0
    value = scales.value[conditional.first]
    square, cross = conditional.square * value * value + minimum**2, conditional.cross * value
    count = conditional.coefficient_count + 1
    return max((cross + math.sqrt(cross * cross + 4 * count * square)) / (2 * count), minimum)


@jit_no_alloc
def _apply_factor(
    scales: Scales, conditional: _Conditional, factor: float, deviations: Floats
) -> None:
    for index in range(conditional.first, conditional.stop):
        scales.value[index] *= factor
    for a in range(len(deviations) if conditional.coefficient_count else 0):
        if conditional.first <= scales.scale_index[a] < conditional.stop:
            deviations[a] /= factor


@jit_no_alloc
def _write_precisions(model: ScaledModel) -> None:
    scales, slab, indices = model.scales, model.slab, model.scales.coefficient_indices
    for a in range(len(slab.mean)):
        index = scales.scale_index[a]
        slab.root_scale[a] = scales.fixed_root_scale[a]
        slab.root_scale[a] /= 1.0 if index == NO_SCALE else scales.value[index]
        model.prior.root_scale[indices[a, 0], indices[a, 1], indices[a, 2]] = slab.root_scale[a]
        for b in range(scales.set_ranges[a, 0], a + 1):
            entry = model.prior.precision[indices[a, 0], indices[a, 2], indices[b, 2]]
            slab.precision[a, b] = entry * (slab.root_scale[a] * slab.root_scale[b])
            slab.precision[b, a] = slab.precision[a, b]
