"""The predictive mixtures for rows whose states form a Markov sequence."""

import copy
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Self, cast

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.kernels.hmm.filtering import CONTINUES
from pymc_smoothmix.model.mixing.markov import MarkovMixing, advance_histories
from pymc_smoothmix.prediction.filtering import Conditioning, StateFilter
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture, take_draws

_LOGIT_STEP = 1e-5


def add_state_log_probabilities(log_weights: Floats, state_probabilities: Floats) -> None:
    """Add log P(state) (state, …) to the within-state `log_weights` (component, …), in place."""
    components_per_state = len(log_weights) // len(state_probabilities)
    with np.errstate(divide="ignore"):
        log_weights += np.log(state_probabilities).repeat(components_per_state, axis=0)


class MarkovMixture(PosteriorMixture):
    """A mixture whose state weights come from the filter, by default given only the earlier y.

    Parameters
    ----------
    base_mixture
        The mixture for the same rows with equal state weights.
    y : (row,)
        The response, with NaN where it is missing.
    sequence_index
        The time step of each row, and the first step of each series.
    filtered
        For each series that continues earlier rows, the distribution (draw, history) at the last of
        those, and None for a new one. By default all are new.
    """

    _conditioning: Conditioning = "predicted"

    def __init__(
        self,
        base_mixture: PosteriorMixture,
        y: Floats,
        sequence_index: SequenceIndex,
        filtered: Sequence[Floats | None] = (),
    ) -> None:
        self.__dict__.update(base_mixture.__dict__)
        self._base_mixture, self.y, self.sequence_index = base_mixture, y, sequence_index
        self.filtered = filtered or [None] * len(sequence_index.last_steps)
        self.evaluation_order = sequence_index.row_steps
        self.mixing = cast(MarkovMixing, self.spec.mixing)
        self.mixing.validate_sequence_index(sequence_index)

    @cached_property
    def _step_rows(self) -> Ints:
        return np.argsort(self.sequence_index.row_steps)

    def compute_transitions(self, steps: slice | Ints) -> Floats:
        """Return the matrices (draw, step or 1, state, next state) that lead into `steps`."""
        design = self.spec.get_last_design(self.matrices)
        if not self.mixing.has_constant_transitions:
            design = design[self._step_rows[steps]]
        return self.mixing.compute_transitions(self.parameters, design)

    @cached_property
    def initial(self) -> Floats:
        """The distribution (draw, series, history) at the first step of each series."""
        first_steps = np.flatnonzero(self.sequence_index.series_starts != CONTINUES)
        transitions, free = self.compute_transitions(first_steps), self.parameters.initial
        initial = self.mixing.compute_initial_histories(
            None if free is None else free[:, None], transitions
        )
        initial = np.broadcast_to(initial, (len(initial), len(first_steps), initial.shape[2]))
        for series, filtered in enumerate(self.filtered):
            if filtered is not None:
                initial = np.require(initial, requirements="W")
                transition = transitions[:, min(series, transitions.shape[1] - 1)]
                initial[:, series] = advance_histories(filtered, transition)
        return initial

    @cached_property
    def state_filter(self) -> StateFilter:
        return StateFilter(
            partial(self._base_mixture.compute_emissions, self.y),
            ~np.isnan(self.y),
            self.sequence_index,
            self.compute_transitions,
            self.initial,
        )

    def compute_eta(self, rows: Ints) -> Floats:
        eta, steps = super().compute_eta(rows), self.sequence_index.row_steps[rows]
        probabilities = self.state_filter.compute_probabilities(steps, self._conditioning)
        add_state_log_probabilities(eta[-1], probabilities)
        return eta

    def select_draws(self, draws: Ints) -> Self:
        filtered = [None if values is None else values[draws] for values in self.filtered]
        base_mixture = self._base_mixture.select_draws(draws)
        mixture = type(self)(base_mixture, self.y, self.sequence_index, filtered)
        mixture._conditioning = self._conditioning
        return mixture

    def condition_on_new_levels(self, rng: np.random.Generator) -> Self:
        base_mixture = self._base_mixture.draw_new_levels(rng)
        return type(self)(base_mixture, self.y, self.sequence_index, self.filtered)

    def condition_on(self, conditioning: Conditioning) -> Self:
        """Return a copy that shares the filter and uses `conditioning` for the state weights.

        With "others", densities are p(y_t | all other y) and responsibilities are smoothed.
        """
        mixture = copy.copy(self)
        mixture._conditioning, mixture.state_filter = conditioning, self.state_filter
        return mixture

    def filter_last_steps(self) -> Floats:
        """Return the distribution (series, draw, history) at the end of each series."""
        last_steps = self.sequence_index.last_steps
        return self.state_filter.compute_probabilities(last_steps, "filtered").transpose(1, 2, 0)


class StationaryMixture(PosteriorMixture):
    """A mixture whose histories have the stationary distribution of each row's transitions."""

    def compute_linear_fields(self, rows: Ints | slice) -> Floats:
        """The last field holds the log probabilities of the histories."""
        eta = super().compute_linear_fields(rows)
        eta[-1] = self._compute_log_weights(self.spec.get_last_design(self.matrices)[rows])
        return eta

    def differentiate_fields(self, rows: slice, derivatives: list[Floats]) -> Floats:
        tangent = super().differentiate_fields(rows, derivatives)
        design = self.spec.get_last_design(self.matrices)[rows]
        direction = self.spec.get_last_design(derivatives)[rows]
        step = _LOGIT_STEP / np.abs(direction).max(axis=1, keepdims=True).clip(1e-300)
        after, before = (self._compute_log_weights(design + t * direction) for t in (step, -step))
        tangent[-1] = (after - before) / (2 * step)
        return tangent

    def _compute_log_weights(self, design: Floats) -> Floats:
        mixing = cast(MarkovMixing, self.spec.mixing)
        transitions = mixing.compute_transitions(self.parameters, design)
        return np.log(mixing.compute_initial_histories(None, transitions).T.clip(1e-300))

    def select_draws(self, draws: Ints) -> Self:
        return type(self)(self.spec, take_draws(self.parameters, draws), self.matrices)
