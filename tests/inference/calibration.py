"""Simulation-based calibration (Talts et al., 2018) of `NewtonSelection` on one model."""

import numpy as np
from scipy import stats

import pymc_smoothmix as smx
from pymc_smoothmix.distributions.inspection import view_mixture
from tests import reference
from tests.inference.newton_geweke import draw_prior_point

DRAW_COUNT, TUNE_COUNT = 19, 100


def compute_rank_p_values(model, replication_count, thinning):
    """Return, for several quantities, the p-value that the ranks of true values are uniform."""
    model, rng = model.copy(), np.random.default_rng(11)
    view, step, start = view_mixture(model), smx.NewtonSelection(model=model), model.initial_point()
    spec, matrices = view.spec, view.get_matrices()

    def compute_label_invariants(point, y):
        log_likelihood = reference.compute_log_likelihood(spec, point, y, matrices)
        eta = reference.compute_linear_predictors(spec, point, matrices)
        included_count = sum(
            value.sum() for name, value in point.items() if name.endswith("included")
        )
        return [
            log_likelihood.sum(),
            *log_likelihood[:2],
            *(predictor.mean() for predictor in eta[:-1]),
            eta[0].std(),
            eta[-1].std(axis=0).mean(),
            included_count,
            *(point[f"{term.name}_sd"].mean() for term in spec.group_terms),
        ]

    ranks = []
    for _ in range(replication_count):
        true_point = draw_prior_point(spec, rng)
        y = reference.simulate_response(spec, true_point, matrices, rng)
        model.set_data("observed_response", y.astype(float))
        step.setup_chain(rng, TUNE_COUNT, DRAW_COUNT * thinning)
        point, values = start, [compute_label_invariants(true_point, y)]
        for draw in range(-TUNE_COUNT, DRAW_COUNT * thinning):
            if draw == 0:
                step.stop_tuning()
            point, _ = step.step(point)
            if draw >= 0 and draw % thinning == thinning - 1:
                values.append(compute_label_invariants(step.chain.values, y))
        values = np.array(values) + 1e-9 * rng.random(np.shape(values))  # breaks ties
        ranks.append((values[1:] < values[0]).sum(axis=0))
    return [stats.chisquare(np.bincount(c // 2, minlength=10)).pvalue for c in np.transpose(ranks)]
