"""The initial state of a chain without mode jumps, from short runs at many initial allocations.

The chain draws among the best runs rather than take the highest, so that R-hat can detect modes.
"""

from itertools import islice

import numpy as np
from scipy.special import softmax

from pymc_smoothmix.inference.modes.initial_allocations import generate_allocations
from pymc_smoothmix.inference.modes.ranking import Candidate, select_distinct
from pymc_smoothmix.inference.modes.row_fit import compute_row_fit
from pymc_smoothmix.inference.samplers.sampler import Sampler
from pymc_smoothmix.kernels.chain import TUNE

_START_COUNT = 24
_FINALIST_COUNT = 3
_TRIAL_SWEEP_COUNT = 30
_MIN_DISTANCE = 2.0


def initialize_by_short_runs(sampler: Sampler) -> None:
    """Move the chain to a mode. A mixture with initial values is left unchanged."""
    state, compute_log_likelihood = sampler.state, sampler.compute_log_likelihood
    if not sampler.has_multiple_modes:
        sampler.initialize(np.zeros(len(sampler.rows.y), dtype=np.int64))
        return
    if sampler.has_initial_values:
        return
    assert compute_log_likelihood

    def record_candidate(score: float) -> Candidate:
        fit = compute_row_fit(sampler)
        return Candidate(state.copy_values(), fit, np.nan_to_num(score, nan=-1e300))

    origin, candidates, trials = state.copy_values(), [], []
    for allocation in islice(generate_allocations(sampler), _START_COUNT):
        state.set_values(origin)
        sampler.initialize(allocation)
        candidates.append(record_candidate(compute_log_likelihood()))
    # A narrow mode can be the highest and have no mass, so the finalists are sampled.
    for finalist in select_distinct(candidates, _MIN_DISTANCE)[:_FINALIST_COUNT]:
        state.set_values(finalist.values)
        log_likelihoods = []
        for _ in range(_TRIAL_SWEEP_COUNT):
            state.check_interrupt()
            for move in filter(None, [sampler.offset_move, sampler.sweep]):
                move(TUNE)
            log_likelihoods.append(compute_log_likelihood())
        trials.append(record_candidate(float(np.mean(log_likelihoods[_TRIAL_SWEEP_COUNT // 3 :]))))
    trials = select_distinct(trials, _MIN_DISTANCE)
    probabilities = softmax([trial.score for trial in trials])
    state.set_values(trials[sampler.rng.choice(len(trials), p=probabilities)].values)
