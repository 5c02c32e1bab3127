"""The backward recursion of a hidden Markov chain, and what follows from both recursions.

The arrays are those of `filtering.py`.
"""

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.hmm.filtering import CONTINUES, clip_transitions, filter_forward
from pymc_smoothmix.kernels.jit.decorators import jit_cached, jit_force_inline, jitable


@jit_force_inline
def _filter_backward(
    state_count: int,
    stride: int,
    emission: Floats,
    series_start: Ints,
    transition: Floats,
    backward: Floats,
) -> None:
    # The histories that differ only in their oldest state have the same successors.
    size, copy_count = max(stride // state_count, 1), min(stride, state_count)
    for t in range(len(series_start) - 1, -1, -1):
        mass, step = 0.0, min(t, len(transition) - 1)
        for i in range(state_count):
            for group in range(i * size, (i + 1) * size):
                total = 0.0
                for j in range(state_count):
                    successor = np.uint64(j * stride + (group if stride > 1 else 0))
                    weight = transition[step, i, j] * emission[successor, t]
                    total += weight * backward[t + 1, successor]
                total = total if series_start[t] == CONTINUES else 1.0
                for oldest in range(copy_count):
                    backward[t, np.uint64(group * copy_count + oldest)] = total
                mass += total
        if not 1e-30 < mass < 1e30:
            for h in range(state_count * stride):
                backward[t, h] /= mass


@jitable
def filter_backward(
    emission: Floats, series_start: Ints, transition: Floats, backward: Floats
) -> None:
    """Run the backward recursion, starting from the given last row of `backward`.

    `backward` (step + 1, history) receives p(y_t, y_{t+1}, … | the history at t − 1), up to a
    factor for each step. `transition` must already be clipped.
    """
    arguments, state_count = (emission, series_start, transition, backward), transition.shape[1]
    if len(emission) == 2:  # As in `filter_forward`.
        _filter_backward(2, 1, *arguments)
    elif state_count == 2:
        _filter_backward(2, max(len(emission) // 2, 2), *arguments)
    else:
        _filter_backward(state_count, len(emission) // state_count, *arguments)


@jit_cached
def compute_messages(
    emission: Floats,
    series_start: Ints,
    transition: Floats,
    initial: Floats,
    final_message: Floats | None,
    begins_series: bool,
) -> tuple[Floats, Floats]:
    """Return the forward and backward messages. All float arrays have a leading draw axis.

    The backward recursion starts from `final_message`, and is skipped if that is None. The steps
    may be a segment of a longer sequence: `begins_series` says whether the first one starts a
    series, and `transition` may include the step after the last.
    """
    draw_count, history_count, step_count = emission.shape
    predicted = np.empty((draw_count, step_count + 1, history_count))
    backward = np.empty((draw_count, 0 if final_message is None else step_count + 1, history_count))
    backward_start = series_start.copy()
    backward_start[0] = series_start[0] if begins_series else CONTINUES
    for draw in range(draw_count):
        clipped = clip_transitions(transition[draw])
        filter_forward(emission[draw], series_start, clipped, initial[draw], predicted[draw])
        if final_message is not None:
            for h in range(history_count):
                backward[draw, step_count, h] = final_message[draw, h]
            filter_backward(emission[draw], backward_start, clipped, backward[draw])
    return predicted, backward


@jitable
def differentiate_filter(
    emission: Floats, series_start: Ints, transition: Floats, initial: Floats
) -> tuple[float, Floats, Floats, Floats]:
    """Return log p(y), and its gradients in log `emission`, `transition` and `initial`.

    The first gradient equals the smoothed probabilities of the histories.
    """
    (history_count, step_count), state_count = emission.shape, transition.shape[1]
    predicted = np.empty((step_count + 1, history_count))
    backward, transition = np.empty(predicted.shape), clip_transitions(transition)
    backward[step_count].fill(1.0)
    log_likelihood = filter_forward(emission, series_start, transition, initial, predicted)
    filter_backward(emission, series_start, transition, backward)
    smoothed, scratch = np.empty(emission.shape), np.empty(history_count)
    gradients = smoothed, np.zeros(transition.shape), np.zeros(initial.shape)
    arguments = emission, series_start, predicted, backward, scratch, *gradients
    if history_count == 2:
        _accumulate_gradients(2, 1, *arguments)
    elif state_count == 2:
        _accumulate_gradients(2, max(history_count // 2, 2), *arguments)
    else:
        _accumulate_gradients(state_count, history_count // state_count, *arguments)
    return log_likelihood, *gradients


@jit_force_inline
def _accumulate_gradients(
    state_count: int,
    stride: int,
    emission: Floats,
    series_start: Ints,
    predicted: Floats,
    backward: Floats,
    derivative: Floats,
    smoothed: Floats,
    transition_gradient: Floats,
    initial_gradient: Floats,
) -> None:
    size, copy_count = max(stride // state_count, 1), min(stride, state_count)
    for t in range(len(series_start)):
        total = current_mass = previous_mass = 0.0
        for h in range(state_count * stride):
            derivative[h] = emission[h, t] * backward[t + 1, h]
            total += predicted[t, h] * derivative[h]
            current_mass += predicted[t, h]
            previous_mass += predicted[max(t - 1, 0), h] * emission[h, max(t - 1, 0)]
        factor = 1 / total
        for h in range(state_count * stride):
            derivative[h] *= factor  # ∂log p(y)/∂predicted[t, h]
            smoothed[h, t] = predicted[t, h] * derivative[h]
        if series_start[t] != CONTINUES:
            for h in range(state_count * stride):
                initial_gradient[series_start[t], h] += derivative[h]
            continue
        step, rescaling = min(t, len(transition_gradient) - 1), current_mass / previous_mass
        for i in range(state_count):
            for j in range(state_count):
                total = 0.0
                for group in range(i * size, (i + 1) * size):
                    filtered = 0.0
                    for oldest in range(copy_count):
                        source = np.uint64(group * copy_count + oldest)
                        filtered += predicted[t - 1, source] * emission[source, t - 1]
                    total += (
                        filtered * derivative[np.uint64(j * stride + (group if stride > 1 else 0))]
                    )
                transition_gradient[step, i, j] += rescaling * total


@jit_cached
def compute_hmm_gradient(
    log_emission: Floats, series_start: Ints, transition: Floats, initial: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the results of `differentiate_filter`, with log p(y) as an array (1,)."""
    log_likelihood, smoothed, transition_gradient, initial_gradient = differentiate_filter(
        np.exp(log_emission), series_start, transition, initial
    )
    return np.full(1, log_likelihood), smoothed, transition_gradient, initial_gradient


@jit_cached
def find_viterbi_path(
    log_emission: Floats, series_start: Ints, transition: Floats, initial: Floats
) -> Ints:
    """Return the most probable path of histories (step,), by the Viterbi algorithm."""
    (history_count, step_count), state_count = log_emission.shape, transition.shape[1]
    log_transition, log_initial = np.log(transition), np.log(initial)
    path_score = np.zeros((step_count + 1, history_count))
    backpointer = np.zeros((step_count, history_count), dtype=np.int64)
    stride = history_count // state_count
    for t in range(step_count):
        best_end = path_score[t].argmax()
        for h in range(history_count):
            max_score, backpointer[t, h] = -np.inf, best_end
            if series_start[t] != CONTINUES:
                max_score = path_score[t, best_end] + log_initial[series_start[t], h]
            for oldest in range(state_count if series_start[t] == CONTINUES else 0):
                previous, step = h % stride * state_count + oldest, min(t, len(transition) - 1)
                score = log_transition[step, previous // stride, h // stride]
                if path_score[t, previous] + score > max_score:
                    max_score, backpointer[t, h] = path_score[t, previous] + score, previous
            path_score[t + 1, h] = max_score + log_emission[h, t]
    path, history = np.empty(step_count, dtype=np.int64), path_score[step_count].argmax()
    for t in range(step_count - 1, -1, -1):
        path[t], history = history, backpointer[t, history]
    return path
