"""The joint posterior of a conjugate mixture of independent rows; see `kernels/joint/conjugate.py`.

Given the allocations, and more so given a probit gate's utilities, overlapping components and a
sharp gate mix slowly. The joint moves sum both out.
"""

from functools import partial

import numpy as np
from scipy.linalg import block_diag
from scipy.special import digamma, polygamma

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.families.codegen.family_kernels import compile_sampler_kernels
from pymc_smoothmix.inference.samplers.conjugate.gibbs import GibbsMoves
from pymc_smoothmix.inference.samplers.joint_posterior import JointPosterior
from pymc_smoothmix.inference.samplers.kernel_data import build_kernel_data
from pymc_smoothmix.inference.samplers.layout import FORCED
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.kernels.joint.conjugate import (
    ConjugateCoordinates,
    compute_corrected_likelihood,
    load_coordinates,
    multiply_gate_scale,
    store_coordinates,
)
from pymc_smoothmix.kernels.likelihood.buffered import bind_likelihood
from pymc_smoothmix.kernels.likelihood.joint import JointLikelihood
from pymc_smoothmix.kernels.moves.probit_gate import compute_precision_conditional
from pymc_smoothmix.kernels.moves.rescaling import PriorScaling
from pymc_smoothmix.kernels.selection.newton import SlabPrior

_SD_INFLATION = 1.5  # of the normal approximations, since the true priors have longer tails
_MU, _SIGMA, _GATE = range(3)  # the predictors
_MIN_SWEEP_PROBABILITY = 0.2


def build_joint_posterior(gibbs: GibbsMoves) -> tuple[JointPosterior, BoundFunction]:
    """Return the joint posterior, and the move that must follow each Gibbs sweep."""
    spec, state, (y, matrices, _) = gibbs.spec, gibbs.state, gibbs.rows
    indices, sharing_matrix = _lay_out_coefficients(gibbs)
    coordinates = _create_coordinates(gibbs, indices)
    included = gibbs.selections["mu"].included
    load = load_coordinates.bind(coordinates)
    state.loaders.append(load)
    state.final_moves.append(store_coordinates.bind(coordinates))

    data, _ = build_kernel_data(spec, y, [*matrices[:2], matrices[-1]])
    address = compile_sampler_kernels(spec.components.sampler_family).gradient
    likelihood = bind_likelihood(JointLikelihood(data, address, sharing_matrix, indices))
    corrected = compute_corrected_likelihood.bind((coordinates, likelihood))
    scaling, factor = None, np.ones(1)
    if gibbs.gate and len(gibbs.gate.gamma_parameters):
        function = multiply_gate_scale.bind((coordinates, factor, gibbs.gate.gamma_parameters))
        scaling = PriorScaling(function, factor, np.zeros(len(indices), bool), np.array([_GATE]))
    overall_prior, prior_row_count = gibbs.prior.precisions[0], 4 * spec.component_count
    coefficient_scales = np.where(
        indices[:, 0] == _MU, 3 * np.sqrt(overall_prior.rate / overall_prior.alpha), 1.0
    )
    joint = JointPosterior(
        chain_state=state,
        likelihood=likelihood._replace(function=corrected),
        slab=coordinates.slab,
        value=coordinates.value,
        flat_index=np.arange(len(indices)),
        included=included,
        coefficient_indices=indices,
        sharing_matrix=sharing_matrix,
        swap_candidates=np.arange(len(included))[:, None],
        posterior_scale=coefficient_scales * np.sqrt(prior_row_count / (prior_row_count + len(y))),
        is_smooth=True,
        fit_hyperparameters=partial(_fit_hyperparameters, gibbs),
        compute_log_hyperprior=partial(_compute_log_hyperprior, gibbs),
        scaling=scaling,
        has_heavy_tails=True,
        min_sweep_probability=_MIN_SWEEP_PROBABILITY,
    )
    return joint, load


def _lay_out_coefficients(gibbs: GibbsMoves) -> tuple[Ints, Floats]:
    """Return the indices (coefficient, 3) and sharing matrix of α, β, log σ and the contrasts."""
    prior, count = gibbs.prior, gibbs.spec.component_count
    gate_width = gibbs.rows.matrices[-1].shape[1]
    is_present = np.zeros((3, count + 1, max(prior.column_count, gate_width)), dtype=bool)
    is_present[_MU, :-1, prior.varying_columns] = is_present[_MU, -1, prior.common_columns] = True
    is_present[_SIGMA, :-1, 0] = is_present[_GATE, :-2, :gate_width] = True
    sharing_matrix = np.zeros((3, count, count + 1))
    sharing_matrix[:_GATE, :, :-1], sharing_matrix[_MU, :, -1] = np.eye(count), 1
    sharing_matrix[_GATE, :, :-2] = prior.gate_sharing_matrix
    return np.ascontiguousarray(np.argwhere(is_present)), sharing_matrix


