"""Multi-start optimisation for posterior modes, with Laplace's estimate of each one's mass."""

from itertools import islice

import numpy as np
from scipy.special import softmax

from pymc_smoothmix.inference.modes.initial_allocations import generate_allocations, merge_and_split
from pymc_smoothmix.inference.modes.laplace import (
    Mode,
    bind_laplace_estimate,
    expand_at_state,
    refine_mode,
)
from pymc_smoothmix.inference.modes.mode_table import MAX_MODES
from pymc_smoothmix.inference.modes.ranking import Candidate, select_distinct
from pymc_smoothmix.inference.modes.row_fit import RowFit, compute_row_fit
from pymc_smoothmix.inference.modes.short_runs import initialize_by_short_runs
from pymc_smoothmix.inference.samplers.joint_posterior import JointPosterior
from pymc_smoothmix.inference.samplers.sampler import Sampler
from pymc_smoothmix.inference.samplers.state import Values
from pymc_smoothmix.kernels.chain import TUNE

_MIN_STARTS, _MAX_STARTS, _STARTS_PER_MODE = 8, 48, 6
_MIN_CONFIRMATIONS = 4  # starts that must reach the best mode before the search may end
_INDEPENDENT_STARTS = 12  # after these, half of the starts perturb a known mode
_EARLIER_DRAW_STARTS = 32
_SELECTION_SWEEP_COUNT = 4
_SAME_OPTIMUM_DISTANCE, _SAME_MODE_DISTANCE = 2.0, 12.0  # see `RowFit.compute_distance`
_MAX_LOG_MASS_DEFICIT = 10.0  # below the best mode
_MAX_LOG_LIKELIHOOD_DEFICIT = 40.0  # below the highest optimum, plus 1 for each coefficient


class ModeSearch:
    """One chain's search, which continues during warm-up."""

    def __init__(self, sampler: Sampler, joint: JointPosterior) -> None:
        self._sampler, self._joint, self._max_log_likelihood = sampler, joint, -np.inf
        self._compares_modes = sampler.has_multiple_modes and sampler.has_stable_modes
        self._laplace = bind_laplace_estimate(joint)
        self.functions = [self._laplace] if self._compares_modes else []
        self._candidates: list[Candidate] = []
        self._initial_mode: Mode | None = None  # used if there are no candidates
        self._optima: list[tuple[RowFit, RowFit | None]] = []  # each with the mode that it led to

    @property
    def modes(self) -> list[Mode]:
        """In decreasing order of mass."""
        return [candidate.mode for candidate in self._candidates] or [self._initial_mode]

    def run(self, earlier_draws: Values | None) -> None:
        """Search from random allocations and `earlier_draws`, and move to a mode drawn by mass.

        A mixture with initial values keeps them, and without `earlier_draws` searches only there.
        """
        sampler, state = self._sampler, self._sampler.state
        if self._compares_modes:
            # In this order, since `copy_values` redraws the excluded coefficients.
            has_initial_values, origin = sampler.has_initial_values, state.copy_values()
            if has_initial_values:
                self._maximize_and_record()
            if earlier_draws:
                self._search_from_draws(earlier_draws)
            if earlier_draws or not has_initial_values:
                self._search_from_allocations(origin)
            keeps_origin = has_initial_values or not self._candidates
            state.set_values(origin if keeps_origin else self._draw_candidate(1.0).values)
        else:
            initialize_by_short_runs(sampler)
        if not self._candidates:
            self._initial_mode = expand_at_state(self._joint)

    def add_nearby_mode(self) -> None:
        """If the chain is far from every known mode, add the one that it is near."""
        if not self._compares_modes:
            return
        fit, size = compute_row_fit(self._sampler), self._joint.is_included.sum()
        distances = (fit.compute_distance(candidate.fit) for candidate in self._candidates)
        if all(distance > _SAME_MODE_DISTANCE + 1.5 * size for distance in distances):
            values = self._sampler.state.copy_values()
            self._maximize_and_record()
            self._sampler.state.set_values(values)

    def _draw_candidate(self, power: float) -> Candidate:
        probabilities = softmax([power * candidate.score for candidate in self._candidates])
        return self._candidates[self._sampler.rng.choice(len(probabilities), p=probabilities)]

    def _search_from_draws(self, draws: Values) -> None:
        draw_count = len(next(iter(draws.values())))
        for draw in np.linspace(0, draw_count - 1, _EARLIER_DRAW_STARTS).astype(int):
            self._sampler.state.set_values({name: values[draw] for name, values in draws.items()})
            self._maximize_and_record()

    def _search_from_allocations(self, origin: Values) -> None:
        """Use more starts the more modes there are, and continue until several reach the best."""
        sampler, candidates, results = self._sampler, self._candidates, []
        for index, allocation in enumerate(islice(generate_allocations(sampler), _MAX_STARTS)):
            sampler.state.set_values(origin)
            is_perturbation = (
                candidates and index >= _INDEPENDENT_STARTS and sampler.rng.random() < 0.5
            )
            if is_perturbation:
                responsibility = self._draw_candidate(0.5).fit.responsibility
                allocation = merge_and_split(sampler.rng, responsibility, allocation)
            sampler.initialize(allocation)
            if is_perturbation and self._joint.has_selection:
                for _ in range(_SELECTION_SWEEP_COUNT):
                    sampler.sweep(TUNE)
                self._joint.maximize()
            results.append(self._record_optimum())
            if candidates and len(results) >= max(_MIN_STARTS, _STARTS_PER_MODE * len(candidates)):
                distances = [candidates[0].fit.compute_distance(fit) for fit in results if fit]
                if np.less(distances, _SAME_MODE_DISTANCE).sum() >= _MIN_CONFIRMATIONS:
                    return

    def _maximize_and_record(self) -> None:
        self._joint.maximize()
        self._record_optimum()

    def _record_optimum(self) -> RowFit | None:
        """Record the mode that the state leads to, unless it is known or far below the best.

        Return that mode's fit, or None if there is none.
        """
        sampler, optimum = self._sampler, compute_row_fit(self._sampler)
        for other, result in self._optima:
            if optimum.compute_distance(other) < _SAME_OPTIMUM_DISTANCE:
                return result
        assert sampler.compute_log_likelihood
        log_likelihood, result = sampler.compute_log_likelihood(), None
        max_deficit = _MAX_LOG_LIKELIHOOD_DEFICIT + len(self._joint.flat_index)
        if not log_likelihood > self._max_log_likelihood - max_deficit:  # also rejects NaN
            return None
        if mode := refine_mode(self._joint, self._laplace):
            if not optimum.is_collapsed:
                self._max_log_likelihood = max(self._max_log_likelihood, log_likelihood)
            fit = compute_row_fit(sampler)
            self._add_candidate(Candidate(sampler.state.copy_values(), fit, mode.log_mass, mode))
            result = _drop_responsibilities(fit)
        self._optima.append((_drop_responsibilities(optimum), result))
        return result

    def _add_candidate(self, candidate: Candidate) -> None:
        ranked = select_distinct([*self._candidates, candidate], _SAME_MODE_DISTANCE)
        threshold = ranked[0].score - _MAX_LOG_MASS_DEFICIT
        self._candidates[:] = [other for other in ranked if other.score > threshold][:MAX_MODES]


def _drop_responsibilities(fit: RowFit) -> RowFit:
    """On many rows, those of every optimum would fill the memory."""
    return fit._replace(responsibility=np.empty(0))
