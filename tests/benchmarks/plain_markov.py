"""Logit transitions and Hamilton's autoregression in plain PyMC, for one series of Gaussian states.

The forward algorithm is a scan over scaled probabilities. The emissions are computed outside it.
"""

import pymc as pm
import pytensor
import pytensor.tensor as pt

from tests.benchmarks.plain_pymc import convert_initial_point, declare_linear_predictor

__all__ = ["build_plain_model", "convert_initial_point"]


def build_plain_model(spec):
    """Support an intercept-only mean and two states, as in the benchmark's cases."""
    order, y, states = spec.mixing.order, spec.data.y, spec.mixing.history_states
    matrices = spec.build_matrices(spec.data.frame)
    with pm.Model() as model:
        eta = {
            predictor.name: declare_linear_predictor(predictor, matrix[:, 1:], False)
            for predictor, matrix in zip(spec.predictors, matrices, strict=False)
            if predictor.name != "ar"
        }
        location, sigma = eta["mu"][:, states[:, 0]], pt.exp(eta["sigma"])[:, states[:, 0]]
        if order:
            phi = pm.Normal("ar_slab", shape=(1, order))[0]
            location += (matrices[-3][:, 1:] @ phi)[:, None] - eta["mu"][0][states[:, 1:]] @ phi
        log_density = pm.logp(pm.Normal.dist(location, sigma), y[:, None])
        maximum = log_density.max(axis=1, keepdims=True)
        emission = pt.exp(log_density - maximum)
        transition = pt.special.softmax(eta["transition"].reshape((-1, 2, 2)), axis=-1)
        first = transition[0]
        initial = pt.stack([first[1, 0], first[0, 1]])[states[:, -1]] / (first[1, 0] + first[0, 1])
        for lag in range(order):
            initial *= first[states[:, lag + 1], states[:, lag]]
        # (row, next state, history); the sum below is over the oldest state.
        weights = pt.broadcast_to(transition, (len(y), 2, 2))[:, states[:, 0]].mT

        def step(density, weight, predicted):
            filtered = predicted * density
            return (weight * filtered).reshape((len(states), 2)).sum(axis=1) / filtered.sum()

        later = pytensor.scan(step, [emission[:-1], weights[1:]], initial, return_updates=False)
        predicted = pt.concatenate([initial[None], later])
        pm.Potential("y", pt.log((predicted * emission).sum(axis=1)).sum() + maximum.sum())
    return model