def _compute_offset_precision(gibbs: GibbsMoves) -> Floats:
    offset = gibbs.prior.offset
    assert offset
    return np.kron(np.diag(offset.scale**-2), offset.precision).astype(float)


def _create_coordinates(gibbs: GibbsMoves, indices: Ints) -> ConjugateCoordinates:
    prior, mixture, gate, count = gibbs.prior, gibbs.mixture, gibbs.gate, gibbs.spec.component_count
    relative_prior, offset_precision = prior.precisions[2], _compute_offset_precision(gibbs)
    assert relative_prior
    assert prior.offset
    log_weight_variance = _SD_INFLATION**2 * polygamma(1, mixture.concentration[:1, :1])
    precision = block_diag(
        offset_precision,
        prior.common.precision,
        np.eye(count) * 4 / (_SD_INFLATION**2 * polygamma(1, relative_prior.alpha)),
        np.kron(np.eye(count - 1), gate.prior_precision if gate else 1 / log_weight_variance),
    )
    size = len(precision)
    mean = np.zeros(size)
    mean[len(offset_precision) :][: len(prior.common.mean)] = prior.common.mean
    indicators, heredity = np.full(size, FORCED), gibbs.selections["mu"].heredity
    for predictor, selection in enumerate(gibbs.selections.values()):
        is_member = indices[:, 0] == predictor
        indicators[is_member] = selection.column_indicators[indices[is_member, 2]]
    return ConjugateCoordinates(
        rng=gibbs.rng,
        regression=mixture.regression,
        weight=mixture.weight[0],
        concentration=mixture.concentration[0],
        sharing_matrix=np.ascontiguousarray(prior.gate_sharing_matrix),
        gate_contrasts=gate.contrasts.ravel() if gate else np.empty(0),
        gate_precision_factor=gate.precision_factor if gate else np.ones(1),
        value=np.zeros(size),
        slab=SlabPrior(mean, precision, indicators, np.zeros(size), np.ones(size), heredity),
        unit_precision=precision.copy(),
        has_relative_offsets=bool(prior.offset.parents),
        log_sigma_mean=float(np.log(relative_prior.rate) - digamma(relative_prior.alpha)) / 2,
        valid_cache=gibbs.state.valid_cache,
    )


def _compute_log_hyperprior(gibbs: GibbsMoves) -> float:
    priors = gibbs.prior.precision_rate, gibbs.prior.precisions[0], gibbs.prior.gate_precision
    return sum(prior.compute_log_scale_density(gibbs.state.values) for prior in priors if prior)


def _fit_hyperparameters(gibbs: GibbsMoves) -> float:
    """Set the hyperparameters to point estimates given the coefficients.

    The log of the overall precision h is set to its conditional mode at fixed σ, and the gate's
    precision factor to its conditional mean, at most 1.

    The h of the first sweeps would give the dominant mode far too small a mass. Return the largest
    change in the log of a prior sd.
    """
    prior, regression, gate = gibbs.prior, gibbs.mixture.regression, gibbs.gate
    overall_prior, _, relative_prior = prior.precisions
    assert relative_prior
    assert prior.offset
    previous = regression.precision[0]
    precisions = previous * regression.component_precision
    # The density of log h is h^power·exp(−rate·h − inverse_rate/h).
    power, rate = overall_prior.alpha - relative_prior.alpha * precisions.size, overall_prior.rate
    inverse_rate = relative_prior.rate * precisions.sum()
    if prior.precision_rate:
        regression.precision_rate[0] = (0.5 + overall_prior.alpha) / (
            0.5 + rate * precisions.mean()
        )
        rate *= regression.precision_rate[0]
    if prior.offset.parents:
        offsets = gibbs.state.values["mu_offset"].ravel()
        power += offsets.size / 2
        rate += float(offsets @ _compute_offset_precision(gibbs) @ offsets) / 2
    root = np.sqrt(power**2 + 4 * rate * inverse_rate)
    h = (root + power) / (2 * rate) if power > 0 else 2 * inverse_rate / (root - power)
    regression.precision[0], regression.component_precision[...] = h, precisions / h
    ratios = [h / previous]
    if gate and len(gate.gamma_parameters):
        shape, rate = compute_precision_conditional(gate)
        ratios.append(min(shape / rate, 1.0) / gate.precision_factor[0])
        gate.precision_factor[0] *= ratios[-1]
    gibbs.state.reload()
    return float(np.abs(np.log(ratios)).max() / 2)
