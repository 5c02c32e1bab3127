"""The factor by which a `KnotPrior` differs from the constant probability that the kernels assume.

    Π ω over the included knots,  times  Π (1 − πω) / (1 − π) over the excluded ones

In the flat coefficients, a knot is included if its coefficient is not 0.
"""

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.inference.samplers.coupling import Coupling
from pymc_smoothmix.inference.samplers.layout import build_expert_layout
from pymc_smoothmix.kernels.likelihood.external import Constraints
from pymc_smoothmix.model.spec import ModelSpec


def build_knot_coupling(spec: ModelSpec) -> Coupling:
    layout = build_expert_layout(spec)
    size, index = len(layout.flat_index), layout.inverse_index
    gate = spec.knot_priors[0].gate
    sharing_matrix = gate.coefficient_sets.sharing_matrix
    gate_indices = index[-1, : sharing_matrix.shape[1], : len(gate.labels)]
    knot_indices = [
        index[spec.get_predictor_index(prior.effects.name)][:, 1 + prior.columns]
        for prior in spec.knot_priors
    ]

    def evaluate(flat: Floats) -> list[Floats]:
        total, gradient = np.zeros(()), np.zeros(size)
        for prior, indices in zip(spec.knot_priors, knot_indices, strict=True):
            weights = prior.compute_weights(sharing_matrix @ flat[gate_indices])
            probability, is_included = prior.effects.prior.inclusion, flat[indices] != 0
            exclusion = 1 - probability * weights
            factors = np.where(is_included, weights, exclusion / (1 - probability))
            with np.errstate(divide="ignore"):
                total += np.log(factors).sum()
            score = np.where(is_included, 1.0, 1 - 1 / exclusion)  # with respect to log ω
            score -= weights * score.sum(axis=0)
            gradient[gate_indices] += sharing_matrix.T @ score @ prior.gate_basis
        return [total, gradient]

    return Coupling(evaluate, Constraints(np.zeros((0, size)), np.zeros((0, size)), np.zeros(0)))
