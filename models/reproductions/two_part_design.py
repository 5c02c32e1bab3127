"""The simulation design of Chen, Zhang, Yang and Xia (section 4)."""

import numpy as np
import pandas as pd
from scipy.special import expit

TERMS = [f"x{j}" for j in range(1, 6)]
FORMULA = "y ~ " + " + ".join(TERMS)
BETA, PSI = np.array([1, 0, 1, 0, 1]), np.array([0, 0, 1, 1, 1])


def _draw_skewed_errors(rng, n):
    sd = (2 / 3) ** rng.integers(8, size=n)
    return rng.normal(3 * (sd - 1), sd)


ERROR_SAMPLERS = {
    "I": lambda rng, n: rng.normal(0.8, 1, n),
    "II": lambda rng, n: np.where(rng.random(n) < 0.3, rng.normal(-3.5, 1, n), rng.normal(3, 2, n)),
    "III": _draw_skewed_errors,
    "t": lambda rng, n: rng.standard_t(4, n),
    "5% outliers": lambda rng, n: rng.normal(size=n) + 10 * (rng.random(n) < 0.05),
    "10% outliers": lambda rng, n: rng.normal(size=n) + 10 * (rng.random(n) < 0.1),
}


def simulate_scenario(scenario, row_count, seed, effect_size=0.7):
    """Simulate one data set of `scenario`. Every non-zero slope equals `effect_size`."""
    rng = np.random.default_rng(seed)
    x = rng.multivariate_normal(
        np.zeros(5), 0.5 ** np.abs(np.subtract.outer(*[range(5)] * 2)), row_count
    )
    is_positive = rng.random(row_count) < expit(0.7 + x @ BETA * effect_size)
    y = is_positive * np.exp(x @ PSI * effect_size + ERROR_SAMPLERS[scenario](rng, row_count))
    return pd.DataFrame(x, columns=TERMS).assign(y=y)
