"""Compare the compiled special functions with NumPy and SciPy."""

import numba
import numpy as np
import pytest
import scipy.special

from pymc_smoothmix.kernels.jit.decorators import JIT_OPTIONS
from pymc_smoothmix.kernels.special import elementary, incomplete

POSITIVE = np.concatenate([np.geomspace(1e-300, 1e300, 2001), np.linspace(0.01, 20, 2000)])
MODERATE = POSITIVE[(POSITIVE > 1e-100) & (POSITIVE < 1e100)]
REAL = np.concatenate([np.linspace(-700, 700, 4001), np.linspace(-2, 2, 1001)])
EDGE_CASES = [0.0, -1.0, -2.0, np.inf, -np.inf, np.nan]


def apply_compiled(function, x):
    @numba.njit(**JIT_OPTIONS)
    def apply(x):
        return np.array([function(value) for value in x])

    return apply(np.asarray(x))


@pytest.mark.parametrize(
    ("name", "reference", "x", "absolute_tolerance"),
    [
        ("exp", np.exp, [*REAL, *EDGE_CASES, 800, -800, 1e300, -1e300], 0),
        ("log", np.log, [*POSITIVE, *EDGE_CASES], 0),
        ("log1p", np.log1p, [*POSITIVE, *-POSITIVE[POSITIVE < 1], *EDGE_CASES], 0),
        ("softplus", lambda x: np.logaddexp(0, x), [*REAL, *EDGE_CASES, 1e300], 0),
        ("sigmoid", scipy.special.expit, [*REAL, *EDGE_CASES], 0),
        ("gammaln", scipy.special.gammaln, MODERATE, 1e-13),
        ("digamma", scipy.special.digamma, MODERATE, 1e-13),
        ("trigamma", lambda x: scipy.special.polygamma(1, x), MODERATE, 1e-13),
    ],
)
def test_elementary_function_matches_reference(name, reference, x, absolute_tolerance):
    with np.errstate(all="ignore"):
        expected = reference(np.asarray(x))
    np.testing.assert_allclose(
        apply_compiled(getattr(elementary, name), x), expected, 2e-15, absolute_tolerance
    )


@numba.njit(**JIT_OPTIONS)
def evaluate_incomplete_functions(a, b, x, z):
    cases = range(len(a))
    beta = np.array([incomplete.betainc(a[i], b[i], x[i]) for i in cases])
    return beta, np.array([incomplete.gammainc(a[i], z[i]) for i in cases])


@pytest.mark.parametrize(
    ("min_shape", "max_shape", "min_evaluated_fraction"), [(1, 20, 0.99), (1e-8, 1e8, 0.2)]
)
def test_incomplete_functions_are_accurate_or_nan(min_shape, max_shape, min_evaluated_fraction):
    rng = np.random.default_rng(0)
    a, b = np.exp(rng.uniform(np.log(min_shape), np.log(max_shape), (2, 20_000)))
    # These are wider than Beta(a, b) and Gamma(a), to reach their tails.
    x, z = rng.beta(a / 4, b / 4), rng.gamma(a / 2, 2)
    reference = scipy.special.betainc(a, b, x), scipy.special.gammainc(a, z)
    for actual, expected in zip(evaluate_incomplete_functions(a, b, x, z), reference, strict=True):
        is_evaluated = ~np.isnan(actual)
        assert is_evaluated.mean() > min_evaluated_fraction
        np.testing.assert_allclose(actual[is_evaluated], expected[is_evaluated], 1e-10, 1e-300)
