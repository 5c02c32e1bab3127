"""Simulation-based calibration with group-level terms and smooths, including warm-up."""

import pytest

from tests.inference.calibration import compute_rank_p_values
from tests.multilevel_cases import build_multilevel_model


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", ["nested", "crossed", "separate", "reference", "gate", "smooth mixture", "smooth gate"]
)
def test_ranks_of_true_values_are_uniform(case):
    assert min(compute_rank_p_values(build_multilevel_model(case, 30), 100, 10)) > 2e-4
