"""Numerical derivatives of a row-wise function."""

from collections.abc import Callable

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats

_STEP_FRACTIONS = 4.0 ** np.arange(-32, 0)  # Relative to the distance to the end of the range.
_ROUNDING_ERROR = 8 * np.finfo(float).eps
_MIN_RELATIVE_DISTANCE = 1e-6
_MAX_RELATIVE_ERROR = 1e-4


def differentiate_central(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    """Return f′(x) (row, column) for a `function` that is differentiable on the whole real line."""
    step = 1e-4 * np.median(np.abs(np.unique(x) - np.median(x)))
    upper, lower = x + step, x - step
    return (function(upper) - function(lower)) / (upper - lower)[:, None]


@np.errstate(all="ignore")
def differentiate_one_sided(
    function: Callable[[Floats], Floats], x: Floats, from_right: Bools
) -> Floats:
    """Return f′(x) (row, column) for `function`: (row,) → (row, column); NaN if it diverges.

    Difference quotients at three step sizes are extrapolated to step 0 (Richardson), which is
    exact for a cubic. Each element takes the step size with the smallest estimated error.

    A spline is undefined outside its range, so f is evaluated only between min(x) and max(x), and
    the side is reversed at those ends.
    """
    distance = np.where(from_right, x.max(), x.min()) - x
    is_at_end = np.abs(distance) <= _MIN_RELATIVE_DISTANCE * np.minimum(np.abs(x), np.ptp(x))
    distance = np.where(from_right != is_at_end, x.max(), x.min()) - x
    value = function(x)
    magnitude = np.abs(value).max(axis=0)
    best, best_error = np.zeros_like(value), np.full_like(value, np.inf)
    steps: list[Floats] = []
    previous_row: list[Floats] = []  # Of Neville's tableau: extrapolations of order 0, 1 and 2.
    for fraction in _STEP_FRACTIONS:
        shifted = x + fraction * distance
        steps.append(step := (shifted - x)[:, None])
        current_row = [(function(shifted) - value) / step]
        for order, lower_order in enumerate(previous_row[:2], 1):
            smaller_step = steps[-1 - order]
            current_row.append(
                (step * lower_order - smaller_step * current_row[-1]) / (step - smaller_step)
            )
        if len(previous_row) == 3:
            estimate = previous_row[2]
            rounding_error = _ROUNDING_ERROR * (magnitude + np.abs(x[:, None] * estimate))
            error = np.abs(current_row[2] - estimate) + rounding_error / np.abs(steps[-4])
            # A long step can cross a knot and converge to a different value from the short ones.
            is_better = (error < best_error) & (np.abs(estimate - best) <= 4 * best_error)
            best, best_error = np.where(is_better, (estimate, error), (best, best_error))
        previous_row = current_row
    tolerance = _MAX_RELATIVE_ERROR * (
        np.abs(best).max(axis=1, keepdims=True) + magnitude / np.ptp(x)
    )
    return np.where(best_error <= tolerance, best, np.nan)
