"""Simulation-based calibration of the default step, including its mode search and warm-up."""

import pytest

from tests.cases import CASES, FAMILY_CASES, FEATURE_CASES, build_case_model
from tests.inference.calibration import compute_rank_p_values


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES | FAMILY_CASES | FEATURE_CASES)
def test_ranks_of_true_values_are_uniform(case):
    replication_count, thinning = (200, 20) if case in CASES else (100, 8)
    model = build_case_model(case, rows=30)
    assert min(compute_rank_p_values(model, replication_count, thinning)) > 2e-4
