"""Sample moments, and conversions between raw moments and cumulants."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pymc_smoothmix.array_types import Floats


def compute_mean_and_variance(y: Floats, weight: Floats) -> tuple[float, float]:
    """Return the weighted mean and variance of `y`."""
    mean = np.average(y, weights=weight)
    return float(mean), float(np.average((y - mean) ** 2, weights=weight))


def build_moment_estimator(
    match_moments: Callable[[float, float], Sequence[float]],
) -> Callable[..., Sequence[float]]:
    """Return `FamilySpec.estimate_parameters` for `match_moments` (mean, variance) → θ_1, …."""
    return lambda y, weight: match_moments(*compute_mean_and_variance(y, weight))


def get_first_parameter(mu: Floats, *other_parameters: Floats) -> Floats:
    """Implement `FamilySpec.mean` for a family whose first parameter is its mean."""
    return mu


def convert_to_cumulants(m1: Any, m2: Any, m3: Any, m4: Any) -> tuple[Floats, ...]:
    """Return the first four cumulants from the raw moments. Non-finite moments are passed on."""
    with np.errstate(invalid="ignore"):
        k3 = m3 - 3 * m1 * m2 + 2 * m1**3
        k4 = m4 - 4 * m1 * m3 - 3 * m2**2 + 12 * m1**2 * m2 - 6 * m1**4
        pairs = zip((m1, m2, m3, m4), (m1, m2 - m1**2, k3, k4), strict=True)
    return tuple(np.where(np.isfinite(moment), cumulant, moment) for moment, cumulant in pairs)


def convert_to_raw_moments(k1: Any, k2: Any, k3: Any, k4: Any) -> tuple[Floats, ...]:
    """Return the first four raw moments from the cumulants."""
    m4 = k4 + 4 * k1 * k3 + 3 * k2**2 + 6 * k1**2 * k2 + k1**4
    return k1, k2 + k1**2, k3 + 3 * k1 * k2 + k1**3, m4
