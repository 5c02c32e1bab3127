"""Checkpointed forward–backward algorithm for the Markov states, under all posterior draws."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.kernels.hmm.filtering import CONTINUES
from pymc_smoothmix.kernels.hmm.smoothing import compute_messages

type Conditioning = Literal["predicted", "filtered", "others", "smoothed"]
"""The observations that s_t is conditioned on: y_{<t}, y_{≤t}, all except y_t, or all."""

_BLOCK_ELEMENT_COUNT = 2**20  # draws × states × steps in memory at once


class StateFilter:
    """State probabilities, computed for one block of time steps at a time.

    Only the messages at block boundaries are stored, so memory is O(√steps). Under an
    autoregression, an axis of states other than those of a transition matrix is one of histories.

    Parameters
    ----------
    compute_emissions
        Maps the indices of observed rows to p(y | state) (state, row, draw), up to a factor.
    is_observed : (row,)
        Whether y is observed in each row.
    sequence_index
        The time step of each row, and the first step of each series.
    compute_transitions
        Maps a range of steps to the matrices (draw, step or 1, state, state) that lead into them.
    initial : (draw, series, state)
        The distribution of the first state of each series.
    """

    def __init__(
        self,
        compute_emissions: Callable[[Ints], Floats],
        is_observed: Bools,
        sequence_index: SequenceIndex,
        compute_transitions: Callable[[slice], Floats],
        initial: Floats,
    ) -> None:
        self._compute_emissions = compute_emissions
        self._series_starts = sequence_index.series_starts
        self._compute_transitions, self._initial = compute_transitions, initial
        step_count = len(self._series_starts)
        self._step_rows = np.full(step_count, -1)  # -1 where y is missing
        self._step_rows[sequence_index.row_steps[is_observed]] = np.flatnonzero(is_observed)
        draw_count, _, state_count = initial.shape
        self.block_size = max(
            math.isqrt(step_count), _BLOCK_ELEMENT_COUNT // (draw_count * state_count), 1
        )
        self._last_block = (step_count - 1) // self.block_size
        # The message into each block: forward from the first block, backward from the last.
        self._forward_checkpoints = [np.ones((draw_count, state_count))]
        self._backward_checkpoints = [np.ones((draw_count, state_count))]
        self._cached_block: tuple[tuple[int, Conditioning], Floats] | None = None

    def compute_probabilities(self, steps: Ints, conditioning: Conditioning) -> Floats:
        """Return P(s_t | y) (state, step, draw). Calls in increasing order of steps are fastest."""
        draw_count, _, state_count = self._initial.shape
        result = np.empty((state_count, len(steps), draw_count))
        blocks, offsets = np.divmod(steps, self.block_size)
        for block in np.unique(blocks).tolist():
            key, in_block = (block, conditioning), blocks == block
            if self._cached_block is None or self._cached_block[0] != key:
                self._cached_block = key, self._compute_block(block, conditioning)
            result[:, in_block] = self._cached_block[1][:, offsets[in_block]]
        return result

    def _compute_block(self, block: int, conditioning: Conditioning) -> Floats:
        """Return P(s_t | y) (state, step, draw) for all steps of one block."""
        needs_backward = conditioning in ("others", "smoothed")
        for earlier in range(len(self._forward_checkpoints) - 1, block):
            self._pass_messages(earlier, backward=False)
        if needs_backward:
            for later in range(self._last_block + 1 - len(self._backward_checkpoints), block, -1):
                self._pass_messages(later, backward=True)
        emissions, forward, backward = self._pass_messages(block, backward=needs_backward)
        joint = forward[:, :-1] * backward[:, 1:] if needs_backward else forward[:, :-1]
        joint = np.ascontiguousarray(joint.T)
        if conditioning in ("filtered", "smoothed"):
            joint *= emissions
        return joint / joint.sum(axis=0)

    def _pass_messages(self, block: int, backward: bool) -> tuple[Floats, Floats, Floats]:
        """Return a block's emissions and forward and backward messages, and store checkpoints."""
        steps = slice(block * self.block_size, (block + 1) * self.block_size)
        rows, starts = self._step_rows[steps], self._series_starts[steps].copy()
        draw_count, _, state_count = self._initial.shape
        emissions = np.ones((state_count, len(rows), draw_count))
        emissions[:, rows >= 0] = self._compute_emissions(rows[rows >= 0])

        # The incoming forward message serves as the initial distribution of an extra series 0.
        is_start, has_checkpoint = starts != CONTINUES, block < len(self._forward_checkpoints)
        incoming = self._forward_checkpoints[block if has_checkpoint else 0][:, None]
        initial = np.concatenate([incoming, self._initial[:, starts[is_start]]], axis=1)
        starts[0], starts[is_start] = 0, 1 + np.arange(is_start.sum())
        final = self._backward_checkpoints[self._last_block - block] if backward else None
        draw_major = np.ascontiguousarray(emissions.transpose(2, 0, 1))
        transitions = self._compute_transitions(slice(steps.start, steps.stop + 1)).copy()
        forward_messages, backward_messages = compute_messages(
            draw_major, starts, transitions, initial, final, is_start[0]
        )
        if block == len(self._forward_checkpoints) - 1:
            outgoing = forward_messages[:, -1]
            self._forward_checkpoints.append(outgoing / outgoing.sum(axis=1, keepdims=True))
        if backward and self._last_block - block == len(self._backward_checkpoints) - 1:
            self._backward_checkpoints.append(backward_messages[:, 0].copy())
        return emissions, forward_messages, backward_messages
