"""The Fisher information, against the kernels' derivatives and an exact series."""

import numpy as np
import pytest

from pymc_smoothmix.families.codegen.family_kernels import compile_parameter_kernel
from pymc_smoothmix.families.numerics.information import compute_fisher_information
from pymc_smoothmix.families.registry import FAMILIES
from pymc_smoothmix.kernels.linalg.tiles import EXPECTED_INFORMATION, OBSERVED_INFORMATION, SCORE
from tests.cases import mark_slow_except
from tests.families.family_cases import CASE_NAMES, FamilyCase


@pytest.mark.parametrize("name", mark_slow_except(CASE_NAMES, "negative_binomial", "beta"))
def test_score_has_zero_mean_and_variance_equal_to_information(name):
    case = FamilyCase(name)
    # The split t's second derivative jumps at its mode, which lies between two nodes of the grid.
    tolerance = 1e-3 if "split" in name else 1e-6
    for index, information in enumerate(compute_fisher_information(case.family, case.eta[:, 0])):
        outputs = case.evaluate_sampler_kernel(compile_parameter_kernel(case.family, index))
        assert outputs[SCORE] @ case.mass == pytest.approx(0, abs=1e-7)
        estimates = outputs[SCORE] ** 2, *outputs[[OBSERVED_INFORMATION, EXPECTED_INFORMATION]]
        for estimate in estimates:
            assert estimate @ case.mass == pytest.approx(information, tolerance)


@pytest.mark.parametrize(("mu", "alpha"), [(0.1, 1.01), (3, 0.2), (5000, 3), (20, 400)])
def test_negative_binomial_information_matches_series(mu, alpha):
    q, j = mu / (mu + alpha), np.arange(1, 200_000)
    ratios = q * (j + 1) ** 2 / ((j + 2) * (alpha + j + 1))
    series = q**2 / (2 * alpha * (alpha + 1)) * (1 + np.cumprod(ratios).sum())
    actual = compute_fisher_information(FAMILIES["negative_binomial"], np.log([mu, alpha]))[1]
    assert actual == pytest.approx(alpha**2 * series, rel=1e-5)
